"""Real viewings, streamed into a server and scored against what the viewer did next."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import orjson
from websockets.asyncio.client import connect

from load_tests import LOOPBACK
from load_tests.servers import Server, fetch
from load_tests.workloads import Request
from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import distance_deg
from tilehalo.timing import FUTURE, PAST, STEP_S
from tilehalo.traces import Trace

Reply = dict[str, Any]
Window = tuple[Trace, int]
"""A trace, and how many of its samples have been seen."""

JOIN_S = 2
"""How soon a stream is promised to be in its audience."""
SCORED = ["positions", "halo_deg", "audience"]
AT_ONCE, BATCH = 64, 128
PATIENT = ("--queue-s", 30)
"""For a server whose answers are measured and not its speed."""


class Score(NamedTuple):
    error_ratio: float
    coverage: float
    audience: float


def openings(traces: Sequence[Trace], videos: int, seconds: float) -> list[Trace]:
    """The first seconds of the first few held-out videos of each source."""
    held_out = [trace for trace in traces if trace.split in ("test", "new_video")]
    names = defaultdict(set)
    for trace in held_out:
        names[trace.source].add(trace.video)
    chosen = {video for own in names.values() for video in sorted(own)[:videos]}
    ticks = round(seconds / STEP_S)
    clips = [replace(t, angles_deg=t.angles_deg[: max(ticks - t.start, 0)]) for t in held_out if t.video in chosen]
    clips = [clip for clip in clips if len(clip.angles_deg) >= PAST + FUTURE]
    if {clip.split for clip in clips} != {"test", "new_video"}:
        raise TraceError("This trial needs traces with the splits test and new_video.")
    return clips


def of_split(traces: Iterable[Trace], split: str) -> list[Trace]:
    return [trace for trace in traces if trace.split == split]


def windows_of(traces: Iterable[Trace], every: int) -> list[Window]:
    return [(t, seen) for t in traces for seen in range(every, len(t.angles_deg) - FUTURE + 1, every) if seen >= PAST]


def request(trace: Trace, first: int, seen: int, fields: list[str]) -> Request:
    return {
        "history": trace.angles_deg[first:seen].astype(float).round(3).tolist(),
        "video": {"id": trace.video, "time_s": round((trace.start + seen - 1) * STEP_S, 1)},
        "viewer": trace.viewer,
        "fields": fields,
    }


async def watch(server: Server, trace: Trace, each: int, starts_at: float | None = None) -> dict[int, Reply]:
    """Stream `each` poses a message, in real time if the video has a start. Gives the replies by samples seen."""
    replies = {}
    fields = SCORED if starts_at is not None and trace.split == "test" else ["audience"]
    async with connect(f"ws://{LOOPBACK}:{server.port}/stream", proxy=None, open_timeout=60) as stream:
        for first in range(0, len(trace.angles_deg), each):
            seen = min(first + each, len(trace.angles_deg))
            if starts_at is not None:
                await asyncio.sleep(starts_at + (trace.start + seen - 1) * STEP_S - perf_counter())
            await stream.send(orjson.dumps(request(trace, first, seen, fields)), text=True)
            replies[seen] = orjson.loads(await stream.recv())
            if "detail" in replies[seen]:
                raise ConnectionError(f"The server refused a message: {replies[seen]}")
    return replies


async def teach(server: Server, traces: Iterable[Trace], each: int = FUTURE) -> None:
    """Stream as fast as the server answers, and wait no longer than it promises."""
    queue = iter(traces)

    async def one_after_another() -> None:
        for trace in queue:
            await watch(server, trace, each)

    await asyncio.gather(*(one_after_another() for _ in range(AT_ONCE)))
    await asyncio.sleep(JOIN_S)


def ask(server: Server, windows: Sequence[Window], suffix: str = "") -> Score:
    """POST each window with its whole past, as a viewer of its video's id with `suffix` added."""
    requests = [request(replace(trace, video=trace.video + suffix), 0, seen, SCORED) for trace, seen in windows]
    replies = []
    for first in range(0, len(requests), BATCH):
        status, body = fetch(server.port, "/predict/batch", orjson.dumps({"requests": requests[first : first + BATCH]}))
        if status != 200:
            raise ConnectionError(f"The server answered a batch with {status}.")
        replies += orjson.loads(body)["results"]
    return score(windows, replies)


def score(windows: Sequence[Window], replies: Sequence[Reply]) -> Score:
    truth_deg = np.array([trace.angles_deg[seen : seen + FUTURE] for trace, seen in windows], float)
    still_deg = np.array([trace.angles_deg[seen - 1 : seen] for trace, seen in windows], float)
    positions_deg, halo_deg, audience = (np.array([reply[field] for reply in replies]) for field in SCORED)
    error_deg = distance_deg(positions_deg, truth_deg)
    ratio = error_deg.mean() / distance_deg(still_deg, truth_deg).mean()
    return Score(float(ratio), float((error_deg <= halo_deg).mean()), float(audience.mean()))
