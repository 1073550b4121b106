"""tilehalo beside mosec, LitServe, BentoML and plain FastAPI: each on one core, with the load on another.

A short search first finds each peer's best settings, apart for each workload and each measure.
Every round then starts each server afresh and measures it.
"""

import statistics
from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from load_tests.bench import CONNECTIONS, HELD_P99_MS, Bench, ratios
from load_tests.peers.launch import Settings, install, peer
from load_tests.servers import Server, tilehalo
from load_tests.tally import Tally
from load_tests.workloads import Request, Workload, histories, players

SECONDS = 1.5
US = "tilehalo"
CANDIDATES: dict[str, list[Settings]] = {
    "mosec": [
        {"batch": 1},
        {"batch": 16, "wait_ms": 1},
        {"batch": 64, "wait_ms": 1},
        {"batch": 128, "wait_ms": 2},
        {"batch": 64, "wait_ms": 5},
        {"batch": 256, "wait_ms": 5},
    ],
    "LitServe": [
        {"batch": 1, "fast_queue": True},
        {"batch": 64, "wait_ms": 0, "fast_queue": True},
        {"batch": 16, "wait_ms": 2, "fast_queue": True},
        {"batch": 64, "wait_ms": 10, "fast_queue": True},
        {"batch": 64, "wait_ms": 10, "fast_queue": False},
    ],
    "BentoML": [{"batch": 1}, {"batch": 16}, {"batch": 128}],
    "FastAPI": [{"route": "def"}, {"route": "async"}],
}
SEARCH_CONNECTIONS = (CONNECTIONS, 32, 1)
BATCH = 256

RATE, P50, P99, HELD = "requests a second", "lone p50, ms", "lone p99, ms", "viewers held"
BUSY_P50 = "lone p50 at its best-throughput settings, ms"
STREAM_RATE, STREAM_HELD = "messages a second over /stream", "viewers held over /stream"
BATCH_RATE = "predictions a second over /predict/batch"


@dataclass(frozen=True)
class Choice:
    """For each measure, an index into a peer's candidates."""

    rate: int = 0
    lone: int = 0
    held: int = 0
    connections: int = CONNECTIONS


