"""What the generator sends: real histories, as bytes that are ready for the socket."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson
from websockets.frames import Frame, Opcode

from load_tests import LOOPBACK
from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, resample
from tilehalo.timing import PAST, STEP_S
from tilehalo.traces import Trace

Request = dict[str, Any]

RUN = 64
"""Requests come in runs of this many, each a step further along one trace, so that a stream can follow them."""
RUNS = 128
VIEWER_HZ = 1 / STEP_S
PLAYER_TILES = {"columns": 12, "rows": 6}
POSES_PER_S, MEMORY_S = 10, 60
"""What the JavaScript client sends of the head's motion, and how much of it it keeps."""
PAGE_AGE_S = 100
FRAME_JITTER_S = 0.004
"""A page's poses never fall on the model's steps, so the server has to interpolate them."""
PLAN_HZ = 1
KEPT_S = 25
"""After so much of a viewing, the state that the server keeps for a stream has stopped growing."""
MESSAGE_BYTES = 4
"""The header of a WebSocket frame."""
PLAN: Request = {
    "tiles": PLAYER_TILES
    | {"projection": "equirect", "fov_deg": [100, 90], "start_s": 2, "segment_s": 1, "segments": 1},
    "fields": ["tiles.share"],
}
"""What `plan` asks, once for each segment of a second."""
POLL: Request = {
    "tiles": PLAYER_TILES | {"fov_deg": [100, 90], "start_s": 0.4, "segment_s": 1},
    "coverage": 0.9,
    "fields": ["tiles.halo", "confidence"],
}
"""What the client of release 0.1.0 asks, five times a second."""
HEAVY: Request = {"tiles": {"columns": 64, "rows": 32}, "samples": 50}


def _clips(traces: Sequence[Trace], span: int) -> Iterator[tuple[Trace, int, Floats]]:
    """`span` samples from each of `RUNS` random places, the same at every call, with their trace and first index."""
    long_enough = [trace for trace in traces if len(trace.angles_deg) >= span]
    if not long_enough:
        raise TraceError(f"The load needs a trace of at least {span * STEP_S:.0f} s.")
    random = np.random.default_rng(0)
    for choice in random.integers(len(long_enough), size=RUNS):
        trace = long_enough[choice]
        first = int(random.integers(len(trace.angles_deg) - span + 1))
        yield trace, first, trace.angles_deg[first : first + span].astype(float)


def histories(traces: Sequence[Trace], *, video: bool = False, poses: int = PAST, **options: Any) -> list[Request]:
    """Requests whose poses are on the model's clock."""
    requests = []
    for trace, first, angles_deg in _clips(traces, poses + RUN - 1):
        path = angles_deg.round(3).tolist()
        for step in range(RUN):
            request = {"history": path[step : step + poses], **options}
            if video:
                now = trace.start + first + step + poses - 1
                request["video"] = {"id": trace.video, "time_s": round(now * STEP_S, 1)}
            requests.append(request)
    return requests


def players(traces: Sequence[Trace], **options: Any) -> list[Request]:
    return histories(traces, video=True, tiles=PLAYER_TILES, **options)


def viewings(traces: Sequence[Trace], question: Request, *, hz: float, past_s: float) -> list[Request]:
    """The JavaScript client's requests: a question `hz` times a second, each with the last `past_s` of timed poses."""
    each, past = round(POSES_PER_S / hz), round(past_s * POSES_PER_S)
    count = past + (RUN - 1) * each
    times_s = np.arange(count) / POSES_PER_S + np.random.default_rng(0).uniform(0, FRAME_JITTER_S, count)
    requests = []
    for number, (trace, first, angles_deg) in enumerate(_clips(traces, int(times_s[-1] / STEP_S) + 2)):
        path = resample(np.arange(len(angles_deg)) * STEP_S, angles_deg, times_s).round(2).tolist()
        clock_s = (times_s + PAGE_AGE_S).round(3).tolist()
        for end in range(past, len(path) + 1, each):
            video_s = round((trace.start + first) * STEP_S + times_s.item(end - 1), 3)
            poses = {"history": path[end - past : end], "times_s": clock_s[end - past : end]}
            video = {"id": trace.video, "time_s": video_s, "rate": 1}
            requests.append(poses | {"viewer": f"viewer-{number:021}", "video": video} | question)
    return requests


def thinned(requests: list[Request], most: int, change: Callable[[Request], Request] = dict) -> list[Request]:
    """An even sample, for bodies that are too large or too slow to make thousands of."""
    return [change(request) for request in requests[:: max(1, len(requests) // most)]]


def post(route: str, body: Any) -> bytes:
    content = orjson.dumps(body)
    head = f"POST {route} HTTP/1.1\r\nHost: {LOOPBACK}\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content


@dataclass(frozen=True)
class Workload:
    route: str
    messages: list[bytes]
    requests: list[list[Request]]
    """For each message, the one-off requests whose answers its reply must hold. Empty where no model answers."""

    @classmethod
    def posts(cls, requests: list[Request]) -> Self:
        return cls("/predict", [post("/predict", r) for r in requests], [[r] for r in requests])

    @classmethod
    def batches(cls, requests: list[Request], size: int) -> Self:
        mixed = [requests[i] for i in np.random.default_rng(0).permutation(len(requests))]
        groups = [mixed[start : start + size] for start in range(0, len(mixed), size)]
        return cls("/predict/batch", [post("/predict/batch", {"requests": group}) for group in groups], groups)

    @classmethod
    def streams(cls, requests: list[Request], each: int = 1) -> Self:
        """Each run opens with a reset and a whole history, and goes on with `each` new poses a message."""
        frames = []
        so_far: list[Request] = []  # a stream answers as a POST of every pose since its reset would be answered
        for index, request in enumerate(requests):
            if index % RUN:
                new = {name: request[name][-each:] for name in ("history", "times_s") if name in request}
                message = request | new | ({"reset": False} if "times_s" in request else {})
                so_far.append(request | {name: so_far[-1][name] + poses for name, poses in new.items()})
            else:
                message = request | {"reset": True}
                so_far.append(request)
            frames.append(Frame(Opcode.TEXT, orjson.dumps(message)).serialize(mask=True))
        return cls("/stream", frames, [[request] for request in so_far])


def plan_streams(traces: Sequence[Trace]) -> Workload:
    return Workload.streams(viewings(traces, PLAN, hz=PLAN_HZ, past_s=KEPT_S), POSES_PER_S // PLAN_HZ)


def plan_posts(traces: Sequence[Trace]) -> Workload:
    """The same questions without a stream, so that each holds the last minute."""
    return Workload.posts(thinned(viewings(traces, PLAN, hz=PLAN_HZ, past_s=MEMORY_S), 1024))
