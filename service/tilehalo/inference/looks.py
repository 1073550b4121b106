"""What the model sees of an audience: each member's direction at some steps around now."""

import sys
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.sphere import Ints
from tilehalo.request.memory import TRAIL_STEPS
from tilehalo.store.blocks import BEFORE, BLOCK, MEMBERS, Block, Looks

PAST_STEPS = (-15, -8, -3, -1, 0)
FUTURE_STEPS = (2, 5, 7, 10, 12, 15, 17, 20, 22, 25)
STEPS = np.array(TRAIL_STEPS + PAST_STEPS + FUTURE_STEPS)
"""Early in a block the oldest lie before its margin, and there every member is absent."""
NOW = len(TRAIL_STEPS + PAST_STEPS) - 1
_LANES = 8
"""Members that `informing` reads at once, as the bytes of one integer."""


@lru_cache(maxsize=4 * BLOCK)
def _columns(within_block: int, rate: float) -> Ints:
    columns: Ints = BEFORE + within_block + np.rint(STEPS * rate).astype(np.intp)
    return columns


def no_looks(rows: int, members: int = MEMBERS) -> Looks:
    """With room for at least so many members. The audience's graph costs less for fewer."""
    return np.zeros((rows, 3, len(STEPS), members + -members % _LANES), np.int8)


def look_up(block: Block, tick: int, rate: float, viewer: int | None, out: Looks) -> None:
    """Write the looks around `tick` into zeroed `out`, (3, len(STEPS), members), but for those of the hash `viewer`."""
    members = out[:, :, : len(block.viewers)]
    members[:] = block.looks.take(_columns(tick % BLOCK, rate), 1, mode="clip")
    # A search of the bytes rules most viewers out ten times as fast as a comparison.
    if viewer is not None and viewer.to_bytes(8, sys.byteorder) in block.viewers.tobytes():
        members[:, :, block.viewers == viewer] = 0


def informing(looks: Looks) -> NDArray[np.bool_]:
    """(rows, members): which members say something about the coming seconds."""
    ahead = np.bitwise_or.reduce(looks.view(np.uint64)[:, :, NOW + 1 :], axis=(1, 2))
    present: NDArray[np.bool_] = ahead.view(np.int8) != 0
    return present
