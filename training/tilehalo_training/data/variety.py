"""How training varies its data, so that the model meets what a server is sent: cut histories, wrong audiences."""

import math
from dataclasses import replace

import numpy as np

from tilehalo.geometry.sphere import Ints, resample
from tilehalo.inference.looks import STEPS
from tilehalo.store.blocks import MEMBERS, UNIT, Looks
from tilehalo.timing import FUTURE, PAST
from tilehalo.traces import Trace

SHORT, RECENT, CUT = 0.24, 0.14, 0.12
"""The shares of histories that hold under 6 s, just 6 s, and up to `LONGEST_CUT` poses. The rest are whole."""
LONGEST_CUT = 400
BROKEN = 0.08
"""The share of histories with a gap or a seek in them."""
NEW_VIDEO = 0.4
"""The share of those breaks at which the places were forgotten too."""
AUDIENCES = {"right": 0.62, "live": 0.14, "another video's": 0.12, "turned": 0.09, "out of step": 0.03}
PACES = (0.85, 1.17)
"""Each video is also trained on at these speeds, so that its few viewings are not learnt by heart."""
LEAST_TURN_DEG = 40


def log_uniform(rng: np.random.Generator, low: float, high: float, count: int) -> Ints:
    """Whole numbers, even on a log scale: the first few poses, or members, change the answer most."""
    return np.exp(rng.uniform(np.log(low), np.log(high), count)).astype(int)


def any_length(rng: np.random.Generator, count: int, whole: int) -> Ints:
    kinds = np.cumsum([SHORT, RECENT, CUT]).searchsorted(rng.random(count))
    short, cut = log_uniform(rng, 1, PAST, count), log_uniform(rng, PAST, LONGEST_CUT, count)
    return np.asarray(np.choose(kinds, [short, np.full(count, PAST), cut, np.full(count, whole)]))


def any_size(rng: np.random.Generator, count: int) -> Ints:
    """Audience sizes from 1. About half are past any real audience, which means all of it."""
    return log_uniform(rng, 1, MEMBERS**1.6, count)


def at_pace(trace: Trace, pace: float) -> Trace:
    """The viewing of another video: this one, played and watched `pace` times as fast."""
    ticks = trace.start + np.arange(len(trace.angles_deg), dtype=float)
    start = math.ceil(ticks[0] / pace)
    angles_deg = resample(ticks, trace.angles_deg, np.arange(start, ticks[-1] / pace) * pace)
    return replace(trace, video=f"{trace.video} at {pace}", start=start, angles_deg=angles_deg)


def turned(looks: Looks, rng: np.random.Generator) -> Looks:
    """As if each viewer's player had the wrong yaw offset."""
    angle = np.radians(rng.uniform(LEAST_TURN_DEG, 360 - LEAST_TURN_DEG, (len(looks), 1, 1))).astype(np.float32)
    cos, sin, (x, y, z) = np.cos(angle), np.sin(angle), looks.swapaxes(0, 1)
    return np.asarray(np.rint(np.stack([x * cos - y * sin, x * sin + y * cos, z], 1)).clip(-UNIT, UNIT), np.int8)


def cut_short(looks: Looks, rng: np.random.Generator) -> Looks:
    """As in a live event, where each member is only so far ahead of the viewer."""
    edge = log_uniform(rng, 3, 4 * FUTURE, len(looks))[:, None]
    ahead = rng.random((len(looks), MEMBERS)) * edge
    return np.asarray(looks * (STEPS[:, None] <= ahead[:, None, None]))
