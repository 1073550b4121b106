"""Every way in, small and large: history lengths, formats, grids, batches, open streams and `Predictor`."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from load_tests.bench import Bench
from load_tests.generator import Generator
from load_tests.servers import tilehalo
from load_tests.workloads import PLAYER_TILES, VIEWER_HZ, Request, Workload, histories, players, thinned
from tilehalo import Predictor
from tilehalo.geometry.sphere import resample
from tilehalo.request.formats import NOTATIONS
from tilehalo.request.schema import MAX_POSES, Format
from tilehalo.timing import STEP_S

SECONDS = 1.5
BATCH_SIZES = (1, 8, 64, 256, 1024)
STREAM_MESSAGES_PER_S = 1000 * VIEWER_HZ


def sampled(request: Request, poses: int, rate_hz: float) -> Request:
    """The same motion as a faster tracker would report it."""
    history = np.array(request["history"])
    times_s = np.arange(1 - poses, 1) / rate_hz
    angles_deg = resample(np.arange(1 - len(history), 1) * STEP_S, history, times_s)
    return {"history": angles_deg.round(3).tolist(), "times_s": (times_s + 100).round(5).tolist()}


def written_as(request: Request, format: Format) -> Request:
    notation = NOTATIONS[format]
    return {"history": notation.write(np.array(request["history"])).round(notation.decimals).tolist(), "format": format}


def doors(bench: Bench) -> Iterator[tuple[str, Workload]]:
    plain, post = histories(bench.traces), Workload.posts
    yield "1 pose", post(histories(bench.traces, poses=1))
    yield "31 poses", post(plain)
    yield "4,096 poses with times_s", post(thinned(plain, 128, lambda r: sampled(r, MAX_POSES, MAX_POSES / 6)))
    yield "6 s at 90 Hz with times_s", post(thinned(plain, 512, lambda r: sampled(r, 541, 90)))
    for format in list(NOTATIONS)[1:]:
        yield format, post([written_as(request, format) for request in thinned(plain, 2048)])
    for columns, rows in ((4, 4), (12, 6), (24, 12), (64, 32)):
        yield f"{columns}x{rows} tiles", post(histories(bench.traces, tiles={"columns": columns, "rows": rows}))
    yield "12x6 tiles, 0.2 s segments", post(histories(bench.traces, tiles=PLAYER_TILES | {"segment_s": 0.2}))
    yield "an audience", post(histories(bench.traces, video=True))
    for samples in (5, 50):
        yield f"{samples} samples", post(histories(bench.traces, samples=samples))
    for size in BATCH_SIZES:
        yield f"batch of {size:,}", Workload.batches(plain, size)
    yield "stream", Workload.streams(plain)
    yield "stream, a player's", Workload.streams(players(bench.traces))
    yield "stream, a player's, tiles.halo only", Workload.streams(players(bench.traces, fields=["tiles.halo"]))


def time_batches(bench: Bench, name: str, predictor: Predictor, requests: list[Request]) -> None:
    for size in BATCH_SIZES:
        predictor.predict_many(requests[:size])
        done, began = 0, perf_counter()
        while perf_counter() - began < bench.seconds:
            start = done % len(requests)
            done += len(predictor.predict_many(requests[start : start + size]))
        bench.show(f"{name}, batch of {size:,}: µs a prediction", (perf_counter() - began) / done * 1e6)


async def run(bench: Bench) -> None:
    failed = 0
    with tilehalo("--audience", bench.audience) as server:
        for name, workload in doors(bench):
            rows = len(workload.requests[0])
            full = await bench.saturated(server, workload, max(2, 256 // rows))
            lone = await bench.lone(server, workload)
            failed += lone.failed
            bench.show(f"{name}: predictions a second", full.per_s * rows)
            bench.show("    lone p50, ms", lone.ms(50))
            bench.show("    bytes in", lone.sent_bytes / len(lone.status))
            bench.show("    bytes in the reply's body", lone.reply_bytes / len(lone.status))

    plain = histories(bench.traces)
    workload = Workload.streams(plain)
    for streams in (1000, 10_000):
        with tilehalo() as server:
            await bench.saturated(server, workload, 64)
            before_mb = server.memory_mb()
            async with Generator(server.port, workload, streams) as viewers:
                await viewers.pace(STREAM_MESSAGES_PER_S, streams / STREAM_MESSAGES_PER_S)
                tally = bench.check(await viewers.pace(STREAM_MESSAGES_PER_S, 4 * bench.seconds), workload)
                each_kb = (server.memory_mb() - before_mb) * 1e3 / streams
        failed += tally.failed
        bench.show(f"{streams:,} open streams, {STREAM_MESSAGES_PER_S:,.0f} messages a second: p50, ms", tally.ms(50))
        bench.show("    p99, ms", tally.ms(99))
        bench.show("    memory for each stream, kB", each_kb)

    began = perf_counter()
    predictor = Predictor()
    bench.show("Predictor: load, s", perf_counter() - began)
    time_batches(bench, "Predictor", predictor, plain)
    bench.bar("failed requests", failed, "==", 0)
