"""Whether unfamiliar motion lands on familiar latents, which is the thesis's untested guess (5.1.1)."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances

from tilehalo.geometry.sphere import Floats
from tilehalo_training.evaluation.faults import auroc
from tilehalo_training.presets import Preset
from tilehalo_training.study import synthetic
from tilehalo_training.study.detection import Encoding, detect, encode
from tilehalo_training.study.lab import OTHER, Figures, Lab

SHIFTS = {"hard": "10 points", "simple": "sigma 1"}
"""The synthetic cases of the thesis's figures 4.11 and 4.12."""
ABLATIONS = {
    "no kinematics": {"kinematics": False},
    "no refit": {"refit_marginal": False},
    "neither": {"kinematics": False, "refit_marginal": False},
}
NEIGHBOURS = 15
PLOTTED = 300
"""The most windows of each side in a scatter plot."""


def separability(familiar: Floats, strange: Floats) -> float:
    """The AUROC of a vote among nearest latents, (traces, windows, …), that is told which side each neighbour is on.

    It is 0.5 where the encoder has collapsed the two sides, and then no marginal could tell them apart.
    Voters come from other traces, since a trace's own windows overlap.
    """
    sides = [side.reshape(*side.shape[:2], -1) for side in (familiar, strange)]
    voters, asked = ([side[half::2].reshape(-1, side.shape[2]) for side in sides] for half in (0, 1))
    is_strange = np.arange(sum(map(len, voters))) >= len(voters[0])
    nearest = (pairwise_distances(side, np.concatenate(voters)).argsort(1)[:, :NEIGHBOURS] for side in asked)
    return auroc(*(is_strange[rows].mean(1) for rows in nearest))


def _scores(familiar: Encoding, strange: Encoding) -> Figures:
    return {"auroc": detect(familiar, strange), "separability": separability(familiar.latents, strange.latents)}


def _picture(familiar: Encoding, strange: Encoding, seed: int) -> Figures:
    """The c latents by t-SNE, as in the thesis, and both rates. Each array holds familiar windows, then strange."""
    count = min(PLOTTED, *(side.rate[..., 0].size for side in (familiar, strange)))

    def spaced(values: Floats) -> Floats:
        rows = values.reshape(-1, values.shape[-1])
        return rows.take(np.linspace(0, len(rows) - 1, count).astype(int), 0)

    latents = np.concatenate([spaced(side.latents[:, :, 1]) for side in (familiar, strange)])
    plane = TSNE(perplexity=min(30, count), max_iter=500, random_state=seed).fit_transform(latents)
    rates = np.stack([spaced(side.rate) for side in (familiar, strange)])
    return _scores(familiar, strange) | {"tsne": plane.reshape(2, count, 2), "rate": rates}


def measure(lab: Lab) -> Figures:
    size = lab.size

    def real(preset: Preset) -> tuple[Encoding, Encoding]:
        model = lab.model(preset)
        return encode(lab, model, lab.sets["test"]), encode(lab, model, lab.sets[OTHER])

    def variant(preset: Preset) -> Figures:
        return _scores(*real(preset)) | {"error_rad": np.radians(lab.trial(preset).error_deg.mean())}

    presets = {"thesis": size.thesis, "served": size.served}
    pictures = {"other data set": {name: _picture(*real(preset), lab.seed) for name, preset in presets.items()}}
    for name, shift in SHIFTS.items():
        familiar, strange = synthetic.fresh(lab, name), synthetic.fresh(lab, name, shift)
        pictures[f"{name}, {shift}"] = {
            label: _picture(encode(lab, model, familiar), encode(lab, model, strange), lab.seed)
            for label, model in synthetic.models(lab, name).items()
        }
    ablations = {name: replace(size.short, **changes) for name, changes in ABLATIONS.items()}  # type: ignore[arg-type]
    return {
        "ablation": {name: variant(preset) for name, preset in ({"whole": size.short} | ablations).items()},
        "beta": {
            name: {f"{beta:g}": variant(replace(preset, beta=beta)) for beta in sorted({preset.beta, *size.betas})}
            for name, preset in {"narrow": size.narrow, "short": size.short}.items()
        },
        "pictures": pictures,
    }


def draw(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(12, 11)
    grid = figure.add_gridspec(len(figures["pictures"]) + 1, 4)
    for row, (case, models) in enumerate(figures["pictures"].items()):
        for i, (name, own) in enumerate(models.items()):
            plane, rates = (figure.add_subplot(grid[row, 2 * i + j]) for j in (0, 1))
            for side, label in enumerate(("familiar", "strange")):
                for axes, points in ((plane, own["tsne"]), (rates, own["rate"])):
                    axes.plot(*np.transpose(points[side]), ".", markersize=4, alpha=0.6, label=label)
            plane.set(title=f"{name}: t-SNE of c", ylabel="" if i else case, xticks=[], yticks=[])
            rates.set(title=f"{name}: rates", xlabel="h, nats", ylabel="c, nats")
            if np.ptp(own["rate"]) > 1_000:  # a few far rates would squeeze the rest into a dot
                rates.set(xscale="asinh", yscale="asinh")
    figure.axes[0].legend(fontsize=8, markerscale=2)
    sweep, ablation = figure.add_subplot(grid[-1, :2]), figure.add_subplot(grid[-1, 2:])
    lines = [(sweep, name, list(map(float, own)), own) for name, own in figures["beta"].items()]
    for axes, name, x, own in [*lines, (ablation, "short", list(figures["ablation"]), figures["ablation"])]:
        rate = [each["auroc"]["window"]["h+c"]["high"] for each in own.values()]
        (line,) = axes.plot(x, rate, "o-", label=f"{name}: rate")
        vote = [each["separability"] for each in own.values()]
        axes.plot(x, vote, "x:", color=line.get_color(), label=f"{name}: vote of latents")
        axes.legend(fontsize=8)
    sweep.set(title="A sweep of β, on the other data set", xlabel="β", xscale="log", ylabel="AUROC", ylim=(0, 1))
    ablation.set(title="The ablation, on the other data set", ylim=(0, 1))
