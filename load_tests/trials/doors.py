"""Every way in, small and large: history lengths, formats, grids, batches, streams and `Predictor`."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from load_tests.bench import Bench
from load_tests.servers import tilehalo
from load_tests.workloads import (
    PLAN,
    PLAYER_TILES,
    Request,
    Workload,
    histories,
    plan_posts,
    plan_streams,
    players,
    thinned,
)
from tilehalo import Predictor
from tilehalo.geometry.sphere import resample
from tilehalo.request.formats import NOTATIONS
from tilehalo.request.schema import MAX_POSES, Format
from tilehalo.timing import STEP_S

SECONDS = 1.5
GRIDS: dict[str, Request] = {
    "12x6": {},
    "64x32": {"columns": 64, "rows": 32},
    "4x4 cubemap": {"columns": 4, "rows": 4, "projection": "cubemap"},
    "16x16 eac": {"columns": 16, "rows": 16, "projection": "eac"},
}
BATCH_SIZES = (1, 64, 1024)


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
    yield "a minute at 5 Hz", post(thinned(histories(bench.traces, poses=300), 1024))
    yield "6 s at 90 Hz with times_s", post(thinned(plain, 512, lambda r: sampled(r, 541, 90)))
    yield "4,096 poses with times_s", post(thinned(plain, 128, lambda r: sampled(r, MAX_POSES, MAX_POSES / 6)))
    for format in list(NOTATIONS)[1:]:
        yield format, post([written_as(request, format) for request in thinned(plain, 2048)])
    for columns, rows in ((12, 6), (24, 12), (64, 32)):
        yield f"{columns}x{rows} tiles", post(histories(bench.traces, tiles={"columns": columns, "rows": rows}))
    yield "12x6 tiles, 0.2 s segments", post(histories(bench.traces, tiles=PLAYER_TILES | {"segment_s": 0.2}))
    for name, grid in GRIDS.items():
        yield f"a segment's shares, {name}", post(histories(bench.traces, **PLAN | {"tiles": PLAN["tiles"] | grid}))
    yield "an audience", post(histories(bench.traces, video=True))
    yield "a plan, with its minute", plan_posts(bench.traces)
    for samples in (5, 50):
        yield f"{samples} samples", post(histories(bench.traces, samples=samples))
    for size in BATCH_SIZES:
        yield f"batch of {size:,}", Workload.batches(plain, size)
    yield "stream", Workload.streams(plain)
    yield "stream, tiles.halo", Workload.streams(players(bench.traces, fields=["tiles.halo"]))
    yield "stream, a plan", plan_streams(bench.traces)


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

    began = perf_counter()
    predictor = Predictor()
    bench.show("Predictor: load, s", perf_counter() - began)
    time_batches(bench, "Predictor", predictor, histories(bench.traces))
    bench.bar("failed requests", failed, "==", 0)
