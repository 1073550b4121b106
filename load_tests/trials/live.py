"""A live event in real time, on two replicas: viewers lag by 0 to 20 s, and those ahead are the only audience."""

import asyncio
from dataclasses import replace
from time import perf_counter

import numpy as np

from load_tests.bench import Bench
from load_tests.servers import ALL_CORES, tilehalo
from load_tests.watching import PATIENT, ask, of_split, openings, score, watch, windows_of
from tilehalo.store.audiences import add_traces
from tilehalo.timing import STEP_S

SECONDS = 40
VIDEOS = 2
MOST_LAG_S = 20
CONNECT_S = 3
EACH = 5
"""Poses a message: one message a second."""
CLOCK = 8_500_000_200
"""The event's first tick: 1.7e9 s, and 20 s before a block ends."""


async def run(bench: Bench) -> None:
    clips = [replace(clip, start=CLOCK + clip.start) for clip in openings(bench.traces, VIDEOS, bench.seconds)]
    folder, windows = bench.folder / "audience", windows_of(of_split(clips, "test"), every=2 * EACH)
    add_traces(folder, [replace(clip, video=f"{clip.video} full") for clip in clips])
    options = ("--audience", folder, "--learn", *PATIENT)
    with tilehalo(*options, cores=ALL_CORES) as one, tilehalo(*options, cores=ALL_CORES) as other:
        lags_s = np.random.default_rng(0).uniform(0, MOST_LAG_S, len(clips))
        starts_at = perf_counter() + CONNECT_S - CLOCK * STEP_S + lags_s
        viewers = (watch((one, other)[i % 2], clip, EACH, starts_at[i]) for i, clip in enumerate(clips))
        replies = dict(zip(map(id, clips), await asyncio.gather(*viewers), strict=True))
        none, full = ask(one, windows, " unknown"), ask(one, windows, " full")
    live = score(windows, [replies[id(trace)][seen] for trace, seen in windows])
    bench.show(f"windows scored, among {len(clips):,} streams", len(windows))
    for name, own in {"no audience": none, "all the other viewers": full, "those ahead": live}.items():
        bench.show(f"error ratio with {name}, {own.audience:.1f} on average", own.error_ratio)
    bench.show("coverage of a 0.9 halo with those ahead", live.coverage)
    gain = none.error_ratio - full.error_ratio
    bench.bar("a full audience's gain", gain, ">", 0.02)
    bench.bar("the share of it that the live event gets", (none.error_ratio - live.error_ratio) / gain, ">=", 0.5)
