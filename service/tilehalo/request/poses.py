"""From a batch of requests to checked poses and times, in the picture's frame.

The batch's poses lie end to end in one array, so the work per request is Python's alone and never NumPy's.
"""

import math
import struct
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import iadd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import RequestError
from tilehalo.geometry.sphere import Floats, Ints, wrap_deg
from tilehalo.request.formats import NOTATIONS
from tilehalo.request.schema import Format, PredictRequest
from tilehalo.timing import STEP_S

MILLISECOND_GAP = 4
"""No tracker is this slow in seconds, and none is faster in milliseconds."""


class Clock(NamedTuple):
    """What a stream's times have been so far."""

    last_s: float


class Poses(NamedTuple):
    """The rows' poses, end to end."""

    angles_deg: Floats
    times_s: Floats | None
    """They never fall within a row. None when no row has times or a clock, so that each runs 0, `STEP_S`, …"""
    counts: Ints
    ends: Ints


class Refusals(Exception):
    """Some rows are invalid. The others can be read again without them."""

    def __init__(self, errors: dict[int, RequestError]) -> None:
        self.errors = errors


def _refuse(bad: NDArray[np.bool_], ends: Ints, field: str, cause: str) -> None:
    """Name the first bad entry of each row that has one."""
    if bad.any():
        entries = np.flatnonzero(bad)
        rows, first = np.unique(ends.searchsorted(entries, "right"), return_index=True)
        within = entries[first] - np.r_[0, ends][rows]
        pairs = zip(rows.tolist(), within.tolist(), strict=True)
        raise Refusals({row: RequestError.at(field, entry, cause=cause) for row, entry in pairs})


def read_poses(requests: Sequence[PredictRequest], clocks: Sequence[Clock | None], notation: Format) -> Poses:
    """Read requests that share a format. A row has a clock when it continues a stream. Raises `Refusals`."""
    sizes = [len(request.history) for request in requests]
    counts, ends = np.array(sizes), np.array(list(accumulate(sizes)))
    angles_deg = _read_angles(requests, ends, notation)
    offsets_deg = [math.fmod(request.yaw_offset_deg, 360) for request in requests]
    if any(offsets_deg):
        angles_deg[:, 0] = wrap_deg(angles_deg[:, 0] + np.repeat(offsets_deg, counts))
    timed = any(clocks) or any(request.times_s is not None for request in requests)
    return Poses(angles_deg, _read_times(requests, clocks, counts, ends) if timed else None, counts, ends)


def advance(clock: Clock | None, times_s: Floats) -> Clock:
    """A stream's clock after a message whose times, as `read_poses` gave them, are `times_s`."""
    return Clock(times_s.item(-1))


def _array(numbers: list[float]) -> Floats:
    """Twice as fast as any NumPy constructor."""
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))


def _read_angles(requests: Sequence[PredictRequest], ends: Ints, name: Format) -> Floats:
    notation = NOTATIONS[name]
    poses: list[list[float]] = reduce(iadd, [request.history for request in requests], [])
    numbers = _array(reduce(iadd, poses, []))
    # The schema allows 2 to 4 numbers a pose and a format has 2 or 4, so the total is right only if each is.
    if len(numbers) != notation.width * len(poses):
        widths = np.array([len(pose) for pose in poses])
        _refuse(widths != notation.width, ends, "history", f"a pose in the format {name} is {notation.shape}")
    rows = numbers.reshape(-1, notation.width)
    _refuse(notation.broken(rows), ends, "history", notation.rule)
    return notation.read(rows)


def _read_times(requests: Sequence[PredictRequest], clocks: Sequence[Clock | None], counts: Ints, ends: Ints) -> Floats:
    times: list[float] = []
    errors = {}
    for i, (request, clock) in enumerate(zip(requests, clocks, strict=True)):
        given, count = request.times_s, len(request.history)
        last_s = clock.last_s if clock else None
        if given is None:
            start_s = 0 if last_s is None else last_s + STEP_S
            times += [start_s] if count == 1 else (start_s + STEP_S * np.arange(count)).tolist()
        elif len(given) != count:
            errors[i] = RequestError.at("times_s", cause=f"there are {len(given)} times for {count} poses")
        elif last_s is not None and given[0] < last_s:
            errors[i] = RequestError.at("times_s", 0, cause="times run backwards from the last message; send reset")
        else:
            times += given
    if errors:
        raise Refusals(errors)
    times_s = _array(times)
    gaps_s, starts = gaps(times_s, counts, ends)
    _refuse(gaps_s < 0, ends, "times_s", "times run backwards")
    too_slow = (np.minimum.reduceat(gaps_s, starts) >= MILLISECOND_GAP) & (counts >= 3)
    if too_slow.any():
        cause = f"every gap is {MILLISECOND_GAP} or more: these are milliseconds, and seconds are needed"
        raise Refusals({i: RequestError.at("times_s", cause=cause) for i in np.flatnonzero(too_slow).tolist()})
    return times_s


def gaps(times_s: Floats, counts: Ints, ends: Ints) -> tuple[Floats, Ints]:
    """The time since the pose before, infinite at the start of each row; and those starts."""
    gaps_s, starts = np.empty(len(times_s)), ends - counts
    np.subtract(times_s[1:], times_s[:-1], out=gaps_s[1:])
    gaps_s[starts] = np.inf
    return gaps_s, starts
