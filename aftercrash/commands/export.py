"""`aftercrash replay --export`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from aftercrash.commands.run import DEFAULT_OUT
from aftercrash.compare.contrast import sighting_of
from aftercrash.report import upstream
from aftercrash.report.terminal import draw
from aftercrash.run.schema import Report
from aftercrash.traces import counterexample


def export_findings(files: Sequence[Path], report: Report, out: Path | None) -> None:
    """Only what failed just now is exported."""
    for file, result in zip(files, report.results, strict=True):
        for finding in result.findings:
            page = (out or DEFAULT_OUT) / f"{file.stem}.md"
            saved = counterexample.read(file)
            if not saved.is_about(sighting_of(finding).failure):
                saved = finding.counterexample
            counterexample.write(page, upstream.render(result, finding, saved, file.name))
            draw([f"wrote {page}"])
        if not result.findings:
            draw([f"{file} did not fail, so it is not exported"])
