"""A rolling restart of two replicas behind docker/nginx.conf, under POSTs and streams."""

import asyncio
import time
from contextlib import ExitStack

from websockets.frames import CloseCode

from load_tests.bench import Bench
from load_tests.generator import Generator
from load_tests.servers import SERVER_CORES, free_port, nginx, tilehalo
from load_tests.workloads import VIEWER_HZ, Workload, histories

SECONDS = 20
POSTS_PER_S = 1000
STREAMS = 100


async def run(bench: Bench) -> None:
    requests = histories(bench.traces)
    posts, streams = Workload.posts(requests), Workload.streams(requests)
    ports = [free_port(), free_port()]
    with ExitStack() as first, ExitStack() as second:
        replicas = list(zip((first, second), ports, strict=True))
        for replica, port in replicas:
            replica.enter_context(tilehalo(port=port))

        def roll() -> float:
            """The next replica stops as soon as the last is back. Returns when the second is back."""
            time.sleep(bench.seconds / 10)
            for replica, port in replicas:
                replica.close()
                replica.enter_context(tilehalo(port=port))
            return time.perf_counter()

        with nginx(bench.folder, ports, SERVER_CORES) as proxy:
            async with Generator(proxy.port, posts, 64) as poster, Generator(proxy.port, streams, STREAMS) as viewers:
                posted, streamed, rolled_at = await asyncio.gather(
                    poster.pace(POSTS_PER_S, bench.seconds, spin=False),
                    viewers.pace(STREAMS * VIEWER_HZ, bench.seconds, spin=False),
                    asyncio.to_thread(roll),
                )
    bench.check(posted, posts)
    bench.check(streamed, streams)
    clean = viewers.close_codes[CloseCode.SERVICE_RESTART]
    bench.bar("seconds of load after both replicas were back", posted.start + posted.seconds - rolled_at, ">", 0)
    bench.bar(f"failed POSTs, of {len(posted.status):,}", posted.failed, "==", 0)
    bench.bar(f"failed stream messages, of {len(streamed.status):,}", streamed.failed, "==", 0)
    bench.bar("streams closed with 1012", clean, ">=", STREAMS)
    bench.bar("streams closed in any other way", viewers.close_codes.total() - clean, "==", 0)
