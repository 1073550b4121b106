"""Motion that no viewer made: a device that lies still, a tracker's noise, or a stream that is sent again."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from tilehalo.store.blocks import BLOCK, UNIT, Looks, Members, block_numbers, cut, to_looks
from tilehalo.store.copies import is_copy

if TYPE_CHECKING:
    from tilehalo.traces import Trace

DEGREE = math.radians(1) * UNIT
LEAST_TICKS = 5
STILL = 2 * DEGREE
"""A viewer who stays within this has not moved."""
STEP, LEAP = 1 * DEGREE, 30 * DEGREE
MOST_LEAPS = 0.6
"""The share of all steps that may be leaps."""
LEAST_COSINE, CHANCE = 0.45, 1.5
"""A head goes on the way it was going, where a random walk's successive steps have a mean cosine of 0. The allowance
for chance, which grows with the root of their number, is most of the story in the first seconds."""
MOST_RIVALS = 256
"""How many traces one is compared with, so that the time does not grow with the square of an audience."""


class Motion(Enum):
    REAL = auto()
    STILL = auto()
    RANDOM = auto()


def judge(looks: Looks) -> Motion:
    """What made these looks, (3, ticks). Zeros are absent."""
    seen = looks.compress(looks.any(0), axis=1).astype(np.float32)
    if seen.shape[1] < LEAST_TICKS or (seen.max(1) - seen.min(1)).max() <= STILL:
        return Motion.STILL
    steps = seen[:, 1:] - seen[:, :-1]
    squares = (steps * steps).sum(0)
    if np.count_nonzero(squares > LEAP**2) > MOST_LEAPS * len(squares):
        return Motion.RANDOM
    moving = squares > STEP**2
    follows = moving[1:] & moving[:-1]
    cosines = (steps[:, 1:] * steps[:, :-1]).sum(0)[follows] / np.sqrt((squares[1:] * squares[:-1])[follows])
    pairs = len(cosines)
    return Motion.RANDOM if cosines.sum() < LEAST_COSINE * pairs - CHANCE * math.sqrt(pairs) - 1 else Motion.REAL


def is_viewer(motion: Motion, minute_before: Motion | None) -> bool:
    """Someone with a mouse or keys rests exactly still between turns, so a still minute counts after a real one."""
    return Motion.REAL in (motion, minute_before) and Motion.RANDOM not in (motion, minute_before)


def real_rows(traces: Iterable["Trace"]) -> tuple[dict[int, Members], int]:
    """One video's traces as the rows of each block, without the idle and the random ones; and how many those were."""
    blocks = cut(traces)
    motion = {(number, viewer): judge(row) for number, rows in blocks.items() for viewer, row in rows.items()}
    real = {
        number: {v: row for v, row in rows.items() if is_viewer(motion[number, v], motion.get((number - 1, v)))}
        for number, rows in blocks.items()
    }
    return real, len(motion) - sum(map(len, real.values()))


def without_junk(traces: Sequence["Trace"]) -> list["Trace"]:
    """The traces, in order, but for the idle, the random, and all but the longest of each set of copies."""
    looks = [to_looks(trace.angles_deg) for trace in traces]
    kept = set()
    minutes: dict[tuple[str, int], list[int]] = defaultdict(list)
    for i in sorted(range(len(traces)), key=lambda i: -looks[i].shape[1]):
        if judge(looks[i]) is not Motion.REAL:
            continue
        trace, ticks = traces[i], looks[i].shape[1]
        # A copy overlaps its original in the middle, if anywhere.
        rivals = minutes[trace.video, (trace.start + ticks // 2) // BLOCK][-MOST_RIVALS:]
        others = np.zeros((len(rivals), 3, ticks), np.int8)
        for other, rival in zip(others, rivals, strict=True):
            shift = traces[rival].start - trace.start
            shared = looks[rival][:, max(-shift, 0) : max(ticks - shift, 0)]
            other[:, max(shift, 0) : max(shift, 0) + shared.shape[1]] = shared
        if not (rivals and is_copy(looks[i], others)):
            kept.add(i)
            for number in block_numbers(trace):
                minutes[trace.video, number].append(i)
    return [trace for i, trace in enumerate(traces) if i in kept]
