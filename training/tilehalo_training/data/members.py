"""A served audience as traces, so that a model can be measured with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilehalo.geometry.sphere import distance_deg, to_angles
from tilehalo.store.audiences import Audiences
from tilehalo.store.blocks import BEFORE, BLOCK, Block, block_numbers, viewer_hash
from tilehalo.traces import Trace
from tilehalo_training.data.corpus import group

SAME_DEG = 2.0
"""Two paths that are this near for half of their common time are one viewing. An audience rounds to 0.4°."""
SHIFTS = np.arange(-2, 3)
"""In steps: how far two records of one viewing may disagree about the video's clock."""
LEAST_OVERLAP = 5


def members_for(traces: Sequence[Trace], directory: Path) -> list[Trace]:
    """The members who watched beside `traces`.

    The viewers of `traces` may be among them, under any name, and their own future would flatter a model. So a member
    who has a viewer's hash or motion gets that viewer's name, which keeps them out of that viewer's audience.
    """
    audiences, members = Audiences(directory), []
    for video, own in group(traces, lambda trace: trace.video).items():
        blocks = {number: audiences.block((video, number)) for trace in own for number in block_numbers(trace)}
        pieces = [piece for number, block in blocks.items() if block for piece in _pieces(video, number, block)]
        for name, member in group(pieces, lambda piece: piece.viewer).items():
            twins = {t.viewer for t in own if name == _name(viewer_hash(t.viewer)) or _is_among(t, member)}
            if len(twins) <= 1:  # a trace has one name, so a member who is two of the viewers is left out
                members += [replace(piece, viewer=min(twins, default=name)) for piece in member]
    return members


def _name(hashed: int) -> str:
    return f"member {hashed:x}"


def _pieces(video: str, number: int, block: Block) -> Iterator[Trace]:
    """Each member's unbroken stretches."""
    for viewer, looks in zip(block.viewers.tolist(), block.looks.T, strict=True):
        edges = np.flatnonzero(np.diff(looks.any(1), prepend=False, append=False))
        for first, last in edges.reshape(-1, 2).tolist():
            angles_deg = to_angles(looks[first:last].astype(np.float32))
            yield Trace("audience", video, _name(viewer), None, number * BLOCK - BEFORE + first, angles_deg)


def _is_among(trace: Trace, pieces: Sequence[Trace]) -> bool:
    return any(_same_motion(trace, piece) for piece in pieces)


def _same_motion(a: Trace, b: Trace) -> bool:
    first, last = max(a.start, b.start), min(a.start + len(a.angles_deg), b.start + len(b.angles_deg))
    if last - first < LEAST_OVERLAP:
        return False
    shifted = b.angles_deg.take(np.arange(first, last) - b.start + SHIFTS[:, None], axis=0, mode="clip")
    near = distance_deg(a.angles_deg[first - a.start : last - a.start], shifted) < SAME_DEG
    return bool(near.mean(1).max() > 0.5)
