"""Running a served model over windows, beside what came true."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints, distance_deg
from tilehalo.inference.model import CHUNK, Forecast, Model
from tilehalo.timing import PAST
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
