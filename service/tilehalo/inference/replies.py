"""From a batch's forecast to the fields that its requests ask for, rounded so that they are short to write."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from tilehalo.geometry.sphere import Floats, wrap_deg
from tilehalo.inference.forecast import Forecast
from tilehalo.inference.graphs import Rows
from tilehalo.inference.model import Model
from tilehalo.inference.segments import add_tiles
from tilehalo.request.formats import NOTATIONS
from tilehalo.request.schema import PredictRequest
from tilehalo.timing import STEP_S

Reply = dict[str, Any]
"""Its lists of numbers are NumPy arrays."""


class Alike(NamedTuple):
    """Requests of one batch that ask for the same fields and the same number of samples."""

    version: str
    forecast: Forecast
    rows: Rows
    requests: Sequence[PredictRequest]


def _rounded(values: Floats, decimals: int) -> Floats:
    scale = 10.0**decimals
    rounded: Floats = np.rint(values * scale) / scale
    return rounded


def _for_clients(positions_deg: Floats, requests: Sequence[PredictRequest]) -> Floats:
    """The positions, (n, …, 2), of requests that share a format, in their own frames and that format."""
    offsets_deg = [math.fmod(request.yaw_offset_deg, 360) for request in requests]
    if any(offsets_deg):
        positions_deg = positions_deg.copy()
        positions_deg[..., 0] = wrap_deg((positions_deg[..., 0].T - np.array(offsets_deg, np.float32)).T)
    notation = NOTATIONS[requests[0].format]
    return _rounded(notation.write(positions_deg), notation.decimals)


def sample_variance(paths_deg: Floats) -> Floats:
    """Bell's estimator for (..., samples, FUTURE, 2) paths: the mean of the variances of yaw and of pitch."""
    variance: Floats = wrap_deg(paths_deg - paths_deg[..., :1, :, :]).var(-3).mean(-1)
    return variance


COLUMNS: dict[str, Callable[[Alike], Iterable[Any]]] = {
    "model": lambda a: repeat(a.version, len(a.requests)),
    "step_s": lambda a: repeat(STEP_S, len(a.requests)),
    "positions": lambda a: _for_clients(a.forecast.positions_deg[a.rows], a.requests),
    "aleatoric_variance": lambda a: _rounded(a.forecast.aleatoric[a.rows], 3),
    "epistemic_variance": lambda a: _rounded(a.forecast.epistemic(a.rows), 5),
    "rate": lambda a: [{"h": h, "c": c} for h, c in _rounded(a.forecast.rate[a.rows].astype(float), 3).tolist()],
    "confidence": lambda a: _rounded(a.forecast.confidence[a.rows].astype(float), 4).tolist(),
    "halo_deg": lambda a: _rounded(a.forecast.halo_deg[a.rows], 3),
    "audience": lambda a: a.forecast.audience[a.rows].tolist(),
}
"""How each plain field is written, for some rows at once."""
SAMPLED = ("trajectories", "sample_variance")


def write_replies(model: Model, version: str, requests: Sequence[PredictRequest], forecast: Forecast) -> list[Reply]:
    """For requests that share a format."""
    groups = defaultdict(list)
    for row, request in enumerate(requests):
        groups[request.samples, *(request.fields or ())].append(row)
    replies: list[Reply] = [{} for _ in requests]
    for (samples, *fields), rows in groups.items():
        wanted = fields or [*COLUMNS, *SAMPLED]
        alike = Alike(version, forecast, rows if len(groups) > 1 else slice(None), [requests[row] for row in rows])
        columns = {name: write(alike) for name, write in COLUMNS.items() if name in wanted}
        if samples and any(name in wanted for name in SAMPLED):
            paths_deg = forecast.paths_deg(rows, samples)
            sampled = _for_clients(paths_deg, alike.requests), _rounded(sample_variance(paths_deg), 5)
            columns |= {name: column for name, column in zip(SAMPLED, sampled, strict=True) if name in wanted}
        for row, values in zip(rows, zip(*columns.values(), strict=True), strict=False):
            replies[row] = dict(zip(columns, values, strict=True))
    add_tiles(model, requests, forecast, replies)
    return replies
