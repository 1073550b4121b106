"""`import`, `fit`, `evaluate` and `audience` on the corpus and on ten times it: time and memory may grow tenfold."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from load_tests.bench import Bench
from load_tests.servers import ALL_CORES, Word, pinned
from tilehalo.traces import write_traces

SECONDS = 900
"""The most that one command may take."""
TIMES = 10


def measure(arguments: Sequence[Word], folder: Path, limit_s: float) -> tuple[float, float]:
    """A command's seconds, and its most resident memory in MB."""
    command = pinned([Path(sys.executable).with_name("tilehalo-train"), *arguments], ALL_CORES)
    began, most_bytes = time.perf_counter(), 0
    with (folder / "log").open("w") as log, psutil.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                most_bytes = max(most_bytes, process.memory_info().rss)
            if time.perf_counter() - began > limit_s:
                process.kill()
            time.sleep(0.02)
        if process.returncode:
            raise ChildProcessError(
                f"{subprocess.list2cmdline(command)} failed:\n{(folder / 'log').read_text()[-2000:]}"
            )
    return time.perf_counter() - began, most_bytes / 1e6


async def run(bench: Bench) -> None:
    # `served` and `smoke` both cap their steps, so what grows is the handling of the data, which they share.
    commands: list[list[Word]] = [
        ["import", "traces.csv", "--layout", "csv", "--out", "traces.parquet"],
        ["fit", "traces.parquet", "--preset", "smoke", "--out", "bundle"],
        ["evaluate", "shipped", "traces.parquet"],
        ["audience", "traces.parquet", "--out", "audience"],
    ]
    costs = []
    for times in (1, TIMES):
        folder = bench.folder / str(times)
        folder.mkdir()
        copies = [
            replace(trace, video=f"{trace.video}-{copy}", viewer=f"{trace.viewer}-{copy}")
            for copy in range(times)
            for trace in bench.traces
        ]
        write_traces(folder / "traces.csv", copies)
        bench.show(f"{times}x: samples", sum(len(trace.angles_deg) for trace in copies))
        costs.append([measure(command, folder, bench.seconds) for command in commands])
    for (name, *_), small, large in zip(commands, *costs, strict=True):
        for unit, once, tenfold in zip(("s", "MB"), small, large, strict=True):
            bench.show(f"{name}, 1x: {unit}", once)
            bench.show(f"{name}, {TIMES}x: {unit}", tenfold)
            bench.bar(f"{name}: growth in {unit}", tenfold / once, "<=", TIMES)
