"""What a command leaves in its folder. Trouble with that folder is told, and never changes a verdict."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.findings.finding import Finding
from aftercrash.project import settings
from aftercrash.report.command import replay_command
from aftercrash.report.folder import Folder, versions
from aftercrash.report.terminal import draw
from aftercrash.run.schema import Report, Result
from aftercrash.traces.counterexample import Counterexample, slug
from aftercrash.traces.digest import digest

DEFAULT_OUT = Path("out")
REPORT = "report.json"
TRACES = "counterexamples"
UNFINISHED = "the run did not finish: it was killed or interrupted, or is still going"
LONGEST_NAME = 150


def failure_name(trace: Counterexample) -> str:
    """A name for a trace's failure, which its reduction will keep."""
    assert trace.failure
    failure = trace.failure
    return f"{slug(failure.property)}-{digest(failure.property, failure.action, failure.wrong).hex()[:6]}"


def reports_in(folder: Path) -> dict[Path, Report]:
    """The reports among report.json and its alternatives."""
    reports = {}
    for file in filter(Path.is_file, versions(folder / REPORT)):
        with suppress(OSError, ValidationError):
            report = Report.model_validate_json(file.read_bytes())
            if {"schema_version", "verdict", "results"} <= report.model_fields_set:
                reports[file] = report
    return reports


