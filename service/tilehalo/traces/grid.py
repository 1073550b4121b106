"""From rows at any rate to unbroken traces on the model's 5 Hz grid."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tilehalo.geometry.sphere import Ints, resample, wrap_deg
from tilehalo.timing import STEP_S
from tilehalo.traces.rows import SLACK_S, Rows
from tilehalo.traces.trace import Trace

BLOCK_ROWS = 1 << 17
REACH = 0.25
"""In steps: a stretch that starts or ends this near a grid point is held out to it."""


def to_traces(source: str, rows: Rows) -> list[Trace]:
    rows = rows.grouped()
    edges = np.append(rows.breaks(), len(rows.time_s))
    # Whole stretches go through together, in blocks that keep the temporary arrays small.
    cuts = np.unique(np.searchsorted(edges, np.append(np.arange(0, edges[-1], BLOCK_ROWS), edges[-1])))
    return [
        trace
        for a, b in pairwise(cuts)
        for trace in _resample_block(source, rows.take(slice(edges[a], edges[b])), edges[a : b + 1] - edges[a])
    ]


def _resample_block(source: str, rows: Rows, edges: Ints) -> Iterator[Trace]:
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
    angles_deg = angles_deg.astype(np.float32)

    for viewing, begin, size, index in np.column_stack([rows.viewing[first], start, count, offset]).tolist():
        if size:
            video, viewer, split, _ = rows.viewings[viewing]
            yield Trace(source, video, viewer, split, begin, angles_deg[index : index + size])
