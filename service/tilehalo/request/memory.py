"""What is remembered of a whole viewing: running sums of where the viewer has looked and of how they move.

A viewing is taken in as ticks, 0.2 s apart. The sums have a fixed size and are linear in the ticks, so adding them
a message at a time gives what adding them all at once does. Training and serving both run this.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.sphere import Floats, Ints, to_direction
from tilehalo.request.ragged import within
from tilehalo.timing import STEP_S

SPANS_S = (4.0, 15.0, 60.0, np.inf)
"""A memory has a row of sums for each: a tick's weight falls by e in that time. One more row holds the first tick."""
HARMONICS = 4
LAGS = (1, 10, 25)
"""The steps over which the distance covered is measured."""
TRAIL_STEPS = (-120, -96, -76, -60, -47, -36, -28, -21)
"""The moments before the recent history at which the viewer is compared with an audience."""
KEPT_TICKS = 1 - TRAIL_STEPS[0]


class Columns(NamedTuple):
    """How many columns each kind of sum takes, in their order. The first three are about places."""

    ticks: int = 1
    cos: int = HARMONICS
    sin: int = HARMONICS
    """The parts of (x + iy)^k for a direction x, y, z: cos kψ and sin kψ of the yaw ψ, fading towards the poles."""
    measured: int = len(LAGS)
    """How many ticks had an unbroken past as long as each lag. The sums below are over those."""
    distance: int = len(LAGS)
    root_distance: int = len(LAGS)
    """Beside the distance, it tells steady motion from rests and bursts."""
    posture: int = 3
    """The height z, its square, and the turn to the right in one step."""


COLUMNS = Columns()
PLACES = COLUMNS.ticks + COLUMNS.cos + COLUMNS.sin
SHAPE = (len(SPANS_S) + 1, sum(COLUMNS))

_RUN = 32
"""Ticks are summed in runs of this many, so that a batch of short and long viewings is one matrix product."""
_FADE = np.array([STEP_S / span_s for span_s in SPANS_S], np.float32)
_WEIGHTS = np.exp(-_FADE[:, None] * np.arange(_RUN, dtype=np.float32))
_NOW_AND_LAGS = np.array([0, *LAGS])[:, None, None]
_TRAIL = np.array(TRAIL_STEPS)


def blank(rows: int) -> Floats:
    return np.zeros((rows, *SHAPE), np.float32)


def to_ticks(angles_deg: Floats, age: Ints) -> Floats:
    """(4, ticks): each one's direction, and its `age`, the number of ticks since the last break in the motion."""
    ticks = np.empty((4, len(age)), np.float32)
    ticks[:3], ticks[3] = to_direction(angles_deg.astype(np.float32, copy=False)).T, age
    return ticks


def _powers(x: Floats, y: Floats) -> NDArray[np.complex64]:
    """(HARMONICS, …): (x + iy)^k from k = 1."""
    powers = np.empty((HARMONICS, *x.shape), np.complex64)
    powers[0].real, powers[0].imag = x, y
    for k in range(1, HARMONICS):
        np.multiply(powers[k - 1], powers[0], out=powers[k])
    return powers


def _terms(ticks: Floats, picks: Ints) -> Floats:
    """(columns, *picks.shape): what each picked tick adds."""
    taken = ticks.take(picks - _NOW_AND_LAGS, axis=1, mode="clip")  # whatever lies before a break is masked below
    (x, y, z, age), earlier = taken[:, 0], taken[:3, 1:]
    terms = np.empty((SHAPE[1], *picks.shape), np.float32)
    measured, distance, root_distance, posture = terms[PLACES:].reshape(4, len(LAGS), *picks.shape)
    terms[0], powers = 1, _powers(x, y)
    terms[1 : 1 + HARMONICS], terms[1 + HARMONICS : PLACES] = powers.real, powers.imag
    measured[:] = age >= _NOW_AND_LAGS[1:]
    distance[:] = np.sqrt(np.square(earlier - taken[:3, :1]).sum(0)) * measured
    np.sqrt(distance, out=root_distance)
    posture[:] = z, z * z, earlier[0, 0] * y - earlier[1, 0] * x
    posture *= measured[0]
    return terms


def remember(memory: Floats, ticks: Floats, ends: Ints, counts: Ints) -> Floats:
    """`memory`, (n, *SHAPE), after the `counts` ticks before each of `ends`, whose own past lies in front of them."""
    width = min(_RUN, max(int(counts.max()), 1))
    runs = np.maximum(-(-counts // width), 1)
    run_back = within(runs) * width
    back = run_back[:, None] + np.arange(width)  # (runs, width), in ticks from the newest
    terms = _terms(ticks, (ends - 1).repeat(runs)[:, None] - back)
    terms *= back < counts.repeat(runs)[:, None]
    sums = (terms.reshape(-1, width) @ _WEIGHTS[:, :width].T).reshape(SHAPE[1], len(back), -1).transpose(1, 2, 0)
    last_run = runs.cumsum() - 1
    if len(back) > len(counts):
        sums = np.add.reduceat(sums * _faded(run_back), last_run + 1 - runs)
    after = np.empty_like(memory)
    after[:, :-1] = memory[:, :-1] * _faded(counts) + sums
    oldest = terms[:, last_run, (counts - 1) % width].T
    after[:, -1] = np.where(memory[:, -1, :1] > 0, memory[:, -1], oldest)
    return after


def _faded(ticks: Ints) -> Floats:
    """(n, spans, 1): the weight left after so many ticks."""
    weight: Floats = np.exp(ticks.astype(np.float32)[:, None, None] * -_FADE[:, None])
    return weight


def without_places(memory: Floats) -> Floats:
    """What carries over to another video."""
    kept = memory.copy()
    kept[..., :PLACES] = 0
    return kept


def trail(ticks: Floats, ends: Ints) -> Floats:
    """(n, 3, len(TRAIL_STEPS)): the directions at those steps before each of `ends`, or zeros past a break."""
    unbroken = ticks[3].take(ends - 1)[:, None] >= -_TRAIL
    directions: Floats = ticks[:3].take(ends[:, None] + (_TRAIL - 1), axis=1, mode="clip") * unbroken
    return directions.transpose(1, 0, 2)
