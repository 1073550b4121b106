"""The recipe, from traces to a bundle."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import keras
import numpy as np

from tilehalo.errors import BundleError
from tilehalo.store.bundle import FORMAT_VERSION, Bundle, Training
from tilehalo.traces import Trace
from tilehalo_training import bundles, provenance
from tilehalo_training.calibrate import write_calibrated
from tilehalo_training.data.corpus import Parts, carve
from tilehalo_training.data.pointer import SOURCE as POINTER
from tilehalo_training.data.pointer import pointer_traces
from tilehalo_training.data.variety import PACES, at_pace
from tilehalo_training.data.windows import Windows
from tilehalo_training.density import refit_marginals
from tilehalo_training.export import export
from tilehalo_training.model.network import Network
from tilehalo_training.model.thesis import ThesisNetwork
from tilehalo_training.optimise import optimise
from tilehalo_training.presets import Preset

PARITY_WINDOWS = 16
FINE_TUNING = 0.25
"""A fit from a bundle takes this share of the learning rate and of the steps, so that it keeps what it knew."""


def new_network(preset: Preset) -> Network | ThesisNetwork:
    return Network(preset) if preset.design == "folded" else ThesisNetwork(preset)


def load_network(bundle: Bundle, preset: Preset | None = None) -> Network | ThesisNetwork:
    if bundle.manifest.format_version != FORMAT_VERSION:
        raise BundleError(f"bundle {bundle.path} is of format 1, whose network has no memory; fit `--from shipped`")
    network = new_network(preset or Preset.of(bundle.manifest.training))
    weights = list(bundles.unpack(bundle, bundles.WEIGHTS).values())
    if [array.shape for array in weights] != [tuple(variable.shape) for variable in network.weights]:
        raise BundleError(f"bundle {bundle.path}: {bundles.WEIGHTS} does not fit the network of its preset")
    network.set_weights(weights)
    return network


def _training_windows(traces: Sequence[Trace], preset: Preset, seed: int) -> Windows:
    heads = [*traces, *(at_pace(trace, pace) for pace in PACES if preset.augment for trace in traces)]
    pointed = pointer_traces(traces, seed) if preset.pointer_share else []
    viewers = heads if preset.audience_share else ()
    return Windows([*heads, *pointed], viewers, preset.skip_first, shares={POINTER: preset.pointer_share})


def _checkpoint(out: Path, parts: Parts, preset: Preset, seed: int, parent: Bundle | None) -> Path:
    """Named for all that decides the run, so that only the same command resumes from it."""
    run = hashlib.sha256(repr((preset, seed, parent and parent.manifest.name)).encode())
    run.update(provenance.fingerprints([*parts.fit, *parts.validation]).tobytes())
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    return out.with_name(f"{out.name}.{run.hexdigest()[:8]}.checkpoint")


def fit(
    traces: Sequence[Trace],
    out: Path,
    preset: Preset,
    seed: int = 0,
    parent: Bundle | None = None,
    checkpoint: Path | None = None,
) -> Bundle:
    """Train on `traces` and write the bundle `out`. With a `parent` of the same preset, start from its weights.

    A `checkpoint` that is given is kept, so that a later call can export and calibrate again with no training.
    """
    bundles.check_replaceable(out)

    # Hold out whole videos and viewers. Their audiences may be anyone; the fit's are from its own part.
    parts = carve(traces, seed, provenance.was_fitted(parent, traces) if parent else None)
    viewers = traces if preset.audience_share else ()
    windows = _training_windows(parts.fit, preset, seed)
    validation = Windows(parts.validation, viewers, preset.skip_first)

    # Minimise the distortion plus β times the rates.
    keras.utils.set_random_seed(seed)
    network, schedule = load_network(parent, preset) if parent else new_network(preset), preset
    if parent:
        steps = round(preset.steps * FINE_TUNING)
        schedule = replace(preset, learning_rate=preset.learning_rate * FINE_TUNING, steps=steps)
    resumed = checkpoint or _checkpoint(out, parts, preset, seed, parent)
    run = optimise(network, schedule, windows, validation, seed, resumed)
    if preset.refit_marginal and isinstance(network, Network):
        refit_marginals(network, parts.fit, seed)

    # From here on only the exported graphs are used, so what is calibrated and measured is what is served.
    graphs = export(network, windows.draw(np.random.default_rng(seed), PARITY_WINDOWS, PARITY_WINDOWS))
    files = {f"{name}.onnx": content for name, content in graphs.items()}
    files[bundles.WEIGHTS] = bundles.pack({f"weight_{i}": w for i, w in enumerate(network.get_weights())})
    files[bundles.SEEN] = provenance.seen_with(parts.fit, [*parts.validation, *parts.calibration], parent)
    training = Training(
        preset=asdict(preset),
        seed=seed,
        steps=run.best_step,
        data=bundles.sources(parts.fit),
        parent=parent.manifest.name if parent else None,
    )
    bundle = write_calibrated(out, files, training, parts.calibration, viewers)
    if checkpoint is None:
        resumed.unlink(missing_ok=True)
    return bundle
