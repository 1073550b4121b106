"""From a batch's poses to histories on the model's clock, and what a stream keeps between its messages."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tilehalo.geometry.sphere import SAME_TIME_S, Floats, Ints, resample
from tilehalo.request.poses import Clock, advance, gaps, read_poses
from tilehalo.request.schema import MAX_POSES, Format, PredictRequest
from tilehalo.timing import MAX_GAP_S, PAST, STEP_S

NO_POSES: Floats = np.empty((0, 3))

_BACK = np.arange(1 - PAST, 1)
_REACH_S = (PAST - 1) * STEP_S + MAX_GAP_S + 0.01
"""The oldest pose that can still bracket the oldest sample."""


class Kept(NamedTuple):
    """What a stream passes from one message's answer to the next message."""

    poses: Floats
    """The unbroken recent past: rows of time, yaw and pitch in the picture's frame."""
    clock: Clock | None

    @property
    def nbytes(self) -> int:
        return self.poses.nbytes


NEW_STREAM = Kept(NO_POSES, None)


class Histories(NamedTuple):
    angles_deg: Floats
    """(n, PAST, 2), with the oldest pose repeated in front where there are fewer."""
    length: Ints
    streams: dict[int, tuple[Kept, Floats]]
    """For each row of a stream: what to keep, and the new poses."""


def read_histories(requests: Sequence[PredictRequest], kept: Sequence[Kept | None], notation: Format) -> Histories:
    """Read requests that share a format. `kept` is None but for stream messages. Raises `Refusals`."""
    angles_deg, times_s, counts, ends = read_poses(requests, [k and k.clock for k in kept], notation)
    streams = {i: before for i, before in enumerate(kept) if before is not None}
    if times_s is None and not streams:
        picks = np.maximum(ends[:, None] + (_BACK - 1), (ends - counts)[:, None])
        return Histories(angles_deg.take(picks, axis=0), np.minimum(counts, PAST), {})

    poses: Floats = np.empty((len(angles_deg), 3))
    poses[:, 0] = STEP_S * (np.arange(len(poses)) - (ends - counts).repeat(counts)) if times_s is None else times_s
    poses[:, 1:] = angles_deg
    if streams:
        old = [NO_POSES if before is None else before.poses for before in kept]
        new = [poses[end - size : end] for size, end in zip(counts.tolist(), ends.tolist(), strict=True)]
        poses = np.concatenate(list(chain.from_iterable(zip(old, new, strict=True))))
        counts = counts + np.array(list(map(len, old)), np.intp)
    poses, counts = _recent(poses, counts)
    ends = counts.cumsum()
    history_deg, length = _on_clock(poses, counts, ends)
    first, last = np.maximum(ends - counts, ends - MAX_POSES).tolist(), ends.tolist()
    # A copy, so that an idle stream does not hold its whole batch in memory.
    keep = {
        i: (Kept(poses[first[i] : last[i]].copy(), advance(k.clock, new[i][:, 0])), new[i]) for i, k in streams.items()
    }
    return Histories(history_deg, length, keep)


def _recent(poses: Floats, counts: Ints) -> tuple[Floats, Ints]:
    """Drop what the model will not read: poses too old, before a break, or replaced by one of the same time."""
    ends, times_s = counts.cumsum(), poses[:, 0]
    gaps_s, starts = gaps(times_s, counts, ends)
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
