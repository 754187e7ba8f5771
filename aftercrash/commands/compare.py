"""`aftercrash compare`: the same traces on two targets, each judged by the newer one's rules."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from aftercrash import targets
from aftercrash.compare import behaviour, contrast
from aftercrash.errors import HarnessError
from aftercrash.execute.job import Job, Search
from aftercrash.findings.finding import Finding
from aftercrash.project import catalog
from aftercrash.project.settings import Settings
from aftercrash.report import comparison, lines
from aftercrash.report.files import Output, failure_name
from aftercrash.report.terminal import draw, status
from aftercrash.run import jobs
from aftercrash.run.engine import Run, progress
from aftercrash.run.schema import Change, Comparison, Report, Result
from aftercrash.run.workers import Pool, say
from aftercrash.search.policy import Policy

ACCEPTED = "accepted-changes.toml"


class Pair:
    """One scenario and backend, on both sides."""

    def __init__(self, job: Job, base: targets.Installed, settings: Settings) -> None:
        newer = max(base.version, job.installed.version, key=Version)
        job = replace(job, judged_as=newer, search=replace(job.search, observe=True))
        recorded = jobs.records(job.source, settings)
        self.base, self.head = Run(replace(job, installed=base), recorded), Run(job, recorded)
        self.comparison = Comparison(
            base=self.base.result, judged_as=newer, unsupported=self.base.job.unsupported() or ""
        )

    def run(self, pool: Pool, update: Callable[[str], None]) -> None:
        base, head, name = self.base, self.head, f"{self.head.job.source.name} · {self.head.job.backend}"
        sides = {"head": head} if self.comparison.unsupported else {"base": base, "head": head}
        for _ in progress([*sides.values()], pool):
            update(f"{name}: {', '.join(f'{side} {_stage(run)}' for side, run in sides.items())}")
        if head.result.budget_cut and Policy.of(head.job).seconds is None and not head.result.shortfalls:
            head.outcome.shortfalls.append("the search on head stopped early")
        if not self.comparison.unsupported:
            update(f"{name}: running each side's findings on the other")
            contrast.classify(head, base, pool, "introduced")
            contrast.classify(base, head, pool, "fixed")
            self.comparison.steps_compared, self.comparison.changes = behaviour.changes(base, head, pool)

    def result(self, accepted: Mapping[str, str], cut: str = "") -> Result:
        """Head's result, with the comparison. `cut` says why the work was left, if it was."""
        base, head, compared = self.base, self.head, self.comparison
        for finding in head.outcome.findings:
            finding.id = f"{head.job.source.name}/{failure_name(finding.counterexample)}"
            if not finding.change:
                finding.change = "undetermined"
                finding.other_side = compared.unsupported or cut or "it did not repeat on head"
            if finding.change != "unchanged":
                finding.accepted = accepted.get(finding.id, "")
        for change in compared.changes:
            change.accepted = accepted.get(change.id, "")
        if cut and head.finished:
            head.outcome.shortfalls.append(cut)
        head.finish("" if head.finished else cut)
        if base.finished:
            base.finish()
            compared.base = base.result
        head.result.comparison = compared
        head.result.decide()
        return head.result


def compare(
    selection: jobs.Selection,
    base_spec: str,
    by_name: bool,
    accepted: Mapping[str, str],
    settings: Settings,
    workers: int,
    fail_fast: bool,
    out: Output,
) -> Report:
    """`selection` holds head's jobs. `by_name` says that their backends were asked for."""
    bases = {
        source: targets.install(catalog.load(source).adapter.target, base_spec, say)
        for source in dict.fromkeys(job.source for job in selection.jobs)
    }
    pairs = [Pair(job, bases[job.source], settings) for job in selection.jobs]
    results = []
    if by_name or all(pair.comparison.unsupported for pair in pairs):
        for pair in pairs:
            pair.base.result.shortfalls += filter(None, [pair.comparison.unsupported])
    cut = ""
    with Pool(workers, benches=2) as pool, status("starting") as update:
        for pair in pairs:
            try:
                if not cut:
                    pair.run(pool, update)
            except KeyboardInterrupt:
                cut = "the run was interrupted"
            results.append(result := pair.result(accepted, cut))
            _show(result, out)
            if fail_fast and not cut and result.introduced():
                cut = "stopped at the first introduced finding"
    report = selection.report(results)
    # A narrowed search can't tell that a change is gone.
    if all((job.search.faults, job.search.kinds) == (None, Search.kinds) for job in selection.jobs):
        report.stale = _stale(accepted, report.results, settings)
    report.decide()
    out.save_report(report)
    # One shard meets only some of the changes, so it is `merge` that says which are stale.
    whole = all(result.shard == (1, 1) for result in report.results)
    draw(lines.summary_lines(report if whole else report.model_copy(update={"stale": []})))
    return report


def differences(result: Result) -> list[Finding | Change]:
    """All that a file of accepted changes can name."""
    changes = result.comparison.changes if result.comparison else []
    findings = [each for finding in result.findings for each in (finding, *finding.symptoms)]
    return [*(each for each in findings if each.change != "unchanged"), *changes]


def read_accepted(given: Path | None, settings: Settings) -> dict[str, str]:
    """The reason for each accepted change, by id."""
    file = given or settings.root / ACCEPTED
    if not given and not file.exists():
        return {}
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise HarnessError(f"can't read {file}: {error}") from None
    entries = table.pop("change", [])
    if wrong := table or (
        [each for each in entries if not _is_entry(each)] if isinstance(entries, list) else [entries]
    ):
        raise HarnessError(
            f'{file}: write each entry as [[change]], with id = "..." and reason = "...", and not {wrong}'
        )
    return {entry["id"]: entry["reason"] for entry in entries}


def _is_entry(entry: object) -> bool:
    if not isinstance(entry, dict) or entry.keys() != {"id", "reason"}:
        return False
    return all(isinstance(value, str) and value.strip() for value in entry.values())


def _stale(accepted: Mapping[str, str], results: Sequence[Result], settings: Settings) -> list[str]:
    met = {each.id for result in results for each in differences(result)}
    whole = {result.scenario for result in results} - {each.scenario for each in results if each.all_gaps()}
    unjudged = {source.name for source in (*catalog.own(settings), *catalog.bundled())} - whole
    return [name for name in accepted if name not in met and name.rpartition("/")[0] not in unjudged]


def _stage(run: Run) -> str:
    if run.finished or not run.units:
        return "done" if run.finished else "starting"
    return "reducing" if run.units_done == run.units else f"{run.units_done} of {run.units} units"


def _show(result: Result, out: Output) -> None:
    news = [each for each in result.findings if comparison.label(each) in ("introduced", "undetermined")]
    if out.asked or news:
        out.save_findings(result)
    for finding in news:
        draw([*lines.finding_lines(result, finding, out.command_for(result, finding)), ""])
