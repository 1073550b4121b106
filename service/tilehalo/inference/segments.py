"""The `tiles` field of a batch's replies."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilehalo.geometry.tiles import segments
from tilehalo.geometry.visibility import TABLES, Grid
from tilehalo.inference.halo import best_chances, tile_halos
from tilehalo.inference.model import Forecast, Model
from tilehalo.request.schema import PredictRequest, Tiles

_TILES_AT_ONCE = 1 << 13


def grid_of(tiles: Tiles) -> Grid:
    """The viewport counts to the nearest degree, so that players that differ by less share a table."""
    return Grid(tiles.columns, tiles.rows, round(tiles.fov_deg[0]), round(tiles.fov_deg[1]))


def wants_tiles(request: PredictRequest) -> bool:
    fields = request.fields
    return request.tiles is not None and (fields is None or "tiles" in fields or "tiles.halo" in fields)


def preparation(request: PredictRequest) -> Callable[[], object] | None:
    """Slow work that this request's tiles still need, for a server to run in a thread first."""
    if request.tiles is None or not wants_tiles(request) or (grid := grid_of(request.tiles)) in TABLES:
        return None
    return lambda: TABLES[grid]


def add_tiles(
    model: Model, requests: Sequence[PredictRequest], forecast: Forecast, replies: list[dict[str, Any]]
) -> None:
    grids = defaultdict(list)
    for row, request in enumerate(requests):
        if request.tiles is not None and wants_tiles(request):
            grids[grid_of(request.tiles)].append((row, request.tiles))
    for grid, rows in grids.items():
        at_once = _TILES_AT_ONCE // (grid.columns * grid.rows)
        for first in range(0, len(rows), at_once):
            _add_tiles(model, requests, forecast, grid, rows[first : first + at_once], replies)


def _add_tiles(
    model: Model,
    requests: Sequence[PredictRequest],
    forecast: Forecast,
    grid: Grid,
    asked: list[tuple[int, Tiles]],
    replies: list[dict[str, Any]],
) -> None:
    rows = [row for row, _ in asked]
    spans = [segments(tiles.segment_s, tiles.start_s) for _, tiles in asked]
    steps = np.array([span.last - span.first for own in spans for span in own])
    coverage = np.array([requests[row].coverage for row, own in zip(rows, spans, strict=True) for _ in own])
    halos = tile_halos(best_chances(forecast, np.array(rows), grid, spans), steps, coverage, model.calibrator.tiles)
    results = zip(halos.probability, halos.order, halos.size.tolist(), strict=True)
    for row, own in zip(rows, spans, strict=True):
        fields = requests[row].fields
        whole = fields is None or "tiles" in fields
        written = replies[row]["tiles"] = []
        for span, (probability, order, count) in zip(own, results, strict=False):
            segment: dict[str, Any] = {"start_s": span.start_s, "end_s": span.end_s, "halo": order[:count]}
            if whole:
                segment["probability"] = probability
            if span.partial:
                segment["partial"] = True
            written.append(segment)
