"""The commands and their options. Each command imports its own code, so that `--help` stays quick."""

import argparse
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from aftercrash import options
from aftercrash.api.scenario import BACKENDS, FAULTS, PROFILES
from aftercrash.errors import HarnessError
from aftercrash.project import catalog, settings

if TYPE_CHECKING:
    from aftercrash.report.files import Output

app = typer.Typer(
    help="Checks that a system recovers as its contract says, at every durable write.",
    epilog="Exit codes: 0 pass or known, 1 violation, 2 error, 3 inconclusive.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Backend = StrEnum("Backend", BACKENDS)  # type: ignore[misc]
Profile = StrEnum("Profile", PROFILES)  # type: ignore[misc]
Kind = StrEnum("Kind", ("random", "exhaustive"))

Scenarios = Annotated[list[str] | None, Argument(metavar="SCENARIO", help="A name, a prefix or a file.")]
Backends = Annotated[
    list[Backend] | None, Option("--backend", help="Repeatable. Default: each of the scenario's.")
]
OneBackend = Annotated[Backend | None, Option("--backend", help="Default: the trace's own.")]
OneScenario = Annotated[
    str | None, Option("--scenario", help="The scenario's name or file. Default: the trace's own.")
]
Target = Annotated[
    str | None,
    Option(
        "--target",
        metavar="SPEC",
        help="A requirement, folder, git+URL@REF or interpreter. Default: the pinned release.",
    ),
]
Profiles = Annotated[Profile | None, Option("--profile", help="How much to search. Default: quick.")]
Kinds = Annotated[Kind | None, Option("--search", help="Default: both.")]
Faults = Annotated[
    str | None, Option("--faults", metavar="NAME,...", help=f"Out of {', '.join(FAULTS)}; or none.")
]
Seed = Annotated[int, Option("--seed", help="The same seed gives the same traces.")]
Budget = Annotated[
    float | None, Option("--budget", min=0, metavar="SECONDS", help="For each scenario and backend.")
]
Strict = Annotated[bool, Option("--strict", help="Exit 1 for known findings too.")]
NoRecords = Annotated[
    bool, Option("--no-records", help="Replay no recorded counterexample, and treat no finding as known.")
]
Shard = Annotated[str, Option("--shard", metavar="I/N", help="Run one part of the work, for `merge`.")]
File = Annotated[Path, Argument(metavar="FILE", help="A saved trace.")]
Workers = Annotated[
    int | None, Option("-j", "--jobs", min=1, metavar="N", help="Default: one for each core.")
]
Postgres = Annotated[
    str | None, Option("--postgres", metavar="DSN|docker", help="Default: a private server.")
]
Image = Annotated[str | None, Option("--postgres-image", help="The image for --postgres docker.")]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="Gets the report and counterexamples/.")]


@app.command()
def run(
    scenarios: Scenarios = None,
    backend: Backends = None,
    target: Target = None,
    profile: Profiles = None,
    search: Kinds = None,
    faults: Faults = None,
    seed: Seed = 1,
    budget: Budget = None,
    fail_fast: Annotated[bool, Option("--fail-fast", help="Stop at the first violation.")] = False,
    strict: Strict = False,
    no_records: NoRecords = False,
    workers: Workers = None,
    shard: Shard = "1/1",
    postgres: Postgres = None,
    postgres_image: Image = None,
    out: Out = None,
) -> int:
    """Search a target for violations of its contract."""
    from aftercrash.commands.run import run
    from aftercrash.run import jobs

    with _output(out, postgres, postgres_image).reporting() as output:
        project = settings.load()
        wanted = options.search(project, profile, search, faults, seed, budget, shard, not no_records)
        sources = catalog.select(scenarios or [], project)
        with options.machine(postgres, postgres_image) as dsn:
            selection = jobs.select(scenarios or [], _names(backend), target, wanted, dsn, project)
            report = run(selection, project, options.workers(workers), fail_fast, output)
    if not scenarios and not sources[0].file:
        others = [each.name for each in catalog.bundled() if each not in sources]
        print(f"also bundled, and run when named: {', '.join(others)}")
    return report.exit_code(strict)


