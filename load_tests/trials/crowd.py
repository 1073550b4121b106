"""One worker with 5,000 players on streams, an audience and `--record`: its memory, and whether it stalls."""

import asyncio

import numpy as np

from load_tests.bench import Bench
from load_tests.generator import Generator
from load_tests.servers import tilehalo
from load_tests.workloads import plan_streams

SECONDS = 30
STREAMS = 5000
MESSAGES_PER_S = 2500
"""Within what one core holds, so that no queue adds to the memory or the waits."""


async def run(bench: Bench) -> None:
    workload = plan_streams(bench.traces)
    with tilehalo("--audience", bench.audience, "--record", bench.folder / "recordings") as server:
        bench.show("start to first reply, s", server.start_s)
        peak_per_s, before_mb = (await bench.saturated(server, workload, 64, 2)).per_s, server.memory_mb()
        async with Generator(server.port, workload, STREAMS) as viewers:
            await viewers.greet(peak_per_s)
            load, most_mb = asyncio.create_task(viewers.pace(MESSAGES_PER_S, bench.seconds)), 0.0
            while not (await asyncio.wait([load], timeout=0.2))[0]:
                most_mb = max(most_mb, server.memory_mb(family=False))
            shared_mb = server.family()[0].memory_info().shared / 1e6
        bench.bar("poses recorded", server.metric("tilehalo_recorded_poses_total"), ">", 0)
        bench.bar("poses dropped from the recordings", server.metric("tilehalo_recording_dropped_total"), "==", 0)
    tally = bench.check(load.result(), workload)
    second = (np.array(tally.due) - tally.start).astype(int)
    longest_ms = [float(tally.latencies_ms[second == one].max()) for one in np.unique(second)]
    bench.show("p50, ms", tally.ms(50))
    bench.show("p99, ms", tally.ms(99))
    bench.show("the longest wait in each second, ms", longest_ms)
    bench.bar("failed messages", tally.failed, "==", 0)
    bench.show("memory for each stream, kB", (most_mb - before_mb) * 1e3 / STREAMS)
    bench.show("libraries' pages, which workers share, MB", shared_mb)
    bench.bar("the most memory, MB", most_mb, "<", 300)
