"""Gradient descent with early stopping, and checkpoints that an interrupted run resumes from."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from rich.console import Console
from rich.progress import Progress

from tilehalo.errors import TilehaloError
from tilehalo.files import replacing
from tilehalo.geometry.sphere import Floats
from tilehalo_training.data.windows import Batch, Windows
from tilehalo_training.model.thesis import ThesisNetwork
from tilehalo_training.presets import Preset

VALIDATION_BATCHES = 32
LEAST_STEPS = 200

Descent = Callable[[Batch, tf.Tensor], None]


@dataclass
class Run:
    step: int = 0
    best_loss: float = float("inf")
    best_step: int = 0


def tensors(batch: Batch) -> Batch:
    """The batch as the network takes it."""
    return Batch(*map(tf.constant, batch._replace(length=batch.length[:, None].astype(np.float32))))


def _optimiser(network: keras.Layer, preset: Preset, steps: int) -> keras.Optimizer:
    rate = preset.learning_rate
    warm_up = steps // 30
    schedule = keras.optimizers.schedules.CosineDecay(
        rate / 20, steps - warm_up, alpha=0.01, warmup_target=rate, warmup_steps=warm_up
    )
    optimiser = keras.optimizers.Adam(schedule, weight_decay=preset.weight_decay or None, global_clipnorm=2.0)
    optimiser.exclude_from_weight_decay(
        [v for marginal in network.marginals for v in marginal.weights], ["bias", "log_"]
    )
    return optimiser


def _descent(
    loss: Callable[..., tuple[tf.Tensor, tf.Tensor]], variables: list[keras.Variable], optimiser: keras.Optimizer
) -> Descent:
    def descend(batch: Batch, seed: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            mean = tf.reduce_mean(loss(batch, seed)[0])
        gradients = tape.gradient(mean, [variable.value for variable in variables], unconnected_gradients="zero")
        optimiser.apply(gradients, variables)

    traced: Descent = tf.function(descend)
    return traced


def _cycle(network: keras.Layer, optimiser: keras.Optimizer) -> list[Descent]:
    """The steps to take in turn.

    The thesis's marginals have 14 times the weights of the rest of its network, and would take most of the time. So
    its rate is counted in one step of 14, at 14 times its weight, which over a cycle is the same loss.
    """
    variables = network.trainable_variables
    if not isinstance(network, ThesisNetwork):
        return [_descent(network.loss, variables, optimiser)]
    rest = [*network.encoder.trainable_variables, *network.decoder.trainable_variables]
    in_rest = network.encoder.count_params() + network.decoder.count_params()
    every = max(1, round(sum(marginal.count_params() for marginal in network.marginals) / in_rest))
    rated = _descent(partial(network.loss, rate_weight=every), variables, optimiser)
    return [rated] + [_descent(partial(network.loss, rate_weight=0), rest, optimiser)] * (every - 1)


def _save(checkpoint: Path, run: Run, best: list[Floats], state: list[keras.Variable]) -> None:
    """`state` is what only an unfinished run needs, and three quarters of the file."""
    arrays = {f"best_{i}": w for i, w in enumerate(best)} | {f"state_{i}": v for i, v in enumerate(state)}
    with replacing(checkpoint) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, run=json.dumps(asdict(run)), **arrays)


def _load(checkpoint: Path, state: list[keras.Variable]) -> tuple[Run, list[Floats]]:
    """Restore `state`, where it was saved, and give the run so far with its best weights."""
    with np.load(checkpoint) as saved:
        if "state_0" in saved:
            for i, variable in enumerate(state):
                variable.assign(saved[f"state_{i}"])
        return Run(**json.loads(saved["run"].item())), [saved[name] for name in saved if name.startswith("best_")]


def optimise(
    network: keras.Layer, preset: Preset, fit: Windows, validation: Windows, seed: int, checkpoint: Path
) -> Run:
    """Train `network` in place, and leave it with the weights that validated best.

    It needs `marginals`, and a `loss(batch, seed)` that gives each window's loss and its error in radians.
    """
    steps = min(preset.steps, max(LEAST_STEPS, round(preset.passes * len(fit) / preset.batch_size)))
    between = -(-steps // preset.checks)
    watched = round(preset.batch_size * preset.audience_share)
    optimiser = _optimiser(network, preset, steps)
    optimiser.build(network.trainable_variables)
    cycle = _cycle(network, optimiser)

    validate = tf.function(lambda batch: network.loss(batch, None))
    rng = np.random.default_rng(seed)
    count = min(VALIDATION_BATCHES, -(-len(validation) // preset.batch_size))
    held_out = [tensors(validation.draw(rng, preset.batch_size, watched, augment=False)) for _ in range(count)]

    def unfinished(run: Run) -> bool:
        return run.step < steps and run.step - run.best_step < preset.patience * between

    state = [*network.weights, *optimiser.variables]
    run, best = _load(checkpoint, state) if checkpoint.exists() else (Run(), network.get_weights())
    with Progress(console=Console(stderr=True)) as progress:
        bar = progress.add_task(f"Fitting {preset.name}", total=steps, completed=run.step)
        while unfinished(run):
            for step in range(run.step, min(run.step + between, steps)):
                # Each step has a seed of its own, so a resumed run repeats an unbroken one.
                rng = np.random.default_rng([seed, step])
                batch = fit.draw(rng, preset.batch_size, watched, preset.augment)
                cycle[step % len(cycle)](tensors(batch), tf.constant(rng.integers(2**30, size=2), tf.int32))
                progress.advance(bar)
            run.step = step + 1
            loss, error_rad = np.mean([validate(batch) for batch in held_out], axis=(0, 2)).tolist()
            progress.console.print(f"step {run.step}/{steps}: validation loss {loss:.4f}, error {error_rad:.4f} rad")
            if not np.isfinite(loss):
                raise TilehaloError(f"the loss is not finite at step {run.step}; try another --seed")
            if loss < run.best_loss:
                run.best_loss, run.best_step, best = loss, run.step, network.get_weights()
            _save(checkpoint, run, best, state if unfinished(run) else [])
    network.set_weights(best)
    return run
