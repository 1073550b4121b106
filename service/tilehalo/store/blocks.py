"""Where earlier viewers of one video looked, in a form whose cost does not grow with their number.

A video is cut into blocks of a minute. Each keeps at most `MEMBERS` viewers, with margins wide enough
that one request reads one block. The viewers kept are those who cover the block best. Among equals a
member stays, so that no flood pushes out an audience, and newcomers are drawn by their hash.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilehalo.geometry.sphere import Floats, to_direction
from tilehalo.store.copies import is_copy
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

PSEUDONYM = re.compile(r"hash:([0-9a-f]{16})")

Looks = NDArray[np.int8]


class Block(NamedTuple):
    viewers: NDArray[np.uint64]
    """(members,): hashes of their names."""
    looks: Looks
    """(3, WIDTH, members). The first and last ticks are always absent, so that clipping an index is safe."""


Audience = dict[int, Block]
"""Block n serves the ticks (steps of the video's clock) from n * BLOCK."""
Members = dict[int, Looks]
"""For the hash of each viewer's name, their row of one block: (3, WIDTH)."""


def viewer_hash(viewer: str) -> int:
    """What stands for a name on the disk. A name and its pseudonym give the same number."""
    if written := PSEUDONYM.fullmatch(viewer):
        return int(written[1], 16)
    return int.from_bytes(hashlib.blake2b(viewer.encode(errors="surrogatepass"), digest_size=8).digest())


def pseudonym(hashed: int) -> str:
    return f"hash:{hashed:016x}"


def to_looks(angles_deg: Floats) -> Looks:
    """(n, 2) angles as (3, n) looks."""
    looks: Looks = np.rint(to_direction(angles_deg).T * UNIT).astype(np.int8)
    return looks


def block_numbers(trace: "Trace") -> range:
    return range(trace.start // BLOCK, (trace.start + len(trace.angles_deg) - 1) // BLOCK + 1)


def window(number: int, start: int, end: int) -> tuple[int, int, int]:
    """Of the ticks from `start` to `end`, the first and the end of those in a block, and the first one's column."""
    origin = number * BLOCK - BEFORE
    first = max(start, origin + 1)
    return first, min(end, origin + WIDTH - 1), first - origin


def cut(traces: Iterable["Trace"]) -> dict[int, Members]:
    """One video's traces as the rows of each block that they reach."""
    blocks: dict[int, Members] = defaultdict(dict)
    for trace in traces:
        viewer, looks = viewer_hash(trace.viewer), to_looks(trace.angles_deg)
        for number in block_numbers(trace):
            first, end, column = window(number, trace.start, trace.start + looks.shape[1])
            row = blocks[number].setdefault(viewer, np.zeros((3, WIDTH), np.int8))
            row[:, column : column + end - first] = looks[:, first - trace.start : end - trace.start]
    return dict(sorted(blocks.items()))


def gather(traces: Iterable["Trace"]) -> Audience:
    """The audience of one video's traces, junk and all. A viewer counts once."""
    chosen = {number: _choose(dict(sorted(rows.items())), ()) for number, rows in cut(traces).items()}
    return {number: block for number, block in chosen.items() if block is not None}


def join(block: Block | None, rows: Members) -> Block | None:
    """The block with these rows in it. A member's row is added to, and a copy of another's is left out."""
    members = {} if block is None else dict(zip(block.viewers.tolist(), block.looks.transpose(2, 0, 1), strict=True))
    for viewer, row in sorted(rows.items()):
        members[viewer] = np.where(row.any(0), row, members[viewer]) if viewer in members else row
    return _choose(members, rows.keys())


def _choose(members: Members, new: Collection[int]) -> Block | None:
    """Among equals the first wins. Copies are looked for where one of the two rows is new."""
    if not members:
        return None
    viewers, rows = list(members), np.array(list(members.values()))  # (members, 3, WIDTH)
    is_new = np.array([viewer in new for viewer in viewers])
    # Counted in stretches of 5 s, so that a trace a few samples short does not lose its turn in the draw.
    core = rows[:, :, BEFORE:-AFTER].reshape(len(rows), 3, -1, FUTURE)
    stretches = np.asarray(core.any((1, 3)), np.float32)
    filled = np.zeros(stretches.shape[1], np.float32)
    worth = stretches.sum(1)
    chosen: list[int] = []
    while len(chosen) < MEMBERS and worth[best := int(worth.argmax())] > 0:
        rivals = chosen if is_new[best] else [i for i in chosen if is_new[i]]
        if rivals and is_copy(rows[best], rows[rivals]):
            stretches[best] = worth[best] = 0
            continue
        chosen.append(best)
        filled += stretches[best]
        stretches[best] = 0
        # A stretch is worth less the more members it has, so one that few viewers reached keeps some.
        worth = (stretches / (1 + filled)).sum(1)
    if not chosen:
        return None
    chosen.sort(key=viewers.__getitem__)
    return Block(np.array([viewers[i] for i in chosen], np.uint64), rows[chosen].transpose(1, 2, 0).copy())
