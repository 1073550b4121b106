"""A crowd on a cold server; heavy requests at three times the rate that the server can hold, and then at half of it."""

import asyncio
import time

import numpy as np

from load_tests.bench import Bench
from load_tests.generator import Generator
from load_tests.servers import Server, fetch, tilehalo
from load_tests.workloads import HEAVY, PLAYER_TILES, Workload, histories, thinned

SECONDS = 10
CONNECTIONS = 2000
"""So many that the queue forms in the server, and not in the generator."""
CROWD = 256
WINDOW_S = 0.25


def watch(server: Server, seconds: float) -> tuple[int, float, float]:
    """Failed probes, the slowest probe in seconds, and the most memory in MB."""
    failed, slowest_s, most_mb = 0, 0.0, 0.0
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for path in ("/healthz", "/readyz", "/metrics"):
            began = time.perf_counter()
            failed += fetch(server.port, path)[0] != 200
            slowest_s = max(slowest_s, time.perf_counter() - began)
        most_mb = max(most_mb, server.memory_mb())
        time.sleep(0.5)
    return failed, slowest_s, most_mb


async def run(bench: Bench) -> None:
    workload = Workload.posts(thinned(histories(bench.traces, **HEAVY), 1024))
    with tilehalo() as server:
        tiled = Workload.posts(thinned(histories(bench.traces, tiles=PLAYER_TILES), 1024))
        async with Generator(server.port, tiled, CROWD) as generator:
            bench.bar("requests shed while the first table is built", (await generator.saturate(1)).failed, "==", 0)
        peak = max([(await bench.saturated(server, workload, n, bench.seconds / 5)).per_s for n in (4, 16, 64)])
        async with Generator(server.port, workload, CONNECTIONS) as generator:
            before = await generator.pace(peak / 2, bench.seconds / 2)
            calm_mb = server.memory_mb()
            flood, (failed_probes, probe_s, most_mb) = await asyncio.gather(
                generator.pace(3 * peak, bench.seconds), asyncio.to_thread(watch, server, bench.seconds - 1)
            )
            after = await generator.pace(peak / 2, bench.seconds / 2)
    bench.check(flood, workload)

    # Normal again from the end of the last window that held a refusal, or had twice the earlier median latency.
    since_s = np.array(after.due) - (flood.start + flood.seconds)
    windows, latencies_ms = (since_s // WINDOW_S).astype(int), after.latencies_ms
    abnormal = [
        window
        for window in set(windows)
        if np.isinf(waits := latencies_ms[windows == window]).any() or np.median(waits) > 2 * before.ms(50)
    ]
    recovery_s = max([since_s.min(), *((window + 1) * WINDOW_S for window in abnormal)])

    waits_ms, status = (np.array(flood.done) - np.array(flood.due)) * 1e3, np.array(flood.status)
    bench.show("peak: heavy requests a second", peak)
    bench.bar("replies other than 200 and 503", flood.failed - flood.statuses[503], "==", 0)
    bench.bar("share shed with 503", flood.statuses[503] / len(status), ">", 0)
    bench.bar("good replies a second over the peak", flood.per_s / peak, ">=", 0.7)
    for code in sorted(flood.statuses):
        bench.show(f"p99 of a {code}, ms", float(np.percentile(waits_ms[status == code], 99)))
    bench.bar("back to normal after, s", recovery_s, "<=", 2)
    bench.bar("failed probes of health, readiness and metrics", failed_probes, "==", 0)
    bench.bar("the slowest probe, s", probe_s, "<", 1)
    bench.show("memory before, MB", calm_mb)
    bench.show("most memory during, MB", most_mb)
