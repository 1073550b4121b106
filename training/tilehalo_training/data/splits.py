"""The four splits: a trace's split follows from whether its video and its viewer are held out."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.traces import Trace

SPLITS = {(False, False): "train", (False, True): "new_viewer", (True, False): "new_video", (True, True): "test"}
"""By whether the video, and the viewer, is held out."""


def assign_splits(
    traces: Sequence[Trace],
    test_share: float = 0.25,
    seed: int = 0,
    test_videos: Collection[str] | None = None,
    test_viewers: Collection[str] | None = None,
) -> list[Trace]:
    """Hold out the videos and viewers that are named, or else a seeded share of each."""
    if not 0 <= test_share < 1:
        raise TraceError(f"the test share is {test_share:g}; give a share from 0 to under 1, such as 0.25")
    for_videos, for_viewers = np.random.default_rng(seed).spawn(2)
    videos = _hold_out("video", (trace.video for trace in traces), test_videos, test_share, for_videos)
    viewers = _hold_out("viewer", (trace.viewer for trace in traces), test_viewers, test_share, for_viewers)
    return [replace(trace, split=SPLITS[trace.video in videos, trace.viewer in viewers]) for trace in traces]


def _hold_out(
    kind: str, names: Iterable[str], named: Collection[str] | None, share: float, rng: np.random.Generator
) -> set[str]:
    known = sorted(set(names))
    if named is not None:
        if unknown := set(named).difference(known):
            raise TraceError(f"there is no {kind} {min(unknown)!r} to hold out; they have names such as {known[:3]}")
        return set(named)
    count = min(max(round(share * len(known)), share > 0), len(known) - 1)  # one on each side, where there are two
    return {known[i] for i in rng.permutation(len(known))[:count]}
