"""The rules: who may make a wrapper, who must use the logical read, and who may open a wrapper."""

from __future__ import annotations

import ast
import fnmatch
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from aftercrash.guard.config import Config
from aftercrash.guard.scopes import Imported, Scope, assigned
from aftercrash.guard.values import Values

NO_DICTIONARY = (ast.Constant, ast.JoinedStr, ast.List, ast.ListComp, ast.Set, ast.Tuple)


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
        self._other_reads = _any_of(config.other_reads)
        self._still_wrapped = set(config.still_wrapped)
        self._logical: dict[tuple[ast.expr, bool], bool] = {}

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
            for type in sorted(self._selected(node, scope) & self._still_wrapped):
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
        if payload is None or isinstance(payload, NO_DICTIONARY):
            return None
        if kind_field in fields or filled is None:
            return [fields[kind_field]] if kind_field in fields else []
        writes = [self._written(other, scope) for other in scope.writes]
        earlier = [more for other, more in writes if other and ast.unparse(other) == ast.unparse(filled)]
        earlier += [self._written(value, owner)[1] for value, owner in assigned(filled, scope)]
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

    def _selected(self, node: ast.AST, scope: Scope) -> set[str]:
        """The types which a node picks by a record's outer type."""
        match node:
            case ast.Subscript(index, key, ast.Load()) | ast.Call(ast.Attribute(index, "get"), [key, *_]):
                name = getattr(index, "attr", None) or getattr(index, "id", "")
                if (keys := self._keys(index, scope)) and self._is_outer_type(key, scope):
                    return keys
                if self._stored_reads.match(name) and not self._is_logical(index, scope):
                    return self._strings([key], scope)
            case ast.Call(function, args, keywords) if self._is_stored_read(function, scope):
                if not self._is_logical(node, scope):
                    given = [*args, *(each.value for each in keywords)]
                    entries = (entry for each in given for entry in self._values.entries(each, scope))
                    filters = (held for field, held in entries if field in self._config.type_fields)
                    types = {type for held in filters for type in held if isinstance(type, str)}
                    return self._strings(given, scope) | types
            case ast.Compare(left, _, others):
                if any(self._is_outer_type(each, scope) for each in (left, *others)):
                    return self._strings([left, *others], scope) | self._keys(others[-1], scope)
            case ast.Match(subject, cases):
                patterns = [case.pattern for case in cases]
                if not self._is_outer_type(subject, scope):
                    if self._is_logical(subject, scope):
                        return set()
                    patterns = [part for whole in patterns for part in self._type_patterns(whole, scope)]
                parts = (part for pattern in patterns for part in ast.walk(pattern))
                return self._strings(
                    (part.value for part in parts if isinstance(part, ast.MatchValue)), scope
                )
        return set()

    def _strings(self, nodes: Iterable[ast.expr], scope: Scope) -> set[str]:
        return {text for node in nodes for text in self._values.strings(node, scope)}

    def _keys(self, node: ast.expr, scope: Scope) -> set[str]:
        """A dispatch dictionary's keys. A table of classes holds schemas, which a writer picks by outer type."""
        entries = self._values.entries(node, scope)
        return {key for key, held in entries if not all(isinstance(each, Scope) for each in held)}

    def _type_patterns(self, pattern: ast.pattern, scope: Scope) -> Iterator[ast.pattern]:
        """The parts of a record's pattern that its outer type must match."""
        fields = set(self._config.type_fields)
        for node in ast.walk(pattern):
            match node:
                case ast.MatchMapping(keys, parts):
                    pairs = zip(keys, parts, strict=True)
                    yield from (part for key, part in pairs if fields & self._values.strings(key, scope))
                case ast.MatchClass(kwd_attrs=names, kwd_patterns=parts):
                    yield from (part for name, part in zip(names, parts, strict=True) if name in fields)

    def _is_stored_read(self, function: ast.expr, scope: Scope) -> bool:
        match function:
            case ast.Name("list" | "iter" | "filter" as name) if name not in scope.owner(name).bindings:
                return False
        return self._calls(function, scope, self._stored_reads) and not self._calls(
            function, scope, self._other_reads
        )

    def _is_outer_type(self, node: ast.expr, scope: Scope) -> bool:
        for value, owner in [(node, scope), *assigned(node, scope)]:
            is_enum = isinstance(value, ast.Attribute) and value.attr in ("value", "name")
            record, fields = self._read(getattr(value, "value", value) if is_enum else value, owner)
            if (
                record
                and fields.intersection(self._config.type_fields)
                and not self._is_logical(record, owner)
            ):
                return True
        return False

    def _is_logical(self, node: ast.expr, scope: Scope, fields: bool = True) -> bool:
        """Whether a value comes from the logical read on every path.

        Without `fields`, a field of such a value does not count: as an argument it is a cursor, not records.
        """
        if (node, fields) not in self._logical:
            # A definition that leads back to itself finds this.
            self._logical[node, fields] = False
            self._logical[node, fields] = self._comes_from_logical(node, scope, fields)
        return self._logical[node, fields]

    def _comes_from_logical(self, node: ast.expr, scope: Scope, fields: bool) -> bool:
        if not fields and self._read(node, scope)[1]:
            return False
        match node:
            case ast.Call():
                return self._gives_logical(node, scope, fields)
            case (
                ast.ListComp(item, loops)
                | ast.SetComp(item, loops)
                | ast.GeneratorExp(item, loops)
                | ast.DictComp(_, item, loops)
            ):
                parts = [loop.iter for loop in loops] + ([item] if isinstance(item, ast.Call) else [])
                is_cursor = not fields and self._read(item, scope)[1]
                return not is_cursor and any(self._is_logical(part, scope) for part in parts)
            case ast.Name():
                sources = assigned(node, scope)
            case ast.Subscript(inner) | ast.NamedExpr(_, inner):
                sources = [(inner, scope)]
            case ast.IfExp(_, first, second):
                sources = [(first, scope), (second, scope)]
            case _:
                sources = [(part, scope) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        sources = [source for source in sources if not _holds_no_record(source[0])]
        return bool(sources) and all(self._is_logical(value, owner, fields) for value, owner in sources)

    def _gives_logical(self, call: ast.Call, scope: Scope, fields: bool) -> bool:
        """Whether the callee is a logical read, or the records that it is given come from one."""
        names = self._values.names(call.func, scope)
        mapped = call.args[:1] if names == {"map"} else []
        if any(self._calls(each, scope, self._logical_reads) for each in (call.func, *mapped)):
            return True
        if isinstance(call.func, ast.Attribute) and not _is_namespace(call.func.value, scope):
            return self._is_logical(call.func.value, scope, fields)
        given = [*call.args, *(each.value for each in call.keywords)]
        # Only a function's first argument may be a field that holds records, as in sorted(page.records).
        first = given[0] if fields and given and isinstance(call.func, ast.Name) else None
        return names != {"len"} and any(self._is_logical(each, scope, each is first) for each in given)

    def _calls(self, function: ast.expr, scope: Scope, names: re.Pattern[str]) -> bool:
        return any(
            names.match(name.lstrip("_")) or names.match(name) for name in self._values.names(function, scope)
        )


def _is_namespace(node: ast.expr, scope: Scope) -> bool:
    """Whether this is a module, a class or `self`, whose functions get their records as arguments."""
    bindings = scope.owner(node.id).bindings.get(node.id, ()) if isinstance(node, ast.Name) else ()
    return any(isinstance(each, Imported | Scope) for each in bindings)


def _holds_no_record(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) or (isinstance(node, ast.List | ast.Tuple) and not node.elts)


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")


def _at(node: ast.AST, scope: Scope, rule: str, message: str) -> Problem:
    line, offset = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
    # The parser counts bytes, and an editor counts characters.
    before = scope.path.read_bytes().splitlines()[line - 1].removeprefix(b"\xef\xbb\xbf")[:offset]
    return Problem(scope.path, line, len(before.decode(errors="replace")) + 1, rule, message, scope.name)
