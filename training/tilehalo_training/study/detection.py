"""How well the rates tell unfamiliar traces from familiar ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from tilehalo.geometry.sphere import Floats
from tilehalo.inference.model import CHUNK, Model
from tilehalo.timing import PAST
from tilehalo.traces import Trace
from tilehalo_training.evaluation.evaluate import settled
from tilehalo_training.evaluation.faults import auroc
from tilehalo_training.study.lab import Figures, Lab

RATES = {"h": (1, 0), "c": (0, 1), "h+c": (1, 1)}


class Encoding(NamedTuple):
    latents: Floats
    """(traces, windows, 2, size): the means of h and c."""
    rate: Floats
    """(traces, windows, 2)"""


def encode(lab: Lab, model: Model, traces: Sequence[Trace]) -> Encoding:
    """The same number of evenly spaced windows from each trace, so that a long trace's mean rate is no steadier."""
    windows, count = settled(lab.pick(traces, lab.size.traces)), lab.size.windows_per_trace
    _, first, sizes = np.unique(windows.locate(np.arange(len(windows)))[0], return_index=True, return_counts=True)
    batch = windows.cut(np.linspace(first, first + sizes - 1, count, axis=1).astype(int).ravel(), PAST)
    histories = {"history_deg": batch.history_deg, "length": batch.length[:, None].astype(np.float32)}
    graphs, parts = model.network.graphs, []
    for start in range(0, len(batch.length), CHUNK):  # the decoder, which is half of the cost, has no part in this
        posterior = graphs["encoder"](histories, slice(start, start + CHUNK))
        parts.append((posterior["mean"], graphs["marginal"](posterior)["rate"]))
    latents, rate = map(np.concatenate, zip(*parts, strict=True))
    return Encoding(latents.reshape(len(first), count, 2, -1), rate.reshape(len(first), count, 2))


def tails(familiar: Floats, strange: Floats) -> Figures:
    """The AUROC when a high rate is the alarm, when a low one is, and when a rate far out in either tail is."""
    known = np.sort(familiar, axis=None)

    def remoteness(rate: Floats) -> Floats:
        return np.asarray(abs(known.searchsorted(rate) + known.searchsorted(rate, "right") - len(known)))

    high = auroc(familiar, strange)
    return {"high": high, "low": 1 - high, "either": auroc(remoteness(familiar), remoteness(strange))}


def detect(familiar: Encoding, strange: Encoding) -> Figures:
    """AUROCs by unit, rate and tail. The thesis scores whole traces; a server has one window."""
    units = {"trace": (familiar.rate.mean(1), strange.rate.mean(1)), "window": (familiar.rate, strange.rate)}
    return {
        unit: {name: tails(ours @ weights, theirs @ weights) for name, weights in RATES.items()}
        for unit, (ours, theirs) in units.items()
    }


def draw_cases(axes: Axes, title: str, models: Mapping[str, Figures], rate: str) -> None:
    """Each model's AUROC over its cases, for whole traces."""
    for i, (name, cases) in enumerate(models.items()):
        for tail, style in (("high", "o-"), ("either", "x:")):
            values = [case["trace"][rate][tail] for case in cases.values()]
            axes.plot(list(cases), values, style, color=f"C{i}", label=f"{name}, {tail}")
    axes.axhline(0.5, color="grey", linewidth=0.8)
    axes.set(title=f"{title}: {rate}", ylabel="AUROC", ylim=(-0.03, 1.03))
    axes.tick_params("x", rotation=30, labelsize=8)
