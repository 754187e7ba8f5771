"""`aftercrash mutants`: plants each declared fault in a copy of the target, and searches for it."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from aftercrash import targets
from aftercrash.api.scenario import PROFILES, Mutant
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.job import Job
from aftercrash.findings.finding import Finding
from aftercrash.findings.probe import Answer, Suspect, probe
from aftercrash.project import catalog
from aftercrash.project.settings import Settings
from aftercrash.report import lines, text
from aftercrash.report.files import Output
from aftercrash.report.terminal import draw, status
from aftercrash.run import jobs
from aftercrash.run.engine import MOST_FINDINGS, Run, progress
from aftercrash.run.results import blank_result
from aftercrash.run.schema import Planted, Report
from aftercrash.run.workers import Pool, Task, Worker
from aftercrash.sandbox.guarded import Guarded
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample

LOAD_ERROR = re.compile(
    r"\b(Syntax|Indentation|Import|ModuleNotFound|Name|Reference)Error\b|\bERR_\w*(MODULE|SYNTAX)\w*"
)


class Hunt:
    """Searches mutants one by one, and keeps the clean target warm to try their findings on."""

    def __init__(self, pool: Pool, clean: Worker, settings: Settings) -> None:
        self.pool, self.clean, self.settings = pool, clean, settings
        self._shared: dict[Job, dict[str, Counterexample]] = defaultdict(dict)
        """The clean target's own findings that are not on record."""

    def plant(self, job: Job, mutant: Mutant) -> Planted:
        blank = blank_result(job)
        planted = Planted(
            scenario=job.source.name,
            backend=job.backend,
            target=blank.target,
            name=mutant.name,
            breaks=mutant.breaks,
            declared_claims=blank.declared_claims,
        )
        started = time.time()
        with closing(Guarded()) as guarded:
            try:
                installed = targets.mutated(job.installed, mutant, guarded.folder)
                if installed.digest == job.installed.digest:
                    raise HarnessError(f"the mutant {mutant.name} changes nothing")
                search = replace(job.search, faults=tuple(mutant.faults)) if mutant.faults else job.search
                # Most mutants fall to the quick profile, long before a larger one has got to them.
                for planted.profile in PROFILES[: PROFILES.index(search.profile) + 1]:
                    mutated = replace(
                        job, installed=installed, search=replace(search, profile=planted.profile)
                    )
                    try:
                        self._search(job, mutated, planted)
                    except Unavailable:
                        if planted.profile == search.profile:
                            raise
                    if planted.finding:
                        break
            except (HarnessError, Unavailable) as error:
                planted.outcome = "error" if isinstance(error, HarnessError) else "inconclusive"
                planted.note = str(error)
            planted.seconds = round(time.time() - started, 3)
            self._drain()
        return planted

    def _search(self, clean: Job, job: Job, planted: Planted) -> None:
        # Fixed records are left out, since a mutant is there to try the search.
        recorded = jobs.records(job.source, self.settings).items()
        known = {name: each for name, each in recorded if each.status == "open"}
        unjudged: dict[str, Counterexample] = {}
        for _ in range(MOST_FINDINGS):
            self._drain()
            run = Run(job, known | self._shared[clean] | unjudged, lambda: clean.installed)
            list(progress([run], self.pool, fail_fast=True))
            for finding in (each for each in run.outcome.findings if each.reproduced[0]):
                has = self._on_clean(replace(job, installed=clean.installed), finding).has
                if has is False:
                    _refuse_load_error(run, finding)
                    planted.outcome, planted.finding, planted.note = "caught", finding, ""
                    return
                if not finding.known:
                    name = repr(finding.counterexample.failure)
                    (self._shared[clean] if has else unjudged)[name] = finding.counterexample.model_copy(
                        update={"status": "open"}
                    )
            if run.result.verdict != "violation":
                break
        result = run.result
        if result.errors:
            raise HarnessError(result.errors[0])
        if unjudged or result.verdict == "violation":
            raise Unavailable("the clean target can't be judged on the traces that fail with this mutant")
        if result.shortfalls or result.budget_cut:
            raise Unavailable([*result.shortfalls, "the budget ran out"][0])
        planted.outcome = "missed"
        planted.note = "; ".join(
            [f"{result.traces:,} traces of the {result.profile} profile", *result.gaps()]
        )

    def _on_clean(self, job: Job, finding: Finding) -> Answer:
        answer: Answer = self.clean.do(Task(job, probe, (Suspect.of(finding),)))
        return answer

    def _drain(self) -> None:
        """Wait for the units that were under way when the search stopped."""
        while self.pool.busy():
            self.pool.collect()


