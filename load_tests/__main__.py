"""python -m load_tests NAME TRACES…"""

import os
import resource
import tempfile
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Annotated

import typer
import uvloop

from load_tests import trials
from load_tests.bench import Bench
from load_tests.servers import GENERATOR_CORES
from tilehalo.cli import run

Trial = StrEnum("Trial", [module.name for module in iter_modules(trials.__path__)])  # type: ignore[misc]

app = typer.Typer(add_completion=False)


@app.command()
def main(
    name: Trial,
    traces: Annotated[list[Path], typer.Argument(help="Trace files that the request bodies are cut from.")],
    seconds: Annotated[
        float | None, typer.Option(min=0.1, max=3600, help="The length of one measurement; each trial has its own.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=20)] = 3,
    thesis: Annotated[Path | None, typer.Option(help="A full-size thesis bundle, for gpu.")] = None,
    peers: Annotated[
        Path | None, typer.Option(help="Where to keep the peers' environment; a temporary folder unless given.")
    ] = None,
) -> None:
    """Run one trial, print its figures against its bars, and exit with 1 if one is missed."""
    trial = import_module(f"load_tests.trials.{name}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.sched_setaffinity(0, GENERATOR_CORES)
    with tempfile.TemporaryDirectory(prefix="tilehalo-load-") as folder:
        bench = Bench(traces, Path(folder), seconds or trial.SECONDS, repeats, thesis, peers)
        uvloop.run(trial.run(bench))
    if bench.checked:
        bench.bar(f"wrong replies, of {bench.checked:,} checked", bench.wrong, "==", 0)
    raise typer.Exit(1 if bench.missed else 0)


if __name__ == "__main__":
    run(app)
