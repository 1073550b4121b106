"""Kendall and Gal's (2017) regression tables and plots, for the head's position."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from tilehalo.geometry.sphere import Floats
from tilehalo.timing import FUTURE
from tilehalo_training.evaluation.evaluate import spearman
from tilehalo_training.evaluation.trial import Trial
from tilehalo_training.study.lab import OTHER, Figures, Lab

KEPT = np.linspace(0.1, 1, 10)
PROMISED = np.linspace(0.05, 0.95, 19)


def kept_mean(loss: Floats, uncertainty: Floats) -> Floats:
    """The mean of a (windows, steps) loss over each share in `KEPT` of the surest windows.

    Each step is ranked apart, or dropping the later steps would look like knowing one's errors.
    """
    ranked = np.take_along_axis(loss, uncertainty.argsort(0, kind="stable"), 0)
    return np.array([ranked[: max(1, round(share * len(loss)))].mean() for share in KEPT])


def gaussian_coverage(error_deg: Floats, variance: Floats) -> Floats:
    """How often the truth is inside the circle that holds each share in `PROMISED` of a round Gaussian."""
    return np.array([(np.square(error_deg) <= -2 * np.log1p(-share) * variance).mean() for share in PROMISED])


def _aleatoric(trial: Trial) -> Floats:
    """As the network gives it. The calibration's scale would hide what the loss alone has learnt."""
    return np.asarray(trial.forecast.values["aleatoric"])


def _total(trial: Trial) -> Floats:
    return _aleatoric(trial) + trial.forecast.epistemic()


def _errors(trial: Trial) -> Figures:
    return {"error_deg": trial.error_deg.mean(), "rms_deg": np.sqrt(np.square(trial.error_deg).mean())}


def _quality(trial: Trial, variance: Floats) -> Figures:
    error = trial.error_deg
    coverage = gaussian_coverage(error, variance)
    return _errors(trial) | {
        "spearman_by_step": np.mean([spearman(variance[:, step], error[:, step]) for step in range(FUTURE)]),
        "calibration_error": abs(coverage - PROMISED).mean(),
        "coverage": coverage,
        "rms_kept_deg": np.sqrt(kept_mean(np.square(error), variance)),
    }


def measure(lab: Lab) -> Figures:
    # The ensemble does not move the position, so one fit gives a row with its variance and a row without.
    short = lab.size.short
    plain, whole = lab.trial(replace(short, learned_spread=False)), lab.trial(short)
    totalled = {"both": short, "attenuated": replace(short, attenuated=True)} | lab.size.compared
    models = {
        "none": _errors(plain),
        "aleatoric": _quality(whole, _aleatoric(whole)),
        "epistemic": _quality(plain, plain.forecast.epistemic()),
    }
    for name, preset in totalled.items():
        trial = lab.trial(preset)
        models[name] = _quality(trial, _total(trial))
    # Every share trains equally long and keeps its last weights, or less data would also mean less training.
    steady = replace(short, steps=lab.size.share_steps, passes=lab.size.share_steps, checks=1)
    data: Figures = {"test": {}, OTHER: {}}
    for on, rows in data.items():
        for share in lab.size.shares:
            trial = lab.trial(steady, on, share)
            rows[f"{share:g}"] = _errors(trial) | {
                "aleatoric_deg2": _aleatoric(trial).mean(),
                "epistemic_deg2": trial.forecast.epistemic().mean(),
            }
    return {"models": models, "data": data}


def draw(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(12, 3.8)
    precision, calibration, data = figure.subplots(1, 3)
    for name, own in figures["models"].items():
        if "coverage" in own:
            precision.plot(KEPT, own["rms_kept_deg"], label=name)
            calibration.plot(PROMISED, own["coverage"])
    calibration.plot([0, 1], [0, 1], "k--", linewidth=0.8)
    for (on, rows), style in zip(figures["data"].items(), ("o-", "x:"), strict=True):
        for i, kind in enumerate(("aleatoric", "epistemic")):
            values = [row[f"{kind}_deg2"] for row in rows.values()]
            data.semilogy(list(rows), values, style, color=f"C{i}", label=f"{kind}, {on}")
    precision.set(title="Precision against uncertainty", xlabel="share kept, surest first", ylabel="RMS, degrees")
    calibration.set(title="Calibration as a Gaussian", xlabel="promised", ylabel="real")
    data.set(title="Variance against data", xlabel="share of the training traces", ylabel="deg²")
    precision.legend(fontsize=8)
    data.legend(fontsize=8)
