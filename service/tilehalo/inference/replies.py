"""From a batch's forecast to the fields of its replies, rounded so that they are short to write."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilehalo.geometry.sphere import Floats, wrap_deg
from tilehalo.inference.model import Forecast, Model
from tilehalo.inference.segments import add_tiles
from tilehalo.request.formats import NOTATIONS
from tilehalo.request.schema import PredictRequest
from tilehalo.timing import STEP_S

Reply = dict[str, Any]
"""Its lists of numbers are NumPy arrays."""


def _rounded(values: Floats, decimals: int) -> Floats:
    scale = 10.0**decimals
    rounded: Floats = np.rint(values * scale) / scale
    return rounded


def _for_clients(positions_deg: Floats, requests: Sequence[PredictRequest]) -> Floats:
    """One path for each of some requests that share a format, in their own frames and that format."""
    offsets_deg = [math.fmod(request.yaw_offset_deg, 360) for request in requests]
    if any(offsets_deg):
        positions_deg = positions_deg.copy()
        positions_deg[..., 0] = wrap_deg(positions_deg[..., 0] - np.array(offsets_deg, np.float32)[:, None])
    notation = NOTATIONS[requests[0].format]
    return _rounded(notation.write(positions_deg), notation.decimals)


def write_replies(model: Model, version: str, requests: Sequence[PredictRequest], forecast: Forecast) -> list[Reply]:
    """For requests that share a format."""
    replies = [
        {
            "model": version,
            "step_s": STEP_S,
            "positions": positions,
            "aleatoric_variance": aleatoric,
            "epistemic_variance": epistemic,
            "rate": {"h": rate[0], "c": rate[1]},
            "confidence": confidence,
            "halo_deg": halo_deg,
            "audience": audience,
        }
        for positions, aleatoric, epistemic, rate, confidence, halo_deg, audience in zip(
            _for_clients(forecast.positions_deg, requests),
            _rounded(forecast.aleatoric, 3),
            _rounded(forecast.epistemic, 5),
            _rounded(forecast.rate.astype(float), 3).tolist(),
            _rounded(forecast.confidence.astype(float), 4).tolist(),
            _rounded(forecast.halo_deg, 3),
            forecast.audience.tolist(),
            strict=True,
        )
    ]
    add_tiles(model, requests, forecast, replies)
    sampled, trimmed = [], []
    for row, request in enumerate(requests):
        if request.samples:
            sampled.append(row)
        if request.fields is not None:
            trimmed.append((row, request.fields))
    if sampled:
        _add_samples(model, requests, forecast, sampled, replies)
    for row, fields in trimmed:
        reply, names = replies[row], [field.partition(".")[0] for field in fields]
        replies[row] = {name: reply[name] for name in names if name in reply}
    return replies


def sample_variance(paths_deg: Floats) -> Floats:
    """Bell's estimator for (..., samples, FUTURE, 2) paths: the mean of the variances of yaw and of pitch."""
    variance: Floats = wrap_deg(paths_deg - paths_deg[..., :1, :, :]).var(-3).mean(-1)
    return variance


def _add_samples(
    model: Model, requests: Sequence[PredictRequest], forecast: Forecast, rows: list[int], replies: list[Reply]
) -> None:
    counts = [requests[row].samples for row in rows]
    owners = np.repeat(rows, counts)
    paths_deg = model.sample(forecast, owners, np.array([draw for count in counts for draw in range(count)]))
    written = _for_clients(paths_deg, [requests[row] for row in owners.tolist()])
    first = 0
    for row, count in zip(rows, counts, strict=True):
        own = slice(first, first + count)
        replies[row]["trajectories"] = written[own]
        replies[row]["sample_variance"] = _rounded(sample_variance(paths_deg[own]), 5)
        first += count
