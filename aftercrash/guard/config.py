"""The guard's settings, `[tool.aftercrash.guard]`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from aftercrash.errors import HarnessError

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
RuleName = Literal["undeclared-wrapper", "wrapped-completion", "outer-type-read", "hand-unwrapping"]

_READ_WORDS = (
    "read",
    "get",
    "find",
    "query",
    "select",
    "filter",
    "fetch",
    "load",
    "list",
    "iter",
    "scan",
    "count",
)


class _Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=lambda name: name.replace("_", "-")
    )


class Exemption(_Table):
    """A registered exception."""

    rule: RuleName
    path: Text
    """A file, relative to pyproject.toml."""
    function: Text | None = None
    """A dotted name such as "Reader.load". Without it, the whole file."""
    reason: Text


class Config(_Table):
    kind_field: Text = "kind"
    payload_field: Text = "stub_original_payload"
    type_fields: tuple[Text, ...] = ("type", "event_type")
    prohibited: tuple[Text, ...] = ("TaskRunCompleted", "FixCompleted", "TaskNodeClosed", "FindingResolved")
    still_wrapped: tuple[Text, ...] = ()
    """Types that are stored wrapped, besides those whose producers the scan finds."""
    wrapper_builders: tuple[Text, ...] = ()
    """Globs for functions that wrap the logical type that they get as their first argument."""
    logical_reads: tuple[Text, ...] = ("logical", "logical_*", "*_logical", "*_logical_*")
    stored_reads: tuple[Text, ...] = (
        "*by_*type*",
        "*of_type*",
        "*type_index*",
        *_READ_WORDS,
        *(f"{w}_*" for w in _READ_WORDS),
    )
    other_reads: tuple[Text, ...] = ("*_schema", "*_handler", "*_validator")
    """Globs for functions that look like stored reads, but give no records."""
    exclude: tuple[Text, ...] = ()
    exceptions: tuple[Exemption, ...] = ()


def parse(table: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(table)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise HarnessError(f"[tool.aftercrash.guard] is wrong at {problems}") from None
