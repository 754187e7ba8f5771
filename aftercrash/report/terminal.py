"""Draws lines and progress on the terminal."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from aftercrash.report.text import printable

STYLES = {
    **dict.fromkeys(("VIOLATION", "ERROR", "INTRODUCED", "MISSED"), "bold red"),
    **dict.fromkeys(("INCONCLUSIVE", "KNOWN", "UNDETERMINED"), "yellow"),
    **dict.fromkeys(("PASS", "caught"), "green"),
}
LOG_EVERY = 10

console = Console(soft_wrap=True, highlight=False)


def draw(lines: Iterable[str]) -> None:
    for line in lines:
        text = Text(printable(line))
        word = line.partition(" ")[0]
        if word in STYLES:
            text.stylize(STYLES[word], 0, len(word))
        console.print(text)


@contextmanager
def status(first: str) -> Iterator[Callable[[str], None]]:
    """Show how the work is going: in one live line on a terminal, and now and then in a log."""
    if console.is_terminal:
        with console.status(Text(first)) as spinner:
            yield lambda text: spinner.update(Text(printable(text)))
        return
    errors, last = Console(stderr=True, soft_wrap=True), -LOG_EVERY * 1.0

    def log(text: str) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_EVERY:
            last = time.monotonic()
            errors.print(Text(printable(text)))

    log(first)
    yield log
