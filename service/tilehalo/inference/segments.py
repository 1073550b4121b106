"""The `tiles` field of a batch's replies."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tilehalo.geometry.projections import Layout
from tilehalo.geometry.sphere import Floats
from tilehalo.geometry.visibility import Measure, View, is_ready, prepare
from tilehalo.inference.forecast import Forecast
from tilehalo.inference.halo import tile_halos
from tilehalo.inference.model import Model
from tilehalo.inference.outlook import Ask, Outlook, outlooks
from tilehalo.request.schema import PredictRequest

MEASURES: dict[str, Measure] = {"tiles": "touch", "tiles.halo": "touch", "tiles.share": "share"}
MANY_TILES = 512
"""Past this many, shares are written with five decimals, not four."""

Written = dict[str, Any]


def _fields(request: PredictRequest) -> Sequence[str]:
    return request.fields or ("tiles",)


def _views(request: PredictRequest) -> tuple[View, ...]:
    """The tables that the request's fields need."""
    if (tiles := request.tiles) is None:
        return ()
    width_deg, height_deg = tiles.fov_deg
    return _views_for(tiles.layout, width_deg, height_deg, *_fields(request))


@lru_cache(maxsize=4096)
def _views_for(layout: Layout, width_deg: float, height_deg: float, *fields: str) -> tuple[View, ...]:
    measures = {MEASURES[field] for field in fields if field in MEASURES}
    return tuple(View(measure, layout, width_deg, height_deg) for measure in sorted(measures))


def preparation(request: PredictRequest) -> Callable[[], object] | None:
    """Slow work that this request's tiles still need, for a server to run in a thread first."""
    missing = [view for view in _views(request) if not is_ready(view)]
    return partial(prepare, *missing) if missing else None


def add_tiles(model: Model, requests: Sequence[PredictRequest], forecast: Forecast, replies: list[Written]) -> None:
    alike = defaultdict(list)
    for row, request in enumerate(requests):
        if (tiles := request.tiles) is not None and (views := _views(request)):
            spans = tiles.spans
            replies[row]["tiles"] = [{"start_s": span.start_s, "end_s": span.end_s} for span in spans]
            if spans[-1].partial:
                replies[row]["tiles"][-1]["partial"] = True
            for view in views:
                # By the segments' length too, since each is padded to the longest.
                alike[view.measure, view.layout, tiles.segment_s // 1].append(Ask(view, row, spans))
    for (measure, *_), asks in alike.items():
        for outlook in outlooks(forecast, asks):
            if measure == "share":
                _add_shares(model, outlook, replies)
            else:
                _add_halos(model, outlook, requests, replies)


def rounded_shares(shares: Floats) -> Floats:
    """Short decimals that sum to 1. The running totals are rounded, so that errors never pile up."""
    units = 10_000 if shares.shape[1] <= MANY_TILES else 100_000
    totals = shares.cumsum(1, dtype=float)
    totals *= units / totals[:, -1:]
    np.rint(totals, out=totals)
    totals[:, 1:] -= totals[:, :-1]
    rounded: Floats = totals / units
    return rounded


def _add_shares(model: Model, outlook: Outlook, replies: list[Written]) -> None:
    shares = iter(rounded_shares(outlook.shares(model.calibrator.tiles.share_widening)))
    for ask in outlook.asks:
        for segment in replies[ask.row]["tiles"]:
            segment["share"] = next(shares)


def _add_halos(model: Model, outlook: Outlook, requests: Sequence[PredictRequest], replies: list[Written]) -> None:
    calibrator, asks = model.calibrator.tiles, outlook.asks
    coverage = np.array([requests[ask.row].coverage for ask in asks], np.float32).repeat(outlook.counts)
    halos = tile_halos(outlook.best_chances(calibrator.probed), outlook.steps, coverage, calibrator)
    results = zip(halos.probability, halos.order, halos.size.tolist(), strict=True)
    for ask in asks:
        whole = "tiles" in _fields(requests[ask.row])
        for segment, (probability, order, size) in zip(replies[ask.row]["tiles"], results, strict=False):
            segment["halo"] = order[:size]
            if whole:
                segment["probability"] = probability
