"""What real clocks do: they jitter, stand still, and count in milliseconds. The rules for requests and for files.

The poses of several viewings may lie end to end. The mask `starts` then marks the first pose of each.
"""

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.sphere import SAME_TIME_S, Floats, Ints, distance_deg
from tilehalo.timing import STEP_S

Mask = NDArray[np.bool_]

JITTER_S = STEP_S / 2
"""A time up to this far behind the latest is jitter, and its pose is passed over. More is a real step back."""
PAUSE_TURN_DEG = 10
"""A smaller turn, made while the clock stood, looks like ordinary motion once it runs again."""
MAX_REPEATS = 64
"""The most poses that a coarse clock is taken to give one time."""
MILLISECOND_GAP = 4
"""No tracker is this slow in seconds, and few are faster in milliseconds."""
SHORT_GAP_WEIGHT = 4
"""How many long gaps a short one outweighs: a viewing has some long gaps, and milliseconds a stray short one."""
MILLISECOND_DOUBT = 2
"""Times whose `doubts` add up to this are milliseconds."""


def doubts(gaps_s: Floats, long_s: Floats | float = MILLISECOND_GAP) -> Ints:
    """How much each gap between two times speaks for milliseconds. A repeated time says nothing."""
    long = gaps_s >= long_s
    doubt: Ints = long - SHORT_GAP_WEIGHT * ((gaps_s > 0) ^ long)
    return doubt


def latest(times_s: Floats, starts: Mask) -> Floats:
    """The greatest time so far, begun afresh at each start."""
    # Complex numbers are ordered by their real part first, so a later viewing always wins.
    return np.maximum.accumulate(starts.cumsum() + 1j * times_s).imag


def steps_back(times_s: Floats, starts: Mask) -> Mask:
    """Where the clock really steps back: by more than jitter, at once or in many small steps."""
    fall_s, most_s = -np.diff(times_s, prepend=times_s[:1]), JITTER_S + SAME_TIME_S
    at_once = fall_s > most_s
    behind_s = latest(times_s, starts | at_once) - times_s
    back: Mask = ~starts & (at_once | ((fall_s > 0) & (behind_s > most_s)))
    return back


def turned_in_pause(times_s: Floats, angles_deg: Floats, starts: Mask) -> Mask:
    """The poses of a head that has turned while the clock stands, as a video's does when it is paused.

    A coarse clock repeats every time about equally often. One that stands gives a time to over twice as many poses as
    the time before it. `times_s` never falls but at a start.
    """
    ticks = starts | (np.diff(times_s, prepend=times_s[:1]) != 0)
    firsts, tick = np.flatnonzero(ticks), ticks.cumsum() - 1
    usual = np.minimum(np.diff(firsts, prepend=0), MAX_REPEATS)
    allowed = np.where(starts[firsts], len(times_s), 2 * usual)  # at a start there is no motion to break
    first = firsts[tick]
    turned: Mask = np.arange(len(times_s)) - first >= allowed[tick]
    turned[turned] = distance_deg(angles_deg[turned], angles_deg[first[turned]]) > PAUSE_TURN_DEG
    return turned
