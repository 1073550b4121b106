"""This checkout's throughput against release 0.1.0's, each with its own model."""

from dataclasses import replace

from load_tests.bench import Bench, ratios
from load_tests.peers.release import Release
from load_tests.servers import tilehalo
from load_tests.workloads import PLAYER_TILES, Workload, histories

SECONDS = 3


async def run(bench: Bench) -> None:
    workloads = [
        ("plain POST", Workload.posts(histories(bench.traces)), 0.65),
        ("POST with 12x6 tiles", Workload.posts(histories(bench.traces, tiles=PLAYER_TILES)), 0.85),
    ]
    with Release(bench.folder / "release").serve() as old, tilehalo() as new:
        for name, workload, bar in workloads:
            runs = [(new, workload), (old, replace(workload, requests=[]))]  # only our own replies can be checked
            rounds = [[(await bench.saturated(*run)).per_s for run in runs] for _ in range(bench.repeats)]
            ours, theirs = zip(*rounds, strict=True)
            bench.show(f"{name}: requests a second", ours)
            bench.show(f"{name}: 0.1.0's", theirs)
            bench.bar(f"{name}: ours over 0.1.0's", ratios(ours, theirs), ">=", bar)
