"""Poses as a file holds them, at any rate, and the checks that they must pass whatever the format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.request import clocks
from tilehalo.request.clocks import Mask
from tilehalo.request.formats import past_a_pole
from tilehalo.request.schema import MAX_TIME_S
from tilehalo.timing import MAX_GAP_S

MAX_SPAN_S = 24 * 3600
SLACK_S = 1e-3
"""How far a stored time may be from the one meant, as after a trip through float32."""
RADIANS_REACH = (6.3, 1.6)
"""A whole turn of yaw and a quarter turn of pitch, rounded up."""
RADIANS_SHOW_S = 3
"""In a shorter time, a real head may well stay within a few degrees of the picture's centre."""
RADIANS_LEAST_TURN = 0.2
TREMOR_SHARE = 0.1
"""A head at rest trembles over this share of its whole range, or more, from one pose to the next."""
SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean"}

Locate = Callable[[int], str]
"""Names a row's place for an error: the file, and its line or row."""
Origin = Literal["recorded", "written", "foreign"]
"""Whether a file is a server's recording, traces that tilehalo wrote, or neither as far as it says."""


class Viewing(NamedTuple):
    """What the rows of one viewing have in common."""

    video: str = ""
    viewer: str = ""
    split: str | None = None
    stretch: str = ""


@dataclass(frozen=True)
class Rows:
    viewings: Sequence[Viewing]
    viewing: Ints
    """(n,), each row's index into `viewings`."""
    time_s: Floats
    angles_deg: Floats
    """(n, 2)."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One part after another. A viewing may go on from one to the next."""
        if len(parts) == 1:
            return parts[0]
        numbers: dict[Viewing, int] = {}
        renumbered = [np.array([numbers.setdefault(v, len(numbers)) for v in p.viewings], np.int32) for p in parts]
        return cls(
            list(numbers),
            np.concatenate(
                [np.empty(0, np.int32), *(new[p.viewing] for new, p in zip(renumbered, parts, strict=True))]
            ),
            np.concatenate([np.empty(0), *(p.time_s for p in parts)]),
            np.concatenate([np.empty((0, 2)), *(p.angles_deg for p in parts)]),
        )

    def take(self, index: Ints | Mask | slice) -> Self:
        return type(self)(self.viewings, self.viewing[index], self.time_s[index], self.angles_deg[index])

    def grouped(self) -> Self:
        """Each viewing's rows together, in the order that they had."""
        together = np.all(self.viewing[1:] >= self.viewing[:-1])
        return self if together else self.take(np.argsort(self.viewing, kind="stable"))

    def stretches(self) -> tuple[Self, Ints]:
        """The rows that count, grouped, and the edges of their unbroken stretches: i runs from edge i to edge i + 1."""
        rows = self.grouped()
        starts = np.diff(rows.viewing, prepend=-1) != 0
        if (rows._gaps_s(starts) < 0).any():
            starts |= clocks.steps_back(rows.time_s, starts)
            on_time = rows.time_s == clocks.latest(rows.time_s, starts)
            rows, starts = rows.take(on_time), starts[on_time]
        starts |= rows._gaps_s(starts) > MAX_GAP_S + SLACK_S
        if (repeated := rows._gaps_s(starts) == 0).any():
            # A pause's first pose ends one stretch, and its last starts the next.
            tick = (~repeated).cumsum()
            paused = repeated & np.isin(tick, tick[clocks.turned_in_pause(rows.time_s, rows.angles_deg, starts)])
            kept = ~(paused & np.append(repeated[1:], False))
            rows, starts = rows.take(kept), (starts | paused)[kept]
        return rows, np.append(np.flatnonzero(starts), len(starts))

    def _gaps_s(self, starts: Mask) -> Floats:
        """The time since the row before; NaN at a start."""
        return np.where(starts, np.nan, np.diff(self.time_s, prepend=0))


def refuse(bad: Mask, locate: Locate, describe: Callable[[int], str]) -> None:
    """Raise for the first row that the mask `bad` marks."""
    if np.any(bad):
        row = int(np.argmax(bad))
        raise TraceError(f"{locate(row)}: {describe(row)}")


def check_values(rows: Rows, locate: Locate) -> None:
    time_s, (yaw_deg, pitch_deg) = rows.time_s, rows.angles_deg.T
    refuse(~(abs(time_s) <= MAX_TIME_S), locate, lambda i: f"time_s is {time_s[i]:g}; give seconds, or delete the row")
    refuse(~np.isfinite(yaw_deg), locate, lambda i: f"yaw_deg is {yaw_deg[i]:g}; give degrees, or delete the row")
    refuse(
        np.isnan(pitch_deg) | past_a_pole(rows.angles_deg),
        locate,
        lambda i: f"pitch_deg is {pitch_deg[i]}; give degrees from -90 (down) to 90 (up), or delete the row",
    )


