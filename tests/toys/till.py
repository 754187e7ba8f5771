"""A tiny system with switchable defects, and a project that checks it, for the tests of the commands."""

import json
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from aftercrash import cli
from aftercrash.search import policy

SOURCE = """\
import json, os

__version__ = "1.0"


def load(folder):
    return json.loads((folder / "till.json").read_text())


def save(folder, books):
    (folder / "draft").write_text(json.dumps(books))
    os.replace(folder / "draft", folder / "till.json")


def sell(folder, item):
    books = load(folder)
    if item not in books["sold"]:
        books["sold"] = sorted({*books["sold"], item})
        books["total"] += 1
        save(folder, books)
    return {"ok": True}


def refund(folder, item):
    books = load(folder)
    if item not in books["sold"]:
        return {"ok": False}
    books["sold"].remove(item)
    books["total"] -= 1
    save(folder, books)
    return {"ok": True}
"""

TORN = ('        books["total"] += 1', '        save(folder, books)\n        books["total"] += 1')
TORN_REFUND = ('    books["total"] -= 1', '    save(folder, books)\n    books["total"] -= 1')
GENEROUS = ('return {"ok": False}', 'return {"ok": True}')
WHOLE, REFUSED = "an interrupted step is whole or absent", "only what was sold is refunded"

SUITE = """\
import json

from aftercrash import Action, Adapter, Model, Mutant, Outcome, Rule, Scenario, Start, Target
from aftercrash.search.policy import SIZES

# Walks would take most of each run, and these tests are about the commands.
SIZES.update({name: size._replace(walks=0) for name, size in SIZES.items()})

SALE, REFUND = Rule("an item is charged once"), Rule("a refund undoes its sale")
REFUSED = Rule("only what was sold is refunded", claim="legal internal states")


class Books(Model):
    rules = (SALE, REFUND, REFUSED)
    bounds = "two items"
    sometimes = {"a sale is refunded": lambda step: step.rule == REFUND}

    def initial(self):
        return frozenset()

    def actions(self, state):
        return [Action("sell", "a", item="tea"), Action("sell", "b", item="jam"), Action("refund", "b", item="tea")]

    def step(self, state, request):
        item = request["item"]
        if request.verb == "sell":
            yield Outcome(state | {item}, {"ok": True}, SALE)
        else:
            yield Outcome(state - {item}, {"ok": item in state}, REFUND if item in state else REFUSED)

    def view(self, state):
        return {"sold": sorted(state), "total": len(state)}


class Driver:
    def __init__(self, ctx):
        self.store = ctx.store

    @staticmethod
    def setup(ctx):
        import till

        till.save(ctx.store, {"sold": [], "total": 0})

    def sell(self, item):
        import till

        return till.sell(self.store, item)

    def refund(self, item):
        import till

        return till.refund(self.store, item)


def read(store):
    return json.loads((store.path / "till.json").read_text())


scenario = Scenario(
    "till.books",
    Books(),
    Adapter(Driver, read, Target("till", "till"), keeps="nothing"),
    faults=["crash"],
    starts=[Start(depth=(2, 2, 2))],
    mutants=[Mutant(name, [("__init__.py", *edit)], breaks) for name, edit, breaks in MUTANTS],
)
"""


class Ran(NamedTuple):
    code: int
    text: str


class Project:
    """The current folder, with the suite and a correct copy of the package."""

    def __init__(self, root, monkeypatch, capsys):
        self.root, self._monkeypatch, self._capsys = root, monkeypatch, capsys
        (root / "pyproject.toml").write_text('[tool.aftercrash]\nscenarios = ["suite.py"]\n')
        self.suite()
        self.copy(".")

    def suite(self, *edits, mutants=()):
        (self.root / "suite.py").write_text(f"MUTANTS = {list(mutants)!r}\n{edited(SUITE, edits)}")

    def copy(self, folder, *edits):
        """A copy of the package with these edits, as a target's SPEC."""
        package = self.root / folder / "till"
        package.mkdir(parents=True, exist_ok=True)
        (package / "__init__.py").write_text(edited(SOURCE, edits))
        return f"./{folder}"

    def trace(self, name, *steps, **fields):
        file = self.root / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(
            json.dumps({"format": 1, "scenario": "till.books", "backend": "file", "steps": steps} | fields)
        )
        return name

    def __call__(self, *words):
        """Run the command line in this process, which spares each test the start of an interpreter."""
        workers = ["-j", "1"] if words[0] in ("run", "compare", "mutants") and "-j" not in words else []
        self._monkeypatch.setattr(sys, "argv", ["aftercrash", *words, *workers])
        with pytest.raises(SystemExit) as exited:
            cli.main()
        return Ran(exited.value.code, "".join(self._capsys.readouterr()))

    def report(self, folder="out"):
        return json.loads(Path(folder, "report.json").read_text())


def edited(text, edits):
    for old, new in edits:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def step(verb, item="tea", actor="b"):
    return {"actor": actor, "do": verb, "with": {"item": item}}


def signature(**changes):
    """Of the finding that GENEROUS causes."""
    return {"property": REFUSED, "action": "refund", "wrong": ["reply.ok is true"]} | changes


@pytest.fixture(name="till")
def till_fixture(tmp_path, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, size in policy.SIZES.items():
        # So that what the suite does to them is undone.
        monkeypatch.setitem(policy.SIZES, name, size)
    monkeypatch.setenv("AFTERCRASH_CACHE", str(tmp_path_factory.getbasetemp() / "till-cache"))
    handler = signal.getsignal(signal.SIGTERM)
    yield Project(tmp_path, monkeypatch, capsys)
    signal.signal(signal.SIGTERM, handler)
