"""What aftercrash's tests share in one pytest process, and the verdict on all of them together."""

from __future__ import annotations

import re
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from aftercrash import options
from aftercrash.commands.merge import merge
from aftercrash.pytest_support.fields import AGAIN, KNOWN, PART
from aftercrash.report import lines, text
from aftercrash.report.command import server_options
from aftercrash.report.files import Output
from aftercrash.run.schema import Report
from aftercrash.run.workers import Worker

NAME = "aftercrash-session"
TESTS = ("test_scenario[", "test_counterexample[")
LAST_FAILED = "cache/lastfailed"


@dataclass
class Found:
    """What one try of a test has found."""

    part: Report = field(default_factory=Report)
    known: list[str] = field(default_factory=list)


FOUND = pytest.StashKey[Found]()


def session_of(config: pytest.Config) -> Session:
    if not (session := config.pluginmanager.get_plugin(NAME)):
        config.pluginmanager.register(session := Session(config), NAME)
    assert isinstance(session, Session)
    return session


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.is_worker = config, hasattr(config, "workerinput")
        self.folder = Path.cwd()
        self._notes: list[str] = []
        asked = config.invocation_params.dir / self.option("out") if self.option("out") else None
        server = server_options(self.option("postgres"), None)
        self.out = Output(asked, server, self._notes.extend)
        self.planned = Output(asked, server, dry=True)
        """Gives a test the names under which its findings will be saved."""
        self._begin = cache(self.out.begin)
        self._held = ExitStack()
        config.add_cleanup(self._held.close)
        self.dsn = cache(lambda: self._held.enter_context(options.machine(self.option("postgres"), None)))
        self.worker = cache(lambda: self._held.enter_context(Worker()))
        self._parts: dict[str, Report] = {}
        self._shards: dict[tuple[str, str], list[str]] = {}
        """The ids of all the tests that share one search, by its scenario and backend."""
        self._known: list[str] = []
        self._summary: list[str] = []
        self._rerun: set[str] = set()
        self._failed: set[str] = set()

    def option(self, name: str) -> Any:
        return self.config.getoption(f"aftercrash_{name}")

    def workers(self) -> int:
        return options.workers(self.option("jobs") or (1 if self.is_worker else None))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if item.get_closest_marker("aftercrash") and item.name.startswith(TESTS):
            # Workers may share no folder with the controller, so all that they found travels in the report.
            found = item.stash.get(FOUND, None) if report.when == "call" else None
            setattr(report, PART, found.part.model_dump_json(by_alias=True) if found else "")
            setattr(report, KNOWN, found.known if found and report.passed else [])
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Any:
        if getattr(report, AGAIN, False):
            return "rerun", "R", ("RERUN", {"yellow": True})
        return ("passed", "k", ("KNOWN", {"yellow": True})) if getattr(report, KNOWN, None) else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """A worker's death says nothing about the target, so its test gets one more try."""
        if not crashitem.rpartition("::")[2].startswith(TESTS):
            return
        gateway = report.node.gateway
        if gateway.spec.socket:
            # That worker was its own server. xdist would dial it again, and end the session on the refusal.
            gateway.spec = type(gateway.spec)("execmodel=main_thread_only//popen")
        if crashitem not in self._rerun:
            self._rerun.add(crashitem)
            sched.mark_test_pending(crashitem)
            report.outcome = "rerun"
            setattr(report, AGAIN, True)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and not self.is_worker:
            self._begin()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, PART) and not self.is_worker:
            self._begin()
            name = report.nodeid.rpartition("::")[2]
            if report.failed:
                self._failed.add(name)
            elif report.when == "call":
                self._failed.discard(name)
        if (part := getattr(report, PART, "")) and not self.is_worker:
            # By name, since two files may import the same tests.
            whole = self._parts[report.nodeid.rpartition("::")[2]] = Report.model_validate_json(part)
            for result in whole.results:
                self._shards[result.scenario, result.backend] = [
                    re.sub(r"-\d+(?=of\d+\]$)", f"-{index + 1}", report.nodeid)
                    for index in range(result.shard[1])
                ]
            self._known += getattr(report, KNOWN)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        report = merge([self._parts[name] for name in sorted(self._parts)])
        report.shortfalls += self._unreported(session)
        report.decide()
        if report.results or report.not_qualified:
            self._conclude(report)
            if report.exit_code() and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        outcome = yield
        self._remember_failures(report)
        return outcome

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if shown := [*self._known, *self._notes, *self._summary]:
            terminalreporter.section("aftercrash")
            terminalreporter.line(text.printable("\n".join(shown)))

    def _unreported(self, session: pytest.Session) -> list[str]:
        """What went wrong, and stands in no test's result."""
        judged = {name for name, part in self._parts.items() if part.results}
        notes = [f"{name} failed" for name in sorted(self._failed - judged)]
        if session.exitstatus == pytest.ExitCode.INTERRUPTED:
            notes.append("pytest was interrupted")
        return notes

    def _remember_failures(self, report: Report) -> None:
        """A search may fail although each of its shards passed, and it takes all of them to pass again."""
        failed = [result for result in report.results if result.verdict not in ("pass", "known")]
        if failed and hasattr(self.config, "cache"):
            tests = {test: True for each in failed for test in self._shards[each.scenario, each.backend]}
            self.config.cache.set(LAST_FAILED, self.config.cache.get(LAST_FAILED, {}) | tests)

    def _conclude(self, report: Report) -> None:
        if self.option("out") or any(not each.known for result in report.results for each in result.findings):
            for result in report.results:
                self.out.save_findings(result)
        self.out.save_report(report)
        self._summary = list(lines.summary_lines(report))
