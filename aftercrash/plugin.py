"""The pytest plugin. Every pytest session loads it, so the engine is imported only once it is asked for.

A project opts in with `from aftercrash.plugin import test_counterexample, test_scenario` in a test file,
or with `pytest --aftercrash SCENARIO`.
"""

from __future__ import annotations

from collections.abc import Generator
from types import ModuleType
from typing import Any

import pytest

from aftercrash.api.scenario import BACKENDS, PROFILES
from aftercrash.pytest_support.fields import PART

NOT_LOADED = "the aftercrash plugin is not loaded; run pytest with `-p aftercrash.plugin`"
_PARAMETER = "aftercrash_test"
_NAMED = "aftercrash"
"""Stands in place of a file's name, in the ids of the tests that `--aftercrash` asks for."""
_TESTS = pytest.StashKey[dict[object, list[Any]]]()
_CHOSEN = pytest.StashKey[list[str]]()


def test_scenario(request: pytest.FixtureRequest) -> None:
    """One test for each of the project's scenarios on each of its backends."""
    _run(request.node)


def test_counterexample(request: pytest.FixtureRequest) -> None:
    """One test for each file in the project's counterexamples/."""
    _run(request.node)


# They are tests whatever a project's `python_functions` says.
test_scenario.__test__ = test_counterexample.__test__ = True  # type: ignore[attr-defined]


def _run(item: pytest.Function) -> None:
    if not hasattr(item, "callspec"):
        pytest.fail(NOT_LOADED, pytrace=False)
    test: Any = item.callspec.params[_PARAMETER]
    test.run(item)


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
def pytest_collection(session: pytest.Session) -> None:
    """pytest would look for a file behind an id such as `aftercrash::test_scenario[...]`."""
    config = session.config
    if config.getoption("aftercrash"):
        config.stash[_CHOSEN] = [each for each in config.args if each.startswith(f"{_NAMED}::")]
        config.args = [each for each in config.args if each not in config.stash[_CHOSEN]]


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if isinstance(collector, pytest.Session) and collector.config.getoption("aftercrash"):
        named = _Named.from_parent(collector, path=collector.path, name=_NAMED, nodeid=_NAMED)
        named.obj = ModuleType(_NAMED)
        vars(named.obj).update(
            __file__=__file__, test_scenario=test_scenario, test_counterexample=test_counterexample
        )
        report.result.append(named)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, obj: object) -> list[pytest.Item] | None:
    if obj is not test_scenario and obj is not test_counterexample:
        return None
    if collector.config.getoption("aftercrash") and not isinstance(collector, _Named):
        return []
    from aftercrash.pytest_support.collection import tests_of

    tests = tests_of(collector, scenarios=obj is test_scenario)
    collector.stash.setdefault(_TESTS, {})[obj] = tests
    # With no parameters, pytest would make one test and skip it.
    return None if tests else []


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    parent = metafunc.definition.parent
    if parent and (tests := parent.stash.get(_TESTS, {}).get(metafunc.function)):
        metafunc.fixturenames.append(_PARAMETER)
        cases = [pytest.param(test, id=test.name, marks=pytest.mark.aftercrash) for test in tests]
        metafunc.parametrize(_PARAMETER, cases)


class _Named(pytest.Module):
    """The tests that `--aftercrash` asks for, in a module that has no file."""

    def collect(self) -> list[pytest.Item | pytest.Collector]:
        found = list(super().collect())
        chosen = []
        for wanted in self.config.stash.get(_CHOSEN, []):
            fitting = [each for each in found if wanted in (each.nodeid, each.nodeid.partition("[")[0])]
            if not fitting:
                raise self.CollectError(f"error: there is no test {wanted}")
            chosen += fitting
        return chosen or found


class _Controller:
    """Under xdist the controller collects nothing, and learns of aftercrash from the first report."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, PART):
            from aftercrash.pytest_support.session import NAME, session_of

            if not self.config.pluginmanager.has_plugin(NAME):
                session_of(self.config).pytest_runtest_logreport(report)
