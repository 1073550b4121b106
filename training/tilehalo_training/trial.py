"""Running a served model over windows, beside what came true."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tilehalo.inference.halo import TileHalos, best_chances, tile_halos
from tilehalo.inference.model import CHUNK, Forecast, Model
from tilehalo.sphere import Floats, Ints, distance_deg
from tilehalo.tiles import Span, in_view
from tilehalo.timing import PAST
from tilehalo.visibility import Grid
from tilehalo_training.data.windows import Windows


@dataclass
class Trial:
    model: Model
    history_deg: Floats
    length: Ints
    future_deg: Floats
    forecast: Forecast
    coverage: float

    @cached_property
    def error_deg(self) -> Floats:
        return distance_deg(self.forecast.positions_deg, self.future_deg)

    @cached_property
    def still_error_deg(self) -> Floats:
        """The error of predicting that the head stays where it is."""
        return distance_deg(self.history_deg[:, -1:], self.future_deg)

    @property
    def groups(self) -> tuple[Ints, ...]:
        forecast = self.forecast
        return self.model.calibrator.groups(self.length, forecast.audience, forecast.centre, forecast.confidence)

    def halo_deg(self, coverage: float) -> Floats:
        """The halo had another coverage been asked for."""
        forecast, asked = self.forecast, np.full(len(self.length), coverage, np.float32)
        centre = forecast.centre + forecast.widening[:, None]
        return self.model.calibrator.halo_deg(self.groups, centre, forecast.spread, asked)

    def seen_tiles(self, rows: Ints, grid: Grid, spans: tuple[Span, ...]) -> NDArray[np.bool_]:
        """(rows, segments, tiles): in view at some step of the segment."""
        seen = in_view(self.future_deg[rows], grid.columns, grid.rows, grid[2:])
        return np.stack([seen[:, span.first : span.last].any(1) for span in spans], 1)

    def best_chances(self, rows: Ints, grid: Grid, spans: tuple[Span, ...]) -> Floats:
        """(rows * segments, tiles), before calibration."""
        parts = np.array_split(rows, -(-len(rows) // CHUNK))
        return np.concatenate([best_chances(self.forecast, part, grid, [spans] * len(part)) for part in parts])

    def tile_halos(self, rows: Ints, grid: Grid, spans: tuple[Span, ...]) -> TileHalos:
        steps = np.tile([span.last - span.first for span in spans], len(rows))
        coverage = np.full(len(steps), self.coverage)
        return tile_halos(self.best_chances(rows, grid, spans), steps, coverage, self.model.calibrator)


def _join(parts: list[Forecast]) -> Forecast:
    return Forecast(*(np.concatenate([getattr(part, name) for part in parts]) for name in Forecast.__slots__))


def run_trial(
    model: Model,
    windows: Windows,
    moments: Ints,
    length: int | Ints = PAST,
    audience: int | Ints = 0,
    coverage: float = 0.9,
) -> Trial:
    """Predict at some moments, each from at most `length` poses and `audience` earlier viewers."""
    batch, rng = windows.cut(moments, length), np.random.default_rng(0)
    sizes = np.broadcast_to(audience, len(moments))
    parts = []
    for first in range(0, len(moments), CHUNK):
        part = slice(first, first + CHUNK)
        watched = np.flatnonzero(sizes[part])
        looks = windows.looks(moments[part][watched], rng, sizes[part][watched]) if len(watched) else None
        asked = np.full(len(moments[part]), coverage)
        parts.append(model.forecast(batch.history_deg[part], batch.length[part], asked, watched.tolist(), looks))
    return Trial(model, batch.history_deg, batch.length, batch.future_deg, _join(parts), coverage)
