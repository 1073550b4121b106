"""From a batch of requests to histories on the model's clock, in the picture's frame.

The batch's poses lie end to end in one array, so the work per request is Python's alone and never NumPy's.
"""

import math
import struct
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, chain
from operator import iadd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import RequestError
from tilehalo.formats import NOTATIONS
from tilehalo.schema import MAX_POSES, Format, PredictRequest
from tilehalo.sphere import SAME_TIME_S, Floats, Ints, resample, wrap_deg
from tilehalo.timing import MAX_GAP_S, PAST, STEP_S

NO_POSES: Floats = np.empty((0, 3))
"""What a new stream has kept: rows of time, yaw and pitch."""
MILLISECOND_GAP = 4
"""No tracker is this slow in seconds, and none is faster in milliseconds."""

_BACK = np.arange(1 - PAST, 1)
_REACH_S = (PAST - 1) * STEP_S + MAX_GAP_S + 0.01
"""The oldest pose that can still bracket the oldest sample."""


class Histories(NamedTuple):
    angles_deg: Floats
    """(n, PAST, 2), with the oldest pose repeated in front where there are fewer."""
    length: Ints
    streams: dict[int, tuple[Floats, Floats]]
    """For each row of a stream: the poses to keep, and the new ones."""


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


def read_histories(requests: Sequence[PredictRequest], kept: Sequence[Floats | None], notation: Format) -> Histories:
    """Read requests that share a format. `kept` is None but for stream messages. Raises `Refusals`."""
    sizes = [len(request.history) for request in requests]
    counts, ends = np.array(sizes), np.array(list(accumulate(sizes)))
    angles_deg = _read_angles(requests, ends, notation)
    offsets_deg = [math.fmod(request.yaw_offset_deg, 360) for request in requests]
    if any(offsets_deg):
        angles_deg[:, 0] = wrap_deg(angles_deg[:, 0] + np.repeat(offsets_deg, counts))
    if all(before is None and request.times_s is None for request, before in zip(requests, kept, strict=True)):
        picks = np.maximum(ends[:, None] + (_BACK - 1), (ends - counts)[:, None])
        return Histories(angles_deg.take(picks, axis=0), np.minimum(counts, PAST), {})

    poses: Floats = np.empty((len(angles_deg), 3))
    poses[:, 0], poses[:, 1:] = _read_times(requests, kept, counts, ends), angles_deg
    streams = [i for i, before in enumerate(kept) if before is not None]
    if streams:
        old = [NO_POSES if before is None else before for before in kept]
        new = [poses[end - size : end] for size, end in zip(sizes, ends.tolist(), strict=True)]
        poses = np.concatenate(list(chain.from_iterable(zip(old, new, strict=True))))
        counts = counts + list(map(len, old))
    poses, counts = _recent(poses, counts)
    ends = counts.cumsum()
    history_deg, length = _on_clock(poses, counts, ends)
    first, last = np.maximum(ends - counts, ends - MAX_POSES).tolist(), ends.tolist()
    # A copy, so that an idle stream does not hold its whole batch in memory.
    return Histories(history_deg, length, {i: (poses[first[i] : last[i]].copy(), new[i]) for i in streams})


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


def _read_times(requests: Sequence[PredictRequest], kept: Sequence[Floats | None], counts: Ints, ends: Ints) -> Floats:
    times: list[float] = []
    errors = {}
    for i, (request, before) in enumerate(zip(requests, kept, strict=True)):
        given, count = request.times_s, len(request.history)
        last_s = before.item(-1, 0) if before is not None and len(before) else None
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
    gaps_s, starts = _gaps(times_s, counts, ends)
    _refuse(gaps_s < 0, ends, "times_s", "times run backwards")
    too_slow = (np.minimum.reduceat(gaps_s, starts) >= MILLISECOND_GAP) & (counts >= 3)
    if too_slow.any():
        cause = f"every gap is {MILLISECOND_GAP} or more: these are milliseconds, and seconds are needed"
        raise Refusals({i: RequestError.at("times_s", cause=cause) for i in np.flatnonzero(too_slow).tolist()})
    return times_s


def _gaps(times_s: Floats, counts: Ints, ends: Ints) -> tuple[Floats, Ints]:
    """The time since the pose before, infinite at the start of each row; and those starts."""
    gaps_s, starts = np.empty(len(times_s)), ends - counts
    np.subtract(times_s[1:], times_s[:-1], out=gaps_s[1:])
    gaps_s[starts] = np.inf
    return gaps_s, starts


def _recent(poses: Floats, counts: Ints) -> tuple[Floats, Ints]:
    """Drop what the model will not read: poses too old, before a break, or replaced by one of the same time."""
    ends, times_s = counts.cumsum(), poses[:, 0]
    gaps_s, starts = _gaps(times_s, counts, ends)
    stretch = (gaps_s > MAX_GAP_S + SAME_TIME_S).cumsum()
    last = (ends - 1).repeat(counts)
    keep = (stretch == stretch[last]) & (times_s[last] - times_s <= _REACH_S)
    keep[:-1] &= gaps_s[1:] > 0
    return poses.compress(keep, axis=0), np.add.reduceat(keep, starts, dtype=np.intp)


def _on_clock(poses: Floats, counts: Ints, ends: Ints) -> tuple[Floats, Ints]:
    """Each row at the model's steps back from its last pose."""
    now_s = poses[ends - 1, 0]
    span_s = now_s - poses[ends - counts, 0]
    length = np.minimum(((span_s + 1e-3) / STEP_S).astype(np.intp) + 1, PAST)  # clocks round to a millisecond
    # Rows are moved onto one axis, well apart, so that a single search serves them all.
    origin_s = np.arange(len(counts)) * (2 * _REACH_S)
    axis_s = poses[:, 0] - now_s.repeat(counts) + origin_s.repeat(counts)
    at_s = origin_s[:, None] + np.maximum(_BACK * STEP_S, -np.minimum(span_s, (length - 1) * STEP_S)[:, None])
    angles_deg = poses[:, 1:].astype(np.float32)  # what the model reads, and NumPy's sines of it are vectorised
    return resample(axis_s, angles_deg, at_s.ravel()).reshape(-1, PAST, 2), length
