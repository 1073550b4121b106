"""From a network to its ONNX graphs, checked against TensorFlow."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from tilehalo.errors import BundleError
from tilehalo.geometry.sphere import Floats
from tilehalo.inference.graphs import Graph, Values, onnxruntime, session_options
from tilehalo.inference.signatures import CROWD, ROWS, SIGNATURES
from tilehalo.store.bundle import FORMAT_VERSION
from tilehalo.timing import FUTURE
from tilehalo_training.data.windows import Batch
from tilehalo_training.model.attention import SECONDS, SUMMARY
from tilehalo_training.model.latents import Densities, Posterior, rate
from tilehalo_training.model.network import Network
from tilehalo_training.model.thesis import ThesisNetwork

OPSET = 18
TOLERANCE = 1e-3
"""Of an output's largest value. Float rounding stays far below it, and a wrong operator far above."""
FORBIDDEN = {"Loop", "Scan", "If", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
"""Control flow is slow, and a random operator would give one request two answers."""


Function = Callable[..., tuple[tf.Tensor, ...]]
"""What a graph computes, from its inputs to its outputs in the order of its signature."""
GRAPHS = SIGNATURES[FORMAT_VERSION]


class Part(NamedTuple):
    function: Function
    constants: Mapping[str, Floats] = {}
    """More inputs, which go round the converter: it would hold dozens of copies, 18 GB for the thesis's marginals."""


def _served(network: Network) -> dict[str, Function]:
    def decoder(mean: tf.Tensor, _: tf.Tensor, pose_deg: tf.Tensor, summary: tf.Tensor, memory: tf.Tensor) -> Any:
        gist = network.decoder.gist(mean, pose_deg, memory, summary)
        return *network.decoder(gist, summary), gist

    return {
        "audience": lambda *inputs: (network.attention(*inputs),),
        "decoder": decoder,
        "sampler": lambda *inputs: (network.sampler(gist=inputs[-1]),),
        "ensemble": lambda *inputs: (network.ensemble(history_deg=inputs[0], mean=inputs[-1]),),
    }


def _thesis(network: ThesisNetwork) -> dict[str, Function]:
    """It has no audience, gist or epistemic variance, so those are zeros."""

    def zeros(rows: tf.Tensor, *shape: int) -> tf.Tensor:
        return tf.zeros((tf.shape(rows)[0], *shape))

    return {
        "audience": lambda history_deg, *_: (zeros(history_deg, SECONDS, SUMMARY),),
        "decoder": lambda mean, scale, pose_deg, *_: (
            *network.decode(Posterior(mean, scale), pose_deg),
            zeros(mean, 1),
        ),
        "sampler": lambda mean, scale, pose_deg, _: (network.paths(Posterior(mean, scale), pose_deg),),
        "ensemble": lambda history_deg, *_: (zeros(history_deg, FUTURE),),
    }


def parts(network: Network | ThesisNetwork) -> dict[str, Part]:
    """In the order in which they run."""
    factors, log_peaks = tf.nest.map_structure(np.asarray, Densities.of(network.marginals))

    def marginal(mean: tf.Tensor, scale: tf.Tensor, *factors: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return (rate(Posterior(mean, scale), None, network.marginals, Densities(list(factors), log_peaks)),)

    own = _served(network) if isinstance(network, Network) else _thesis(network)
    return {
        "encoder": Part(lambda *history: tuple(network.encoder(*history))),
        "marginal": Part(marginal, dict(zip(("factor_h", "factor_c"), factors, strict=True))),
        **{name: Part(function) for name, function in own.items()},
    }


def _convert(name: str, part: Part, values: Values) -> bytes:
    inputs, outputs = GRAPHS[name]
    shapes = {
        key: [named if named in (ROWS, CROWD) else size for named, size in zip(shape, values[key].shape, strict=True)]
        for key, shape in inputs.items()
    }
    signature = [
        tf.TensorSpec([size if isinstance(size, int) else None for size in shape], values[key].dtype, key)
        for key, shape in shapes.items()
    ]
    signature += [tf.TensorSpec(array.shape, tf.float32, key) for key, array in part.constants.items()]
    named = tf.function(lambda *values: dict(zip(outputs, part.function(*values), strict=True)))
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    model, _ = tf2onnx.convert.from_function(named, signature, opset=OPSET)
    if found := FORBIDDEN & {node.op_type for node in model.graph.node}:
        raise BundleError(f"{name}.onnx came out with the operators {', '.join(sorted(found))}")
    # The inputs are declared anew: the constants are none, and a preset that ignores one still takes it.
    del model.graph.input[:]
    for key, shape in shapes.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(values[key].dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(key, kind, shape))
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


def trained_values(graphs: dict[str, Part], batch: Batch) -> Values:
    """All that the graphs take and give, from TensorFlow."""
    values: Values = batch._asdict() | {"pose_deg": batch.history_deg[:, -1].copy()}
    values["length"] = batch.length[:, None].astype(np.float32)
    for name, (function, constants) in graphs.items():
        inputs, outputs = GRAPHS[name]
        given = function(*(tf.constant(values[key]) for key in inputs), *constants.values())
        values |= zip(outputs, map(np.asarray, given), strict=True)
    return values


def check_parity(graphs: dict[str, bytes], values: Values) -> None:
    """Refuse graphs that differ from `trained_values`. tf2onnx carries on after an error, so it must be asked."""
    for name, content in graphs.items():
        for key, ours in Graph(name, content, GRAPHS[name], "cpu", {})(values).items():
            theirs = values[key]
            if ours.shape != theirs.shape or not abs(ours - theirs).max() <= TOLERANCE * (1 + abs(theirs).max()):
                raise BundleError(f"{name}.onnx gives another {key} than TensorFlow does, so no bundle was written")


def export(network: Network | ThesisNetwork, batch: Batch) -> dict[str, bytes]:
    """The graphs by name. `batch`, with an audience in each row, is what they are checked on."""
    functions = parts(network)
    values = trained_values(functions, batch)
    graphs = {name: _convert(name, part, values) for name, part in functions.items()}
    check_parity(graphs, values)
    return graphs
