"""A bundle's figures on traces, beside holding still."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from tilehalo.geometry.sphere import Floats, distance_deg
from tilehalo.inference.model import Model
from tilehalo.store.blocks import MEMBERS
from tilehalo.timing import FUTURE, PAST, STEP_S
from tilehalo.traces import Trace
from tilehalo_training.data.corpus import group
from tilehalo_training.data.pointer import pointer_traces
from tilehalo_training.data.windows import Windows
from tilehalo_training.evaluation.faults import epistemic_figures
from tilehalo_training.evaluation.tiles import TileOutcome
from tilehalo_training.evaluation.trial import Trial, run_trial

SHORT_HISTORIES = (5, PAST)
POINTER_TRACES = 500

Figures = dict[str, float]


def spearman(a: Floats, b: Floats) -> float:
    """The rank correlation, or 0 where one side never varies."""
    x, y = (ranks - ranks.mean() for ranks in (rankdata(a), rankdata(b)))
    return ratio(x @ y, np.sqrt((x @ x) * (y @ y)), 0.0)


def ratio(top: float, bottom: float, undefined: float = 1.0) -> float:
    """Traces that never move, or a single window, would otherwise divide by zero."""
    return float(top / bottom) if bottom else undefined


def cap_area(radius_deg: Floats) -> Floats:
    """The share of the sphere within a radius."""
    return np.asarray(np.sin(np.radians(radius_deg, dtype=float) / 2) ** 2)


def error_figures(trial: Trial) -> Figures:
    error, still = trial.error_deg, trial.still_error_deg
    return {
        "windows": len(error),
        "error_deg": float(error.mean()),
        "still_error_deg": float(still.mean()),
        "error_ratio": ratio(error.mean(), still.mean()),
        "halo_coverage": float((error <= trial.forecast.halo_deg).mean()),
    }


def uncertainty_figures(trial: Trial) -> Figures:
    forecast, error = trial.forecast, trial.error_deg
    inside = error <= forecast.halo_deg
    by_pace = np.argsort(distance_deg(trial.history_deg[:, -5:-1], trial.history_deg[:, -4:]).mean(1))
    thirds = [inside[rows].mean() for rows in np.array_split(by_pace, 3) if len(rows)]
    ring_deg = np.quantile(trial.still_error_deg, inside.mean(), axis=0)
    areas = zip(cap_area(forecast.halo_deg).mean(0), cap_area(ring_deg), strict=True)
    by_step = [spearman(forecast.aleatoric[:, step], error[:, step]) for step in range(FUTURE)]
    return {
        "halo_gap_worst_step": float(abs(inside.mean(0) - trial.coverage).max()),
        "halo_gap_worst_pace": float(abs(np.array(thirds) - trial.coverage).max()),
        "halo_coverage_least_confident": float(inside[np.argsort(forecast.confidence)[: -(-len(error) // 10)]].mean()),
        "halo_area_ratio": float(np.mean([ratio(halo, ring) for halo, ring in areas])),
        "variance_spearman": spearman(forecast.aleatoric.ravel(), error.ravel()),
        "variance_spearman_by_step": float(np.mean(by_step)),
        "variance_scale": ratio(2 * forecast.aleatoric.mean(), np.square(error).mean()),
        "flagged": float((forecast.confidence < 0.5).mean()),
    }


def settled(traces: Sequence[Trace], viewers: Sequence[Trace] = ()) -> Windows:
    """The windows that have 6 s of history, or all of them where no trace is that long."""
    long = any(len(trace.angles_deg) >= PAST + FUTURE for trace in traces)
    return Windows(traces, viewers, PAST - 1 if long else 0)


def headline(model: Model, traces: Sequence[Trace], most: int, coverage: float = 0.9) -> dict[str, Figures]:
    """Error and coverage by source."""
    windows = {name: settled(own) for name, own in group(traces, lambda trace: trace.source).items()}
    return {name: error_figures(run_trial(model, w, w.spaced(most), coverage=coverage)) for name, w in windows.items()}


@dataclass
class Evaluation:
    trial: Trial
    tiles: TileOutcome
    figures: Figures


def evaluate(
    model: Model, traces: Sequence[Trace], viewers: Sequence[Trace] = (), most: int = 6525, coverage: float = 0.9
) -> Evaluation:
    """On at most `most` evenly spaced windows. `viewers` are the audience, for the figures that use one."""
    windows = settled(traces, viewers)
    moments = windows.spaced(most)
    trial = run_trial(model, windows, moments, coverage=coverage)
    tiles = TileOutcome.of(trial)
    figures = error_figures(trial) | uncertainty_figures(trial) | tiles.figures()
    others = {f"history_{n}": run_trial(model, windows, moments, n, coverage=coverage) for n in SHORT_HISTORIES}
    # Only traces that begin with the video show a viewer looking round a new scene.
    if openings := [trace for trace in traces if abs(trace.start) * STEP_S <= 1]:
        opening = Windows(openings, last=PAST - 2)
        others["first_6s"] = run_trial(model, opening, opening.spaced(most), coverage=coverage)
    if viewers:
        others["audience"] = run_trial(model, windows, moments, audience=MEMBERS, coverage=coverage)
    pointed = settled(pointer_traces(traces[:: -(-len(traces) // POINTER_TRACES)]))
    others["pointer"] = run_trial(model, pointed, pointed.spaced(most), coverage=coverage)
    pointer_figures = uncertainty_figures(others["pointer"])
    figures |= {f"{figure}_pointer": pointer_figures[figure] for figure in ("flagged", "halo_area_ratio")}
    for name, other in others.items():
        measured = error_figures(other)
        figures |= {f"{figure}_{name}": measured[figure] for figure in ("error_ratio", "halo_coverage")}
    return Evaluation(trial, tiles, figures | epistemic_figures(model, trial.history_deg))


def as_rows(figures: Mapping[str, Figures]) -> list[list[str]]:
    """A table with a header, a column for each source and a row for each figure."""
    rows = [["figure", *figures]]
    for name in dict.fromkeys(name for own in figures.values() for name in own):
        decimals = 0 if name == "windows" else 3
        rows.append([name, *(f"{own[name]:.{decimals}f}" if name in own else "" for own in figures.values())])
    return rows
