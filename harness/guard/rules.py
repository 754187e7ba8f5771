"""The rules: who may make a wrapper, who must use the logical read, and who may open a wrapper."""

from __future__ import annotations

import ast
import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from aftercrash.guard.config import Config
from aftercrash.guard.scopes import Assigned, Scope
from aftercrash.guard.values import Values


class Problem(NamedTuple):
    path: Path
    line: int
    column: int
    rule: str
    message: str
    function: str = ""


class Rules:
    def __init__(self, config: Config, values: Values) -> None:
        self._config, self._values = config, values
        self._builders = _any_of(config.wrapper_builders)
        self._logical_reads = _any_of(config.logical_reads)
        self._stored_reads = _any_of(config.stored_reads)
        self._still_wrapped = set(config.still_wrapped)

    def producers(self, scope: Scope) -> Iterator[Problem]:
        """Run this on every scope before `readers`, since it learns which types are still wrapped."""
        if self._builders.match(scope.name.rpartition(".")[2]):
            return
        for node in scope.writes:
            if (declarations := self._declarations(node, scope)) is None:
                continue
            kinds = {kind for declaration in declarations for kind in self._values.of(declaration, scope)}
            named = {kind for kind in kinds if isinstance(kind, str) and kind}
            self._still_wrapped |= named.difference(self._config.prohibited)
            for kind in sorted(named.intersection(self._config.prohibited)):
                message = f"{kind} may not be wrapped; write it under its own type, so that it meets its gate"
                yield _at(node, scope, "wrapped-completion", message)
            if not named or named != kinds:
                message = (
                    f"this wrapper declares no logical type; set {self._config.kind_field!r} to a constant"
                )
                yield _at(node, scope, "undeclared-wrapper", message)

    def readers(self, scope: Scope) -> Iterator[Problem]:
        for node in scope.reads:
            if self._unwraps(node, scope):
                message = (
                    f"{self._config.payload_field!r} is read by hand; "
                    "use the logical read, or register an exception if this is the shared one"
                )
                yield _at(node, scope, "hand-unwrapping", message)
            types = {
                type for each in self._selectors(node, scope) for type in self._values.strings(each, scope)
            }
            for type in sorted(types & self._still_wrapped):
                message = f"{type} is still stored wrapped, and this read misses those; use the logical read"
                yield _at(node, scope, "outer-type-read", message)

    def _declarations(self, node: ast.AST, scope: Scope) -> list[ast.expr] | None:
        """The expressions that give a new wrapper's logical type, or None if this node makes no wrapper."""
        kind_field = self._config.kind_field
        if (
            self._config.wrapper_builders
            and isinstance(node, ast.Call)
            and self._calls(node.func, scope, self._builders)
        ):
            return [each.value for each in node.keywords if each.arg == kind_field] or node.args[:1]
        filled, fields = self._written(node, scope)
        payload = fields.get(self._config.payload_field)
        # A payload that is plainly no dictionary makes a plain touch.
        if payload is None or isinstance(payload, ast.Constant | ast.List):
            return None
        if kind_field in fields or filled is None:
            return [fields[kind_field]] if kind_field in fields else []
        writes = [self._written(other, scope) for other in scope.writes]
        earlier = [more for other, more in writes if other and ast.unparse(other) == ast.unparse(filled)]
        earlier += [self._written(value, owner)[1] for value, owner in _assigned(filled, scope)]
        return [more[kind_field] for more in earlier if kind_field in more]

    def _written(self, node: ast.AST, scope: Scope) -> tuple[ast.expr | None, dict[str, ast.expr]]:
        """The fields that a node sets, and the object that it sets them on, unless that is new."""
        strings = self._values.strings
        match node:
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                spread = next((value for key, value in zip(keys, values, strict=True) if key is None), None)
                return spread, {name: value for key, value in pairs if key for name in strings(key, scope)}
            case ast.Call(ast.Attribute(base, "setdefault"), [key, value]):
                return base, dict.fromkeys(strings(key, scope), value)
            case ast.Call(function, _, keywords):
                updated = function.value if isinstance(function, ast.Attribute) else None
                return updated, {each.arg: each.value for each in keywords if each.arg}
            case ast.Assign([ast.Subscript(base, key), *_], value) | ast.AnnAssign(
                ast.Subscript(base, key), _, ast.expr() as value
            ):
                return base, dict.fromkeys(strings(key, scope), value)
            case ast.Assign([ast.Attribute(base, name), *_], value):
                return base, {name: value}
        return None, {}

    def _read(self, node: ast.AST, scope: Scope) -> tuple[ast.expr | None, set[str]]:
        """The object that a node reads from, and the fields that it may read."""
        match node:
            case ast.Attribute(base, name, ast.Load()):
                return base, {name}
            case (
                ast.Subscript(base, key, ast.Load())
                | ast.Call(ast.Attribute(base, "get" | "pop"), [key, *_])
                | ast.Call(ast.Name("getattr"), [base, key, *_])
            ):
                return base, self._values.strings(key, scope)
        return None, set()

    def _unwraps(self, node: ast.AST, scope: Scope) -> bool:
        field = self._config.payload_field
        match node:
            case ast.MatchClass(kwd_attrs=names):
                return field in names
            case ast.MatchMapping(keys):
                return any(field in self._values.strings(key, scope) for key in keys)
            case ast.Call(function, keys) if self._values.names(function, scope) & {
                "itemgetter",
                "attrgetter",
            }:
                return any(field in self._values.strings(key, scope) for key in keys)
        return field in self._read(node, scope)[1]

    def _selectors(self, node: ast.AST, scope: Scope) -> Sequence[ast.expr]:
        """The expressions that name the types which a node picks by a record's outer type."""
        match node:
            case ast.Subscript(index, key, ast.Load()) | ast.Call(ast.Attribute(index, "get"), [key, *_]):
                name = getattr(index, "attr", None) or getattr(index, "id", "")
                if self._stored_reads.match(name) and not self._is_logical(index, scope):
                    return [key]
            case ast.Call(function, args, keywords) if self._calls(function, scope, self._stored_reads):
                if not self._is_logical(node, scope):
                    return [*args, *(each.value for each in keywords)]
            case ast.Compare(left, _, others):
                if any(self._is_outer_type(each, scope) for each in (left, *others)):
                    return [left, *others]
            case ast.Match(subject, cases) if self._is_outer_type(subject, scope):
                patterns = (pattern for case in cases for pattern in ast.walk(case.pattern))
                return [pattern.value for pattern in patterns if isinstance(pattern, ast.MatchValue)]
        return ()

    def _is_outer_type(self, node: ast.expr, scope: Scope) -> bool:
        for value, owner in [(node, scope), *_assigned(node, scope)]:
            is_enum = isinstance(value, ast.Attribute) and value.attr == "value"
            record, fields = self._read(getattr(value, "value", value) if is_enum else value, owner)
            if record and fields.intersection(self._config.type_fields):
                return not self._is_logical(record, owner)
        return False

    def _is_logical(self, node: ast.expr, scope: Scope) -> bool:
        """Whether a value comes from the logical read, by way of any number of variables."""
        pending, seen = [(node, scope)], {node}
        while pending:
            expression, owner = pending.pop()
            for part in ast.walk(expression):
                if not isinstance(part, ast.Call):
                    sources = [source for source in _assigned(part, owner) if source[0] not in seen]
                    seen.update(value for value, _ in sources)
                    pending += sources
                    continue
                mapped = part.args[:1] if self._values.names(part.func, owner) == {"map"} else []
                if any(self._calls(each, owner, self._logical_reads) for each in (part.func, *mapped)):
                    return True
        return False

    def _calls(self, function: ast.expr, scope: Scope, names: re.Pattern[str]) -> bool:
        return any(
            names.match(name.lstrip("_")) or names.match(name) for name in self._values.names(function, scope)
        )


def _assigned(node: ast.AST, scope: Scope) -> list[tuple[ast.expr, Scope]]:
    """What a variable was last given before this use, or all that it is given if nothing comes before."""
    if not isinstance(node, ast.Name):
        return []
    owner = scope.owner(node.id)
    values = [each.value for each in owner.bindings.get(node.id, ()) if isinstance(each, Assigned)]
    before = [value for value in values if _end(value) <= (node.lineno, node.col_offset)]
    return [(value, owner) for value in ([max(before, key=_end)] if before else values)]


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")


def _at(node: ast.AST, scope: Scope, rule: str, message: str) -> Problem:
    line, offset = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
    # The parser counts bytes, and an editor counts characters.
    before = scope.path.read_bytes().splitlines()[line - 1].removeprefix(b"\xef\xbb\xbf")[:offset]
    return Problem(scope.path, line, len(before.decode(errors="replace")) + 1, rule, message, scope.name)
