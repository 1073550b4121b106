"""Error by step, and the best of a few sampled paths."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from tilehalo.geometry.sphere import Floats, distance_deg
from tilehalo_training.evaluation.evaluate import ratio
from tilehalo_training.evaluation.report import AHEAD_S
from tilehalo_training.evaluation.trial import Trial
from tilehalo_training.presets import Preset
from tilehalo_training.study.lab import Figures, Lab

DRAWS = (1, 2, 5)
THINNING = {"folded": 1, "stepwise": 13}
"""Paths are made for one window in this many. In the thesis's design they cost ten times a prediction."""
STILL = "holding still"


def best_of(error: Floats, draws: int) -> Floats:
    """From (windows, draws, FUTURE), each window's whole path of least mean error among the first `draws`."""
    return np.asarray(error[np.arange(len(error)), error[:, :draws].mean(2).argmin(1)])


def _summary(error_deg: Floats, still_deg: Floats) -> Figures:
    return {
        "error_rad": np.radians(error_deg.mean()),
        "error_ratio": ratio(error_deg.mean(), still_deg.mean()),
        "by_step_rad": np.radians(error_deg.mean(0)),
    }


def _samples(trial: Trial, preset: Preset) -> Figures:
    rows = np.arange(0, len(trial.length), THINNING[preset.design])
    error = distance_deg(trial.forecast.paths_deg(rows.tolist(), max(DRAWS)), trial.future_deg[rows, None])
    errors = {"mean": trial.error_deg[rows]} | {f"best of {draws}": best_of(error, draws) for draws in DRAWS}
    return {name: _summary(own, trial.still_error_deg[rows]) for name, own in errors.items()}


def measure(lab: Lab) -> Figures:
    presets = lab.size.compared | {"deterministic": replace(lab.size.narrow, stochastic=False)}
    trials = {name: lab.trial(preset) for name, preset in presets.items()}
    still = trials["served"].still_error_deg
    models = {STILL: _summary(still, still)}
    for name, trial in trials.items():
        # A model can match holding still by predicting badly, or by predicting no move at all. This tells which.
        moved_deg = distance_deg(trial.forecast.positions_deg[:, -1], trial.forecast.pose_deg).mean()
        models[name] = _summary(trial.error_deg, still) | {"predicted_move_deg": moved_deg}
    samples = {name: _samples(trials[name], preset) for name, preset in lab.size.compared.items()}
    return {"windows": len(still), "models": models, "samples": samples}


def draw(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(12, 3.6)
    error, relative, samples = figure.subplots(1, 3)
    still = np.array(figures["models"][STILL]["by_step_rad"]).clip(1e-9)
    for name, own in figures["models"].items():
        style = "k--" if name == STILL else "-"
        error.plot(AHEAD_S, own["by_step_rad"], style, label=name)
        relative.plot(AHEAD_S, own["by_step_rad"] / still, style)
    for name, own in figures["samples"].items():
        samples.plot(list(own), [each["error_rad"] for each in own.values()], "o-", label=name)
    error.set(title="Error by step", xlabel="seconds ahead", ylabel="radians")
    relative.set(title="Over holding still's", xlabel="seconds ahead")
    samples.set(title="Sampled paths", ylabel="radians")
    error.legend()
    samples.legend()
