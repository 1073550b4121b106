"""From a batch of requests to checked poses and times, in the picture's frame.

The batch's poses lie end to end in one array, so NumPy is called once for the batch and not for each request. Only a
request whose clock repeats a time or steps back is worked on alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tilehalo.errors import RequestError
from tilehalo.geometry.sphere import Floats, Ints, wrap_deg
from tilehalo.request import clocks as rules
from tilehalo.request.clocks import Mask
from tilehalo.request.formats import NOTATIONS
from tilehalo.request.ragged import cut
from tilehalo.request.schema import MAX_POSES, Format, PredictRequest
from tilehalo.timing import FUTURE, MAX_GAP_S, STEP_S

MESSAGE_GAP_S = FUTURE * STEP_S + MAX_GAP_S
"""A player may send one pose for each of the longest segments, so a shorter gap between two messages is ordinary."""
PAUSE_S = 2 * MAX_GAP_S
"""The gap that stands for a pause in which the head turned: long enough to break the motion."""
IN_MILLISECONDS = (
    f"nearly every gap is {rules.MILLISECOND_GAP} or more: these are milliseconds, and seconds are needed; "
    "a stream starts again with reset"
)


class Clock(NamedTuple):
    """What the rules for clocks need to know of a stream's earlier messages."""

    last_s: float
    """The latest time, as the client gave it."""
    paused_s: float
    """What has been added to the client's times, for pauses."""
    doubt: int
    """The sum of `clocks.doubts`."""
    standing_deg: bytes
    """The poses that have the latest time, as `ragged` keeps them."""
    repeats: int
    """How many had the time before it."""


NO_CLOCK = Clock(-math.inf, 0.0, 0, b"", 0)
_POSE_BYTES = 16
_STEPS_S = STEP_S * np.arange(MAX_POSES)


@dataclass(slots=True)
class Poses:
    """The rows' poses, end to end."""

    angles_deg: Floats
    times_s: Floats | None
    """They never fall within a row. None when no row has times or a clock, so that each runs 0, `STEP_S`, …"""
    counts: Ints
    ends: Ints
    _before: Sequence[Clock | None]
    _doubts: Sequence[int] = ()
    _mended: dict[int, Clock] = field(default_factory=dict)

    def clocks(self) -> list[Clock]:
        """Each row's clock afterwards, for a stream to pass with its next message."""
        if self.times_s is None:
            last_s, doubts = (self.counts - 1) * STEP_S, ((1 - self.counts) * rules.SHORT_GAP_WEIGHT).tolist()
        else:
            last_s, doubts = self.times_s.take(self.ends - 1), self._doubts
        repeats = [
            1 if count > 1 else len((before or NO_CLOCK).standing_deg) // _POSE_BYTES
            for count, before in zip(self.counts.tolist(), self._before, strict=True)
        ]
        standing_deg = cut(self.angles_deg, self.ends - 1, self.ends)
        clocks = list(map(Clock, last_s.tolist(), repeat(0.0), doubts, standing_deg, repeats))
        for row, clock in self._mended.items():
            clocks[row] = clock
        return clocks


class InvalidRows(Exception):
    """Some rows are invalid. The others can be read again without them."""

    def __init__(self, errors: dict[int, RequestError]) -> None:
        self.errors = errors


def read_poses(requests: Sequence[PredictRequest], clocks: Sequence[Clock | None], notation: Format) -> Poses:
    """Read requests that share a format. A row has a clock when it continues a stream. Raises `InvalidRows`."""
    counts = np.array([len(request.history.widths) for request in requests])
    ends = counts.cumsum()
    angles_deg = _read_angles(requests, ends, notation)
    offsets_deg = [math.fmod(request.yaw_offset_deg, 360) for request in requests]
    if any(offsets_deg):
        angles_deg[:, 0] = wrap_deg(angles_deg[:, 0] + np.repeat(offsets_deg, counts))
    if not any(clocks) and all(request.times_s is None for request in requests):
        return Poses(angles_deg, None, counts, ends, clocks)

    before = [clock or NO_CLOCK for clock in clocks]
    times_s = _read_times(requests, before)
    gaps_s, starts = gaps(times_s, counts, ends)
    gaps_s[starts] = times_s[starts] - [clock.last_s for clock in before]
    doubts = _check_unit(gaps_s, starts, before)
    unsteady = (np.minimum.reduceat(gaps_s, starts) <= 0).tolist()
    mended, errors = {}, {}
    for row, clock in enumerate(before):
        if unsteady[row] or clock.paused_s:
            own = slice(starts[row], ends[row])
            try:
                times_s[own], angles_deg[own], mended[row] = _mend(times_s[own], angles_deg[own], clock, doubts[row])
            except RequestError as error:
                errors[row] = error
    if errors:
        raise InvalidRows(errors)
    return Poses(angles_deg, times_s, counts, ends, clocks, doubts, mended)


