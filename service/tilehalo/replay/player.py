"""The simulated player: what it knows when it fetches a segment, and what its viewer then sees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilehalo.errors import TilehaloError
from tilehalo.geometry.sphere import Floats, to_angles
from tilehalo.request.schema import Tiles
from tilehalo.timing import FUTURE, PAST, STEP_S
from tilehalo.traces import Trace

RAYS = 24
"""A viewport is sampled at this many pixels a side."""
VIEWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Player:
    columns: int
    rows: int
    fov_deg: tuple[float, float]
    segment_s: float
    buffer_s: float
    delay_s: float
    low_mbps: float
    """The rate of the whole sphere in low quality. Every tile costs the same."""
    high_mbps: float

    def __post_init__(self) -> None:
        if not 0 <= self.low_mbps < self.high_mbps < math.inf:
            raise TilehaloError("the high quality must cost more than the low one")
        if not 0 < self.buffer_s + self.delay_s < (FUTURE - 1) * STEP_S + 1e-9:
            raise TilehaloError("the buffer and the delay together must be at most 4.8 s")
        self.request()
        if not math.isclose(self.segment_steps * STEP_S, self.segment_s):
            raise TilehaloError(f"a segment's length must be a multiple of {STEP_S} s")

    @property
    def segment_steps(self) -> int:
        return round(self.segment_s / STEP_S)

    @property
    def lead_steps(self) -> int:
        """From the last pose that a choice can use to the segment's start."""
        return math.ceil((self.buffer_s + self.delay_s) / STEP_S - 1e-9)

    def request(self) -> Tiles:
        """The `tiles` option whose first segment is the one being fetched."""
        grid = {"columns": self.columns, "rows": self.rows, "fov_deg": list(self.fov_deg)}
        return Tiles.from_python({**grid, "segment_s": self.segment_s, "start_s": round(self.lead_steps * STEP_S, 1)})

    def mbps(self, high_share: float) -> float:
        return self.low_mbps + high_share * (self.high_mbps - self.low_mbps)

    def high_share(self, mbps: float) -> float:
        return (mbps - self.low_mbps) / (self.high_mbps - self.low_mbps)


@dataclass(frozen=True)
class Fetches:
    """One row for each segment of each viewing."""

    histories: list[Floats]
    """The poses known when the tiles are chosen: 1 to 31 each."""
    videos: list[str]
    times_s: list[float]
    """The video's clock at each history's last pose."""
    seen: Floats
    """(segments, tiles): the share of the viewport's pixels that each tile fills while the segment plays."""


def play(traces: Sequence[Trace], player: Player, most: int) -> Fetches:
    """Cuts viewings into segments on the video's clock, and keeps at most `most`, evenly spaced."""
    lead, length = player.lead_steps, player.segment_steps
    moments = [
        (trace, now)
        for trace in traces
        for now in range(-(trace.start + lead) % length, len(trace.angles_deg) - lead - length, length)
    ]
    moments = [moments[i] for i in np.linspace(0, len(moments) - 1, min(most, len(moments))).astype(int)]
    views = np.array([trace.angles_deg[now + lead + 1 :][:length] for trace, now in moments], np.float32)
    return Fetches(
        [trace.angles_deg[max(now + 1 - PAST, 0) : now + 1] for trace, now in moments],
        [trace.video for trace, _ in moments],
        [(trace.start + now) * STEP_S for trace, now in moments],
        pixel_shares(views.reshape(-1, length, 2), player),
    )


def pixel_shares(views_deg: Floats, player: Player) -> Floats:
    """(segments, steps, 2) views → (segments, tiles) shares of a level viewport's pixels, averaged over the steps."""
    columns, rows = player.columns, player.rows
    across = (2 * np.arange(RAYS) + 1) / RAYS - 1
    half_width, half_height = np.tan(np.radians(player.fov_deg) / 2)
    right, up = (axis.ravel().astype(np.float32) for axis in np.meshgrid(across * half_width, across * half_height))
    shares = np.empty((len(views_deg), rows * columns), np.float32)
    at_once = VIEWS_AT_ONCE // views_deg.shape[1]
    for first in range(0, len(views_deg), at_once):
        views = views_deg[first : first + at_once, :, None]
        cos, sin = np.cos(np.radians(views[..., 1])), np.sin(np.radians(views[..., 1]))
        rays = to_angles(np.stack(np.broadcast_arrays(cos - up * sin, right, sin + up * cos), axis=-1))
        column = np.floor((views[..., 0] + rays[..., 0] + 180) * (columns / 360)).astype(int) % columns
        row = ((90 - rays[..., 1]) * (rows / 180)).astype(int).clip(0, rows - 1)
        cell = (np.arange(len(views))[:, None, None] * rows + row) * columns + column
        counts = np.bincount(cell.ravel(), minlength=len(views) * rows * columns)
        shares[first : first + at_once] = counts.reshape(len(views), -1) / cell[0].size
    return shares
