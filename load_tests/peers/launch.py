"""Installs the peers, and starts one with given settings."""

import subprocess
import venv
from contextlib import AbstractContextManager
from importlib.metadata import distributions
from pathlib import Path

import orjson

from load_tests import LOOPBACK, ROOT
from load_tests.bench import Bench
from load_tests.servers import Server, Word, free_port, running

Settings = dict[str, str | int]

SHARED = {"fastapi", "httptools", "numpy", "onnxruntime", "onnxruntime-gpu", "orjson", "pydantic", "uvicorn", "uvloop"}
"""The peers get our versions of these, so that the model and the validation cost them the same."""


def install(folder: Path) -> Path:
    """The Python of an environment that holds the peers and this checkout."""
    python = folder.absolute() / "bin/python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    pins = [f"{found.name}=={found.version}" for found in distributions() if found.name.lower() in SHARED]
    requirements = Path(__file__).with_name("requirements.txt")
    subprocess.run([python, "-m", "pip", "install", "-qqq", "-r", requirements, "-e", ROOT, *pins], check=True)
    return python


def peer(bench: Bench, python: Path, name: str, settings: Settings) -> AbstractContextManager[Server]:
    port = free_port()
    env = {
        "PEER_SETTINGS": orjson.dumps(settings | {"port": port, "audience": str(bench.audience)}).decode(),
        "BENTOML_DO_NOT_TRACK": "true",
        "BENTOML_HOME": str(bench.folder / "bentoml"),
        "OTEL_SDK_DISABLED": "true",
        "TMPDIR": str(bench.folder),
    }
    return running([python, "-m", f"load_tests.peers.on_{name.lower()}"], port, env=env)


def granian(bench: Bench, python: Path) -> AbstractContextManager[Server]:
    """Our own app, under another ASGI server."""
    port = free_port()
    serve: list[Word] = [python, "-m", "granian", "--interface", "asgi", "--loop", "uvloop", "--http", "1"]
    serve += ["--host", LOOPBACK, "--port", port, "--factory", "load_tests.peers.on_granian:app"]
    return running(serve, port, env={"TILEHALO_AUDIENCE": str(bench.audience)})
