"""From a batch's poses to what the model reads of each viewer, and what a stream keeps between its messages.

The recent history is sampled back from the last pose. The memory's ticks are counted on from the first pose after a
break, so a stream takes each of them once, and at the very times at which a POST of all its poses does.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tilehalo.geometry.sphere import SAME_TIME_S, Floats, Ints, resample
from tilehalo.request.memory import KEPT_TICKS, blank, remember, to_ticks, trail, within, without_places
from tilehalo.request.poses import Clock, Poses, gaps, read_poses
from tilehalo.request.schema import MAX_POSES, Format, PredictRequest, Video
from tilehalo.timing import MAX_GAP_S, PAST, STEP_S

NO_POSES: Floats = np.empty((0, 3))
ROUNDING_S = 1e-3
"""Clocks round to a millisecond, so a step may come that much early."""
SEEK_S = 1.0
"""A video's clock that goes back by more, or runs further ahead of its rate, has jumped. A stall is no jump."""

_BACK = np.arange(1 - PAST, 1)
_REACH_S = (PAST - 1) * STEP_S + MAX_GAP_S + 0.01
"""The oldest pose that can still bracket the oldest sample."""


class Past(NamedTuple):
    """What the model knows of n viewers, in the picture's frame."""

    history_deg: Floats
    """(n, PAST, 2), with the oldest pose repeated in front where there are fewer."""
    length: Ints
    memory: Floats
    trail: Floats


class Kept(NamedTuple):
    """What a stream passes from one message's answer to the next message. It does not grow with the viewing."""

    poses: Floats
    """The unbroken recent past: rows of time, yaw and pitch in the picture's frame."""
    clock: Clock | None
    memory: Floats
    ticks: Floats
    """The last that the memory took in."""
    due_s: float
    """From the last pose to the next tick."""
    video: Video | None
    """The last that was named, at the stream's time `video_named_s`."""
    video_named_s: float

    @property
    def nbytes(self) -> int:
        return self.poses.nbytes + self.memory.nbytes + self.ticks.nbytes


NEW_STREAM = Kept(NO_POSES, None, blank(1)[0], np.empty((4, 0), np.float32), 0.0, None, 0.0)

Streams = dict[int, tuple[Kept, Floats]]
"""For each row of a stream: what to keep, and the message's own poses."""


def read_histories(
    requests: Sequence[PredictRequest], kept: Sequence[Kept | None], notation: Format
) -> tuple[Past, Streams]:
    """Read requests that share a format. `kept` is None but for stream messages. Raises what `read_poses` does."""
    poses = read_poses(requests, [before and before.clock for before in kept], notation)
    if poses.times_s is None and not any(kept):
        return on_the_clock(poses.angles_deg, poses.counts), {}
    return _resampled(requests, kept, poses)


def on_the_clock(angles_deg: Floats, counts: Ints, length: Ints | None = None) -> Past:
    """From viewings, laid end to end, whose poses are already ticks. A break comes before the last `length` of each."""
    ends, age = counts.cumsum(), within(counts)
    if length is None:
        length = counts
    else:
        before_break = (counts - length).repeat(counts)
        age = np.where(age < before_break, age, age - before_break)
    ticks = to_ticks(angles_deg, age)
    history_deg = angles_deg.take(np.maximum(ends[:, None] + (_BACK - 1), (ends - length)[:, None]), axis=0)
    memory = remember(blank(len(counts)), ticks, ends, counts)
    return Past(history_deg, np.minimum(length, PAST), memory, trail(ticks, ends))


def _carried_over(kept: Kept | None, video: Video | None, now_s: float) -> Kept:
    """A seek breaks the recent motion. Another video does too, and its places are not the last one's."""
    if kept is None:
        return NEW_STREAM
    if video is None or kept.video is None:
        return kept
    if video.id != kept.video.id:
        return NEW_STREAM._replace(clock=kept.clock, memory=without_places(kept.memory))
    most_s = (now_s - kept.video_named_s) * max(video.rate, kept.video.rate, 1)
    if -SEEK_S <= video.time_s - kept.video.time_s <= most_s + SEEK_S:
        return kept
    return NEW_STREAM._replace(clock=kept.clock, memory=kept.memory)


