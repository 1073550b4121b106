"""The chance that each tile is in view under a predicted mixture, from a lookup table per grid.

The table holds, for one component of any centre and scales, the chance of every tile. A wide component
needs few centres, which keeps it small. Turning by whole columns only shifts the answer, so each entry
is stored twice round the sphere and a turn is an offset into it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilehalo.cache import Cache
from tilehalo.geometry.mixture import MAX_SCALE_DEG, OFFSET_UNIT_DEG, SCALE_UNIT_DEG
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.geometry.tiles import in_view

CACHE_BYTES = 64 << 20
"""A 12x6 table takes 4 MB, and a 64x32 one under 30."""
FINEST_DEG = 2.5
"""The spacing of the sharpest components' centres."""
_YAW_SCALES_DEG = np.geomspace(1, MAX_SCALE_DEG, 13)
_PITCH_SCALES_DEG = np.geomspace(1, 32, 7)
_SOURCE_PITCHES = 120
_CHUNK_BYTES = 1 << 20


class Grid(NamedTuple):
    columns: int
    rows: int
    width_deg: int
    height_deg: int


def _logistic_cdf(x: Floats) -> Floats:
    cdf: Floats = 0.5 + 0.5 * np.tanh(x / 2)
    return cdf


def _centres(extent_deg: float, scales_deg: Floats) -> Ints:
    """How many centres each scale needs across an extent."""
    counts: Ints = np.ceil(extent_deg / np.maximum(FINEST_DEG, 0.6 * scales_deg)).astype(np.intp)
    return counts


def _level(raw_log_scale: Floats, scales_deg: Floats) -> Ints:
    """The nearest of some geometric scales."""
    step = math.log(scales_deg[1] / scales_deg[0])
    level = raw_log_scale * (1 / step) + (math.log(SCALE_UNIT_DEG / scales_deg[0]) / step + 0.5)
    nearest: Ints = np.minimum(np.maximum(level, 0), len(scales_deg) - 1).astype(np.intp)
    return nearest


class Table:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        columns, rows = grid.columns, grid.rows
        self._phases = _centres(360 / columns, _YAW_SCALES_DEG)
        self._pitches = _centres(180, _PITCH_SCALES_DEG)
        self._first_phase, self._first_pitch = (counts.cumsum() - counts for counts in (self._phases, self._pitches))
        self._all_pitches = int(self._pitches.sum())

        seen = self._blur_pitch(self._sharp())  # (yaws, pitches * rows)
        table = np.empty((self._phases.sum(), self._all_pitches, 2, columns, rows), np.uint8)
        cells = len(seen)
        edges_deg = np.arange(cells + 1) * 360 / cells
        for scale_deg, first, phases in zip(_YAW_SCALES_DEG, self._first_phase, self._phases, strict=True):
            centres_deg = ((np.arange(phases)[:, None] + 0.5) / phases - np.arange(columns)).ravel() * 360 / columns
            apart_deg = edges_deg - centres_deg[:, None] % 360
            mass = np.diff(sum(_logistic_cdf((apart_deg + 360 * lap) / scale_deg) for lap in range(-2, 3)))
            chance = (mass * 255 / mass.sum(1, keepdims=True)).astype(np.float32) @ seen
            chance += 0.5
            entries = chance.astype(np.uint8).reshape(phases, columns, -1, rows).transpose(0, 2, 1, 3)
            table[first : first + phases] = entries[:, :, None]
        self.nbytes = table.nbytes
        self._windows = sliding_window_view(table.ravel(), columns * rows)[::rows]

    def _sharp(self) -> Floats:
        """(source pitches, yaws, rows): whether the first column's tiles are seen from all round the sphere."""
        columns, rows, *fov_deg = self.grid
        phases = math.ceil(360 / columns / 1.5)
        yaw = (np.arange(phases) + 0.5) * 360 / columns / phases - 180
        pitch = (np.arange(_SOURCE_PITCHES) + 0.5) * 180 / _SOURCE_PITCHES - 90
        seen = in_view(np.stack(np.meshgrid(yaw, pitch), -1), columns, rows, fov_deg).reshape(-1, phases, rows, columns)
        # The first column from c columns to its right looks as column -c does from the first.
        turned = seen[..., -np.arange(columns)].transpose(0, 3, 1, 2)
        return turned.reshape(_SOURCE_PITCHES, -1, rows).astype(np.float32)

    def _blur_pitch(self, seen: Floats) -> Floats:
        centres_deg = np.concatenate([(np.arange(count) + 0.5) * 180 / count - 90 for count in self._pitches])
        edges_deg = np.r_[-np.inf, np.linspace(-90, 90, _SOURCE_PITCHES + 1)[1:-1], np.inf]
        scales_deg = _PITCH_SCALES_DEG.repeat(self._pitches)
        mass = np.diff(_logistic_cdf((edges_deg - centres_deg[:, None]) / scales_deg[:, None])).astype(np.float32)
        blurred: Floats = (mass @ seen.transpose(1, 0, 2)).reshape(seen.shape[1], -1)
        return blurred

    def chances(self, pose_deg: Floats, mixture: Floats, widening: Floats) -> Floats:
        """(n, steps, columns * rows), column by column, from the last poses and the decoder's raw mixtures.

        `widening`, (n,), is added to each row's log scales.
        """
        count, steps, width = mixture.shape
        columns, rows = self.grid[:2]
        logits, yaw, pitch, yaw_scale, pitch_scale = np.ascontiguousarray(
            mixture.reshape(count * steps, 5, -1).transpose(1, 2, 0)
        )  # each (components, n * steps)
        weight = np.exp(logits - logits.max(0))
        weight /= weight.sum(0) * 255
        widening = widening.repeat(steps)
        yaw_level = _level(yaw_scale + widening, _YAW_SCALES_DEG)
        pitch_level = _level(pitch_scale + widening, _PITCH_SCALES_DEG)

        laps = yaw * (OFFSET_UNIT_DEG / 360) + (pose_deg[:, 0] / 360 + 0.5).repeat(steps)
        across = np.minimum(laps - np.floor(laps), 1 - 1e-6) * columns
        column = np.floor(across)
        phase = ((across - column) * self._phases.take(yaw_level)).astype(np.intp) + self._first_phase.take(yaw_level)
        up = pitch * (OFFSET_UNIT_DEG / 180) + (pose_deg[:, 1] / 180 + 0.5).repeat(steps)
        height = (np.minimum(np.maximum(up, 0), 1 - 1e-6) * self._pitches.take(pitch_level)).astype(np.intp)
        entry = phase * self._all_pitches + height + self._first_pitch.take(pitch_level)
        start = entry * (2 * columns) + (columns - column).astype(np.intp)

        chances = np.empty((count * steps, columns * rows), np.float32)
        chunk = max(1, _CHUNK_BYTES // (chances[0].nbytes * (width // 5)))
        for first in range(0, len(chances), chunk):
            part = slice(first, first + chunk)
            np.einsum(
                "kst,ks->st", self._windows[start[:, part]].astype(np.float32), weight[:, part], out=chances[part]
            )
        return chances.reshape(count, steps, -1)


TABLES: Cache[Grid, Table] = Cache(Table, lambda table: table.nbytes, CACHE_BYTES)
"""Tables do not depend on the model, so they outlive a change of version."""
