"""Whether the epistemic variance rises for motion that no training trace holds. None of these is ever trained on."""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from tilehalo.geometry.sphere import Floats, wrap_deg
from tilehalo.inference.model import Model
from tilehalo.request.history import on_the_clock
from tilehalo.timing import PAST

MOST_WINDOWS = 500
_STEP = np.arange(PAST)[:, None]

FAULTS: dict[str, Callable[[Floats, np.random.Generator], Floats]] = {
    "jitter": lambda poses, rng: poses + rng.normal(0, 5, poses.shape),
    "spin": lambda poses, rng: poses + _STEP * rng.uniform(25, 45, (len(poses), 1, 1)) * [1, 0],
    "jump": lambda poses, rng: poses + (_STEP >= PAST - 5) * rng.uniform(90, 180, (len(poses), 1, 1)) * [1, 0],
    "dropouts": lambda poses, _: poses * (_STEP % 6 != 2),
    "shaking": lambda poses, _: poses + _STEP % 2 * [15, 0],
    "shuffled": lambda poses, rng: rng.permutation(poses, axis=1),
    "random_walk": lambda poses, rng: poses[:, :1] + rng.normal(0, 12, poses.shape).cumsum(1),
    "at_a_pole": lambda poses, _: poses * [1, 0.1] + [0, 85],
    "fast": lambda poses, _: np.unwrap(poses, period=360, axis=1) * [5, 1],
    "coarse": lambda poses, _: np.round(poses / 30) * 30,
    "swapped_axes": lambda poses, _: poses[..., ::-1],
}
"""Each spoils real histories, (n, PAST, 2) degrees."""


def auroc(familiar: Floats, strange: Floats) -> float:
    """The chance that a strange score is above a familiar one, with a tie as half."""
    ranks = rankdata(np.concatenate([strange.ravel(), familiar.ravel()]))[: strange.size]
    return float((ranks.mean() - (strange.size + 1) / 2) / familiar.size)


def _epistemic(model: Model, poses_deg: Floats) -> Floats:
    angles_deg = np.stack([wrap_deg(poses_deg[..., 0]), poses_deg[..., 1].clip(-90, 90)], -1).reshape(-1, 2)
    past = on_the_clock(angles_deg, np.full(len(poses_deg), PAST))
    return np.asarray(model.forecast(past, np.full(len(poses_deg), 0.9)).epistemic().mean(1))


def epistemic_figures(model: Model, history_deg: Floats) -> dict[str, float]:
    """For each fault, how well the mean epistemic variance tells real histories from the same ones spoilt."""
    poses_deg, rng = history_deg[:: -(-len(history_deg) // MOST_WINDOWS)], np.random.default_rng(0)
    real = _epistemic(model, poses_deg)
    spoilt = {name: _epistemic(model, fault(poses_deg, rng)) for name, fault in FAULTS.items()}
    return {f"epistemic_auroc_{name}": auroc(real, variance) for name, variance in spoilt.items()}
