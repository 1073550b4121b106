"""Where earlier viewers of one video looked, in a form whose cost does not grow with their number.

A video is cut into blocks of a minute. Each keeps at most `MEMBERS` viewers, with margins wide enough
that one request reads one block. The viewers kept are those who cover the block best, then those with
the lowest hash: a fair sample that favours neither the first viewers to arrive nor the last.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.sphere import to_direction
from tilehalo.timing import FUTURE

if TYPE_CHECKING:
    from tilehalo.traces import Trace

MEMBERS = 64
UNIT = 127
"""A direction is three signed bytes, good to 0.4°. All zeros means that the member was not watching."""

BLOCK = 300
FULL_RATE = 4
"""Up to this playback rate the margins hold every step. Past it, the farthest steps can be absent."""
RECENT = 15
"""The steps before now that a block always holds."""
BEFORE, AFTER = RECENT * FULL_RATE + 1, FUTURE * FULL_RATE + 1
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
