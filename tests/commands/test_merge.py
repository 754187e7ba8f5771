import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from toys import COMMAND
from toys.till import GENEROUS, REFUSED, TORN, WHOLE, till_fixture  # noqa: F401


def shards(till, count, *words):
    return [
        till(*words, "--shard", f"{each}/{count}", "--out", f"parts/{each}").code
        for each in range(1, count + 1)
    ]


def untimed(report):
    return [result | {"search_seconds": 0} for result in report["results"]]


def test_merged_shards_equal_one_run_and_a_missing_one_is_inconclusive(till):
    assert till("run", "--out", "whole").code == 0
    assert shards(till, 3, "run") == [0, 0, 0]
    assert till("merge", "parts").code == 0
    assert untimed(till.report()) == untimed(till.report("whole"))

    assert till("merge", "parts/1", "parts/2", "parts/1/report.json", "parts/3").code == 0
    shutil.copytree("parts/1", "again")
    assert "given twice" in till("merge", "parts", "again").text

    assert till("merge", "parts", "--out", "parts/1").code == 2

    ran = till("merge", "parts/1", "parts/3")
    assert ran.code == 3 and "shard 2/3 is missing" in ran.text
    assert till.report()["results"][0]["exhaustive"][0]["complete"] == 0
    assert {each["status"] for each in till.report()["claims"]} == {"not qualified"}

    for other in (("--seed", "2"), ("--faults", "none")):
        till("run", "--shard", "2/3", *other, "--out", "parts/2")
        assert till("merge", "parts").code == 3


def test_shards_of_two_versions_of_a_suite_do_not_merge(till):
    till("run", "--shard", "1/2", "--out", "parts/1")
    till.suite(("depth=(2, 2, 2)", "depth=(1, 1, 1)"))
    Path("suite.py").rename("shallow.py")
    till("run", "shallow.py", "--shard", "2/2", "--out", "parts/2")
    assert till("merge", "parts").code == 3


def test_coverage_is_judged_on_the_merged_result(till):
    till.suite(("    sometimes = {", '    sometimes = {"pigs fly": lambda step: False, '))
    assert shards(till, 2, "run") == [0, 0]
    ran = till("merge", "parts")
    assert ran.code == 3 and "never seen: pigs fly" in ran.text


def test_a_finding_of_several_shards_is_kept_once_with_its_trace(till):
    assert shards(till, 3, "run", "--target", till.copy("a", TORN)).count(1) > 1
    for folder in Path("parts").glob("*/counterexamples"):
        shutil.rmtree(folder)
    assert till("merge", "parts").code == 1
    (finding,) = till.report()["results"][0]["findings"]
    assert finding["property"] == WHOLE
    assert till("replay", f"out/{finding['file']}", "--target", "./a").code == 1


def test_shards_of_a_comparison_merge(till):
    Path("accepted-changes.toml").write_text('[[change]]\nid = "till.books/gone"\nreason = "Old."\n')
    shards(till, 2, "compare", "--base", till.copy("a", GENEROUS), "--head", till.copy("b", GENEROUS, TORN))
    assert till("merge", "parts").code == 1
    assert sorted(each["change"] for each in till.report()["results"][0]["findings"]) == [
        "introduced",
        "unchanged",
    ]
    assert till.report()["stale"] == ["till.books/gone"]


def test_what_is_no_report_is_an_error(till):
    Path("parts").mkdir()
    assert till("merge", "parts").code == 2
    for content in ("{", "{}", json.dumps({"schema_version": 2})):
        Path("parts/report.json").write_text(content)
        ran = till("merge", "parts")
        assert ran.code == 2 and "report.json" in ran.text and "Traceback" not in ran.text


@pytest.mark.parametrize(
    ("changed", "code"),
    [("notes.txt", 0), ("checks/suite.py", 3), ("checks/bin/tool.sh", 3), ("lib/far/inner.py", 3)],
)
def test_shards_from_two_checkouts_merge_only_if_the_code_is_the_same(till, changed, code):
    till.suite(("import json\n", "import json\n\ndef later():\n    import near\n"))
    files = {"checks/suite.py": Path("suite.py").read_text(), "lib/near.py": "import far.inner\n"}
    files |= dict.fromkeys(["notes.txt", "checks/bin/tool.sh", "lib/far/__init__.py", "lib/far/inner.py"], "")
    for shard in "12":
        for name, text in files.items():
            Path(shard, name).parent.mkdir(parents=True, exist_ok=True)
            Path(shard, name).write_text(f"{text}# edited\n" if (shard, name) == ("2", changed) else text)
        words = [
            "run",
            "checks/suite.py",
            "--target",
            "..",
            "-j",
            "1",
            "--shard",
            f"{shard}/2",
            "--out",
            "part",
        ]
        subprocess.run([*COMMAND, *words], cwd=shard, env=os.environ | {"PYTHONPATH": "lib"}, check=True)
    assert till("merge", "1/part", "2/part").code == code


def test_a_finding_in_a_shard_of_other_code_is_shown_and_decides_nothing(till):
    till("run", "--target", till.copy("old", GENEROUS), "--shard", "1/2", "--out", "old/1")
    assert till("run", "--shard", "2/2", "--out", "new").code == 0
    assert till("merge", "old/1").code == 1
    ran = till("merge", "old/1", "new")
    assert ran.code == 3 and REFUSED in ran.text and "ran different code" in ran.text
