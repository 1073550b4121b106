"""Poses as a file holds them, at any rate, and the checks that they must pass whatever the format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.request.schema import MAX_TIME_S
from tilehalo.timing import MAX_GAP_S

MAX_SPAN_S = 24 * 3600
SLACK_S = 1e-3
"""How far a stored time may be from the one meant, as after a trip through float32."""

Locate = Callable[[int], str]
"""Names a row's place for an error: the file, and its line or row."""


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

    def take(self, index: Ints | slice) -> Self:
        return type(self)(self.viewings, self.viewing[index], self.time_s[index], self.angles_deg[index])

    def grouped(self) -> Self:
        """Each viewing's rows together, in the order that they had."""
        together = np.all(self.viewing[1:] >= self.viewing[:-1])
        return self if together else self.take(np.argsort(self.viewing, kind="stable"))

    def breaks(self) -> Ints:
        """In grouped rows, where each unbroken stretch starts."""
        gap_s = np.diff(self.time_s)
        broken = (np.diff(self.viewing) != 0) | (gap_s < 0) | (gap_s > MAX_GAP_S + SLACK_S)
        return np.flatnonzero(np.concatenate([[True], broken]))


def refuse(bad: NDArray[np.bool], locate: Locate, describe: Callable[[int], str]) -> None:
    """Raise for the first row that the mask `bad` marks."""
    if np.any(bad):
        row = int(np.argmax(bad))
        raise TraceError(f"{locate(row)}: {describe(row)}")


def check_values(rows: Rows, locate: Locate) -> None:
    time_s, (yaw_deg, pitch_deg) = rows.time_s, rows.angles_deg.T
    refuse(~(abs(time_s) <= MAX_TIME_S), locate, lambda i: f"time_s is {time_s[i]:g}; give seconds, or delete the row")
    refuse(~np.isfinite(yaw_deg), locate, lambda i: f"yaw_deg is {yaw_deg[i]:g}; give degrees, or delete the row")
    refuse(
        ~(abs(pitch_deg) <= 90),
        locate,
        lambda i: f"pitch_deg is {pitch_deg[i]}; give degrees from -90 (down) to 90 (up), or delete the row",
    )


def in_time_order(rows: Rows, locate: Locate) -> Rows:
    """Group the rows, sort them if they came shuffled or newest first, and check that they are timed in seconds."""
    order = np.argsort(rows.viewing, kind="stable")
    viewing = rows.viewing[order]
    inside = viewing[1:] == viewing[:-1]

    def gaps() -> Floats:
        return np.where(inside, np.diff(rows.time_s[order]), 0)

    def locate_gap(gap: int) -> str:
        return locate(int(order[gap + 1]))

    def common(odd: NDArray[np.bool], share: float) -> NDArray[np.bool]:
        """The viewings where over a share of the steps are odd; all of them, if that holds for the whole file."""
        steps, odd_steps = (np.bincount(viewing[1:][at], minlength=len(rows.viewings)) for at in (gap_s != 0, odd))
        everywhere = odd_steps.sum() > max(1, share * steps.sum())
        found: NDArray[np.bool] = everywhere | (odd_steps > np.maximum(10, share * steps))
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

    # Likewise a few long gaps are pauses, while mostly long gaps are another unit.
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
