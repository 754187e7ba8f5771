"""The pytest plugin. Every pytest session loads it, so the engine is imported only once it is asked for.

A project opts in with `from aftercrash.plugin import test_counterexample, test_scenario` in a test file,
or with `pytest --aftercrash SCENARIO`.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from aftercrash.api.scenario import BACKENDS, PROFILES

if TYPE_CHECKING:
    from aftercrash.pytest_support.session import Session

PART = "aftercrash_part"
"""The attribute of a test's report that carries its result, as JSON, to wherever the session is judged."""
NOT_LOADED = "the aftercrash plugin is not loaded; run pytest with `-p aftercrash.plugin`"
_SESSION = "aftercrash-session"


def test_scenario() -> None:
    """Stands for one test for each of the project's scenarios on each of its backends."""
    pytest.fail(NOT_LOADED, pytrace=False)


def test_counterexample() -> None:
    """Stands for one test for each file in the project's counterexamples/."""
    pytest.fail(NOT_LOADED, pytrace=False)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("aftercrash", "recovery checks").addoption
    add("--aftercrash", action="append", metavar="SCENARIO", help="Test a scenario and its counterexamples.")
    add("--aftercrash-backend", action="append", choices=BACKENDS, help="Default: each of the scenario's.")
    add("--aftercrash-target", metavar="SPEC", help="Default: the pinned release.")
    add("--aftercrash-profile", choices=PROFILES, help="How much to search. Default: quick.")
    add("--aftercrash-faults", metavar="NAME,...", help="Default: the scenario's.")
    add("--aftercrash-seed", type=int, default=1, metavar="N", help="The same seed gives the same traces.")
    add("--aftercrash-shards", type=int, default=1, metavar="N", help="Split each search into N tests.")
    add("--aftercrash-jobs", type=int, metavar="N", help="Default: one for each core, or 1 under xdist.")
    add("--aftercrash-postgres", metavar="DSN|docker", help="Default: a private server.")
    add("--aftercrash-strict", action="store_true", help="Fail on known findings too.")
    add("--aftercrash-out", metavar="DIR", help="Gets the report and counterexamples/.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "aftercrash: a scenario or a counterexample, run by aftercrash")
    if config.getoption("dist", "no") != "no":
        config.pluginmanager.register(_Controller(config))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, obj: object) -> list[pytest.Item] | None:
    if obj is not test_scenario and obj is not test_counterexample:
        return None
    if collector.config.getoption("aftercrash"):
        return []
    from aftercrash.pytest_support.items import declared

    return declared(collector, _session(collector.config), scenarios=obj is test_scenario)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if isinstance(collector, pytest.Session) and collector.config.getoption("aftercrash"):
        from aftercrash.pytest_support.items import Named

        session = _session(collector.config)
        report.result.append(
            Named.from_parent(collector, name="aftercrash", nodeid="aftercrash", shared=session)
        )
    return report


class _Controller:
    """Under xdist the controller collects nothing, and learns of aftercrash from the first report."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, PART) and not self.config.pluginmanager.has_plugin(_SESSION):
            _session(self.config).pytest_runtest_logreport(report)


def _session(config: pytest.Config) -> Session:
    from aftercrash.pytest_support.session import Session

    if not (session := config.pluginmanager.get_plugin(_SESSION)):
        config.pluginmanager.register(session := Session(config), _SESSION)
    assert isinstance(session, Session)
    return session
