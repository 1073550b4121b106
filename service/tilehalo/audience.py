"""Where earlier viewers of one video looked, in a form whose cost does not grow with their number.

A video is cut into blocks of a minute. Each keeps at most `MEMBERS` viewers, with margins wide enough
that one request reads one block. The viewers kept are those who cover the block best, then those with
the lowest hash: a fair sample that favours neither the first viewers to arrive nor the last.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.sphere import Ints, to_direction
from tilehalo.timing import FUTURE

if TYPE_CHECKING:
    from tilehalo.traces import Trace

MEMBERS = 64
PAST_STEPS = (-15, -8, -3, -1, 0)
FUTURE_STEPS = (2, 5, 7, 10, 12, 15, 17, 20, 22, 25)
STEPS = np.array(PAST_STEPS + FUTURE_STEPS)
"""The steps around now at which the model sees each member."""
NOW = len(PAST_STEPS) - 1
UNIT = 127
"""A direction is three signed bytes, good to 0.4°. All zeros means that the member was not watching."""

BLOCK = 300
FULL_RATE = 4
"""Up to this playback rate the margins hold every step. Past it, the farthest steps can be absent."""
BEFORE, AFTER = -PAST_STEPS[0] * FULL_RATE + 1, FUTURE * FULL_RATE + 1
WIDTH = BEFORE + BLOCK + AFTER

Looks = NDArray[np.int8]


class Block(NamedTuple):
    viewers: NDArray[np.uint64]
    """(members,): hashes of their names."""
    looks: Looks
    """(3, WIDTH, members). The first and last ticks are always absent, so that clipping an index is safe."""


Audience = dict[int, Block]
"""Block n serves the ticks (steps of the video's clock) from n * BLOCK."""


def viewer_hash(viewer: str) -> int:
    return int.from_bytes(hashlib.blake2b(viewer.encode(errors="surrogatepass"), digest_size=8).digest())


def block_numbers(trace: "Trace") -> range:
    return range(trace.start // BLOCK, (trace.start + len(trace.angles_deg) - 1) // BLOCK + 1)


def gather(traces: Iterable["Trace"], earlier: Audience | None = None) -> Audience:
    """The audience of one video's traces, joined to an earlier one. A viewer counts once."""
    rows: dict[int, dict[int, Looks]] = defaultdict(dict)
    for number, block in (earlier or {}).items():
        rows[number] = {viewer: block.looks[:, :, i].copy() for i, viewer in enumerate(block.viewers.tolist())}
    for trace in traces:
        viewer = viewer_hash(trace.viewer)
        looks = np.rint(to_direction(trace.angles_deg).T * UNIT).astype(np.int8)
        end = trace.start + looks.shape[1]
        for number in block_numbers(trace):
            origin = number * BLOCK - BEFORE
            first, last = max(trace.start, origin + 1), min(end, origin + WIDTH - 1)
            row = rows[number].setdefault(viewer, np.zeros((3, WIDTH), np.int8))
            row[:, first - origin : last - origin] = looks[:, first - trace.start : last - trace.start]
    return {number: _choose(members) for number, members in sorted(rows.items())}


def _choose(members: dict[int, Looks]) -> Block:
    # Counted in stretches of 5 s, so that a trace a few samples short does not lose its turn in the draw.
    seen = {viewer: row[:, BEFORE:-AFTER].any(0).reshape(-1, FUTURE).any(1) for viewer, row in sorted(members.items())}
    viewers = list(seen)
    stretches = np.array(list(seen.values()), np.float32)
    filled = np.zeros(stretches.shape[1], np.float32)
    chosen = []
    for _ in range(min(MEMBERS, len(viewers))):
        # A stretch is worth less the more members it has, so one that few viewers reached keeps some.
        best = int(np.argmax((stretches / (1 + filled)).sum(1)))
        chosen.append(viewers[best])
        filled += stretches[best]
        stretches[best] = -1
    chosen.sort()
    return Block(np.array(chosen, np.uint64), np.stack([members[viewer] for viewer in chosen], -1))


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