@dataclass
class Contest:
    bench: Bench
    python: Path
    requests: dict[str, list[Request]]
    figures: dict[tuple[str, str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    """By workload, server and measure, one value for each round."""
    generator_busy: float = 0

    def __post_init__(self) -> None:
        self.posts = {load: Workload.posts(requests) for load, requests in self.requests.items()}

    def start(self, name: str, candidate: int) -> AbstractContextManager[Server]:
        if name == US:
            return tilehalo("--audience", self.bench.audience)
        return peer(self.bench, self.python, name, CANDIDATES[name][candidate])

    async def search(self, name: str) -> dict[str, Choice]:
        tried: dict[str, dict[tuple[int, int], Tally]] = defaultdict(dict)
        for index, settings in enumerate(CANDIDATES[name]):
            with self.start(name, index) as server:
                for load, workload in self.posts.items():
                    await self.bench.saturated(server, workload, seconds=self.bench.seconds / 3)
                    for n in SEARCH_CONNECTIONS:
                        tried[load][index, n] = await self.bench.saturated(server, workload, n, self.bench.seconds / 3)
                    rate = max(tried[load][index, n].per_s for n in SEARCH_CONNECTIONS)
                    self.bench.show(f"search, {load}: {name} {settings}", rate)
        return {load: choose(tallies) for load, tallies in tried.items()}

    async def saturate(self, server: Server, workload: Workload, connections: int = CONNECTIONS) -> Tally:
        tally = await self.bench.saturated(server, workload, connections)
        self.generator_busy = max(self.generator_busy, tally.generator_busy)
        return tally

    async def measure(self, name: str, choices: dict[str, Choice]) -> None:
        for index in sorted({index for c in choices.values() for index in (c.rate, c.lone, c.held)}):
            with self.start(name, index) as server:
                for load, choice in choices.items():
                    if index in (choice.rate, choice.lone, choice.held):
                        for measure, value in (await self.figures_of(server, name, load, choice, index)).items():
                            self.figures[load, name, measure].append(value)

    async def figures_of(self, server: Server, name: str, load: str, choice: Choice, index: int) -> dict[str, float]:
        bench, workload = self.bench, self.posts[load]
        await bench.saturated(server, workload, seconds=bench.seconds / 3)  # reads the audiences, builds the grid
        full, lone = await self.saturate(server, workload, choice.connections), await bench.lone(server, workload)
        figures: dict[str, float] = {}
        if index == choice.rate:
            figures |= {RATE: full.per_s, "share of its core used": full.server_busy, BUSY_P50: lone.ms(50)}
        if index == choice.lone:
            figures |= {P50: lone.ms(50), P99: lone.ms(99)}
        if index == choice.held:
            figures[HELD] = await bench.held(server, workload, full.per_s)
        if name == US:
            streams, batches = Workload.streams(self.requests[load]), Workload.batches(self.requests[load], BATCH)
            figures[STREAM_RATE] = (await self.saturate(server, streams)).per_s
            figures[STREAM_HELD] = await bench.held(server, streams, figures[STREAM_RATE])
            figures[BATCH_RATE] = (await self.saturate(server, batches, 2)).per_s * BATCH
        return figures

    def best_peer(self, load: str, measure: str) -> list[float]:
        pick = min if measure in (P50, P99) else max
        return pick((self.figures[load, name, measure] for name in CANDIDATES), key=statistics.median)

    def report(self) -> None:
        bench, figures = self.bench, self.figures
        for (load, name, measure), values in sorted(figures.items()):
            bench.show(f"{load}: {name}: {measure}", values)
        for name in CANDIDATES:
            over = ratios(figures["plain", US, RATE], figures["plain", name, RATE])
            bench.bar(f"plain: throughput over {name}'s", over, ">=", 1 if name == "mosec" else 4)
        over = ratios(figures["plain", US, P50], figures["plain", "mosec", BUSY_P50])
        bench.bar("plain: lone p50 over mosec's at its best-throughput settings", over, "<=", 0.2)
        for load in self.requests:
            over = ratios(figures[load, US, P50], self.best_peer(load, P50))
            bench.bar(f"{load}: lone p50 over the best peer's", over, "<", 1)
        for ours, theirs in ((STREAM_HELD, HELD), (BATCH_RATE, RATE)):
            over = ratios(figures["plain", US, ours], self.best_peer("plain", theirs))
            bench.bar(f"plain: {ours} over the best peer's by POST", over, ">=", 2)
        for measure in (RATE, HELD):
            over = ratios(figures["player", US, measure], self.best_peer("player", measure))
            bench.bar(f"player: {measure} over the best peer's", over, ">", 1)
        over = ratios(figures["player", US, RATE], figures["plain", US, RATE])
        bench.bar("player's throughput over plain", over, ">=", 1 / 3)
        bench.bar("the most of its core that the generator used at saturation", self.generator_busy, "<", 0.8)


def choose(tried: dict[tuple[int, int], Tally]) -> Choice:
    """From a tally for each candidate and number of connections."""
    rate, connections = max(tried, key=lambda key: tried[key].per_s)
    lone, _ = min((key for key in tried if key[1] == 1), key=lambda key: tried[key].ms(50))
    held, _ = max(tried, key=lambda key: (tried[key].ms(99) < HELD_P99_MS, tried[key].per_s))
    return Choice(rate, lone, held, connections)


async def run(bench: Bench) -> None:
    python = install(bench.peers or bench.folder / "peers")
    contest = Contest(bench, python, {"plain": histories(bench.traces), "player": players(bench.traces)})
    choices = {US: dict.fromkeys(contest.requests, Choice())}
    for name, candidates in CANDIDATES.items():
        choices[name] = await contest.search(name)
        for load, c in choices[name].items():
            print(f"chosen, {load}: {name}: throughput {candidates[c.rate]} over {c.connections} connections;")
            print(f"    lone {candidates[c.lone]}; held {candidates[c.held]}", flush=True)
    for _ in range(bench.repeats):
        for name, chosen in choices.items():
            await contest.measure(name, chosen)
    contest.report()