def gaps(times_s: Floats, counts: Ints, ends: Ints) -> tuple[Floats, Ints]:
    """The time since the pose before, infinite at the start of each row; and those starts."""
    gaps_s, starts = np.empty(len(times_s)), ends - counts
    np.subtract(times_s[1:], times_s[:-1], out=gaps_s[1:])
    gaps_s[starts] = np.inf
    return gaps_s, starts


def _check_poses(bad: Mask, ends: Ints, cause: str) -> None:
    """Name the first bad pose of each row that has one."""
    if bad.any():
        entries = np.flatnonzero(bad)
        rows, first = np.unique(ends.searchsorted(entries, "right"), return_index=True)
        within = entries[first] - np.r_[0, ends][rows]
        pairs = zip(rows.tolist(), within.tolist(), strict=True)
        raise InvalidRows({row: RequestError.at("history", entry, cause=cause) for row, entry in pairs})


def _read_angles(requests: Sequence[PredictRequest], ends: Ints, name: Format) -> Floats:
    notation = NOTATIONS[name]
    numbers, widths = map(b"".join, zip(*(request.history for request in requests), strict=True))
    if widths.count(notation.width) < len(widths):
        wrong = np.frombuffer(widths, np.uint8) != notation.width
        _check_poses(wrong, ends, f"a pose in the format {name} is {notation.shape}")
    rows = np.frombuffer(numbers).reshape(-1, notation.width)
    _check_poses(notation.broken(rows), ends, notation.rule)
    return notation.read(rows)


def _read_times(requests: Sequence[PredictRequest], clocks: Sequence[Clock]) -> Floats:
    times, errors = bytearray(), {}
    for row, (request, clock) in enumerate(zip(requests, clocks, strict=True)):
        given, count = request.times_s, len(request.history.widths)
        if given is None:
            start_s = 0 if clock is NO_CLOCK else clock.last_s + STEP_S
            given = (start_s + _STEPS_S[:count]).tobytes()
        elif (stated := len(given) // _STEPS_S.itemsize) != count:
            errors[row] = RequestError.at("times_s", cause=f"there are {stated} times for {count} poses")
        times += given
    if errors:
        raise InvalidRows(errors)
    return np.frombuffer(times)


def _check_unit(gaps_s: Floats, starts: Ints, clocks: Sequence[Clock]) -> list[int]:
    """Refuse milliseconds, and give each row's doubt so far. At `starts` are the gaps from the message before."""
    long_s = np.full(len(gaps_s), float(rules.MILLISECOND_GAP))
    long_s[starts] = MESSAGE_GAP_S
    more = np.add.reduceat(rules.doubts(gaps_s, long_s), starts).tolist()
    # A first message follows an infinite gap, which says nothing.
    sums = [own - 1 if clock is NO_CLOCK else own + clock.doubt for clock, own in zip(clocks, more, strict=True)]
    if max(sums) >= rules.MILLISECOND_DOUBT:
        rows = [row for row, doubt in enumerate(sums) if doubt >= rules.MILLISECOND_DOUBT]
        raise InvalidRows({row: RequestError.at("times_s", cause=IN_MILLISECONDS) for row in rows})
    return sums


def _mend(times_s: Floats, angles_deg: Floats, clock: Clock, doubt: int) -> tuple[Floats, Floats, Clock]:
    """One row's times and poses without jitter and with a gap at each pause, and its clock afterwards."""
    # The end of the earlier messages goes in front, so that a stream reads as its whole history would.
    standing_deg = np.frombuffer(clock.standing_deg).reshape(-1, 2)
    earlier = [clock.repeats, len(standing_deg)]
    old = sum(earlier)
    times_s = np.concatenate([np.repeat([clock.last_s - STEP_S, clock.last_s], earlier), times_s])
    angles_deg = np.concatenate([np.zeros((clock.repeats, 2)), standing_deg, angles_deg])
    index = np.arange(len(times_s))
    starts = index == 0

    if (back := rules.steps_back(times_s, starts)).any():
        entry = int(back.argmax()) - old
        where = "" if entry else " from the last message; send reset"
        raise RequestError.at("times_s", entry, cause=f"times run backwards{where}")
    # A pose that is passed over becomes a copy of the one before it, so that the row keeps its length.
    counted = np.maximum.accumulate(index * (times_s == rules.latest(times_s, starts)))
    times_s, angles_deg = times_s[counted], angles_deg[counted]

    turned = rules.turned_in_pause(times_s, angles_deg, starts)
    begun = np.diff(turned.astype(np.int8), prepend=0) > 0
    paused_s = clock.paused_s + PAUSE_S * begun[old:].cumsum()

    last = times_s.searchsorted(times_s[-1])
    repeats = min(int(last - times_s.searchsorted(times_s[last - 1])), rules.MAX_REPEATS) if last else 0
    standing_deg = np.concatenate([angles_deg[last:-1][: 2 * rules.MAX_REPEATS], angles_deg[-1:]])
    after = Clock(times_s.item(-1), paused_s.item(-1), doubt, standing_deg.tobytes(), repeats)
    return times_s[old:] + paused_s, angles_deg[old:], after
