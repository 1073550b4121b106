"""The shape of the code: what may import what, and how small the server stays."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SERVICE = ROOT / "service/tilehalo"
LEAVES = ["errors", "files", "cache", "process", "timing"]
FOLDERS = ["geometry", "request", "traces", "store", "inference", "engine", "api", "client", "replay"]
ORDER = [*LEAVES, *FOLDERS, "cli", "__main__"]
"""Each imports only from those before it."""
MAX_SERVER_LINES = 1600
WEB = {"fastapi", "socket", "starlette", "uvicorn", "websockets"}

MODULES = {
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts).removesuffix(".__init__"): path
    for top in ("service", "training")
    for path in (ROOT / top).rglob("*.py")
}


def imported_by(path):
    """Wherever the import stands: in a function and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


IMPORTS = {name: set(imported_by(path)) for name, path in MODULES.items()}


def rank(name):
    """The package itself stands for the predictor that it exports."""
    package, part, *_ = *name.split("."), "inference"
    return ORDER.index(part) if package == "tilehalo" else len(ORDER)


def test_a_folder_imports_only_from_those_before_it():
    edges = [(name, other) for name, others in IMPORTS.items() for other in others & MODULES.keys()]
    assert ("tilehalo.api.app", "tilehalo.engine.engine") in edges
    assert not [(name, other) for name, other in edges if rank(other) > rank(name)]


def test_no_files_import_each_other_in_a_circle():
    TopologicalSorter(IMPORTS).prepare()  # raises CycleError, which names the circle


def test_the_engine_knows_no_sockets():
    engine = {other for name, others in IMPORTS.items() if name.startswith("tilehalo.engine") for other in others}
    assert not {other.partition(".")[0] for other in engine} & WEB


def test_the_server_stays_small():
    files = [file for folder in ("api", "engine") for file in (SERVICE / folder).rglob("*.py")]
    assert 0 < sum(file.read_bytes().count(b"\n") for file in files) <= MAX_SERVER_LINES
