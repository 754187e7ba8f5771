"""The source guard tells bad examples from good ones."""

from pathlib import Path
from textwrap import dedent

import pytest

from aftercrash.commands.guard import guard
from aftercrash.errors import HarnessError

ROOT = Path(__file__).parents[2]

NAMES = """
from enum import StrEnum, auto
EDGE = "DependencyAdded"
INNER = "stub_original_payload"
class Type(StrEnum):
    EDGE = "DependencyAdded"
    DONE = "TaskRunCompleted"
    FixCompleted = auto()
"""
PRODUCER = 'def add(p): return {"kind": "DependencyAdded", "stub_original_payload": p}'

BAD = {
    "undeclared-wrapper": [
        'w = {"stub_original_payload": {}}',
        'def f(kind, p): return {"kind": kind, "stub_original_payload": p}',
        "from .names import EDGE\ndef f(EDGE): return dict(kind=EDGE, stub_original_payload={})",
        'def f(k, p): return {"kind": "NoteAdded" if p else k, "stub_original_payload": p}',
        'def f(p): return {"kind": "", "stub_original_payload": p}',
        'from .names import INNER as KEY\ndef f(w, v, p):\n    v["kind"] = "NoteAdded"\n    w[KEY] = p',
        'def f(w, p): w.setdefault("stub_original_payload", p)',
        "A = B\nB = A\nw = dict(kind=A, stub_original_payload={})",
    ],
    "wrapped-completion": [
        'w = {"kind": "TaskNodeClosed", "stub_original_payload": {}}',
        "from app import names as n\nw = Touch(kind=n.Type.DONE.value, stub_original_payload={})",
        "from .names import Type\nw = dict(kind=Type.FixCompleted, stub_original_payload={})",
        'def f(p):\n    w = {"kind": "FindingResolved"}\n    w["stub_original_payload"] = p',
        "from .names import Type\nw = dict(kind=Type.FixCompleted.name, stub_original_payload={})",
    ],
    "outer-type-read": [
        'rows = log.get_events_by_type("DependencyAdded")',
        "from store import by_type as pick\nfrom .names import EDGE as E\nrows = pick(log, type=E)",
        "import app.names\nrows = [r for r in log if r.type == app.names.EDGE]",
        'from .names import *\nrows = [r for r in log if r["event_type"] in {EDGE, "Other"}]',
        'def f(r):\n    t = r.get("event_type")\n    return t != "DependencyAdded"',
        'def f(r): return r.event_type.value == "DependencyAdded"',
        "from .names import Type\ndef f(r):\n    match r.type:\n        case Type.EDGE | Type.DONE: pass",
        'def f(log):\n    for r in logical(log): pass\n    for r in log: r.type == "DependencyAdded"',
        'def f(self): return self._by_type.get("DependencyAdded", [])',
        'class R:\n    T = ("DependencyAdded",)\n    def f(self, log): return log.read_events(self.T)',
        'rows = [r for r in topological_order(log) if r.type == "DependencyAdded"]',
        'rows = [r for r in log.chronological() if r.type == "DependencyAdded"]',
        'seen = log.read_logical()\nrows = log.by_type("DependencyAdded", after=seen[-1].sequence)',
        'seen = log.read_logical()\nlast = seen[-1].sequence\nrows = by_type(log, "DependencyAdded", last, len(seen))',
        'rows = [r for r in log.since(logical_time()) if r.type == "DependencyAdded"]',
        (
            "def f(log, fast):\n    if fast: rs = log.all()\n    else: rs = log.read_logical()\n"
            '    return [r for r in rs if r.type == "DependencyAdded"]'
        ),
        (
            "def f(log, slow):\n    rs = log.all()\n    if slow: rs = log.read_logical()\n"
            '    return [r for r in rs if r.type == "DependencyAdded"]'
        ),
        (
            "def f(log, fast):\n    rs = log.all() if fast else log.read_logical()\n"
            '    return [r for r in rs if r.type == "DependencyAdded"]'
        ),
        'ON = {"DependencyAdded": print}\ndef f(r): ON[r.type](r)',
        'ON = {"DependencyAdded": print}\ndef f(r): return r.type in ON',
        'class R:\n    ON = {"DependencyAdded": print}\n    def f(self, r): return self.ON.get(r.type)',
        'rows = log.find({"event_type": "DependencyAdded"})',
        'def f(r):\n    match r:\n        case {"type": "DependencyAdded"}: pass',
        'def f(r):\n    match r:\n        case Record(type="DependencyAdded" | "Other"): pass',
        'def f(r): return r.type.name == "DependencyAdded"',
        'rows = log.list("DependencyAdded")',
    ],
    "hand-unwrapping": [
        'def f(r): return r.payload["stub_original_payload"]',
        "from .names import INNER as KEY\ndef f(p): return p.get(KEY, {})",
        "def f(p): return p.stub_original_payload",
        'def unwrap_logical(p): return getattr(p, "stub_original_payload")',
        'def f(p):\n    match p:\n        case {"stub_original_payload": inner}: pass',
        'from operator import itemgetter as pick\ninner = pick("stub_original_payload")',
    ],
}
GOOD = [
    'w = {"kind": "NoteAdded", "stub_original_payload": {}}',
    "from .names import INNER, Type\ndef f(p): return {'kind': Type.EDGE, INNER: p}",
    'def f(w, p):\n    w["stub_original_payload"] = p\n    w["kind"] = "NoteAdded"',
    'touch = {"kind": anything, "stub_original_payload": None}',
    'rows = log.get_events_by_logical_type("DependencyAdded")',
    'from store import by_logical_type as read\nrows = read(log, "DependencyAdded")',
    'rows = log.get_events_by_type("TaskRunCompleted")',
    'rows = [r for r in map(logical, log) if r.type == "DependencyAdded"]',
    'def f(r):\n    r = logical(r)\n    return r.type == "DependencyAdded"',
    'def f(log):\n    rs = log.logical_view()\n    return [r for r in rs if r.type == "DependencyAdded"]',
    'log.write("DependencyAdded", {})\ncounts.get("DependencyAdded")',
    '"""Never read stub_original_payload."""\n# p["stub_original_payload"]',
    (
        "from enum import Enum\nclass K(Enum):\n    NoteAdded = 1\n"
        "w = dict(kind=K.NoteAdded.name, stub_original_payload={})"
    ),
    'names = list(("DependencyAdded", "Other"))',
    'class Edge: pass\nSCHEMAS = {"DependencyAdded": Edge}\ndef check(new): SCHEMAS[new.type](new)',
    'schema = registry.get_schema("DependencyAdded")',
    'touch = {"kind": "TaskNodeClosed", "stub_original_payload": f"see {link}"}',
    (
        "def f(log, n):\n    rs = []\n    if n: rs = log.read_logical(n)\n"
        '    elif log: rs = log.read_logical() or []\n    return [r for r in rs if r.type == "DependencyAdded"]'
    ),
    (
        "def f(log, n):\n    rs = log.all()\n    if n:\n        rs = map(logical, rs)\n"
        '        return [r for r in rs if r.type == "DependencyAdded"]'
    ),
    'def f(log):\n    for r in log: pass\n    for r in logical(log): r.type == "DependencyAdded"',
    (
        "async def f(log):\n    page = await log.read_logical()\n    rs = sorted(page.records)[1:]\n"
        '    return [r for r in rs if r.type == "DependencyAdded"]'
    ),
    (
        "import itertools\ndef f(log):\n    rs = itertools.islice([logical(r) for r in log], 5)\n"
        '    return [r for r in rs if r.type == "DependencyAdded"]'
    ),
    'rows = by_type(log.read_logical(), "DependencyAdded") + log.logical_view().by_type("DependencyAdded")',
    'ON = {"DependencyAdded": print}\ndef f(r): ON[logical(r).type](r)',
    'rows = log.find({"title": "DependencyAdded"})',
    'def f(r):\n    match logical(r):\n        case {"type": "DependencyAdded"}: pass',
]


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Run the guard on a package that holds the code, and return its exit code and its lines."""
    monkeypatch.chdir(tmp_path)

    def run(code, settings="", path="app"):
        app = tmp_path / "app"
        app.mkdir(exist_ok=True)
        (tmp_path / "pyproject.toml").write_text("[tool.aftercrash.guard]\n" + dedent(settings))
        for name, text in {"__init__": "", "names": NAMES, "producer": PRODUCER, "code": code}.items():
            (app / f"{name}.py").write_bytes(text if isinstance(text, bytes) else text.encode())
        return guard([Path(path)]), capsys.readouterr().out.splitlines()[:-1]

    return run


def exception(function, rule="hand-unwrapping", path="app/code.py"):
    return f'exceptions = [{{rule = "{rule}", path = "{path}", function = "{function}", reason = "shared"}}]'


@pytest.mark.parametrize(("rule", "code"), [(rule, code) for rule, codes in BAD.items() for code in codes])
def test_a_bad_example_breaks_its_rule_alone(check, rule, code):
    exit_code, lines = check(code)
    assert (exit_code, [line.split(": ")[1] for line in lines]) == (1, [rule])


@pytest.mark.parametrize("code", GOOD)
def test_a_good_example_passes(check, code):
    assert check(code) == (0, [])


def test_a_problem_has_its_place_in_characters_and_a_remedy(check):
    _, [line] = check('\né = p["stub_original_payload"]')
    assert line.startswith("app/code.py:2:5: hand-unwrapping: ")
    assert "use the logical read" in line


def test_constants_are_followed_into_files_that_were_not_named(check):
    assert check("from app.names import INNER\np[INNER]", path="app/code.py")[0] == 1


def test_the_field_names_are_settings(check):
    code = 'p["inner"]\np["stub_original_payload"]\ndict(of="Done", inner={})'
    _, lines = check(code, 'payload-field = "inner"\nkind-field = "of"\nprohibited = ["Done"]')
    assert [line.split(": ")[:2] for line in lines] == [
        ["app/code.py:1:1", "hand-unwrapping"],
        ["app/code.py:3:1", "wrapped-completion"],
    ]


def test_a_builder_is_checked_at_its_calls(check):
    code = (
        'def wrap(k, p): return dict(kind=k, stub_original_payload=p)\nwrap("A", {})\nwrap(x, {})\nquery("A")'
    )
    _, lines = check(code, 'wrapper-builders = ["wrap"]')
    assert [line.split(": ")[:2] for line in lines] == [
        ["app/code.py:3:1", "undeclared-wrapper"],
        ["app/code.py:4:1", "outer-type-read"],
    ]


def test_an_exception_covers_only_its_function_and_rule(check):
    code = "def open(p): return p.stub_original_payload\ndef opener(p): return p.stub_original_payload"
    assert [line[:13] for line in check(code, exception("open"))[1]] == ["app/code.py:2"]
    assert len(check(code, exception("open", rule="outer-type-read"))[1]) == 3


@pytest.mark.parametrize("path", ["app/code.py", "app/gone.py"])
def test_a_stale_exception_fails(check, path):
    exit_code, [line] = check("def open(p): pass", exception("open", path=path))
    assert exit_code == 1
    assert line.startswith(f"pyproject.toml: stale-exception: open in {path}")


def test_an_exception_for_a_file_that_was_not_checked_is_not_stale(check):
    assert check("", exception("open"), path="app/names.py") == (0, [])


@pytest.mark.parametrize("code", ["def (:", b"\0", b"x = '\xff'", "x = " + "(" * 500, "x" + ".y" * 5000])
def test_a_file_that_cannot_be_read_fails(check, code):
    exit_code, [line] = check(code)
    assert exit_code == 2
    assert line.startswith("app/code.py:1:")
    assert check(code, 'exclude = ["*/code.py"]') == (0, [])


@pytest.mark.parametrize(
    ("settings", "path", "message"),
    [
        ('exceptions = [{rule = "hand-unwrapping", path = "a.py", reason = " "}]', "app", "reason"),
        ("kind_field = 'k'", "app", "kind_field"),
        ("", "nowhere", "no such file"),
        ("exclude = ['*.py']", "app", "no Python file"),
    ],
)
def test_wrong_usage_is_an_error(check, settings, path, message):
    with pytest.raises(HarnessError, match=message):
        check("", settings, path)


def test_the_reference_store_is_clean():
    assert guard([ROOT / "aftercrash_reference"]) == 0
