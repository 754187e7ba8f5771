"""Each printed command is run by a shell, from where its reader stands."""

import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from toys.till import GENEROUS, REFUSED, step, till_fixture  # noqa: F401

from aftercrash.report.command import server_options


def assert_repeats(text, folder="."):
    (command,) = set(re.findall(r"(?:cd \S+ && )?aftercrash replay [^\n<]*", text))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 1 and REFUSED in done.stdout, (command, done.stderr)


def assert_reports_repeat(folder):
    pages = (Path(folder, name).read_text() for name in ("summary.md", "junit.xml", "report.html"))
    texts = [html.unescape(page) for page in pages]
    assert all("aftercrash replay" in text for text in texts)
    assert_repeats("\n".join(texts), folder)


def test_with_no_settings_and_awkward_names(till):
    Path("pyproject.toml").unlink()
    Path("-my suite").mkdir()
    suite, target = f"./{Path('suite.py').rename('-my suite/suite.py')}", till.copy("-a b", GENEROUS)
    till.trace("-t.json", step("refund"))
    assert_repeats(till("run", suite, "--target", target, "--out=-o ut").text)
    assert_reports_repeat("-o ut")
    assert_repeats(till("merge", "./-o ut", "--out", "deep/er").text)
    assert_reports_repeat("deep/er")
    assert_repeats(till("compare", suite, "--base", ".", "--head", target).text)
    assert_repeats(till("shrink", "./-t.json", "--scenario", suite, "--target", target).text)
    till("replay", "./-t.json", "--scenario", suite, "--target", target, "--export")
    assert_repeats(Path("out/-t.md").read_text())


def test_a_target_in_the_working_folder_is_found_from_a_linked_folder(till, tmp_path_factory):
    till.copy(".", GENEROUS)
    Path("out").symlink_to(tmp_path_factory.mktemp("elsewhere"))
    assert_repeats(till("run").text)
    assert_reports_repeat("out")


def test_a_git_ref_is_found_from_outside_its_checkout(till, tmp_path_factory):
    till.copy(".", GENEROUS)
    subprocess.run(
        "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a", shell=True
    )
    till.copy(".")
    till("run", "--target", "HEAD", "--out", str(out := tmp_path_factory.mktemp("elsewhere")))
    assert_reports_repeat(out)


def test_a_report_from_another_checkout_gives_commands_for_this_one(till, tmp_path_factory, monkeypatch):
    till("run", "--target", till.copy("a", GENEROUS), "--out", "part")
    monkeypatch.chdir(shutil.move(till.root, tmp_path_factory.mktemp("elsewhere")))
    assert_repeats(till("merge", "part").text)
    assert_reports_repeat("out")


@pytest.mark.parametrize(
    ("postgres", "is_shown"),
    [
        ("docker", True),
        ("postgresql://me@localhost/db", True),
        ("postgresql://me:secret@localhost/db", False),
        ("postgresql://localhost/db?password=secret", False),
        ("host=localhost sslpassword = 'se cret'", False),
    ],
)
def test_a_server_is_named_unless_that_shows_a_password(postgres, is_shown):
    assert server_options(postgres, None) == (["--postgres", postgres] if is_shown else [])
