"""From a batch's poses to what the model reads of each viewer, and what a stream keeps between its messages.

The recent history is sampled back from the last pose. The memory's ticks are counted on from the first pose after a
break, so a stream takes each of them once, and at the very times at which a POST of all its poses does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilehalo.geometry.sphere import SAME_TIME_S, Floats, Ints, resample
from tilehalo.request.memory import KEPT_TICKS, SHAPE, blank, remember, to_ticks, trail, without_places
from tilehalo.request.poses import Clock, Poses, gaps, read_poses
from tilehalo.request.ragged import cut, joined, within
from tilehalo.request.schema import MAX_POSES, Format, PredictRequest, Video
from tilehalo.timing import MAX_GAP_S, PAST, STEP_S

ROUNDING_S = 1e-3
"""Clocks round to a millisecond, so a step may come that much early."""
SEEK_S = 1.0
"""A video's clock that goes back by more, or runs further ahead of its rate, has jumped. A stall is no jump."""

_BACK = np.arange(1 - PAST, 1)
_REACH_S = (PAST - 1) * STEP_S + 2 * ROUNDING_S
"""How far back the oldest sample lies."""


class Past(NamedTuple):
    """What the model knows of n viewers, in the picture's frame."""

    history_deg: Floats
    """(n, PAST, 2), with the oldest pose repeated in front where there are fewer."""
    length: Ints
    memory: Floats
    trail: Floats


class Kept(NamedTuple):
    """What a stream passes from one message's answer to the next message. It does not grow with the viewing."""

    poses: bytes
    """The unbroken recent past, which `to_poses` reads."""
    clock: Clock | None
    memory: bytes
    ticks: bytes
    """The last that the memory took in."""
    due_s: float
    """From the last pose to the next tick."""
    age: int
    """Of that tick."""
    video: Video | None
    """The last that was named, at the stream's time `video_named_s`."""
    video_named_s: float

    @property
    def nbytes(self) -> int:
        return len(self.poses) + len(self.memory) + len(self.ticks)


NEW_STREAM = Kept(b"", None, blank(1).tobytes(), b"", 0.0, 0, None, 0.0)

Streams = list[tuple[Kept, bytes]]
"""For each row: what a stream would keep, and the message's own poses. Empty if no row is a stream's."""


def to_poses(kept: bytes) -> Floats:
    """Rows of time, yaw and pitch in the picture's frame."""
    return np.frombuffer(kept).reshape(-1, 3)


def read_histories(
    requests: Sequence[PredictRequest], kept: Sequence[Kept | None], notation: Format
) -> tuple[Past, Streams]:
    """Read requests that share a format. `kept` is None but for stream messages. Raises what `read_poses` does."""
    poses = read_poses(requests, [before and before.clock for before in kept], notation)
    if poses.times_s is None and not any(kept):
        return on_the_clock(poses.angles_deg, poses.counts), []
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
        return NEW_STREAM._replace(clock=kept.clock, memory=without_places(_memories([kept])).tobytes())
    most_s = (now_s - kept.video_named_s) * max(video.rate, kept.video.rate, 1)
    if -SEEK_S <= video.time_s - kept.video.time_s <= most_s + SEEK_S:
        return kept
    return NEW_STREAM._replace(clock=kept.clock, memory=kept.memory)


def _memories(kept: Sequence[Kept]) -> Floats:
    return np.frombuffer(b"".join([own.memory for own in kept]), np.float32).reshape(-1, *SHAPE)


def _resampled(requests: Sequence[PredictRequest], kept: Sequence[Kept | None], given: Poses) -> tuple[Past, Streams]:
    rows: Floats = np.empty((len(given.angles_deg), 3))
    rows[:, 0] = within(given.counts) * STEP_S if given.times_s is None else given.times_s
    rows[:, 1:] = given.angles_deg
    new, now_s = cut(rows, given.ends - given.counts, given.ends), rows[:, 0].take(given.ends - 1).tolist()
    videos = [request.video for request in requests]
    before = list(map(_carried_over, kept, videos, now_s))
    path = _Path(*joined([own.poses for own in before], new, rows))

    history_s, length = path.recent_times()
    due = path.tick_times(before, given.counts)
    angles_deg = path.at(np.concatenate([history_s.ravel(), due.times_s]))
    fresh, fresh_ends = to_ticks(angles_deg[history_s.size :], due.age).T, due.counts.cumsum()
    by_tick, counts = joined([own.ticks for own in before], cut(fresh, fresh_ends - due.counts, fresh_ends), fresh)
    ticks, ends = by_tick.T.copy(), counts.cumsum()
    memory = remember(_memories(before), ticks, ends, due.counts)
    past = Past(angles_deg[: history_s.size].reshape(-1, PAST, 2), length, memory, trail(ticks, ends))
    if not any(kept):
        return past, []

    after = map(
        Kept,
        path.recent_poses(),
        given.clocks(),
        map(np.ndarray.tobytes, memory),
        cut(by_tick, ends - np.minimum(counts, KEPT_TICKS), ends),
        due.next_s.tolist(),
        due.next_age.tolist(),
        [video or own.video for video, own in zip(videos, before, strict=True)],
        [at_s if video else own.video_named_s for at_s, video, own in zip(now_s, videos, before, strict=True)],
    )
    return past, list(zip(after, new, strict=True))


class _Ticks(NamedTuple):
    """The ticks that have fallen due."""

    times_s: Floats
    age: Ints
    counts: Ints
    """By row."""
    next_s: Floats
    """By row: from its last pose to the tick after."""
    next_age: Ints


class _Path:
    """A batch's poses on one axis of time, so that a single search serves them all. Breaks cut it into stretches."""

    def __init__(self, poses: Floats, counts: Ints) -> None:
        self._poses, self._ends = poses, counts.cumsum()
        gaps_s, starts = gaps(poses[:, 0], counts, self._ends)
        self._axis_s = np.minimum(gaps_s, 2 * MAX_GAP_S).cumsum()
        firsts = np.flatnonzero(gaps_s > MAX_GAP_S + SAME_TIME_S)
        self._begins_s = self._axis_s[firsts]
        self._ends_s = self._axis_s[np.concatenate([firsts[1:], firsts[:1]]) - 1]  # -1 is the last pose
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

    def recent_poses(self) -> list[bytes]:
        """Of each row, those that a later history can still need."""
        since_s = np.maximum(self._ends_s - _REACH_S, self._begins_s)[self._last_stretch]
        firsts = self._axis_s.searchsorted(since_s, "right") - 1  # the last pose at or before that time
        return cut(self._poses, np.maximum(firsts, self._ends - MAX_POSES), self._ends)

    def tick_times(self, before: Sequence[Kept], new: Ints) -> _Ticks:
        """A stretch's ticks begin with it, unless it carries on from the poses before a row's `new` ones."""
        first_s, first_age = self._begins_s.copy(), np.zeros(len(self._begins_s), np.intp)
        last_old = np.maximum(self._ends - new - 1, self._starts)
        first_s[self._first_stretch] = self._axis_s[last_old] + [own.due_s for own in before]
        first_age[self._first_stretch] = [own.age for own in before]
        counts = np.maximum((self._ends_s + ROUNDING_S - first_s) // STEP_S + 1, 0).astype(np.intp)
        index = within(counts)
        return _Ticks(
            np.minimum(first_s.repeat(counts) + index * STEP_S, self._ends_s.repeat(counts)),
            first_age.repeat(counts) + index,
            np.add.reduceat(counts, self._first_stretch),
            (first_s + counts * STEP_S - self._ends_s)[self._last_stretch],
            (first_age + counts)[self._last_stretch],
        )
