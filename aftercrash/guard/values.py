"""Works out what an expression can stand for, through constants, enums and imports. It runs no code."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aftercrash.guard import scopes
from aftercrash.guard.scopes import Assigned, Binding, Imported, Scope

UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError, MemoryError)
"""What reading a file can raise. The parser reports nesting that is too deep by the last two."""


class Opaque(NamedTuple):
    """Something whose value is out of sight, with the name that it was defined under, if any."""

    name: str = ""


class Table(NamedTuple):
    """A dictionary that the source spells out."""

    node: ast.Dict
    scope: Scope


Value = str | Scope | Opaque | Table
UNKNOWN: frozenset[Value] = frozenset({Opaque()})


class Values:
    def __init__(self, roots: Iterable[Path]) -> None:
        self._roots = list(roots)
        self._files: dict[Path, list[Scope]] = {}
        self._names: dict[tuple[Scope, str], frozenset[Value]] = {}

    def read(self, path: Path) -> list[Scope]:
        if path not in self._files:
            self._files[path] = scopes.read(path)
        return self._files[path]

    def strings(self, node: ast.AST | None, scope: Scope) -> set[str]:
        return {value for value in self.of(node, scope) if isinstance(value, str)}

    def names(self, node: ast.AST, scope: Scope) -> set[str]:
        """What a function is called where it is defined, whatever alias it is reached by."""
        return {value.name for value in self.of(node, scope) if isinstance(value, Opaque)}

    def entries(self, node: ast.AST, scope: Scope) -> Iterator[tuple[str, frozenset[Value]]]:
        """The keys of a dictionary that the source spells out, each with what it may hold."""
        for table in self.of(node, scope):
            if isinstance(table, Table):
                for key, value in zip(table.node.keys, table.node.values, strict=True):
                    for name in self.strings(key, table.scope):
                        yield name, self.of(value, table.scope)

    def of(self, node: ast.AST | None, scope: Scope) -> frozenset[Value]:
        """Every value that an expression may have. A collection stands for its elements."""
        match node:
            case ast.Constant(str(text)):
                return frozenset({text})
            case ast.Name(name):
                return self._named(scope.owner(name), name)
            case ast.Dict():
                return frozenset({Table(node, scope)})
            case ast.Attribute(ast.Attribute(base, member), "name") if any(
                isinstance(each, Scope) and each.is_enum for each in self.of(base, scope)
            ):
                return frozenset({member})
            case ast.Attribute(base, name):
                return _union(self._member(value, name) for value in self.of(base, scope))
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return _union(self.of(part, scope) for part in parts)
            case ast.IfExp(_, first, second) | ast.BinOp(first, ast.BitOr(), second):
                return self.of(first, scope) | self.of(second, scope)
            case ast.Starred(inner) | ast.NamedExpr(_, inner):
                return self.of(inner, scope)
            case ast.Call(ast.Name("frozenset" | "set" | "tuple" | "list" | "sorted" | "str"), [only]):
                return self.of(only, scope)
        return UNKNOWN

    def _member(self, value: Value, name: str) -> frozenset[Value]:
        if isinstance(value, Scope):
            return self._named(value, name)
        return frozenset({value if isinstance(value, str) and name == "value" else Opaque(name)})

    def _named(self, scope: Scope, name: str) -> frozenset[Value]:
        if (scope, name) not in self._names:
            # A definition that leads back to itself finds this.
            self._names[scope, name] = UNKNOWN
            bound = _union(self._bound(each, scope, name) for each in scope.bindings.get(name, ()))
            self._names[scope, name] = bound or self._unbound(scope, name)
        return self._names[scope, name]

    def _unbound(self, scope: Scope, name: str) -> frozenset[Value]:
        starred = _union(
            self._bound(star._replace(name=name), scope, name)
            for star in scope.bindings.get("*", ())
            if isinstance(star, Imported)
        )
        if scope.kind == "module" and scope.path.name == "__init__.py":
            starred |= self._module(scope.path.parent / name)
        return starred - {Opaque(name)} or frozenset({Opaque(name)})

    def _bound(self, binding: Binding, scope: Scope, name: str) -> frozenset[Value]:
        match binding:
            case Scope():
                return frozenset({binding})
            case Assigned(ast.Call(function), True) if "auto" in self.names(function, scope):
                return frozenset({name})
            case Assigned(value, True):
                return self.of(value, scope)
            case Imported():
                return self._imported(binding, scope.path)
        return frozenset({Opaque(name)})

    def _imported(self, imported: Imported, importer: Path) -> frozenset[Value]:
        if imported.level:
            roots = list(importer.parents[imported.level - 1 : imported.level])
        else:
            above = (folder for folder in importer.parents if not (folder / "__init__.py").is_file())
            roots = [next(above, importer.parent), *self._roots]
        for root in roots:
            location = root.joinpath(*imported.module.split("."))
            if imported.name and (submodule := self._module(location / imported.name)):
                return submodule
            if module := self._module(location):
                return (
                    _union(self._member(each, imported.name) for each in module) if imported.name else module
                )
        return frozenset({Opaque(imported.name)})

    def _module(self, location: Path) -> frozenset[Value]:
        for path in (location / "__init__.py", location.parent / f"{location.name}.py"):
            with suppress(*UNREADABLE):
                return frozenset({self.read(path)[0]})
        # A folder without __init__.py is a package too.
        return frozenset({Scope(location / "__init__.py")} if location.is_dir() else ())


def _union(sets: Iterable[frozenset[Value]]) -> frozenset[Value]:
    return frozenset[Value]().union(*sets)
