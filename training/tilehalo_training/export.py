"""From a network to its ONNX graphs, checked against TensorFlow."""

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from tilehalo.errors import BundleError
from tilehalo.geometry.sphere import Floats
from tilehalo.inference.graphs import SIGNATURES, Graph, onnxruntime, session_options
from tilehalo_training.data.windows import Batch
from tilehalo_training.model.attention import SECONDS, SUMMARY
from tilehalo_training.model.decoder import HIDDEN
from tilehalo_training.model.latents import Densities, Posterior
from tilehalo_training.model.network import Network

DROPOUT_DRAWS = 8
OPSET = 18
TOLERANCE = 1e-3
"""Of an output's largest value. Float rounding stays far below it, and a wrong operator far above."""
FORBIDDEN = {"Loop", "Scan", "If", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
"""Control flow is slow, and a random operator would give one request two answers."""


class Part(NamedTuple):
    """What a graph computes. `function` takes the inputs of `SIGNATURES`, then the values of `constants`."""

    function: Callable[..., tuple[tf.Tensor, ...]]
    constants: dict[str, Floats]
    """Arrays that go round the converter, which would hold dozens of copies: 18 GB for the thesis's marginals."""


def parts(network: Network) -> dict[str, Part]:
    factors, log_peaks = tf.nest.map_structure(np.asarray, Densities.of(network.marginals))

    def marginal(mean: tf.Tensor, scale: tf.Tensor, *factors: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return (network.rate(Posterior(mean, scale), None, Densities(list(factors), log_peaks)),)

    def decoder(mean: tf.Tensor, scale: tf.Tensor, *rest: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(network.decoder(Posterior(mean, scale), *rest))

    return {
        "encoder": Part(lambda *history: tuple(network.encoder(*history)), {}),
        "marginal": Part(marginal, dict(zip(("factor_h", "factor_c"), factors, strict=True))),
        "audience": Part(lambda *inputs: (network.summarise(*inputs),), {}),
        "decoder": Part(decoder, {}),
    }


def _convert(name: str, part: Part, sizes: dict[str, int | None]) -> bytes:
    inputs, outputs = SIGNATURES[name]
    signature = [
        tf.TensorSpec([sizes.get(str(size), size) for size in shape], tf.int8 if key == "looks" else tf.float32, key)
        for key, shape in (inputs | {key: array.shape for key, array in part.constants.items()}).items()
    ]
    named = tf.function(lambda *values: dict(zip(outputs, part.function(*values), strict=True)))
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    model, _ = tf2onnx.convert.from_function(named, signature, opset=OPSET)
    if found := FORBIDDEN & {node.op_type for node in model.graph.node}:
        raise BundleError(f"{name}.onnx came out with the operators {', '.join(sorted(found))}")
    # The inputs are declared anew: the constants are none, and a preset that ignores one still takes it.
    del model.graph.input[:]
    for spec in signature[: len(inputs)]:
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype.as_numpy_dtype))
        shape = ["n" if size is None else size for size in spec.shape.as_list()]
        model.graph.input.append(onnx.helper.make_tensor_value_info(spec.name, kind, shape))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, key) for key, array in part.constants.items())
    return _simplify(model.SerializeToString())


def _simplify(content: bytes) -> bytes:
    """Fold constants and fuse operators once, here. The basic level keeps to standard ONNX, for any device."""
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with TemporaryDirectory() as folder:
        path = Path(folder) / "graph.onnx"
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return path.read_bytes()


def check_parity(network: Network, graphs: dict[str, bytes], batch: Batch) -> None:
    """Refuse graphs that differ from the network on a batch. tf2onnx carries on after an error, so it must be asked."""
    rng = np.random.default_rng(0)
    values: dict[str, Any] = {
        "history_deg": batch.history_deg,
        "length": batch.length[:, None].astype(np.float32),
        "looks": batch.looks,
        "pose_deg": batch.history_deg[:, -1].copy(),
        "noise": rng.standard_normal((len(batch.length), 2, network.encoder.size), np.float32),
        "masks": rng.integers(2, size=(DROPOUT_DRAWS, HIDDEN)).astype(np.float32),
    }
    for name, (function, constants) in parts(network).items():
        inputs, outputs = SIGNATURES[name]
        exported = Graph(name, graphs[name], "cpu", {})(**{key: values[key] for key in inputs})
        trained = function(*(tf.constant(values[key]) for key in inputs), *constants.values())
        for key, ours, theirs in zip(outputs, exported, map(np.asarray, trained), strict=True):
            if ours.shape != theirs.shape or not abs(ours - theirs).max() <= TOLERANCE * (1 + abs(theirs).max()):
                raise BundleError(f"{name}.onnx gives another {key} than TensorFlow does, so no bundle was written")
            values[key] = theirs


def export(network: Network, batch: Batch) -> dict[str, bytes]:
    """The graphs by name. `batch`, with an audience in each row, is what they are checked on."""
    sizes = {
        "n": None,
        "latent": network.encoder.size,
        "seconds": SECONDS,
        "summary": SUMMARY,
        "draws": DROPOUT_DRAWS,
        "hidden": HIDDEN,
    }
    graphs = {name: _convert(name, part, sizes) for name, part in parts(network).items()}
    check_parity(network, graphs, batch)
    return graphs