@app.command()
def replay(
    files: Annotated[list[Path], Argument(metavar="FILE", help="Saved traces.")],
    scenario: OneScenario = None,
    target: Target = None,
    backend: OneBackend = None,
    keep: Annotated[bool, Option("--keep", help="Keep a copy of the store as the trace left it.")] = False,
    export: Annotated[
        bool, Option("--export", help="Write each failure as a report for the target's maintainers.")
    ] = False,
    postgres: Postgres = None,
    postgres_image: Image = None,
    out: Out = None,
) -> int:
    """Run saved traces from an empty store. Exit 1 if one fails."""
    from aftercrash.commands.replay import replay_files

    output = _output(out, postgres, postgres_image)
    with _reporting_if_asked(output), options.machine(postgres, postgres_image) as dsn:
        report = replay_files(files, settings.load(), scenario, target, _name(backend), dsn, keep, output)
    if export:
        from aftercrash.commands.export import export_findings

        export_findings(files, report, output)
    return report.exit_code()


@app.command()
def compare(
    base: Annotated[str, Option("--base", metavar="SPEC", help="The target before the change.")],
    head: Annotated[str, Option("--head", metavar="SPEC", help="The target after it.")],
    scenarios: Scenarios = None,
    accept: Annotated[
        Path | None,
        Option("--accept", metavar="FILE", help="Deliberate changes. Default: accepted-changes.toml."),
    ] = None,
    backend: Backends = None,
    profile: Profiles = None,
    search: Kinds = None,
    faults: Faults = None,
    seed: Seed = 1,
    budget: Budget = None,
    fail_fast: Annotated[
        bool, Option("--fail-fast", help="Stop after the first backend with an introduced finding.")
    ] = False,
    strict: Strict = False,
    no_records: NoRecords = False,
    workers: Workers = None,
    shard: Shard = "1/1",
    postgres: Postgres = None,
    postgres_image: Image = None,
    out: Out = None,
) -> int:
    """Run the same traces on two targets. Exit 1 if head has a finding that base lacks."""
    from aftercrash.commands.compare import compare, read_accepted
    from aftercrash.run import jobs

    with _output(out, postgres, postgres_image).reporting() as output:
        if not (base and head):
            raise HarnessError("--base and --head must each name a target, and one is empty")
        project = settings.load()
        wanted = options.search(project, profile, search, faults, seed, budget, shard, not no_records)
        accepted = read_accepted(accept, project)
        with options.machine(postgres, postgres_image) as dsn:
            heads = jobs.select(scenarios or [], _names(backend), head, wanted, dsn, project)
            report = compare(
                heads, base, bool(backend), accepted, project, options.workers(workers), fail_fast, output
            )
    return report.exit_code(strict)


@app.command()
def bisect(
    file: File,
    good: Annotated[str, Option("--good", metavar="SPEC", help="A release or commit where it passes.")],
    bad: Annotated[str, Option("--bad", metavar="SPEC", help="One where it fails.")],
    scenario: OneScenario = None,
    backend: OneBackend = None,
    postgres: Postgres = None,
    postgres_image: Image = None,
) -> int:
    """Find the release or commit that broke a trace, or fixed it."""
    from aftercrash.commands.bisect import bisect

    with options.machine(postgres, postgres_image) as dsn:
        return bisect(file, good, bad, settings.load(), scenario, _name(backend), dsn)


@app.command()
def shrink(
    file: File,
    scenario: OneScenario = None,
    target: Target = None,
    backend: OneBackend = None,
    budget: Annotated[
        float | None, Option("--budget", min=0, metavar="SECONDS", help="Then keep the best so far.")
    ] = None,
    postgres: Postgres = None,
    postgres_image: Image = None,
    out: Out = None,
) -> int:
    """Make a failing trace minimal."""
    from aftercrash.commands.shrink import shrink

    output = _output(out, postgres, postgres_image)
    with options.machine(postgres, postgres_image) as dsn:
        return shrink(file, settings.load(), scenario, target, _name(backend), dsn, budget, output)