class Output:
    """The folder of one command: the one that was asked for, or else out/, which is used only when needed."""

    def __init__(
        self,
        asked: Path | None,
        server: Sequence[str] = (),
        tell: Callable[[list[str]], None] = draw,
        dry: bool = False,
    ) -> None:
        """A `dry` one names files and writes none, for findings that are merged before they are saved."""
        self._dry = dry
        self.asked, self.path = asked is not None, asked or DEFAULT_OUT
        self._start = Path.cwd()
        """Under pytest, other tests may change the working folder."""
        self._folder, self._server, self._tell = Folder(self._start / self.path), server, tell
        self._in_use = self.asked
        self._concluded = False
        self._told: set[str] = set()
        self._saved: dict[str, list[str]] = {}
        """The different texts that were saved about each thing."""

    def begin(self) -> None:
        """Put a report that says "not finished" in place of the last one, so that even SIGKILL leaves no pass."""
        with self._telling_trouble():
            self._in_use = self._in_use or self._holds_a_report()
        self._save_pages(Report(shortfalls=[UNFINISHED]))

    @contextmanager
    def reporting(self) -> Iterator[Output]:
        """Begin, and if the work inside breaks, leave a report that says why."""
        self.begin()
        try:
            yield self
        except Unavailable as error:
            self.save_report(Report(shortfalls=[str(error)]))
            raise
        except Exception as error:
            self.save_error(str(error) if isinstance(error, HarnessError | OSError) else type(error).__name__)
            raise

    def save_error(self, reason: str) -> None:
        # Trouble in drawing the summary, such as a closed pipe, leaves the verdict as it is.
        if not self._concluded:
            self.save_report(Report(verdict="error", errors=[f"the run broke: {reason}"]))

    def save_report(self, report: Report) -> None:
        self._save_pages(report)
        self._concluded = True

    def _save_pages(self, report: Report) -> None:
        if not self._in_use:
            return
        from aftercrash.report import html, junit, markdown, qualification

        report.claims, report.milestones = qualification.claims(report), qualification.milestones(report)
        with self._telling_trouble():
            kept = reports_in(self._folder.path).items()
            serials = [each.serial for file, each in kept if not self._folder.is_ours(file.name)]
            report.serial = max(serials, default=-1) + 1
        pages = {
            REPORT: report.model_dump_json(indent=1, by_alias=True) + "\n",
            "junit.xml": junit.render(report),
            "summary.md": markdown.render(report),
            "report.html": html.render(report),
        }
        for name, text in pages.items():
            written = self._write(name, text)
            with self._telling_trouble():
                for older in versions(self._folder.path / name):
                    if older.name != written and self._folder.is_ours(older.name):
                        self._folder.remove(older.name)

    def save_findings(self, result: Result) -> None:
        """Save each finding of a finished result, and those that only its base has."""
        for finding in result.findings:
            self.save_finding(result, finding)
        if result.comparison:
            for finding in result.comparison.base.findings:
                if finding.change != "unchanged":
                    self.save_finding(result.comparison.base, finding)

    def save_finding(self, result: Result, finding: Finding) -> None:
        """Save its trace, and note in it the file and the command that the reports show."""
        self._in_use = True
        finding.file = finding.command = ""
        # A copy beside its record would count as a second, new record.
        if not (finding.known and self._holds_records()):
            finding.file = self.save_trace(finding.counterexample, finding.recorded_as)
        if finding.file:
            finding.command = self.command(result, self._folder.path / finding.file, reader=self._folder.path)

    def save_trace(self, trace: Counterexample, name: str = "", about: str = "") -> str:
        """Return the file's path within the folder, or "" if it could not be written."""
        about = digest(trace.scenario, trace.backend, trace.failure, name, about).hex()
        name = re.sub(r"[^\w.+-]", "-", name).encode()[:LONGEST_NAME].decode(errors="ignore")
        file = f"{TRACES}/{name or _trace_name(trace)}-{trace.backend}.json"
        return self.save(file, trace.text(), about)

    def save_draft(self, trace: Counterexample) -> str:
        return self.save_trace(trace, f"{_trace_name(trace)}-draft")

    def remove_draft(self, name: str) -> None:
        if self._folder.has_written(name) or not self._holds_records():
            with self._telling_trouble():
                self._folder.remove(name)

    def save(self, name: str, text: str, about: str) -> str:
        """Replace only an earlier command's text about the same thing. Return the name that it got, or ""."""
        texts = [] if self._dry else self._saved.setdefault(about, [])
        if text not in texts:
            texts.append(text)
        is_record = name.startswith(f"{TRACES}/") and self._holds_records()
        return self._write(name, text, f"{about} {texts.index(text)}", replace=not is_record)

    def command(self, result: Result, file: Path, *options: str, reader: Path | None = None) -> str:
        server = self._server if result.backend == "postgresql" else ()
        return replay_command(result, file, reader or self._start, [*options, *server])

    def command_for(self, result: Result, finding: Finding) -> str:
        """The command for the terminal, or "" if the finding was not saved."""
        return self.command(result, self._folder.path / finding.file) if finding.file else ""

    def _write(self, name: str, text: str, about: str = "", replace: bool = True) -> str:
        if self._dry:
            return self._folder.name_for(name, text, about, replace)
        with self._telling_trouble():
            written = self._folder.write(name, text, about, replace)
            if written != name:
                self._tell_once(f"{self.path / name} is taken, so {self.path / written} is used in its place")
            return written
        return ""

    def _holds_a_report(self) -> bool:
        pages = ("junit.xml", "summary.md", "report.html")
        return bool(reports_in(self._folder.path)) or any(map(self._folder.is_ours, pages))

    def _holds_records(self) -> bool:
        """Whether traces would be saved among the project's recorded ones, as with `--out .`."""
        with suppress(HarnessError, OSError):
            project = settings.load(self._start)
            records = project.root / project.counterexamples
            return (self._folder.path / TRACES).resolve() == records.resolve()
        return False

    @contextmanager
    def _telling_trouble(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            blocked = isinstance(error, FileExistsError | NotADirectoryError)
            reason = "a file stands where a folder is needed" if blocked else error.strerror or error
            self._tell_once(f"could not save everything in {self.path}: {reason}; name another with --out")

    def _tell_once(self, note: str) -> None:
        if note not in self._told:
            self._told.add(note)
            self._tell([note])


def _trace_name(trace: Counterexample) -> str:
    assert trace.failure
    signature = digest(trace.scenario, trace.failure.model_dump_json()).hex()[:6]
    return f"{slug(trace.scenario)}-{slug(trace.failure.property)}-{signature}"
