import json
import os
import runpy
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from toys.till import GENEROUS, REFUSED, TORN, WHOLE, signature, step, till_fixture  # noqa: F401

from aftercrash.report import markdown
from aftercrash.report.files import Output
from aftercrash.run.schema import Report, Result

ROOT = Path(__file__).parents[2]
MARKUP = (
    '</pre><script>document.title="run"</script><img src=x> ]]> ``` \\| [a](b) @all \x1b[2J\x00\ufffe\n# x'
)
SAYS_MARKUP = (GENEROUS[0], f'return {{"ok": True, "error": {MARKUP!r}}}')


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def names(self):
        return {tag for tag, _ in self.tags}


def rendered(text):
    return Page(MarkdownIt("commonmark").enable("table").render(text))


def claims(report):
    return {each["name"]: each["status"] for each in (*report["claims"], *report["milestones"])}


def result(**fields):
    target = {"name": "till", "version": "1.0", "digest": ""}
    made = Result(scenario="till.books", backend="file", seed=1, profile="quick", target=target, **fields)
    made.decide()
    return made


def test_text_from_a_target_stays_text_everywhere(till):
    chatty = ('    return {"ok": True}\n\n\n', f'    return {{"ok": True, "note": {MARKUP!r}}}\n\n\n')
    head = till.copy("b", SAYS_MARKUP, chatty)
    ran = till("compare", "--base", till.copy("a"), "--head", head, "--faults", "none", "--out", "out")
    file = f"out/{till.report()['results'][0]['findings'][0]['file']}"
    assert ran.code == 1 == till("replay", file, "--target", head, "--export").code
    texts = {"terminal": ran.text, "xml": "".join(ElementTree.parse("out/junit.xml").getroot().itertext())}
    pages = {each.name: rendered(each.read_text()) for each in Path("out").glob("*.md")}
    assert len(pages) == 2 and not any("a" in page.names() for page in pages.values())
    pages["html"] = Page(Path("out/report.html").read_text())
    for name, page in pages.items():
        assert not page.names() & {"script", "img", "link"}, name
        texts[name] = page.text
    for name, text in texts.items():
        assert "<script>document.title" in text and not {"\x1b", "\x00"} & set(text), name
    assert all(attributes["href"].startswith("#") for tag, attributes in pages["html"].tags if tag == "a")


def test_the_page_shows_a_finding_and_claims_only_what_was_checked(till):
    till.suite(("    faults=", '    milestones=["M2"],\n    faults='))
    assert till("run", "--target", till.copy("a", TORN), "--out", "out").code == 1
    statuses = claims(till.report())
    assert statuses == {"legal internal states": "supported", "M2": "refuted"}
    assert ElementTree.parse("out/junit.xml").find(".//failure").get("message") == WHOLE
    page = Page(Path("out/report.html").read_text())
    classes = [name for _, attributes in page.tags for name in attributes.get("class", "").split()]
    assert {"lane", "fault", "failed", "hit"} <= set(classes)
    assert all(words in page.text for words in (WHOLE, "Expected", "Read back", "two items", "--target ../a"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_draws_the_page_and_runs_nothing_in_it(tmp_path):
    Output(tmp_path).save_report(Report(results=[result(errors=[MARKUP], bounds=MARKUP)], verdict="error"))
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet)]
    flags += [f"--user-data-dir={tmp_path}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout
    assert "<title>aftercrash: error</title>" in dom and "&lt;script&gt;" in dom and "<script" not in dom


@pytest.mark.parametrize(
    "fields",
    [{"faults_fired": {"crash": 0}}, {"errors": ["broke"]}, {"shortfalls": ["no server"]}, {"shard": (1, 2)}],
)
def test_a_result_that_is_not_whole_is_no_evidence_and_no_green_test(tmp_path, fields):
    rule = {"name": "a rule", "claim": "safe", "exercised": 1}
    sound = {"traces": 5, "search": ["random"], "properties": [rule], "milestones": ["M1"]}
    sound |= {"declared_claims": [{"name": "safe"}], "declared_milestones": [{"name": "M1"}]}
    for given, supported in ((sound, 2), (sound | fields, 0)):
        Output(tmp_path).save_report(Report(results=[result(**given)]))
        statuses = claims(json.loads((tmp_path / "report.json").read_text()))
        assert list(statuses.values()).count("supported") == supported
        errors = ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors")
        assert errors == str(int(not supported and "shard" not in fields))


def test_a_long_summary_fits_in_a_comment():
    text = markdown.render(Report(results=[result(errors=["x" * 400] * 300)]))
    assert len(text) < 65_536 and "did not fit" in text


def test_an_export_repeats_from_its_own_text(till):
    till.trace("free.json", step("refund"), status="open", summary="Free money.", failure=signature())
    assert till("replay", "free.json", "--export").code == 0 and not Path("out/free.md").exists()
    till("replay", "free.json", "--export", "--target", till.copy("a", GENEROUS))
    text = Path("out/free.md").read_text()
    assert REFUSED in text and "Free money." in text and "1. As `b`: `refund(item=tea)`." in text
    command, trace = (each.content for each in MarkdownIt().parse(text) if each.type == "fence")
    Path("free.json").write_text(trace)
    assert till(*command.split()[1:]).code == 1


def test_the_track_record_is_current():
    module = runpy.run_path(str(ROOT / "benchmarks/track_record.py"))
    current = module["PAGE"].read_text() == module["page"](module["defects"]())
    assert current, "run `make track-record ARGS=--write`"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_example_workflow_is_valid():
    subprocess.run(["actionlint", ROOT / "examples/github-workflow.yml"], check=True)
