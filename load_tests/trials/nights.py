"""Five nights of the retraining job, on viewers of a data set that the starting model never saw.

The last trace file is that set, and the others train the starting model. Its training viewers watch through a real
server, a quarter of them each day, and the third day is all junk. Its test viewers judge what was published.
"""

import asyncio
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import orjson
from websockets.asyncio.client import connect

from load_tests import LOOPBACK
from load_tests.bench import Bench
from load_tests.servers import tilehalo
from tilehalo.errors import TilehaloError
from tilehalo.inference.model import Model
from tilehalo.store.models import ModelStore
from tilehalo.timing import STEP_S
from tilehalo.traces import Trace
from tilehalo_training.data.corpus import choose
from tilehalo_training.evaluation.changes import WITH_AUDIENCE, changes
from tilehalo_training.evaluation.scores import Exam
from tilehalo_training.fit import fit
from tilehalo_training.gate import bundle_of
from tilehalo_training.presets import SERVED
from tilehalo_training.publish import publish

SECONDS = 60
"""Of each viewing."""
BRIEF = replace(SERVED, steps=1200, checks=3, calibration_windows=6000)
"""The served model with a short fit. Each night's fit inherits it."""
REAL_DAYS, JUNK_DAY = 4, 2
JUNK_OF_EACH_KIND = 100
POSES_A_MESSAGE = 25
STREAMS_AT_ONCE = 32


def junk(real: Sequence[Trace]) -> list[Trace]:
    """Streams that never move, that jump at random, and that repeat one real viewing."""
    rng, made = np.random.default_rng(0), []
    for i in range(JUNK_OF_EACH_KIND):
        like = real[i % len(real)]
        anywhere = rng.uniform((-180, -60), (180, 60), like.angles_deg.shape)
        made += [
            replace(like, viewer=f"idle {i}", angles_deg=np.broadcast_to(anywhere[0], anywhere.shape)),
            replace(like, viewer=f"random {i}", angles_deg=anywhere),
            replace(real[0], viewer=f"repeated {i}"),
        ]
    return made


def days(traces: Sequence[Trace]) -> list[list[Trace]]:
    viewers = sorted({trace.viewer for trace in traces})
    real = [[trace for trace in traces if trace.viewer in viewers[day::REAL_DAYS]] for day in range(REAL_DAYS)]
    return [*real[:JUNK_DAY], junk(real[0]), *real[JUNK_DAY:]]


async def watch(port: int, trace: Trace, turn: asyncio.Semaphore) -> None:
    times_s = (trace.start + np.arange(len(trace.angles_deg))) * STEP_S
    async with turn, connect(f"ws://{LOOPBACK}:{port}/stream", proxy=None, compression=None) as stream:
        for first in range(0, len(times_s), POSES_A_MESSAGE):
            part = slice(first, first + POSES_A_MESSAGE)
            message = {
                "history": trace.angles_deg[part].tolist(),
                "times_s": times_s[part].tolist(),
                "video": {"id": trace.video, "time_s": float(times_s[part][-1])},
                "viewer": trace.viewer,
            }
            await stream.send(orjson.dumps(message), text=True)
            if "positions" not in (reply := orjson.loads(await stream.recv())):
                raise TilehaloError(f"the server refused a message: {reply}")


def judge(bench: Bench, store: ModelStore, held_out: Sequence[Trace], audience: Path) -> None:
    exam = Exam(held_out, audience)
    bench.show("held-out viewings", exam.viewings)
    scores = {version: exam.scores(Model.load(bundle_of(store, version))) for version in store.versions()}
    better = 0
    for old, new in pairwise(scores):
        found = changes(scores[new], scores[old])
        print(f"version {new} against {old}:", *(f"  {name}: {change}" for name, change in found.items()), sep="\n")
        errors = [found["error"], found["error" + WITH_AUDIENCE]]
        bench.bar(f"version {new}: the larger rise in error, %", 100 * max(e.estimate for e in errors), "<=", 0)
        worst = max(change.estimate / change.allowance for change in found.values())
        bench.bar(f"version {new}: the worst change of any measure, in allowances", worst, "<=", 1)
        better += all(error.interval[1] < 0 for error in errors)
    bench.bar("versions whose error is clearly lower, with and without an audience", better, ">=", 1)


async def run(bench: Bench) -> None:
    source = bench.traces[-1].source
    if not (earlier := [trace for trace in bench.traces if trace.source != source]):
        raise TilehaloError("This trial needs two trace files or more: the last is for the nights.")
    steps = round(bench.seconds / STEP_S)
    new = [replace(trace, angles_deg=trace.angles_deg[:steps]) for trace in bench.traces if trace.source == source]
    store, audience, recordings = (
        ModelStore(bench.folder / "models"),
        bench.folder / "audience",
        bench.folder / "record",
    )
    audience.mkdir()
    publish(fit(choose(earlier, "train"), bench.folder / "start", BRIEF), store, None, False, print)

    folders: list[str | Path] = ["--models", store.directory, "--audience", audience]
    for night, day in enumerate(days([trace for trace in new if trace.split in ("train", "new_video")]), 1):
        with tilehalo(*folders, "--learn", "--record", recordings, "--queue-s", 60) as server:
            turn = asyncio.Semaphore(STREAMS_AT_ONCE)
            await asyncio.gather(*(watch(server.port, trace, turn) for trace in day))
        print(f"Night {night}, after {len(day)} streams:", flush=True)
        job = subprocess.run([Path(sys.executable).with_name("tilehalo-train"), "retrain", recordings, *folders])
        bench.bar(f"night {night}: the job's exit status", job.returncode, "==", 0)
    judge(bench, store, [trace for trace in new if trace.split in ("test", "new_viewer")], audience)
