"""`aftercrash replay --export`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from aftercrash.report import upstream
from aftercrash.report.files import Output
from aftercrash.report.terminal import draw
from aftercrash.run.schema import Report
from aftercrash.traces import counterexample


def export_findings(files: Sequence[Path], report: Report, out: Output) -> None:
    """Only what failed just now is exported."""
    for file, result in zip(files, report.results, strict=True):
        for finding in result.findings:
            saved = counterexample.read(file)
            if not saved.is_about(finding.signature()):
                saved = finding.counterexample
            page = upstream.render(result, finding, saved, file.name)
            about = f"{result.scenario} {result.backend} {finding.counterexample.failure!r}"
            if name := out.save(f"{file.stem}.md", page, about):
                draw([f"wrote {out.path / name}"])
        if not result.findings:
            draw([f"{file} did not fail, so it is not exported"])
