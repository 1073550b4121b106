"""The ONNX graphs: their signatures, which every preset shares, and sessions that run them."""

import io
import os
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any, Literal

from numpy.typing import NDArray

from tilehalo.errors import BundleError
from tilehalo.inference.looks import STEPS
from tilehalo.store.blocks import MEMBERS
from tilehalo.timing import FUTURE, PAST

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
import onnxruntime as onnxruntime

Device = Literal["cpu", "cuda"]
Shape = tuple[int | str, ...]
"""A name stands for a size that the bundle chooses, and that its graphs must agree on."""

_HISTORY: dict[str, Shape] = {"history_deg": ("n", PAST, 2), "length": ("n", 1)}
_POSTERIOR: dict[str, Shape] = {"mean": ("n", 2, "latent"), "scale": ("n", 2, "latent")}
_SUMMARY: dict[str, Shape] = {"summary": ("n", "seconds", "summary")}
SIGNATURES: dict[str, tuple[dict[str, Shape], dict[str, Shape]]] = {
    "encoder": (_HISTORY, _POSTERIOR),
    "marginal": (_POSTERIOR, {"rate": ("n", 2)}),
    "audience": (_HISTORY | {"looks": ("n", 3, len(STEPS), MEMBERS)}, _SUMMARY),
    "decoder": (
        _POSTERIOR | {"noise": ("n", 2, "latent"), "pose_deg": ("n", 2)} | _SUMMARY | {"masks": ("draws", "hidden")},
        {"offset": ("n", FUTURE, 2)}
        | dict.fromkeys(("aleatoric", "epistemic", "centre", "spread"), ("n", FUTURE))
        | {"mixture": ("n", FUTURE, "mixture")},
    ),
}


def _provider(device: Device) -> tuple[str, dict[str, str]]:
    if device == "cpu":
        return "CPUExecutionProvider", {}
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise BundleError("cannot run on CUDA: this build of ONNX Runtime has no CUDA provider")
    onnxruntime.set_default_logger_severity(4)
    with redirect_stdout(io.StringIO()):  # it prints a line for each library that it misses
        onnxruntime.preload_dlls()
    # The encoder subtracts yaws in a matrix product, and TF32's ten bits would round them to an eighth of a degree.
    return "CUDAExecutionProvider", {"use_tf32": "0"}


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Workers scale by process. Left alone, the pool is sized by the host's cores and spins when idle.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # No file lies under the null device, so a graph that names an external tensor file fails to load.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    # Export has done it. Doing it again would double the time for which a change of model holds the GIL.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # failures are raised, and reported once in plain words
    return options


class Graph:
    def __init__(self, name: str, content: bytes, device: Device, sizes: dict[str, int]) -> None:
        """Load a graph and check its signature, adding the sizes that it chose to `sizes`."""
        provider = _provider(device)
        no_cuda = BundleError("cannot run on CUDA: no GPU, or no CUDA and cuDNN libraries (install the `cuda` extra)")
        try:
            self._session = onnxruntime.InferenceSession(content, session_options(), [provider], enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no base class
            if device == "cuda" and "cuda" in str(error).lower():
                raise no_cuda from None
            raise BundleError(f"{name}.onnx cannot be loaded: {' '.join(str(error).split())}") from None
        if provider[0] not in self._session.get_providers():
            raise no_cuda
        self._name = name
        self._outputs = list(SIGNATURES[name][1])
        for found, expected in zip(
            (self._session.get_inputs(), self._session.get_outputs()), SIGNATURES[name], strict=True
        ):
            self._check({value.name: value.shape for value in found}, expected, sizes)

    def _check(self, found: Mapping[str, list[Any]], expected: Mapping[str, Shape], sizes: dict[str, int]) -> None:
        if found.keys() != expected.keys():
            raise BundleError(f"{self._name}.onnx has {sorted(found)} where {sorted(expected)} are needed")
        for value, shape in expected.items():
            fits = len(found[value]) == len(shape) and all(
                not isinstance(size, int)
                if wanted == "n"
                else isinstance(size, int)
                and size == (sizes.setdefault(wanted, size) if isinstance(wanted, str) else wanted)
                for size, wanted in zip(found[value], shape, strict=True)
            )
            if not fits:
                needed = [sizes.get(str(size), size) for size in shape]
                raise BundleError(f"{self._name}.onnx: {value} has the shape {found[value]}, not {needed}")

    def __call__(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        outputs: list[NDArray[Any]] = self._session.run(self._outputs, inputs)
        return outputs
