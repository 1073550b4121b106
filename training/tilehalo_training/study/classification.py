"""Kendall and Gal's (2017) classification tables and plots, for the cell that the head will be in."""

from dataclasses import replace
from functools import cache

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from scipy.special import entr
from sklearn.metrics import jaccard_score

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.timing import FUTURE, PAST
from tilehalo_training.data.corpus import carve
from tilehalo_training.data.windows import Batch, Windows
from tilehalo_training.evaluation.evaluate import settled
from tilehalo_training.optimise import optimise, tensors
from tilehalo_training.presets import Preset
from tilehalo_training.study.cells import CELLS, CellNetwork, true_cells
from tilehalo_training.study.lab import OTHER, Figures, Lab
from tilehalo_training.study.regression import KEPT, kept_mean

DROPOUT_DRAWS = 8
BINS = 10


def variants(preset: Preset) -> dict[str, Preset]:
    """The four rows of their tables, by the uncertainty that is modelled."""
    return {
        "none": replace(preset, learned_spread=False, dropout=0),
        "aleatoric": replace(preset, dropout=0),
        "epistemic": replace(preset, learned_spread=False),
        "both": preset,
    }


def _fit(lab: Lab, preset: Preset, share: float) -> CellNetwork:
    """The checkpoint stays, so a second run finds the fit finished and only loads its weights."""
    preset, traces = replace(preset, name="cells"), lab.train(share)
    parts, checkpoint = carve(traces, lab.seed), lab.checkpoint(preset, traces, (__name__, _fit.__name__))
    checkpoint.parent.mkdir(exist_ok=True)
    keras.utils.set_random_seed(lab.seed)
    network = CellNetwork(preset)
    validation = Windows([*parts.validation, *parts.calibration])
    optimise(network, preset, Windows(parts.fit), validation, lab.seed, checkpoint)
    return network


def hit_figures(truth: Ints, guess: Ints) -> Figures:
    iou = jaccard_score(truth.ravel(), guess.ravel(), average="macro")
    return {"accuracy": (truth == guess).mean(), "iou": iou}


def reliability(chances: Floats, truth: Ints) -> Figures:
    """Every cell's chance against how often it came true, in bins of chance."""
    came_true, chances = np.eye(CELLS)[truth].ravel(), chances.ravel()
    bins = np.minimum(chances * BINS, BINS - 1).astype(int)
    count, promised, real = (np.bincount(bins, weights, BINS) for weights in (None, chances, came_true))
    met = count > 0
    return {
        # Over the predictions and not the cells, most of which are rightly given next to nothing.
        "calibration_error": abs(promised - real).sum() / truth.size,
        "promised": promised[met] / count[met],
        "real": real[met] / count[met],
    }


def _figures(network: CellNetwork, batch: Batch, seed: int) -> Figures:
    draws = [network.predict(batch.history_deg, batch.length, tf.constant([seed, 2 * i])) for i in range(DROPOUT_DRAWS)]
    logits, log_chances = np.array(draws, float).swapaxes(0, 1)  # each (draws, windows, SECONDS, CELLS)
    drawn, truth = np.exp(log_chances), true_cells(batch.history_deg, batch.future_deg).numpy()
    chances = drawn.mean(0)
    guess = chances.argmax(2)
    return {
        **hit_figures(truth, guess),
        "nll": -np.log(np.take_along_axis(chances, truth[..., None], 2)).mean(),
        "aleatoric_entropy": entr(drawn).sum(3).mean(),
        "epistemic_logit_variance": logits.var(0, ddof=1).mean(),
        "accuracy_kept": kept_mean(guess == truth, entr(chances).sum(2)),
        **reliability(chances, truth),
    }


def measure(lab: Lab) -> Figures:
    windows = {on: settled(lab.sets[on]) for on in ("test", OTHER)}
    batches = {on: tensors(own.cut(own.spaced(lab.size.windows), PAST)) for on, own in windows.items()}
    fitted = cache(lambda preset, share: _fit(lab, preset, share))
    history, future = batches["test"].history_deg, batches["test"].future_deg
    still = true_cells(history, tf.repeat(history[:, -1:], FUTURE, 1))
    return {
        "holding still": hit_figures(true_cells(history, future).numpy(), still.numpy()),
        "models": {
            name: _figures(fitted(preset, 1), batches["test"], lab.seed)
            for name, preset in variants(lab.size.short).items()
        },
        "data": {
            on: {f"{share:g}": _figures(fitted(lab.size.short, share), batch, lab.seed) for share in lab.size.shares}
            for on, batch in batches.items()
        },
    }


def draw(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(8, 3.6)
    precision, calibration = figure.subplots(1, 2)
    for name, own in figures["models"].items():
        precision.plot(KEPT, own["accuracy_kept"], label=name)
        calibration.plot(own["promised"], own["real"], ".-")
    calibration.plot([0, 1], [0, 1], "k--", linewidth=0.8)
    precision.set(title="Precision against entropy", xlabel="share kept, surest first", ylabel="accuracy")
    calibration.set(title="Calibration", xlabel="a cell's chance", ylabel="how often it came true")
    precision.legend()
