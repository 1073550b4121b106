"""What the generator sends: real histories, as bytes that are ready for the socket."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson
from websockets.frames import Frame, Opcode

from load_tests import LOOPBACK
from tilehalo.errors import TraceError
from tilehalo.timing import PAST, STEP_S
from tilehalo.traces import Trace

Request = dict[str, Any]

RUN = 64
"""Requests come in runs of this many, each a step further along one trace, so that a stream can follow them."""
RUNS = 128
VIEWER_HZ = 1 / STEP_S
PLAYER_TILES = {"columns": 12, "rows": 6}
HEAVY: Request = {"tiles": {"columns": 64, "rows": 32}, "samples": 50}


def histories(traces: Sequence[Trace], *, video: bool = False, poses: int = PAST, **options: Any) -> list[Request]:
    """Requests from random places in `traces`, the same at every call."""
    span = poses + RUN - 1
    long_enough = [trace for trace in traces if len(trace.angles_deg) >= span]
    if not long_enough:
        raise TraceError(f"The load needs a trace of at least {span * STEP_S:.0f} s.")
    random = np.random.default_rng(0)
    requests = []
    for choice in random.integers(len(long_enough), size=RUNS):
        trace = long_enough[choice]
        first = int(random.integers(len(trace.angles_deg) - span + 1))
        path = trace.angles_deg[first : first + span].astype(float).round(3).tolist()
        for step in range(RUN):
            request = {"history": path[step : step + poses], **options}
            if video:
                now = trace.start + first + step + poses - 1
                request["video"] = {"id": trace.video, "time_s": round(now * STEP_S, 1)}
            requests.append(request)
    return requests


def players(traces: Sequence[Trace], **options: Any) -> list[Request]:
    return histories(traces, video=True, tiles=PLAYER_TILES, **options)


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
    def streams(cls, requests: list[Request]) -> Self:
        """Each run opens with a reset and a whole history, and goes on with one new pose a message."""
        bodies: list[Request] = [
            request | ({"history": request["history"][-1:]} if index % RUN else {"reset": True})
            for index, request in enumerate(requests)
        ]
        frames = [Frame(Opcode.TEXT, orjson.dumps(body)).serialize(mask=True) for body in bodies]
        so_far: list[Request] = []  # a stream answers as a POST of every pose since its reset would be answered
        for request, body in zip(requests, bodies, strict=True):
            earlier = [] if body.get("reset") else so_far[-1]["history"]
            so_far.append(request | {"history": earlier + body["history"]})
        return cls("/stream", frames, [[request] for request in so_far])
