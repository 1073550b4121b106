"""Fitting a model's calibration on traces that its fit never saw. No weight changes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats
from tilehalo.inference.calibration import Calibrator, history_group
from tilehalo.inference.model import Model
from tilehalo.inference.network import open_network
from tilehalo.store.bundle import FORMAT_VERSION, Bundle, Training
from tilehalo.store.calibration import COVERAGES, GROUPS, HISTORY_GROUPS, PACE_STEP, Calibration
from tilehalo.timing import FUTURE
from tilehalo.traces import Trace
from tilehalo_training import bundles, provenance
from tilehalo_training.calibrate_tiles import calibrate_tiles
from tilehalo_training.data.corpus import long_enough
from tilehalo_training.data.variety import any_length, any_size
from tilehalo_training.data.windows import WHOLE, Windows
from tilehalo_training.evaluation.evaluate import headline
from tilehalo_training.evaluation.trial import Trial, run_trial
from tilehalo_training.presets import Preset

FLAGGED = 0.01
"""The share of real windows whose confidence is under 0.5."""
MEDIAN_ODDS = 99
"""The median real window has a confidence of 0.99."""
LEAST_MARGIN_NATS = 8.0
"""A pose or two look all alike. Without this, the least usual of them would be flagged for nothing."""
LEAST_GROUP = 100
"""A group with fewer windows has no 99th percentile to speak of, and takes everyone's."""


def _confidence(trial: Trial) -> dict[str, Any]:
    total, group = trial.forecast.rate.sum(1), history_group(trial.length)
    limits, scales = [], []
    for i in range(len(HISTORY_GROUPS)):
        own = total[group == i] if (group == i).sum() >= LEAST_GROUP else total
        median, high = np.quantile(own, [0.5, 1 - FLAGGED]).tolist()
        margin = max(high - median, LEAST_MARGIN_NATS)
        limits.append(median + margin)
        scales.append(margin / np.log(MEDIAN_ODDS))
    return {"rate_limit": np.round(limits, 3).tolist(), "rate_scale": np.round(scales, 3).tolist()}


def conformal_quantiles(scores: Floats) -> Floats:
    """For (n, COVERAGES, FUTURE) scores, the ⌈(n + 1) × coverage⌉-th smallest at each coverage and step."""
    ranks = np.minimum(np.ceil((len(scores) + 1) * COVERAGES).astype(int), len(scores)) - 1
    return np.stack([np.partition(scores[:, i], rank, axis=0)[rank] for i, rank in enumerate(ranks)])


def _quantiles(trial: Trial) -> dict[str, Any]:
    """Split conformal prediction within groups that overlap: each grouping in turn corrects what the others left."""
    forecast = trial.forecast
    # Rounding keeps the served positions off the truth by this much, even where they are exactly right.
    error = np.log(np.tan(np.radians(trial.error_deg.clip(0.01, 179.99)) / 2))
    scores = (error - forecast.centre - forecast.widening[:, None]) / forecast.spread
    left = np.repeat(scores[:, None].astype(np.float32), len(COVERAGES), 1)
    overall = conformal_quantiles(left)
    left -= overall
    tables = {name: np.zeros((count, len(COVERAGES), FUTURE)) for name, count in GROUPS.items()}
    tables["history"] += overall
    for _ in range(2):
        for name, group in reversed(list(zip(GROUPS, forecast.groups, strict=True))):
            for i in range(GROUPS[name]):
                if (own := group == i).sum() >= LEAST_GROUP:
                    correction = conformal_quantiles(left[own])
                    tables[name][i] += correction
                    left[own] -= correction
    return {name: table.round(3).tolist() for name, table in tables.items()}


def fit_calibration(model: Model, windows: Windows, preset: Preset) -> Calibration:
    """Calibrate `model` in place, on every length of history and size of audience."""
    rng = np.random.default_rng(0)
    count = min(preset.calibration_windows, 8 * len(windows))
    length = any_length(rng, count, WHOLE)
    audience = np.where(rng.random(count) < preset.audience_share, any_size(rng, count), 0)
    calibration = Calibration.neutral()
    model.calibrator = Calibrator(calibration)
    moments = windows.balanced(rng, count)
    trial = run_trial(model, windows, moments, length, audience)

    def update(**fitted: Any) -> None:
        nonlocal calibration
        calibration = Calibration(**calibration.model_dump() | fitted)
        model.calibrator = Calibrator(calibration)
        trial.forecast = model.calibrated(trial.forecast.values)

    centre = trial.forecast.centre
    update(**_confidence(trial), pace_edges=np.quantile(centre[:, PACE_STEP], [1 / 3, 2 / 3]).tolist())
    update(doubt_edge=float(np.quantile(trial.forecast.confidence, 0.1)))
    update(quantiles=_quantiles(trial), **calibrate_tiles(trial))
    if preset.learned_spread:  # otherwise the variance is the thesis's estimator, to be reported as it is
        weight = windows.cut(moments, 1).emphasis.astype(float)  # or restless sources alone would set the scale
        scale = weight @ np.square(trial.error_deg) / (2 * weight @ trial.forecast.aleatoric)
        update(variance_scale=scale.clip(1e-4).round(4).tolist())
    return calibration


def write_calibrated(
    out: Path,
    files: Mapping[str, bytes],
    training: Training,
    traces: Sequence[Trace],
    viewers: Sequence[Trace],
    format_version: int = FORMAT_VERSION,
) -> Bundle:
    """Calibrate the graphs among `files` on `traces`, whose audiences are `viewers`, and write the bundle."""
    preset = Preset.of(training)
    graphs = {name.removesuffix(".onnx"): content for name, content in files.items()}
    model = Model(open_network(format_version, graphs, preset.dropout), Calibration.neutral())
    calibration = fit_calibration(model, Windows(traces, viewers, preset.skip_first), preset)
    return bundles.write_bundle(
        out,
        files,
        format_version=format_version,
        uses_audience=preset.audience_share > 0,
        dropout=preset.dropout,
        training=training,
        calibration=calibration,
        calibration_data=bundles.sources(traces),
        figures=headline(model, traces, preset.calibration_windows // 10),
    )


def calibrate(bundle: Bundle, traces: Sequence[Trace], out: Path) -> Bundle:
    """A copy of the bundle, calibrated on those of `traces` that it was not fitted on."""
    bundles.check_replaceable(out)
    traces = long_enough(traces)
    fitted = provenance.was_fitted(bundle, traces)
    if fitted.all():
        raise TraceError("the bundle was fitted on every one of these traces, and would look better on them than it is")
    strangers = [trace for trace, known in zip(traces, fitted, strict=True) if not known]
    files = bundle.files | {bundles.SEEN: provenance.seen_with([], strangers, bundle)}
    return write_calibrated(out, files, bundle.manifest.training, strangers, traces, bundle.manifest.format_version)
