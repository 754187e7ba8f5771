"""What the drivers and readers that go past settlement must both understand."""

from __future__ import annotations

import re
from typing import Any


def title(todo: dict[str, Any]) -> str:
    """A Todo's text, less its priority. That is its name in a model."""
    return re.sub(r"^\[P\d\] ", "", todo["text"])
