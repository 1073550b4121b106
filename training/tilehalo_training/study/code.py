"""A hash of the code that a function reaches, so that what it made is reused only while that code stays the same."""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

PACKAGES = ("tilehalo", "tilehalo_training")
"""Libraries are left out: their pinned versions are taken to compute the same."""
ALWAYS = ""
"""Stands for the statements that define no name, which run whenever their module is used."""

Name = tuple[str, str]
"""A module, and a name at its top level."""


class _Module(NamedTuple):
    statements: dict[str, list[ast.stmt]]
    """By the name that they define."""
    imports: dict[str, Name]


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)] or [ALWAYS]


@cache
def _read(module: str) -> _Module:
    spec = find_spec(module)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(module)
    tree = _WithoutDocstrings().visit(ast.parse(Path(spec.origin).read_bytes()))
    statements = defaultdict(list)
    for statement in tree.body:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            for name in _defined(statement):
                statements[name].append(statement)
    imports = {
        alias.asname or alias.name: (node.module, alias.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module and node.module.partition(".")[0] in PACKAGES
        for alias in node.names
    }
    return _Module(dict(statements), imports)


def _used(module: str, statement: ast.stmt) -> Iterator[Name]:
    imports = _read(module).imports
    for node in ast.walk(statement):
        match node:
            case ast.Name(name):
                yield module, name
            case ast.Attribute(ast.Name(owner), name) if owner in imports and _is_module(*imports[owner]):
                yield ".".join(imports[owner]), name


def _is_module(parent: str, name: str) -> bool:
    spec = find_spec(parent)
    return bool(spec and spec.submodule_search_locations and find_spec(f"{parent}.{name}"))


@cache
def code_hash(root: Name, without: tuple[str, ...] = ()) -> str:
    """Of `root` and every function, class and constant that it leads to, except through the modules `without`.

    Comments, docstrings, layout and the other contents of the same files have no part in it.
    """
    reached: dict[Name, list[str]] = {}
    waiting = [root]
    while waiting:
        module, name = waiting.pop()
        if (module, name) in reached or module in without:
            continue
        statements, imports = _read(module)
        own = statements.get(name, [])
        reached[module, name] = [ast.dump(statement) for statement in own]
        waiting += [used for statement in own for used in _used(module, statement)]
        waiting += [(module, ALWAYS), imports.get(name, root)]
    return hashlib.sha256(repr(sorted(code for own in reached.values() for code in own)).encode()).hexdigest()
