"""This checkout against release 0.1.0, taken from git: plain requests, requests with tiles, and streams."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from load_tests import LOOPBACK, ROOT
from load_tests.bench import Bench, ratios
from load_tests.servers import free_port, running, tilehalo
from load_tests.workloads import PLAYER_TILES, Workload, histories

SECONDS = 3
COMMIT = "759ff59"
NEEDS = "picows==2.3.1"
"""What that release imports and this one does not."""
BARS = {"plain POST": 0.6, "POST with 12x6 tiles": 0.85}


def unpack(folder: Path) -> dict[str, str]:
    """The release's code and model, and the variables under which Python runs it."""
    folder.mkdir()
    archive = subprocess.run(["git", "archive", COMMIT, "service", "models"], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder / "service", NEEDS], check=True)
    return {"PYTHONPATH": str(folder / "service")}


async def run(bench: Bench) -> None:
    plain, tiled = histories(bench.traces), histories(bench.traces, tiles=PLAYER_TILES)
    workloads = {
        "plain POST": Workload.posts(plain),
        "POST with 12x6 tiles": Workload.posts(tiled),
        "stream with 12x6 tiles": Workload.streams(tiled),
    }
    port = free_port()
    serve = [sys.executable, "-m", "tilehalo", "serve", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    release = bench.folder / "release"
    with (
        running(serve, port, env=unpack(release)) as old,
        tilehalo() as new,
        tilehalo("--bundle", release / "models/served") as same_model,
    ):
        for name, workload in workloads.items():
            unchecked = replace(workload, requests=[])  # replies are checked against the shipped model only
            runs = [(new, workload), (old, unchecked), (same_model, unchecked)]
            rounds = [[(await bench.saturated(*run)).per_s for run in runs] for _ in range(bench.repeats)]
            ours, theirs, with_theirs = zip(*rounds, strict=True)
            bench.show(f"{name}: requests a second", ours)
            bench.show(f"{name}: 0.1.0's", theirs)
            bench.show(f"{name}: ours with 0.1.0's bundle, over 0.1.0's", ratios(with_theirs, theirs))
            if name in BARS:
                bench.bar(f"{name}: ours over 0.1.0's", ratios(ours, theirs), ">=", BARS[name])
            else:
                bench.show(f"{name}: ours over 0.1.0's", ratios(ours, theirs))
