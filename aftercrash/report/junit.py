"""The report as JUnit XML. What is inconclusive is an error there, since CI shows a skip as green."""

from __future__ import annotations

import re
from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from aftercrash.report import comparison, lines, text
from aftercrash.run.schema import Report, Result
from aftercrash.run.verdict import Verdict

TAGS = {"violation": "failure", "error": "error", "inconclusive": "error"}


def render(report: Report) -> str:
    root = Element("testsuites", name="aftercrash")
    suite = SubElement(root, "testsuite", name="aftercrash")
    for result in report.results:
        shard = "" if result.shard == (1, 1) else " shard {}/{}".format(*result.shard)
        case = _case(suite, result.scenario, result.backend + shard, result.search_seconds)
        details = [
            line for each in result.findings for line in (*lines.saved_finding_lines(result, each), "")
        ]
        details += [*lines.result_lines(result), *text.limit_lines(result)]
        _outcome(case, result.standing(), _headline(result), details)
    for planted in report.mutants:
        case = _case(suite, planted.scenario, f"{planted.backend} mutant: {planted.name}", planted.seconds)
        said = planted.finding.property if planted.finding else planted.note
        _outcome(case, planted.verdict(), planted.outcome, [lines.mutant_line(planted), said])
    for what, why in report.not_qualified.items():
        SubElement(_case(suite, "not qualified", what, 0), "skipped", message=_legal(why))
    if notes := [*report.errors, *report.shortfalls]:
        verdict: Verdict = "error" if report.errors else "inconclusive"
        _outcome(_case(suite, "aftercrash", "run", 0), verdict, notes[0].partition("\n")[0], notes)
    elif not (report.results or report.mutants):
        _outcome(_case(suite, "aftercrash", "run", 0), report.verdict, "nothing was run", [])
    for name, tag in (("tests", "."), ("failures", "failure"), ("errors", "error")):
        for element in (root, suite):
            element.set(name, str(len(suite.findall(f"testcase/{tag}"))))
    # Jenkins's schema allows this count on a suite only.
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _case(suite: Element, group: str, name: str, seconds: float) -> Element:
    return SubElement(suite, "testcase", classname=_legal(group), name=_legal(name), time=f"{seconds:.3f}")


def _outcome(case: Element, verdict: Verdict, message: str, details: Iterable[str]) -> None:
    attributes = {"type": verdict, "message": _legal(message)} if verdict in TAGS else {}
    SubElement(case, TAGS.get(verdict, "system-out"), attributes).text = _legal("\n".join(details))


def _headline(result: Result) -> str:
    new = [each.property for each in result.findings if comparison.label(each) in ("violation", "introduced")]
    return "; ".join(dict.fromkeys(new or result.errors or result.all_gaps())).partition("\n")[0]


def _legal(words: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", text.printable(words))
