"""What the commands do to a folder that is already in use."""

import json
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from toys import COMMAND
from toys.till import GENEROUS, TORN, WHOLE, signature, step, till_fixture  # noqa: F401

from aftercrash.report.files import Output
from aftercrash.traces.counterexample import Counterexample

PAGES = ("report.json", "junit.xml", "summary.md", "report.html")


def contents(folder):
    return {
        file: file.read_bytes() for file in Path(folder).rglob("[!.]*.*") if ".aftercrash" not in str(file)
    }


def verdicts():
    """As each of the four files gives it."""
    problem = ElementTree.parse("out/junit.xml").find(".//testcase/*[@type]")
    return {
        json.loads(Path("out/report.json").read_text())["verdict"],
        "pass" if problem is None else problem.get("type"),
        Path("out/summary.md").read_text().splitlines()[0].split()[-1],
        Path("out/report.html").read_text().partition("<title>aftercrash: ")[2].partition("<")[0],
    }


@pytest.mark.parametrize(
    "words",
    [
        "run --target ./a",
        "compare --base . --head ./a",
        "replay t.json --target ./a --export --out out",
        "shrink t.json --target ./a",
        "mutants --out out",
        "merge parts",
    ],
)
def test_a_command_reuses_its_own_files_and_keeps_edited_ones(till, words):
    till.suite(mutants=[("generous", GENEROUS, "x")])
    till.trace("t.json", step("refund"))
    till("replay", "t.json", "--target", till.copy("a", GENEROUS), "--out", "parts")
    code = till(*words.split()).code
    first = contents("out")
    assert till(*words.split()).code == code and contents("out").keys() == first.keys() and first
    for file in first:
        file.write_text("edited")
    ran = till(*words.split())
    assert ran.code == code and all(file.read_text() == "edited" for file in first)
    new = contents("out").keys() - first.keys()
    assert len(new) == len(first) and all(str(file) in ran.text for file in new)


def test_a_record_is_not_replaced_even_if_nobody_edited_it(till):
    till.trace("t.json", step("refund"))
    till.trace("longer.json", step("sell", "jam"), step("refund"))
    till.copy(".", GENEROUS)
    till("replay", "t.json", "--out", ".")
    records = contents("counterexamples")
    for _ in range(2):
        till("replay", "longer.json", "--out", ".")
    assert records.items() < contents("counterexamples").items() and len(contents("counterexamples")) == 2


def test_different_findings_never_share_a_name(till):
    def trace(scenario, fault):
        failure = signature(faults=[fault])
        return Counterexample(format=1, scenario=scenario, backend="file", failure=failure, steps=())

    traces = [trace("a_b", "crash"), trace("a-b", "crash"), trace("a_b", "pause")]
    for name in ("", "given"):
        names = [Output(Path("out")).save_trace(each, name) for each in traces]
        assert [Path("out", each).read_text() for each in names] == [each.text() for each in traces]


@pytest.mark.parametrize("obstacle", ["out", "out/counterexamples"])
@pytest.mark.parametrize("words", [(), ("--out", "out")])
def test_a_finding_that_cannot_be_saved_is_still_printed(till, obstacle, words):
    Path(obstacle).parent.mkdir(exist_ok=True)
    Path(obstacle).write_text("mine")
    ran = till("run", "--target", till.copy("a", TORN), *words)
    assert ran.code == 1 and WHOLE in ran.text and "expected" in ran.text and "could not save" in ran.text
    assert Path(obstacle).read_text() == "mine" and "aftercrash replay" not in ran.text


@pytest.mark.parametrize("out", [(), ("--out", "out")])
@pytest.mark.parametrize("words", [("absent.py",), ("--profile", "nonsense"), ("--target", "./absent")])
def test_a_pass_does_not_outlive_a_run_that_broke(till, words, out):
    till("run", "--out", "out")
    till("run", "--out", "other")
    assert verdicts() == {"pass"}
    assert till("run", *words, *out).code == 2 and verdicts() == {"error"}
    assert till("merge", "out", "other", "--out", "merged").code == 2


def test_a_pass_does_not_outlive_a_run_that_was_killed(till):
    till("run", "--out", "out")
    till.suite(("import json\n", "import json, time\nopen('loading', 'w')\ntime.sleep(100)\n"))
    with subprocess.Popen([*COMMAND, "run"]) as run:
        while run.poll() is None and not Path("loading").exists():
            time.sleep(0.05)
        run.kill()
    assert verdicts() == {"inconclusive"}
    ran = till("merge", "out", "--out", "merged")
    assert ran.code == 3 and "did not finish" in ran.text


def test_the_default_folder_is_kept_current_and_not_made_for_a_pass(till):
    assert till("run").code == 0 and not Path("out").exists()
    assert till("run", "--target", till.copy("a", TORN)).code == 1 and verdicts() == {"violation"}
    assert till("run").code == 0 and verdicts() == {"pass"}


@pytest.mark.parametrize("edit", [lambda text: text + "\n", lambda text: '{"verdict": "pass"}'])
def test_merge_reads_the_latest_report_where_the_name_was_taken(till, edit):
    till("run", "--out", "part")
    Path("part/report.json").write_text(edit(Path("part/report.json").read_text()))
    till("run", "--target", till.copy("a", TORN), "--out", "part")
    assert [till("merge", path).code for path in ("part", "part/report.json")] == [1, 1]
    assert len(till.report()["results"]) == 1


def test_every_summary_names_the_faults_that_were_not_tried(till):
    ran = till("run", "--faults", "crash,lost-response", "--out", "out")
    for text in (ran.text, *(Path("out", name).read_text() for name in PAGES[1:])):
        assert "not tried: lease-expiry, pause (races), io-error, power-loss" in text
    root = ElementTree.parse("out/junit.xml").getroot()
    assert "skipped" not in root.attrib and root[0].get("skipped") == "0"