@app.command()
def merge(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Reports, or folders that hold them.")],
    strict: Strict = False,
    out: Out = Path("out"),
) -> int:
    """Join the reports of shards, or of several commands. A missing shard is inconclusive."""
    from aftercrash.commands.merge import merge_folders

    assert out
    return merge_folders(paths, out).exit_code(strict)


@app.command()
def mutants(
    scenarios: Scenarios = None,
    only: Annotated[
        list[str] | None, Option("--only", metavar="TEXT", help="Those whose name holds this.")
    ] = None,
    backend: Backends = None,
    target: Target = None,
    profile: Profiles = None,
    search: Kinds = None,
    seed: Seed = 1,
    budget: Annotated[
        float | None, Option("--budget", min=0, metavar="SECONDS", help="For each mutant.")
    ] = None,
    workers: Workers = None,
    postgres: Postgres = None,
    postgres_image: Image = None,
    out: Out = None,
) -> int:
    """Plant each declared fault in a copy of the target. Exit 1 if one is missed."""
    from aftercrash.commands.mutants import mutants
    from aftercrash.run import jobs

    output = _output(out, postgres, postgres_image)
    with _reporting_if_asked(output):
        project = settings.load()
        wanted = options.search(project, profile, search, seed=seed, budget=budget)
        with options.machine(postgres, postgres_image) as dsn:
            selection = jobs.select(scenarios or [], _names(backend), target, wanted, dsn, project)
            return mutants(selection, project, options.workers(workers), only or [], output).exit_code()


@app.command()
def check(
    scenarios: Scenarios = None,
    profile: Profiles = None,
    depth: Annotated[
        int | None, Option(min=1, help="Default: the profile's, and on until each `sometimes` is seen.")
    ] = None,
    most: Annotated[int, Option("--transitions", min=1, help="Stop after this many.")] = 1_000_000,
) -> int:
    """Explore a model alone, and check its own properties."""
    from aftercrash.commands.check import check

    return check(catalog.select(scenarios or [], settings.load()), str(profile or "ci"), depth, most)


@app.command()
def guard(paths: Annotated[list[Path], Argument(metavar="PATH", help="Python files or folders.")]) -> int:
    """Check source code for misuse of wrapped records."""
    from aftercrash.commands.guard import guard

    return guard(paths)


@app.command()
def init(folder: Annotated[Path, Argument(file_okay=False, help="The project's folder.")] = Path()) -> int:
    """Write a small working suite, with one bug to find."""
    from aftercrash.commands.init import init

    return init(folder)


@app.command("list")
def list_scenarios() -> int:
    """List the scenarios."""
    from aftercrash.commands.listing import list_scenarios

    return list_scenarios()


@app.command()
def doctor() -> int:
    """Say what this machine has, and what a run would fetch."""
    from aftercrash.commands.doctor import doctor

    return doctor()


def _output(out: Path | None, postgres: str | None = None, image: str | None = None) -> "Output":
    from aftercrash.report.command import server_options
    from aftercrash.report.files import Output

    return Output(out, server_options(postgres, image))


def _reporting_if_asked(output: "Output") -> AbstractContextManager[object]:
    """For commands that leave the report in the default folder alone."""
    return output.reporting() if output.asked else nullcontext()


def _name(backend: Backend | None) -> str | None:
    return str(backend) if backend else None


def _names(backends: list[Backend] | None) -> list[str]:
    return [backend.value for backend in backends or ()]


def dispatch() -> int:
    try:
        code: int = typer.main.get_command(app).main(standalone_mode=False)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except Exception as error:
        # typer does not export the class of a usage error, which has this code.
        if getattr(error, "exit_code", None) == 2:
            _report_misuse(sys.argv[1:])
        raise
    return code


def _report_misuse(words: list[str]) -> None:
    """A command line that does not parse must not leave the last run's pass in its folder either."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--out", type=Path)
    with suppress(argparse.ArgumentError):
        out = parser.parse_known_args(words)[0].out
        if words[:1] in (["run"], ["compare"]) or (out and words[0] in ("replay", "mutants", "merge")):
            output = _output(out)
            output.begin()
            # The parser's own message may quote a password.
            output.save_error("its command line is not valid")