def check_degrees(rows: Rows, locate: Locate) -> None:
    """Refuse radians: angles that all fit their range, and sweep over it as a head does. The rows are in time order."""
    yaw, pitch = rows.angles_deg.T
    if len(yaw) < 2 or (abs(rows.angles_deg) > RADIANS_REACH).any():
        return
    extent = np.ptp(rows.angles_deg, axis=0).max()
    if np.ptp(rows.time_s) < RADIANS_SHOW_S or extent < RADIANS_LEAST_TURN:
        return
    steps = abs(np.diff(rows.angles_deg, axis=0)).max(axis=1)
    if np.median(steps[steps > 0]) < TREMOR_SHARE * extent:
        raise TraceError(
            f"{locate(0)}: yaw stays from {yaw.min():.3g} to {yaw.max():.3g} and pitch from {pitch.min():.3g} to "
            f"{pitch.max():.3g}, so these look like radians; multiply them by 57.296 to give degrees, "
            "or add 360 to the yaws if they are degrees already"
        )


def check_summaries(rows: Rows, locate: Locate) -> None:
    """Refuse a spreadsheet's row of totals, which would pass for a viewing of one pose."""
    labelled = np.array([not SUMMARIES.isdisjoint((v.video.lower(), v.viewer.lower())) for v in rows.viewings], bool)
    alone = np.bincount(rows.viewing, minlength=len(rows.viewings)) == 1
    refuse((labelled & alone)[rows.viewing], locate, lambda _: "this row sums up others and is no pose; delete it")


def in_time_order(rows: Rows, locate: Locate) -> Rows:
    """Group the rows, sort them if they came shuffled or newest first, and check that they are timed in seconds."""
    order = np.argsort(rows.viewing, kind="stable")
    viewing = rows.viewing[order]
    inside = viewing[1:] == viewing[:-1]

    def gaps() -> Floats:
        return np.where(inside, np.diff(rows.time_s[order]), 0)

    def locate_gap(gap: int) -> str:
        return locate(int(order[gap + 1]))

    def common(odd: Mask, share: float) -> Mask:
        """The viewings where over a share of the steps are odd; all of them, if that holds for the whole file."""
        steps, odd_steps = (np.bincount(viewing[1:][at], minlength=len(rows.viewings)) for at in (gap_s != 0, odd))
        everywhere = odd_steps.sum() > max(1, share * steps.sum())
        found: Mask = everywhere | (odd_steps > np.maximum(10, share * steps))
        return found

    # A viewer who seeks or starts again steps back now and then; a shuffle does so at every other row.
    gap_s = gaps()
    shuffled = common(gap_s < 0, 1 / 3)
    if shuffled.any():
        order = np.lexsort((np.where(shuffled[rows.viewing], rows.time_s, 0), rows.viewing))
        gap_s = gaps()
        refuse(
            inside & shuffled[viewing[1:]] & (gap_s == 0) & np.diff(rows.angles_deg[order], axis=0).any(axis=1),
            locate_gap,
            lambda i: (
                f"the rows are not in time order, and this viewer has two poses at {rows.time_s[order[i]]:g} s; "
                "put each viewing's rows oldest first"
            ),
        )

    # Likewise a few long gaps are pauses, while mostly long gaps are another unit. This is stricter than the rule for
    # a request, which can be answered from its last pose alone, while such a file would give no motion at all.
    long = gap_s > MAX_GAP_S + SLACK_S
    refuse(
        long & common(long, 1 / 2)[viewing[1:]],
        locate_gap,
        lambda i: (
            f"time_s steps by {gap_s[i]:g} to {rows.time_s[order[i + 1]]:g}, and most steps are over {MAX_GAP_S:g} s; "
            "give seconds, not milliseconds, and at least one pose a second"
        ),
    )
    return rows if np.all(order[1:] > order[:-1]) else rows.take(order)


def check_span(rows: Rows, locate: Locate) -> None:
    """No video lasts over a day, and tables along a video's clock would grow with a stray time."""
    names, numbers = np.unique(np.array([v.video for v in rows.viewings], object), return_inverse=True)
    video = numbers.astype(np.int32)[rows.viewing]
    first_s = np.full(len(names), np.inf)
    np.minimum.at(first_s, video, rows.time_s)
    refuse(
        rows.time_s > first_s[video] + MAX_SPAN_S,
        locate,
        lambda i: (
            f"time_s is {rows.time_s[i]:g}, over {MAX_SPAN_S // 3600} hours after this video's earliest "
            f"({first_s[video[i]]:g}); give seconds on the video's clock, not milliseconds or the time of day"
        ),
    )
