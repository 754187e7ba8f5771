"""Reads one Python file into its scopes, their names, and the nodes that a rule may care about."""

from __future__ import annotations

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

WRITES = {ast.Assign, ast.AnnAssign, ast.Call, ast.Dict}
READS = {ast.Attribute, ast.Call, ast.Compare, ast.Subscript, ast.Match, ast.MatchClass, ast.MatchMapping}
LEAVES = {ast.Name, ast.Constant, ast.Load, ast.Store}
BINDERS = {ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr, ast.Import, ast.ImportFrom}
BINDERS |= {ast.For, ast.AsyncFor, ast.comprehension, ast.withitem}
BRANCHES = {ast.If, ast.For, ast.AsyncFor, ast.While, ast.Try, ast.ExceptHandler, ast.match_case}
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
OPENERS = {*COMPREHENSIONS, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda}


class Imported(NamedTuple):
    level: int
    module: str
    name: str = ""


class Assigned(NamedTuple):
    value: ast.expr
    whole: bool = True
    """False where the name gets only a part of the value, as in `a, b = value`."""


@dataclass(eq=False)
class Scope:
    path: Path
    kind: Literal["module", "class", "function", "comprehension"] = "module"
    name: str = ""
    parent: Scope | None = None
    bindings: dict[str, list[Binding]] = field(default_factory=lambda: defaultdict(list))
    """Each way in which a name gets a value. The key "*" holds star imports."""
    writes: list[ast.AST] = field(default_factory=list)
    reads: list[ast.AST] = field(default_factory=list)
    """The nodes that may set a field, and those that may look at one."""
    branches: list[ast.AST] = field(default_factory=list)
    """The nodes with a block that may not run."""
    is_enum: bool = False

    def child(self, kind: Literal["class", "function", "comprehension"], name: str = "") -> Scope:
        return Scope(self.path, kind, ".".join(filter(None, (self.name, name))), self)

    def owner(self, name: str) -> Scope:
        """The scope in which a name is looked up, by Python's rules."""
        scope = self
        while scope.parent and (name not in scope.bindings or (scope.kind == "class" and scope is not self)):
            scope = scope.parent
        return scope


Binding = Imported | Assigned | Scope | None
"""None stands for a value that the source doesn't show, such as a parameter's."""


def read(path: Path) -> list[Scope]:
    """A file's scopes, with the module's first."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(path.read_bytes(), str(path))
    scopes = [Scope(path)]
    pending: list[tuple[ast.AST, Scope]] = [(tree, scopes[0])]
    while pending:
        node, scope = pending.pop()
        if type(node) in WRITES:
            scope.writes.append(node)
        if type(node) in READS:
            scope.reads.append(node)
        if type(node) in BRANCHES:
            scope.branches.append(node)
        if type(node) in BINDERS:
            for name, binding in _bindings(node):
                scope.bindings[name].append(binding)
        if type(node) in OPENERS:
            scopes.append(scope := _opened_by(node, scope))
        pending += [(child, scope) for child in ast.iter_child_nodes(node) if type(child) not in LEAVES]
    return scopes


def assigned(node: ast.AST, scope: Scope) -> list[tuple[ast.expr, Scope]]:
    """What a variable may hold at this use, or all that it is given if nothing comes before."""
    if not isinstance(node, ast.Name):
        return []
    owner = scope.owner(node.id)
    values = [each.value for each in owner.bindings.get(node.id, ()) if isinstance(each, Assigned)]
    before = sorted((value for value in values if _end(value) <= _start(node)), key=_end)
    held = [before.pop()] if before else values
    while before and _may_be_skipped(held[-1], node, owner):
        held.append(before.pop())
    return [(value, owner) for value in held]


def _may_be_skipped(value: ast.expr, use: ast.expr, scope: Scope) -> bool:
    for branch in scope.branches:
        # A loop's variable is set for the whole loop.
        whole = [branch] if isinstance(branch, ast.For | ast.AsyncFor) else getattr(branch, "body", [])
        for block in filter(None, (whole, getattr(branch, "orelse", []))):
            if _start(block[0]) <= _start(value) and _end(value) <= _end(block[-1]) <= _start(use):
                return True
    return False


def _start(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _opened_by(node: ast.AST, scope: Scope) -> Scope:
    if isinstance(node, COMPREHENSIONS):
        return scope.child("comprehension")
    if isinstance(node, ast.ClassDef):
        inner = scope.child("class", node.name)
        inner.is_enum = any(ast.unparse(base).endswith("Enum") for base in node.bases)
        scope.bindings[node.name].append(inner)
        return inner
    assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    inner, args = scope.child("function", getattr(node, "name", "")), node.args
    for argument in filter(None, (*args.posonlyargs, *args.args, *args.kwonlyargs, args.vararg, args.kwarg)):
        is_receiver = scope.kind == "class" and argument.arg in ("self", "cls")
        inner.bindings[argument.arg].append(scope if is_receiver else None)
    return inner


def _bindings(node: ast.AST) -> Iterator[tuple[str, Binding]]:
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                yield from _targets(target, Assigned(value))
        case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
            yield from _targets(target, Assigned(value))
        case ast.For(each, values) | ast.AsyncFor(each, values) | ast.comprehension(each, values):
            # A collection stands for all of its elements, so a loop variable is like a name for it.
            yield from _targets(each, Assigned(values))
        case ast.withitem(value, ast.expr() as target) | ast.AugAssign(target, _, value):
            yield from _targets(target, Assigned(value, whole=False))
        case ast.Import(aliases):
            for alias in aliases:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                yield alias.asname or module, Imported(0, module)
        case ast.ImportFrom(source, aliases, level):
            for alias in aliases:
                yield alias.asname or alias.name, Imported(level, source or "", alias.name)


def _targets(target: ast.expr, assigned: Assigned) -> Iterator[tuple[str, Binding]]:
    match target, assigned.value:
        case ast.Name(name), _:
            yield name, assigned
        case ast.Tuple(parts), ast.Tuple(values) if len(parts) == len(values) and assigned.whole:
            for part, value in zip(parts, values, strict=True):
                yield from _targets(part, assigned._replace(value=value))
        case ast.Tuple(parts) | ast.List(parts), _:
            for part in parts:
                yield from _targets(part, assigned._replace(whole=False))
