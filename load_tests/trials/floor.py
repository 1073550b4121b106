"""The server against a FastAPI route that validates the same request and runs no model; its memory and start-up."""

import sys
from dataclasses import replace
from pathlib import Path

from load_tests.bench import Bench, ratios
from load_tests.peers.launch import peer
from load_tests.servers import tilehalo
from load_tests.workloads import Workload, histories

SECONDS = 2


async def run(bench: Bench) -> None:
    workload = Workload.posts(histories(bench.traces))
    unchecked = replace(workload, requests=[])
    ours, bare, our_ms, bare_ms, memory_mb, start_s = [], [], [], [], [], []
    for _ in range(bench.repeats):
        with tilehalo() as server:
            ours.append((await bench.saturated(server, workload)).per_s)
            our_ms.append((await bench.lone(server, workload)).ms(50))
            memory_mb.append(max(member.memory_info().rss for member in server.family()) / 1e6)
            start_s.append(server.start_s)
        with peer(bench, Path(sys.executable), "FastAPI", {"route": "no model"}) as server:
            bare.append((await bench.saturated(server, unchecked)).per_s)
            bare_ms.append((await bench.lone(server, unchecked)).ms(50))
    bench.show("tilehalo: requests a second", ours)
    bench.show("no model: requests a second", bare)
    bench.show("tilehalo: lone p50, ms", our_ms)
    bench.show("no model: lone p50, ms", bare_ms)
    bench.bar("throughput over that with no model", ratios(ours, bare), ">=", 0.5)
    bench.bar("lone p50 over that with no model", ratios(our_ms, bare_ms), "<=", 4)
    bench.bar("a worker's memory after load, MB", memory_mb, "<", 200)
    bench.bar("start to first reply, s", start_s, "<", 3)
