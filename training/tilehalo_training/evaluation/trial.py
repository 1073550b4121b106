"""Running a served model over windows, beside what came true."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints, distance_deg
from tilehalo.inference.forecast import Forecast
from tilehalo.inference.model import CHUNK, Model
from tilehalo_training.data.windows import WHOLE, Windows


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

    def halo_deg(self, coverage: float) -> Floats:
        """The halo had another coverage been asked for."""
        return self.forecast.halo_for(np.full(len(self.length), coverage, np.float32))


def run_trial(
    model: Model,
    windows: Windows,
    moments: Ints,
    length: int | Ints = WHOLE,
    audience: int | Ints = 0,
    coverage: float = 0.9,
) -> Trial:
    """Predict at some moments, each from at most `length` poses and `audience` earlier viewers."""
    rng = np.random.default_rng(0)
    lengths, sizes = (np.broadcast_to(each, len(moments)) for each in (length, audience))
    parts, futures_deg = [], []
    for first in range(0, len(moments), CHUNK):
        part = slice(first, first + CHUNK)
        batch, watched = windows.cut(moments[part], lengths[part]), np.flatnonzero(sizes[part])
        looks = windows.looks(moments[part][watched], rng, sizes[part][watched]) if len(watched) else None
        parts.append(model.forecast(batch.past, np.full(len(batch.length), coverage), watched.tolist(), looks).values)
        futures_deg.append(batch.future_deg)
    forecast = model.calibrated({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    return Trial(
        model, forecast.values["history_deg"], forecast.length, np.concatenate(futures_deg), forecast, coverage
    )
