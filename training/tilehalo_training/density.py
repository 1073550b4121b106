"""Refitting the marginals by likelihood. At a small β the loss barely trains them, and the rate needs them right."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from tilehalo.geometry.sphere import Floats
from tilehalo.timing import PAST
from tilehalo.traces import Trace
from tilehalo_training.data.pointer import SNAPS_DEG, pointer_traces
from tilehalo_training.data.variety import any_length
from tilehalo_training.data.windows import Windows
from tilehalo_training.model.network import Network

WINDOWS_PER_COMPONENT = 1_500
POINTERS = {"drags": 0.37, "keys": 0.17, "snaps": 0.13}
SMOOTHED = {"steady": 0.06, "steady with snaps": 0.08}
"""Each made-up kind of motion's share of the marginal's weight, and of its components. Real motion has the rest.

They are all ordinary, and data sets lack them.
"""
MOST_POINTER_TRACES = 2_000
DEGREES = (0, 1, 3, 4, 5, 6)
SENSOR_NOISE_DEG = (1e-3, 0.01)
LEARNED_BLUR = 10.0
"""How much wider than their own spread the marginal is along the learned dimensions.

Those grow with speed and collapse what does not help to predict. At full weight they drown the
kinematic dimensions, and a slower audience than the training data's looks more familiar than it.
"""


def steady(history_deg: Floats, rng: np.random.Generator) -> Floats:
    """Real histories as a filtered tracker would give them: polynomial fits, down to a head at rest."""
    path = np.unwrap(history_deg, period=360, axis=1)
    degree = rng.choice(DEGREES, len(path))
    for each in DEGREES:
        basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, PAST), each)
        path[degree == each] = basis @ np.linalg.pinv(basis) @ path[degree == each]
    level = rng.random(len(path)) < 0.5
    path[level, :, 1] = path[level, -1:, 1]
    least, most = np.log(SENSOR_NOISE_DEG)
    noise_deg = np.exp(rng.uniform(least, most, (len(path), 1, 1)))
    return np.asarray(path + noise_deg * rng.standard_normal(path.shape))


def _snaps(rng: np.random.Generator, count: int) -> Floats:
    """(count, PAST): the yaw that one snap turn adds to each history, and a second to some."""
    size_deg = rng.choice(SNAPS_DEG, (count, 1)) * rng.choice([-1, 1], (count, 1))
    first, second = rng.integers(1, PAST, (count, 1)), rng.integers(1, 4 * PAST, (count, 1))
    return np.asarray(size_deg * (np.arange(PAST) >= first) + size_deg * (np.arange(PAST) >= second))


def _mixture(points: Floats, components: int, seed: int) -> GaussianMixture:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the last rounds move the rate by little
        return GaussianMixture(components, max_iter=40, reg_covar=1, random_state=seed).fit(points)


class Kind(NamedTuple):
    """A kind of motion, which gets components of its own."""

    weight: float
    components: int
    mean: Floats
    scale: Floats


def _kinds(network: Network, traces: Sequence[Trace], seed: int) -> list[Kind]:
    """Real motion comes first."""
    rng, total = np.random.default_rng(seed), network.preset.marginal_components
    shares = SMOOTHED | (POINTERS if network.preset.pointer_share else {})
    counts = {name: max(1, round(total * share)) for name, share in shares.items()}
    shares, counts["real"] = {"real": 1 - sum(shares.values())} | shares, total - sum(counts.values())
    few, kinds = traces[:: -(-len(traces) // MOST_POINTER_TRACES)], []
    for name, share in shares.items():
        windows = Windows(pointer_traces(few, seed, [name]) if name in POINTERS else traces)
        count = WINDOWS_PER_COMPONENT * counts[name]
        batch = windows.cut(windows.balanced(rng, count), any_length(rng, count, PAST).clip(max=PAST))
        history_deg, length = batch.history_deg, batch.length
        if name in SMOOTHED:
            history_deg, length = steady(history_deg, rng), np.full(count, PAST)
        if name == "steady with snaps":
            history_deg[..., 0] += _snaps(rng, count)
        posterior = network.encoder(tf.constant(history_deg, tf.float32), tf.constant(length[:, None], tf.float32))
        kinds.append(Kind(share, counts[name], *(part.numpy().astype(float) for part in posterior)))
    return kinds


def refit_marginals(network: Network, traces: Sequence[Trace], seed: int) -> None:
    kinds = _kinds(network, traces, seed)

    # The likelihood of draws around each mean is that of the means with the draws' variance added to every
    # component. In units of that spread, this is scikit-learn's `reg_covar`, and needs no draws.
    unit = np.sqrt(np.square(kinds[0].scale).mean(0))
    if network.preset.kinematics:
        learned = np.s_[..., : network.preset.latent_size]
        unit[learned] = np.hypot(unit[learned], LEARNED_BLUR * kinds[0].mean[learned].std(0))
    for i, marginal in enumerate(network.marginals):
        mixtures = [_mixture(kind.mean[:, i] / unit[i], kind.components, seed) for kind in kinds]
        marginal.assign(
            np.concatenate([mixture.weights_ * kind.weight for mixture, kind in zip(mixtures, kinds, strict=True)]),
            np.concatenate([mixture.means_ for mixture in mixtures]) * unit[i],
            np.concatenate([mixture.precisions_cholesky_ for mixture in mixtures]) / unit[i, :, None],
        )