def mutants(
    selection: jobs.Selection, settings: Settings, workers: int, only: Sequence[str], out: Output
) -> Report:
    report = selection.report()
    chosen = list(_choose(selection, only, report))
    if not chosen and not report.not_qualified:
        fitting = f" with {' or '.join(map(repr, only))} in its name" if only else ""
        raise HarnessError(f"no mutant{fitting} is declared; they go in Scenario(mutants=[Mutant(...)])")
    with Pool(workers) as pool, Worker() as clean, status("starting") as update:
        hunt = Hunt(pool, clean, settings)
        for number, (job, mutant) in enumerate(chosen, 1):
            update(f"[{number}/{len(chosen)}] {mutant.name}")
            report.mutants.append(planted := hunt.plant(job, mutant))
            draw(_lines(planted, whole=bool(only)))
            if out.asked and (finding := planted.finding):
                name = f"mutant-{counterexample.slug(mutant.name)}"
                finding.file = out.save_trace(finding.counterexample, name, about=mutant.name)
    for job in {job.source: job for job in selection.jobs}.values() if not only else ():
        if names := _unexercised(job, report.mutants, settings):
            report.unexercised[job.source.name] = names
    report.decide()
    out.save_report(report)
    draw(["", *lines.summary_lines(report)])
    return report


def _choose(selection: jobs.Selection, only: Sequence[str], report: Report) -> Iterator[tuple[Job, Mutant]]:
    """Each mutant, on the first selected backend where it shows."""
    for source in dict.fromkeys(job.source for job in selection.jobs):
        for mutant in catalog.load(source).mutants:
            if only and not any(word in mutant.name for word in only):
                continue
            fitting = (each for each in selection.jobs if each.backend in (mutant.backends or [each.backend]))
            if job := next((each for each in fitting if each.source == source), None):
                yield job, mutant
            else:
                report.not_qualified[f"the mutant {mutant.name}"] = f"it needs {' or '.join(mutant.backends)}"


def _refuse_load_error(run: Run, finding: Finding) -> None:
    """A target that loads its code late reports a broken edit in a reply, which any model refuses."""
    said = " ".join([finding.got, *(line.result for line in finding.timeline)])
    if match := LOAD_ERROR.search(said):
        raise HarnessError(f"the mutant does not load ({match[0]}): {finding.got}")
    refused = any(each.startswith(("error ", "raised ")) for each in finding.signature().wrong)
    if refused and not run.outcome.counts.readbacks_changed:
        raise HarnessError(f"with this mutant no step succeeds, so it may not load: {finding.got}")


def _unexercised(job: Job, planted: Sequence[Planted], settings: Settings) -> list[str]:
    name, model, promise = job.source.name, job.model, job.scenario.judged_after
    recorded = counterexample.recorded(catalog.counterexample_folders(job.source, settings)).values()
    traces = [*recorded, *(each.finding.counterexample for each in planted if each.finding)]
    failed = {
        way.property for each in traces if each.scenario == name for way in (each.failure, *each.also) if way
    }
    rules = [rule.name for rule in (*model.rules, *([promise.rule] if promise else [])) if not rule.left_open]
    return [each for each in dict.fromkeys([*rules, *model.always, *model.eventually]) if each not in failed]


def _lines(planted: Planted, whole: bool) -> Iterator[str]:
    yield lines.mutant_line(planted)
    if finding := planted.finding:
        declared = "" if planted.breaks == finding.property else f" (declared: {planted.breaks})"
        yield f"  {finding.property}{declared} · {finding.steps} steps · {planted.profile}"
        if whole:
            yield from text.timeline(finding.timeline, finding.expected, finding.got)
    else:
        yield f"  {planted.note}"
