"""The command line. Each command imports its own code, so that `--help` stays quick."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from aftercrash import catalog, settings
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.scenario import BACKENDS, FAULTS, PROFILES

if TYPE_CHECKING:
    from aftercrash.job import Search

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

Scenarios = Annotated[list[str] | None, Argument(metavar="[SCENARIO]...", help="A name, a prefix or a file.")]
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
Lanes = Annotated[int | None, Option("-j", "--jobs", min=1, metavar="N", help="Default: one for each core.")]
Postgres = Annotated[
    str | None, Option("--postgres", metavar="DSN|docker", help="Default: a private server.")
]
Image = Annotated[str | None, Option("--postgres-image", help="The image for --postgres docker.")]
Out = Annotated[
    Path | None, Option("--out", metavar="DIR", file_okay=False, help="Gets the report and counterexamples/.")
]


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
    strict: Annotated[bool, Option("--strict", help="Exit 1 for known findings too.")] = False,
    lanes: Lanes = None,
    shard: Annotated[str, Option("--shard", metavar="I/N", help="Run one part of the work.")] = "1/1",
    postgres: Postgres = None,
    postgres_image: Image = None,
    out: Out = None,
) -> int:
    """Search a target for violations of its contract."""
    from aftercrash import jobs
    from aftercrash.commands.run import run

    project, options = settings.load(), _search(profile, search, faults, seed, budget, shard)
    sources = catalog.select(scenarios or [], project)
    with _machine(postgres, postgres_image, out) as dsn:
        selection = jobs.select(scenarios or [], _names(backend), target, options, dsn, project)
        report = run(selection, project, _lanes(lanes), fail_fast, out)
    if not scenarios and not sources[0].file:
        others = [each.name for each in catalog.bundled() if each not in sources]
        print(f"also bundled, and run when named: {', '.join(others)}")
    return report.exit_code(strict)


@app.command()
def replay(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Saved traces.")],
    scenario: OneScenario = None,
    target: Target = None,
    backend: OneBackend = None,
    keep: Annotated[bool, Option("--keep", help="Keep a copy of the store as the trace left it.")] = False,
    postgres: Postgres = None,
    postgres_image: Image = None,
    out: Out = None,
) -> int:
    """Run saved traces from an empty store. Exit 1 if one fails."""
    from aftercrash.commands.replay import replay_files

    with _machine(postgres, postgres_image, out) as dsn:
        chosen = backend and backend.value
        return replay_files(files, settings.load(), scenario, target, chosen, dsn, keep, out).exit_code()


@app.command()
def mutants(
    scenarios: Scenarios = None,
    only: Annotated[
        list[str] | None, Option("--only", metavar="TEXT", help="Those whose name holds this.")
    ] = None,
    backend: Backends = None,
    target: Target = None,
    profile: Profiles = None,
    seed: Seed = 1,
    lanes: Lanes = None,
) -> int:
    """Plant each declared fault in a copy of the target, and see it caught."""
    from aftercrash import jobs
    from aftercrash.commands.mutants import mutants

    project = settings.load()
    selection = jobs.select(
        scenarios or [], _names(backend), target, _search(profile, seed=seed), None, project
    )
    return mutants(selection, project, _lanes(lanes), only or [])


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

    return check(catalog.select(scenarios or [], settings.load()), _profile(profile, "ci"), depth, most)


@app.command()
def guard(paths: Annotated[list[Path], Argument(metavar="PATH...", help="Python files or folders.")]) -> int:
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
    sources = [*catalog.own(settings.load()), *catalog.bundled()]
    width = max(len(source.name) for source in sources)
    for source in sources:
        scenario = catalog.load(source)
        target = scenario.adapter.target
        pinned = f"{target.name} {target.pin} · " if target and target.pin else ""
        print(f"{source.name:{width}}  {scenario.about}")
        print(f"{'':{width}}  {pinned}{', '.join(scenario.backends)} · {', '.join(scenario.faults)}")
    return 0


@app.command()
def doctor() -> int:
    """Say what this machine has, and what a run would fetch or leave out."""
    from aftercrash.commands.doctor import doctor

    return doctor()


def _search(
    profile: Profile | None,
    kind: Kind | None = None,
    faults: str | None = None,
    seed: int = 1,
    budget: float | None = None,
    shard: str = "1/1",
) -> "Search":
    from aftercrash.job import Search

    names = None if faults is None else tuple(dict.fromkeys(faults.replace(",", " ").split()))
    if names == ("none",):
        names = ()
    elif names is not None and (not names or set(names) - set(FAULTS)):
        raise HarnessError(f"--faults {faults!r}: write `none`, or names out of {', '.join(FAULTS)}")
    index, _, count = shard.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise HarnessError(f"--shard {shard!r}: write I/N with I from 1 to N, such as 2/4")
    kinds = (kind.value,) if kind else Search.kinds
    return Search(_profile(profile), kinds, names, seed, budget, (int(index), int(count)))


def _profile(given: Profile | None, default: str | None = None) -> str:
    name = given.value if given else default or settings.load().profile
    if name not in PROFILES:
        raise HarnessError(
            f"the profile in [tool.aftercrash] is {name!r}; write one of {', '.join(PROFILES)}"
        )
    return str(name)


def _names(backends: list[Backend] | None) -> list[str]:
    return [backend.value for backend in backends or ()]


def _lanes(given: int | None) -> int:
    return given or len(os.sched_getaffinity(0))


@contextmanager
def _machine(postgres: str | None, image: str | None, out: Path | None) -> Iterator[str | None]:
    """Make ready for real targets, and yield the DSN of the shared database server if there is one."""
    if sys.platform != "linux":
        raise Unavailable("running a target needs Linux; `aftercrash check` and `guard` work anywhere")
    from aftercrash.lanes import say
    from aftercrash.sandbox.guarded import clear_abandoned

    clear_abandoned()
    if out:
        out.mkdir(parents=True, exist_ok=True)
    if postgres is None and image is None:
        yield None
        return
    from aftercrash.postgres.server import shared_server

    with shared_server(postgres, image, say) as dsn:
        yield dsn


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    command = typer.main.get_command(app)
    try:
        code = command.main(standalone_mode=False)
    except (HarnessError, Unavailable, OSError) as error:
        from aftercrash.report.text import printable

        inconclusive = isinstance(error, Unavailable)
        print(f"{'inconclusive' if inconclusive else 'error'}: {printable(str(error))}", file=sys.stderr)
        code = 3 if inconclusive else 2
    except (typer.Abort, KeyboardInterrupt):
        code = 130
    except Exception as error:
        # Python's own exit code for a traceback is 1, which here means a violation.
        getattr(error, "show", lambda: sys.excepthook(*sys.exc_info()))()
        code = 2
    sys.exit(code)
