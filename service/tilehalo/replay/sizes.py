"""The bytes of every tile of a video, in each quality."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tilehalo.errors import TilehaloError, TraceError
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.replay.networks import BYTES_PER_MBIT
from tilehalo.replay.table import Table, read_table
from tilehalo.request.schema import Tiles
from tilehalo.traces.numbers import shown
from tilehalo.traces.rows import refuse

MADE_UP_QUALITIES = 4
AXES = ("segment", "tile", "quality")
LEAST = {"columns": 1, "rows": 1, "segment": 0, "tile": 0, "quality": 0, "bytes": 1}


@dataclass(frozen=True)
class Sizes:
    columns: int
    rows: int
    videos: dict[str, Floats]
    """Bytes by (segment, tile, quality), lowest quality first."""

    @classmethod
    def made_up(cls, tiles: Tiles, low_mbps: float, high_mbps: float) -> Self:
        """Every tile costs the same, and each quality the same multiple of the one below."""
        if not 0 < low_mbps < high_mbps < math.inf:
            raise TilehaloError("--low-mbps must be above 0, and --high-mbps above that")
        sphere = np.geomspace(low_mbps, high_mbps, MADE_UP_QUALITIES) * BYTES_PER_MBIT * tiles.segment_s
        count = tiles.layout.tiles
        return cls(tiles.columns, tiles.rows, {"made up": np.tile(sphere / count, (1, count, 1))})

    @classmethod
    def read(cls, path: Path) -> Self:
        table = read_table(path, "video", list(LEAST))
        for name in LEAST:
            _check_column(table, name)
        columns, rows = (int(table.columns[name][0]) for name in ("columns", "rows"))
        tile = table.columns["tile"]
        fix = f"number the tiles of a {columns}x{rows} grid from 0, row by row"
        refuse(tile >= columns * rows, table.locate, lambda i: f"tile is {tile[i]:g}; {fix}")
        videos = {name: _video(path, table, name, own, columns * rows) for name, own in table.series.items()}
        if len(counts := {video.shape[-1] for video in videos.values()}) > 1 or min(counts) < 2:
            raise TraceError(f"{path}: give every video the same number of qualities, and at least two")
        return cls(columns, rows, videos)

    def ladder_mbps(self, segment_s: float) -> Floats:
        """The whole sphere's mean rate in each quality."""
        sphere: Floats = np.mean([video.sum(axis=1).mean(axis=0) for video in self.videos.values()], axis=0)
        return sphere / BYTES_PER_MBIT / segment_s


def _check_column(table: Table, name: str) -> None:
    values, least = table.columns[name], LEAST[name]
    whole = np.isfinite(values) & (values >= least) & (values == values.round())
    refuse(~whole, table.locate, lambda i: f"{name} is {values[i]:g}; give a whole number from {least} up")
    if name in ("columns", "rows"):
        refuse(
            values != values[0],
            table.locate,
            lambda i: f"{name} is {values[i]:g}, and {values[0]:g} above; give one grid in a file",
        )


def _video(path: Path, table: Table, name: str, rows: Ints, tiles: int) -> Floats:
    """Segments may count from any number. Qualities are ranked by their bytes, so a QP can name them too."""
    segment, tile, label = (table.columns[axis][rows] for axis in AXES)
    labels, quality = np.unique(label, return_inverse=True)
    first = segment.min()
    cell = ((segment - first) * tiles + tile) * len(labels) + quality
    order = np.argsort(cell, kind="stable")
    cell = cell[order]
    refuse(
        np.diff(cell, prepend=-1) == 0,
        lambda i: table.locate(int(rows[order[i]])),
        lambda _: "this video, segment, tile and quality came before; delete one of the two rows",
    )
    missing = int(np.count_nonzero(cell == np.arange(len(cell))))  # the cells are in order, up to the first gap
    if missing < len(cell) or missing % (tiles * len(labels)):
        segments, rest = divmod(missing, tiles * len(labels))
        place = f"segment {first + segments:g}, tile {rest // len(labels)}, quality {labels[rest % len(labels)]:g}"
        raise TraceError(f"{path}: video {shown(name)} has no row for {place}; give every tile in every quality")
    sizes = table.columns["bytes"][rows[order]].reshape(-1, tiles, len(labels))
    return sizes[..., np.argsort(sizes.sum(axis=(0, 1)), kind="stable")]
