"""How many players one core holds, with 12x6 tiles and an audience: ours, release 0.1.0's, and mosec's."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from load_tests.bench import CONNECTIONS, HELD_P99_MS, Bench, ratios
from load_tests.generator import Generator
from load_tests.peers.launch import install, peer
from load_tests.peers.release import Release
from load_tests.servers import Server, tilehalo
from load_tests.workloads import (
    MESSAGE_BYTES,
    PLAN_HZ,
    POLL,
    POSES_PER_S,
    VIEWER_HZ,
    Workload,
    plan_posts,
    plan_streams,
    viewings,
)

SECONDS = 3
US, OLD = "tilehalo", "0.1.0"
MOSEC_BATCHES = (8, 32)
HALVINGS = 5
"""They find the number of viewers to 3% of what the throughput would allow."""
TRIES = 2
"""One hiccup of the machine would otherwise halve the result."""


class Contender(NamedTuple):
    start: Callable[[], AbstractContextManager[Server]]
    workload: Workload
    hz: float
    """How often each viewer asks."""


async def held(bench: Bench, server: Server, workload: Workload, hz: float, peak_per_s: float) -> float:
    """The most viewers with a p99 under the limit, by bisection."""
    low, high = 0.0, peak_per_s / hz
    async with Generator(server.port, workload, 0) as generator:
        for _ in range(HALVINGS):
            viewers = max(1, round((low + high) / 2))
            await generator.resize(viewers if workload.route == "/stream" else CONNECTIONS)
            await generator.greet(peak_per_s)
            for _ in range(TRIES):
                if bench.check(await generator.pace(viewers * hz, bench.seconds), workload).ms(99) < HELD_P99_MS:
                    low = viewers
                    break
            else:
                high = viewers
    return low


def contenders(bench: Bench) -> dict[str, Contender]:
    release, python = Release(bench.folder / "release"), install(bench.peers or bench.folder / "peers")
    # Its first message is no longer than the others, so that it pays nothing for the resets between runs.
    polls = viewings(bench.traces, POLL, hz=VIEWER_HZ, past_s=1 / VIEWER_HZ)
    polls = [{name: value for name, value in poll.items() if name != "viewer"} for poll in polls]
    old = replace(Workload.streams(polls, round(POSES_PER_S / VIEWER_HZ)), requests=[])
    posts = plan_posts(bench.traces)
    return {
        US: Contender(partial(tilehalo, "--audience", bench.audience), plan_streams(bench.traces), PLAN_HZ),
        OLD: Contender(partial(release.serve, "--audience", release.audience(bench.paths)), old, VIEWER_HZ),
    } | {
        f"mosec, batches of {batch}": Contender(partial(peer, bench, python, "mosec", {"batch": batch}), posts, PLAN_HZ)
        for batch in MOSEC_BATCHES
    }


async def run(bench: Bench) -> None:
    viewers, bytes_per_s, everyone = defaultdict(list), defaultdict(list), contenders(bench)
    for _ in range(bench.repeats):
        for name, (start, workload, hz) in everyone.items():
            with start() as server:
                full = await bench.saturated(server, workload, seconds=bench.seconds / 2)
                viewers[name].append(await held(bench, server, workload, hz, full.per_s))
            bytes_per_s[name].append((full.reply_bytes / len(full.status) + MESSAGE_BYTES) * hz)
            bench.show(f"{name}: viewers held, of the {full.per_s / hz:,.0f} that saturate it", viewers[name][-1])
    for name in everyone:
        bench.show(f"{name}: viewers held", viewers[name])
    for name in (US, OLD):
        bench.show(f"{name}: bytes to a viewer each second", bytes_per_s[name])
    mosec = max((held for name, held in viewers.items() if name not in (US, OLD)), key=statistics.median)
    bench.bar("viewers held over 0.1.0's", ratios(viewers[US], viewers[OLD]), ">=", 4)
    bench.bar("viewers held over mosec's", ratios(viewers[US], mosec), ">=", 2)
    bench.bar("bytes to a viewer over 0.1.0's", ratios(bytes_per_s[US], bytes_per_s[OLD]), "<=", 0.25)
