"""What an audience costs: against none, with 10,000 viewers of one video, and with 10,000 videos."""

import asyncio
from dataclasses import replace
from time import perf_counter

import orjson

from load_tests.bench import HELD_P99_MS, Bench, ratios
from load_tests.generator import Generator
from load_tests.servers import tilehalo
from load_tests.tally import Tally
from load_tests.workloads import Request, Workload, histories
from tilehalo.store.audiences import add_traces

SECONDS = 2
LARGE = 10_000
SMALL = 50
CLIP = 100
"""Samples in each made-up video: 20 s."""
CATALOGUE_VIEWERS = 20
BYSTANDERS_PER_S = 1000


def watching(request: Request, video: str, index: int) -> Request:
    return request | {"video": {"id": video, "time_s": index % 70 / 5}}


def mean_audience(tally: Tally) -> float:
    return float(sum(orjson.loads(body)["audience"] for _, body in tally.samples) / len(tally.samples))


async def run(bench: Bench) -> None:
    clips = [replace(t, start=0, angles_deg=t.angles_deg[:CLIP]) for t in bench.traces if len(t.angles_deg) >= CLIP]
    casts = {"few": SMALL, "many": LARGE} | {f"video {n}": CATALOGUE_VIEWERS for n in range(LARGE)}
    made_up = [
        replace(clips[(number * 31 + viewer) % len(clips)], video=video, viewer=str(viewer))
        for number, (video, viewers) in enumerate(casts.items())
        for viewer in range(viewers)
    ]
    folder, began = bench.audience, perf_counter()
    add_traces(folder, made_up)
    bench.show(f"adding {len(made_up):,} made-up traces, s", perf_counter() - began)

    requests = histories(bench.traces)
    plain, real = Workload.posts(requests), Workload.posts(histories(bench.traces, video=True))
    few, many = (Workload.posts([watching(r, video, i) for i, r in enumerate(requests)]) for video in ("few", "many"))
    catalogue = Workload.posts([watching(requests[n % len(requests)], f"video {n}", n) for n in range(LARGE)])
    with tilehalo("--audience", bench.audience) as server:
        none_rate, real_rate, few_rate, many_rate = await bench.rates(server, plain, real, few, many)
        bench.show("no audience: requests a second", none_rate)
        bench.show("the traces' own audience: requests a second", real_rate)
        bench.bar("throughput with an audience over that without", ratios(real_rate, none_rate), ">=", 0.6)
        bench.show(f"{SMALL} viewers: requests a second", few_rate)
        bench.show(f"{LARGE:,} viewers: requests a second", many_rate)
        bench.bar(f"cost with {LARGE:,} viewers over that with {SMALL}", ratios(few_rate, many_rate), "<=", 1.25)
        bench.bar("mean `audience` in the real videos' replies", mean_audience(await bench.lone(server, real)), ">", 1)

        # One client walks through the catalogue, so that each of its requests meets a cold video.
        async with Generator(server.port, plain, 64) as bystanders, Generator(server.port, catalogue, 1) as walker:
            memory_mb: list[float] = []
            waits_ms, visited, failed = [], 0, 0
            while visited < LARGE and len(memory_mb) < 120:
                beside, cold = await asyncio.gather(bystanders.pace(BYSTANDERS_PER_S, 0.5), walker.saturate(0.5))
                visited += len(cold.status)
                failed += cold.failed + beside.failed
                waits_ms += list(beside.latencies_ms)
                memory_mb.append(server.memory_mb())
        bench.check(cold, catalogue)
        bench.bar("videos visited", min(visited, LARGE), "==", LARGE)
        bench.bar("mean `audience` in their replies", mean_audience(cold), ">", 1)
        bench.show("a cold video's reply: p50, ms", cold.ms(50))
        p99_ms = sorted(waits_ms)[len(waits_ms) * 99 // 100]
        bench.bar("other requests' p99 beside cold videos, ms", p99_ms, "<", HELD_P99_MS)
        half_mb = memory_mb[len(memory_mb) // 2]
        bench.show("memory after half of the catalogue, MB", half_mb)
        bench.bar("memory after all of it over that", memory_mb[-1] / half_mb, "<", 1.05)
        bench.bar("failed requests", failed, "==", 0)
