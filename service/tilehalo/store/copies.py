"""Telling a repeated stream from a viewer who looks at the same things as another."""

import numpy as np
from numpy.typing import NDArray

SAMPLE = np.linspace(0, 1, 24, endpoint=False)
"""Where among a viewer's ticks they are compared."""
MATCHING_SHARE = 0.85
MOVING = 2
"""In the units of a look, 0.45° each: the least step that rounding cannot make."""
TICKS_PER_UNIT, MOST_UNITS = 10, 4
"""How far apart copies may be. Two people can agree closely for a moment, so it grows with the motion seen."""


def is_copy(looks: NDArray[np.int8], others: NDArray[np.int8]) -> bool:
    """Whether one of `others`, (n, 3, ticks), already holds nearly all of `looks`, (3, ticks). Zeros are absent.

    Half of the comparison is made while the viewer moves, since all who use a mouse rest where the video opens.
    """
    present = np.flatnonzero(looks.any(0))
    seen = looks.take(present, axis=1).astype(np.int16)
    moving = present[1:][abs(seen[:, 1:] - seen[:, :-1]).max(0) >= MOVING]
    ticks = np.concatenate([own[(SAMPLE * len(own)).astype(np.intp)] for own in (present, moving) if len(own)])
    apart = abs(others.take(ticks, axis=2) - looks.take(ticks, axis=1).astype(np.int16)).max(1)
    matches = (apart <= min(len(moving) // TICKS_PER_UNIT, MOST_UNITS)).sum(1)
    return bool(matches.max() >= MATCHING_SHARE * len(ticks))
