"""What the model sees of an audience: each member's direction at some steps around now."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.sphere import Ints
from tilehalo.store.blocks import BEFORE, BLOCK, MEMBERS, Block, Looks

PAST_STEPS = (-15, -8, -3, -1, 0)
FUTURE_STEPS = (2, 5, 7, 10, 12, 15, 17, 20, 22, 25)
STEPS = np.array(PAST_STEPS + FUTURE_STEPS)
"""The steps around now at which the model sees each member."""
NOW = len(PAST_STEPS) - 1


@lru_cache(maxsize=64)
def _offsets(rate: float) -> Ints:
    offsets: Ints = BEFORE + np.rint(STEPS * rate).astype(np.intp)
    return offsets


def look_up(block: Block, tick: int, rate: float, out: Looks) -> None:
    """Write the members' looks around `tick` into zeroed `out`, (3, len(STEPS), MEMBERS)."""
    out[:, :, : len(block.viewers)] = block.looks.take(_offsets(rate) + tick % BLOCK, axis=1, mode="clip")


def no_looks(rows: int) -> Looks:
    return np.zeros((rows, 3, len(STEPS), MEMBERS), np.int8)


def watching(looks: Looks) -> NDArray[np.bool_]:
    """(rows, MEMBERS): which members were watching at the request's moment."""
    present: NDArray[np.bool_] = (looks[:, 0, NOW] | looks[:, 1, NOW] | looks[:, 2, NOW]) != 0
    return present
