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


@lru_cache(maxsize=64)
def _offsets(rate: float) -> Ints:
    offsets: Ints = BEFORE + np.rint(STEPS * rate).astype(np.intp)
    return offsets


def no_looks(rows: int) -> Looks:
    return np.zeros((rows, 3, len(STEPS), MEMBERS), np.int8)


def look_up(block: Block, tick: int, rate: float, viewer: int | None, out: Looks) -> None:
    """Write the looks around `tick` into zeroed `out`, (3, len(STEPS), MEMBERS), but for those of the hash `viewer`."""
    members = out[:, :, : len(block.viewers)]
    members[:] = block.looks.take(_offsets(rate) + tick % BLOCK, axis=1, mode="clip")
    # A search of the bytes rules most viewers out ten times as fast as a comparison.
    if viewer is not None and viewer.to_bytes(8, sys.byteorder) in block.viewers.tobytes():
        members[:, :, block.viewers == viewer] = 0


def informing(looks: Looks) -> NDArray[np.bool_]:
    """(rows, MEMBERS): which members say something about the coming seconds."""
    # Eight members at a time, as the bytes of one integer.
    ahead = np.bitwise_or.reduce(looks.view(np.uint64)[:, :, NOW + 1 :], axis=(1, 2))
    present: NDArray[np.bool_] = ahead.view(np.int8) != 0
    return present