def _resampled(requests: Sequence[PredictRequest], kept: Sequence[Kept | None], given: Poses) -> tuple[Past, Streams]:
    rows: Floats = np.empty((len(given.angles_deg), 3))
    rows[:, 0] = within(given.counts) * STEP_S if given.times_s is None else given.times_s
    rows[:, 1:] = given.angles_deg
    new = _split(rows, given.ends)
    now_s = rows[given.ends - 1, 0].tolist()
    before = list(map(_carried_over, kept, [request.video for request in requests], now_s))
    path = _Path(*_joined([own.poses for own in before], new, axis=0))

    history_s, length = path.recent_times()
    due = path.tick_times(before)
    angles_deg = path.at(np.concatenate([history_s.ravel(), due.times_s]))
    fresh = _split(to_ticks(angles_deg[history_s.size :], due.age).T, due.counts.cumsum())
    ticks, counts = _joined([own.ticks for own in before], [own.T for own in fresh], axis=1)
    ends = counts.cumsum()
    memory = remember(np.array([own.memory for own in before]), ticks, ends, due.counts)
    past = Past(angles_deg[: history_s.size].reshape(-1, PAST, 2), length, memory, trail(ticks, ends))
    if not any(kept):
        return past, {}

    # Copies, so that an idle stream does not hold its whole batch in memory.
    streams, recent, next_s = {}, path.recent_poses(), due.next_s.tolist()
    first_tick, last_tick = np.maximum(ends - counts, ends - KEPT_TICKS).tolist(), ends.tolist()
    for i, own in enumerate(before):
        if kept[i] is not None:
            video = requests[i].video
            keep = Kept(
                recent[i].copy(),
                given.clock(i),
                memory[i].copy(),
                ticks[:, first_tick[i] : last_tick[i]].copy(),
                next_s[i],
                video or own.video,
                now_s[i] if video else own.video_named_s,
            )
            streams[i] = keep, new[i]
    return past, streams


def _split(rows: Floats, ends: Ints) -> list[Floats]:
    last = ends.tolist()
    return [rows[start:end] for start, end in zip([0, *last], last, strict=False)]


def _joined(old: list[Floats], new: list[Floats], axis: int) -> tuple[Floats, Ints]:
    """Each row's old and new entries, end to end, and how many each row has."""
    counts = np.array([a.shape[axis] + b.shape[axis] for a, b in zip(old, new, strict=True)])
    return np.concatenate(list(chain.from_iterable(zip(old, new, strict=True))), axis), counts


class _Ticks(NamedTuple):
    """The ticks that have fallen due."""

    times_s: Floats
    age: Ints
    counts: Ints
    """By row."""
    next_s: Floats
    """By row: from its last pose to the tick after."""


class _Path:
    """A batch's poses on one axis of time, so that a single search serves them all. Breaks cut it into stretches."""

    def __init__(self, poses: Floats, counts: Ints) -> None:
        self._poses, self._ends = poses, counts.cumsum()
        gaps_s, starts = gaps(poses[:, 0], counts, self._ends)
        self._axis_s = np.minimum(gaps_s, 2 * MAX_GAP_S).cumsum()
        firsts = np.flatnonzero(gaps_s > MAX_GAP_S + SAME_TIME_S)
        self._begins_s = self._axis_s[firsts]
        self._ends_s = self._axis_s[np.append(firsts[1:], len(poses)) - 1]
        self._starts = starts
        self._first_stretch, self._last_stretch = firsts.searchsorted(starts), firsts.searchsorted(self._ends) - 1

    def at(self, times_s: Floats) -> Floats:
        # In float32, which is what the model reads, and whose sines NumPy vectorises.
        return resample(self._axis_s, self._poses[:, 1:].astype(np.float32), times_s)

    def recent_times(self) -> tuple[Floats, Ints]:
        """(n, PAST): the model's steps back from each row's last pose. And how many of them the row reaches."""
        now_s = self._ends_s[self._last_stretch]
        span_s = now_s - self._begins_s[self._last_stretch]
        length = np.minimum(((span_s + ROUNDING_S) / STEP_S).astype(np.intp) + 1, PAST)
        return now_s[:, None] + np.maximum(_BACK * STEP_S, -np.minimum(span_s, (length - 1) * STEP_S)[:, None]), length

    def recent_poses(self) -> list[Floats]:
        """Of each row, those that a later history can still need."""
        since_s = np.maximum(self._ends_s - _REACH_S, self._begins_s)[self._last_stretch]
        firsts = np.maximum(self._axis_s.searchsorted(since_s), self._ends - MAX_POSES)
        return [self._poses[first:end] for first, end in zip(firsts.tolist(), self._ends.tolist(), strict=True)]

    def tick_times(self, before: Sequence[Kept]) -> _Ticks:
        """A stretch's ticks begin with it, unless it carries on from a stream's last message."""
        old, wait_s, age = np.array(
            [(len(k.poses) - 1, k.due_s, k.ticks.item(3, -1) + 1) if len(k.poses) else (0, 0, 0) for k in before]
        ).T
        first_s, first_age = self._begins_s.copy(), np.zeros(len(self._begins_s), np.intp)
        first_s[self._first_stretch] = self._axis_s[self._starts + old.astype(np.intp)] + wait_s
        first_age[self._first_stretch] = age
        counts = np.maximum((self._ends_s + ROUNDING_S - first_s) // STEP_S + 1, 0).astype(np.intp)
        index = within(counts)
        return _Ticks(
            np.minimum(first_s.repeat(counts) + index * STEP_S, self._ends_s.repeat(counts)),
            first_age.repeat(counts) + index,
            np.add.reduceat(counts, self._first_stretch),
            (first_s + counts * STEP_S - self._ends_s)[self._last_stretch],
        )
