"""POSTs to tilehalo beside other servers that run our predictor: each on one core, with the load on another.

A machine's speed drifts, so ours and each other server take turns, and a ratio is of two runs in a row. mosec's
throughput is taken at the best of several settings. A lone request gains nothing from batching, so every peer answers
it with batching off.
"""

import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from load_tests.bench import Bench, ratios
from load_tests.peers.launch import Settings, granian, install, peer
from load_tests.servers import Server, tilehalo
from load_tests.tally import Tally
from load_tests.workloads import Workload, histories, plan_posts, players
from tilehalo.errors import TilehaloError

SECONDS = 1
GRANIAN = "tilehalo under granian"
BATCHING_MOSEC: list[Settings] = [{"batch": 32}, {"batch": 64}, {"batch": 128, "wait_ms": 2}]
LONE_PEERS = ["mosec", "FastAPI", "BentoML", "LitServe"]
BARS = {"plain": 0.85, "6 s with tiles": 1, "a plan's minute": 1}

Start = Callable[[], AbstractContextManager[Server]]


class Measure(NamedTuple):
    name: str
    connections: int
    of: Callable[[Tally], float]


THROUGHPUT = Measure("requests a second", 256, lambda tally: tally.per_s)
LONE = Measure("lone p50, ms", 1, lambda tally: tally.ms(50))


async def take_turns(bench: Bench, servers: list[Server], workload: Workload, measure: Measure) -> list[list[float]]:
    """For each server, its figure in each round."""
    for server in servers:
        await bench.saturated(server, workload, 16, bench.seconds / 2)  # reads audiences, builds tables
    rounds = [
        [await bench.saturated(server, workload, measure.connections) for server in servers]
        for _ in range(bench.repeats)
    ]
    if max(tally.generator_busy for tallies in rounds for tally in tallies) > 0.8:
        raise TilehaloError("The load generator used over 80% of its core, so it may have been the limit.")
    return [list(map(measure.of, tallies)) for tallies in zip(*rounds, strict=True)]


async def compare(
    bench: Bench, ours: Server, others: dict[str, Start], loads: dict[str, Workload], measure: Measure
) -> dict[str, list[list[float]]]:
    """For each load and each peer, our figure over theirs in each round."""
    over_peers: dict[str, list[list[float]]] = {load: [] for load in loads}
    for name, start in others.items():
        with start() as other:
            for load, workload in loads.items():
                own, theirs = await take_turns(bench, [ours, other], workload, measure)
                bench.show(f"{load}: {name}: {measure.name}", theirs)
                bench.show("    tilehalo beside it", own)
                bench.show("    ours over theirs", ratios(own, theirs))
                if name != GRANIAN:
                    over_peers[load].append(ratios(own, theirs))
    return over_peers


async def run(bench: Bench) -> None:
    python = install(bench.peers or bench.folder / "peers")
    posts = Workload.posts(histories(bench.traces)), Workload.posts(players(bench.traces)), plan_posts(bench.traces)
    loads = dict(zip(BARS, posts, strict=True))
    also: dict[str, Start] = {GRANIAN: partial(granian, bench, python)}
    busy = also | {f"mosec {settings}": partial(peer, bench, python, "mosec", settings) for settings in BATCHING_MOSEC}
    lone = also | {name: partial(peer, bench, python, name, {"batch": 1}) for name in LONE_PEERS}
    with tilehalo("--audience", bench.audience) as ours:
        throughput = await compare(bench, ours, busy, loads, THROUGHPUT)
        latency = await compare(bench, ours, lone, loads, LONE)
    for load, bar in BARS.items():
        bench.bar(f"{load}: throughput over mosec's", min(throughput[load], key=statistics.median), ">=", bar)
        bench.bar(f"{load}: lone p50 over the quickest peer's", max(latency[load], key=statistics.median), "<", 1)
