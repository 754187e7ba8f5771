"""What a target says is judged as it came, and shown with no password."""

from pathlib import Path

import pytest
from toys.till import till_fixture  # noqa: F401

from aftercrash.traces.masking import masked


@pytest.mark.parametrize(
    ("password", "said", "shown"),
    [
        ("S3cretPw/x", {"login": ["xS3cretPw/x", "S3cretPw%2Fx"]}, {"login": ["x***", "***"]}),
        ("postgres", "postgresql as 'postgres'", "postgresql as '***'"),
        ("", "postgresql://me:other@db password=third", "postgresql://me:***@db password=***"),
    ],
)
def test_a_password_is_hidden_in_any_form(password, said, shown):
    assert masked(said, f"host=db password='{password}'") == shown


def test_a_reply_that_looks_like_a_password_is_judged_as_it_came(till):
    link = '"link": "reset?password=jam"'
    till.suite(('{"ok": item in state}', f'{{"ok": True}} if item in state else {{{link}}}'))
    assert till("run", "--target", till.copy("a", ('"ok": False', link)), "--faults", "none").code == 0


def test_a_reply_that_is_not_valid_text_is_still_reported(till):
    target = till.copy("a", ('"ok": False', '"ok": True, "error": "\\ud800"'))
    assert till("run", "--target", target, "--faults", "none").code == 1
    assert "ud800" in Path("out/report.json").read_text()
