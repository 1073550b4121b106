"""From rows at any rate to unbroken traces on the model's 5 Hz grid."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints, resample, wrap_deg
from tilehalo.timing import MAX_GAP_S, STEP_S
from tilehalo.traces.rows import SLACK_S, Rows, Viewing
from tilehalo.traces.trace import Trace

BLOCK_ROWS = 1 << 17
REACH = 0.25
"""In steps: a stretch that starts or ends this near a grid point is held out to it."""
OVERLAP_S = MAX_GAP_S + 3 * STEP_S
"""The rows this near a stretch's end lie on both sides of its last two grid points."""


class Piece(NamedTuple):
    """A stretch on the grid. It is empty if it lies between two grid points."""

    start: int
    angles_deg: Floats

    def continued(self, later: Self) -> Self:
        """`later` was made from this piece's last `OVERLAP_S` and what followed, so it has the better end."""
        kept = max(len(self.angles_deg) - 2, 0)
        rest_deg = later.angles_deg[self.start + kept - later.start :]
        return type(self)(self.start, np.concatenate([self.angles_deg[:kept], rest_deg]))


def to_traces(source: str, parts: Iterable[Rows]) -> list[Trace]:
    """The traces of all the parts, as if they were joined. Of earlier parts, only each viewing's last rows are held."""
    pieces: dict[Viewing, list[Piece]] = {}
    tails: dict[Viewing, Floats] = {}  # rows of time, yaw and pitch
    for part in parts:
        continued = {viewing: tails.pop(viewing) for viewing in part.viewings if viewing in tails}
        rows, edges = (Rows.join([_as_rows(continued), part]) if continued else part).stretches()
        numbers = rows.viewing[edges[:-1]]
        for number, piece in zip(numbers.tolist(), on_grid(rows, edges), strict=True):
            viewing = rows.viewings[number]
            own = pieces.setdefault(viewing, [])
            own.append(piece if continued.pop(viewing, None) is None else own.pop().continued(piece))
        for last in np.flatnonzero(np.diff(numbers, append=-1)):
            stretch = rows.take(slice(edges[last], edges[last + 1]))
            tail = stretch.take(slice(stretch.time_s.searchsorted(stretch.time_s[-1] - OVERLAP_S), None))
            tails[rows.viewings[numbers[last]]] = np.column_stack([tail.time_s, tail.angles_deg])
    return [
        Trace(source, viewing.video, viewing.viewer, viewing.split, *piece)
        for viewing, own in pieces.items()
        for piece in own
        if len(piece.angles_deg)
    ]


def _as_rows(tails: dict[Viewing, Floats]) -> Rows:
    poses = np.concatenate(list(tails.values()))
    viewing = np.repeat(np.arange(len(tails), dtype=np.int32), [len(tail) for tail in tails.values()])
    return Rows(list(tails), viewing, poses[:, 0], poses[:, 1:])


def on_grid(rows: Rows, edges: Ints) -> Iterator[Piece]:
    """A piece for each of `Rows.stretches`. They go through together, in blocks that keep temporary arrays small."""
    cuts = np.searchsorted(edges, np.append(np.arange(0, edges[-1], BLOCK_ROWS), edges[-1]))
    for a, b in pairwise(sorted(set(cuts.tolist()))):
        yield from _resample_block(rows.take(slice(edges[a], edges[b])), edges[a : b + 1] - edges[a])


def _resample_block(rows: Rows, edges: Ints) -> Iterator[Piece]:
    """Stretch i is the rows from `edges[i]` up to `edges[i + 1]`."""
    first, last = edges[:-1], edges[1:] - 1
    step = rows.time_s / STEP_S
    start = np.ceil(step[first] - REACH).astype(np.int64)
    count = np.floor(step[last] + REACH).astype(np.int64) - start + 1
    offset = np.cumsum(count) - count

    # The stretches are laid end to end on one clock, with room between them, so that one call resamples them all.
    room = 2 * np.arange(len(count))
    clock = step - np.repeat(start - offset - room, np.diff(edges))
    at = np.arange(count.sum()) + np.repeat(room, count)
    at = at.clip(np.repeat(clock[first], count), np.repeat(clock[last], count))

    # A pose that is already on the grid is copied, not recomputed.
    slack = 0.1 * SLACK_S / STEP_S
    nearest = np.searchsorted(clock, at + slack, side="right") - 1
    between = clock[nearest] < at - slack
    angles_deg = rows.angles_deg[nearest]
    angles_deg[:, 0] = wrap_deg(angles_deg[:, 0])
    angles_deg[between] = resample(clock, rows.angles_deg, at[between])
    angles_deg[:, 1] = angles_deg[:, 1].clip(-90, 90)  # a pitch may have been rounded to just past a pole
    angles_deg = angles_deg.astype(np.float32)

    for begin, size, index in np.column_stack([start, count, offset]).tolist():
        yield Piece(begin, angles_deg[index : index + size].copy())  # a view would keep its whole block in memory
