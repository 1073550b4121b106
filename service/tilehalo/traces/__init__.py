"""Reading and writing trace files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from tilehalo.sphere import Floats
from tilehalo.timing import STEP_S


@dataclass(frozen=True)
class Trace:
    """One unbroken stretch of one viewer's head motion in one video, at 5 Hz on the video's clock."""

    source: str
    """The file or folder that it came from. Training balances sources."""
    video: str
    viewer: str
    split: str | None
    start: int
    """The first sample is at `start * STEP_S` seconds of the video."""
    angles_deg: Floats
    """(samples, 2), float32."""


def read_traces(paths: Sequence[Path]) -> list[Trace]:
    traces = []
    for path in paths:
        for (video, viewer, split), rows in pq.read_table(path).to_pandas().groupby(["video", "viewer", "split"]):
            angles = rows[["yaw_deg", "pitch_deg"]].to_numpy(np.float32)
            traces.append(Trace(path.stem, video, viewer, split, round(rows.time_s.iloc[0] / STEP_S), angles))
    return traces
