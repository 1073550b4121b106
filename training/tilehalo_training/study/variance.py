"""Whether the predicted variance follows the error: Bell (2021), 4.4."""

import numpy as np
from matplotlib.figure import Figure

from tilehalo.geometry.sphere import Floats, Ints, distance_deg
from tilehalo.timing import FUTURE, STEP_S
from tilehalo_training.evaluation.evaluate import ratio, settled, spearman, uncertainty_figures
from tilehalo_training.evaluation.trial import Trial
from tilehalo_training.study.lab import Figures, Lab

LAST_GOOD_STEP = 16
"""The thesis's variance stops following the error after this step."""
LARGEST = 0.01
"""The share of windows whose variance counts as very large."""
PACES = 5


def correlations(variance: Floats, error: Floats) -> Figures:
    x, y = (values.ravel() - values.mean(dtype=float) for values in (variance, error))
    return {"pearson": ratio(x @ y, np.sqrt((x @ x) * (y @ y)), 0.0), "spearman": spearman(x, y)}


def _by_pace(trial: Trial) -> Figures:
    """The thesis found its largest variances among slow viewers, whose errors are the smallest."""
    variance, error = trial.forecast.aleatoric.mean(1), trial.error_deg.mean(1)
    speed = distance_deg(trial.history_deg[:, -5:-1], trial.history_deg[:, -4:]).mean(1) / STEP_S
    paces = [rows for rows in np.array_split(np.argsort(speed), PACES) if len(rows)]
    largest = np.argsort(-variance)[: max(1, round(LARGEST * len(variance)))]
    return {
        "speed_deg_s": [speed[rows].mean() for rows in paces],
        "variance_over_mean": [ratio(variance[rows].mean(), variance.mean()) for rows in paces],
        "error_over_mean": [ratio(error[rows].mean(), error.mean()) for rows in paces],
        "speed_at_largest_variances_deg_s": speed[largest].mean(),
        "mean_speed_deg_s": speed.mean(),
    }


def _figures(trial: Trial, videos: list[str], trace: Ints) -> Figures:
    """`trace` is each window's index into `videos`."""
    variance, error = trial.forecast.aleatoric, trial.error_deg
    curve = np.stack([variance.mean(0), error.mean(0)])
    within = np.array([spearman(variance[:, step], error[:, step]) for step in range(FUTURE)])
    by_video = {}
    for video in sorted({videos[i] for i in trace}):
        # As in the thesis's table 4.1, a point is one viewer at one step, averaged over that viewer's windows.
        viewers = [trace == i for i in np.unique(trace) if videos[i] == video]
        by_video[video] = correlations(*(np.stack([v[own].mean(0) for own in viewers]) for v in (variance, error)))
    return {
        "curve": correlations(*curve) | {"variance_deg2": curve[0], "error_deg": curve[1]},
        "curve_late": correlations(*curve[:, LAST_GOOD_STEP:]),
        "by_video": by_video,
        "within_step": {
            "mean": within.mean(),
            "early": within[:LAST_GOOD_STEP].mean(),
            "late": within[LAST_GOOD_STEP:].mean(),
            "by_step": within,
        },
        "variance_scale": uncertainty_figures(trial)["variance_scale"],
        "by_pace": _by_pace(trial),
    }


def measure(lab: Lab) -> Figures:
    windows = settled(lab.sets["test"])
    trace, _ = windows.locate(windows.spaced(lab.size.windows))
    videos = [each.video for each in windows.traces]
    return {name: _figures(lab.trial(preset), videos, trace) for name, preset in lab.size.compared.items()}


def draw(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(12, 3.6)
    curve, within, pace = figure.subplots(1, 3)
    for name, own in figures.items():
        variance = np.array(own["curve"]["variance_deg2"])
        curve.plot(own["curve"]["error_deg"], variance / variance.max(), ".-", label=name)
        within.plot(np.arange(1, FUTURE + 1), own["within_step"]["by_step"])
        pace.plot(own["by_pace"]["speed_deg_s"], own["by_pace"]["variance_over_mean"], "o-")
    within.axvline(LAST_GOOD_STEP, color="grey", linestyle=":")
    curve.set(title="Averaged for each step", xlabel="error, degrees", ylabel="variance over its largest")
    within.set(title="Within each step", xlabel="step", ylabel="Spearman of variance and error")
    pace.set(title="By fifths of speed", xlabel="degrees a second", ylabel="variance over its mean")
    curve.legend()
