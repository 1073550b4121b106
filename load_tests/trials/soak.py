"""Ten minutes of POSTs, bad requests, streams and dropped connections, against two workers."""

import asyncio
import itertools
import statistics
from collections import Counter
from dataclasses import replace
from time import perf_counter

import numpy as np

from load_tests import LOOPBACK
from load_tests.bench import Bench
from load_tests.generator import Generator
from load_tests.servers import ALL_CORES, Server, tilehalo
from load_tests.workloads import VIEWER_HZ, Workload, players, thinned

SECONDS = 600
POSTS_PER_S = 200
BAD_PER_S = 10
STREAMS = 50
DROPS_PER_S = 5
"""Of each of three kinds."""


async def drop(port: int, posts: Workload, batches: Workload, streams: Workload, seconds: float) -> Counter[str]:
    """Clients that vanish: halfway through a body, before the reply to a whole one, and halfway through a frame.

    The server may or may not answer the whole ones, so they go to a route whose count is not compared.
    """
    counts: Counter[str] = Counter()
    end = perf_counter() + seconds
    for post, batch in zip(itertools.cycle(posts.messages), itertools.cycle(batches.messages)):
        if perf_counter() > end:
            break
        for sent in (post[:-100], batch):
            _, writer = await asyncio.open_connection(LOOPBACK, port)
            writer.write(sent)
            writer.transport.abort()
        async with Generator(port, streams, 1) as viewer:
            counts["stream replies"] += (await viewer.pace(100, 0.02, spin=False)).statuses[200]
            viewer.free[0].transport.write(streams.messages[0][:100])
        counts["dropped"] += 3
        await asyncio.sleep(1 / DROPS_PER_S)
    return counts


async def memory_mb(server: Server, seconds: float) -> list[float]:
    readings = []
    for _ in range(100):
        await asyncio.sleep(seconds / 100)
        readings.append(server.memory_mb())
    return readings


async def run(bench: Bench) -> None:
    requests = players(bench.traces)
    posts, streams, batches = Workload.posts(requests), Workload.streams(requests), Workload.batches(requests, 4)
    bad = replace(Workload.posts(thinned(requests, 64, lambda request: request | {"history": [[0, 91]]})), requests=[])
    counted = [("/predict", "200"), ("/predict", "422"), ("/stream", "200")]
    options = ("--audience", bench.audience, "--record", bench.folder / "recordings")
    with tilehalo(*options, workers=2, cores=ALL_CORES) as server:

        async def counts() -> list[float]:
            await asyncio.sleep(1)  # for the server to see the last hang-ups
            return [server.metric("tilehalo_requests_total", route=route, status=status) for route, status in counted]

        before = await counts()
        async with (
            Generator(server.port, posts, 32) as poster,
            Generator(server.port, bad, 2) as bungler,
            Generator(server.port, streams, STREAMS) as viewers,
        ):
            posted, refused, streamed, drops, readings = await asyncio.gather(
                poster.pace(POSTS_PER_S, bench.seconds, spin=False),
                bungler.pace(BAD_PER_S, bench.seconds, spin=False),
                viewers.pace(STREAMS * VIEWER_HZ, bench.seconds, spin=False),
                drop(server.port, posts, batches, streams, bench.seconds),
                memory_mb(server, bench.seconds),
            )
        after = await counts()
        bench.bar("streams still counted as open", server.metric("tilehalo_streams"), "==", 0)
        bench.bar("requests shed", server.metric("tilehalo_shed_total"), "==", 0)
        bench.bar("workers replaced", server.metric("tilehalo_worker_restarts_total"), "==", 0)
        bench.bar("replies with status 500", server.metric("tilehalo_requests_total", status="500"), "==", 0)
    bench.check(posted, posts)
    bench.check(streamed, streams)
    bench.show("connections dropped", drops["dropped"])
    bench.show("the longest wait, s", max(np.subtract(t.done, t.due).max() for t in (posted, streamed)))
    bench.bar("failed requests", posted.failed + streamed.failed, "==", 0)
    seen = [posted.statuses[200], refused.statuses[422], streamed.statuses[200] + drops["stream replies"]]
    for (route, status), was, now, client in zip(counted, before, after, seen, strict=True):
        bench.bar(f"{route} {status}: /metrics against the client's count", now - was, "==", client)
    # The first fifth fills the caches.
    early_mb, late_mb = statistics.median(readings[20:40]), statistics.median(readings[80:])
    bench.show("memory of all processes in the second fifth, MB", early_mb)
    bench.bar("memory in the last fifth over that", late_mb / early_mb, "<", 1.05)
