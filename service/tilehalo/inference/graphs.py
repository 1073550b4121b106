"""ONNX Runtime sessions that run a bundle's graphs, once their signatures are checked."""

import io
import os
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any, Literal

from numpy.typing import NDArray

from tilehalo.errors import BundleError
from tilehalo.geometry.sphere import Ints
from tilehalo.inference.signatures import CROWD, ROWS, Shape, Shapes, Signature

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
import onnxruntime as onnxruntime

Device = Literal["cpu", "cuda"]
Values = dict[str, NDArray[Any]]
Rows = list[int] | Ints | slice
CPU: tuple[str, dict[str, str]] = "CPUExecutionProvider", {}
# The encoder subtracts yaws in a matrix product, and TF32's ten bits would round them to an eighth of a degree.
CUDA = "CUDAExecutionProvider", {"use_tf32": "0"}
ERROR, FATAL = 3, 4
"""ONNX Runtime's log levels."""


def _missing_cuda_libraries() -> str:
    """Load CUDA's libraries, and give ONNX Runtime's own words on the first that it cannot."""
    with redirect_stdout(io.StringIO()) as printed:
        onnxruntime.preload_dlls()
    return next((line for line in printed.getvalue().splitlines() if line.startswith("Failed to load")), "")


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Workers scale by process. Left alone, the pool is sized by the host's cores and spins when idle.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # No file lies under the null device, so a graph that names an external tensor file fails to load.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    # Export has done it. Doing it again would double the time for which a change of model holds the GIL.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = FATAL  # failures are raised, and reported once in plain words
    return options


def _session(name: str, content: bytes, device: Device) -> onnxruntime.InferenceSession:
    provider, missing = CPU, ""
    if device == "cuda":
        if CUDA[0] not in onnxruntime.get_available_providers():
            raise BundleError("cannot run on CUDA: this build of ONNX Runtime has no CUDA provider")
        provider, missing = CUDA, _missing_cuda_libraries()
        # When its provider does not start, ONNX Runtime says why only in its log.
        onnxruntime.set_default_logger_severity(FATAL if missing else ERROR)
    try:
        session = onnxruntime.InferenceSession(content, session_options(), [provider], enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no base class
        where = " on CUDA" if device == "cuda" else ""
        raise BundleError(f"{name}.onnx cannot be loaded{where}: {' '.join(str(error).split())}") from None
    if provider[0] not in session.get_providers():
        cause = f"{missing} (the `cuda` extra installs it)" if missing else "ONNX Runtime has logged the cause above"
        raise BundleError(f"cannot run on CUDA: {cause}")
    return session


def _fits(size: Any, wanted: int | str, sizes: dict[str, int]) -> bool:
    """The numbers of rows and of members must be left open. The first graph to name any other size settles it."""
    if wanted in (ROWS, CROWD):
        return not isinstance(size, int)
    if not isinstance(size, int):
        return False
    return size == (sizes.setdefault(wanted, size) if isinstance(wanted, str) else wanted)


def _check(name: str, found: Mapping[str, Shape], expected: Shapes, sizes: dict[str, int]) -> None:
    if found.keys() != expected.keys():
        raise BundleError(f"{name}.onnx has {sorted(found)} where {sorted(expected)} are needed")
    for value, shape in expected.items():
        pairs = zip(found[value], shape, strict=False)
        if len(found[value]) != len(shape) or not all(_fits(size, wanted, sizes) for size, wanted in pairs):
            needed = [sizes.get(str(size), size) for size in shape]
            raise BundleError(f"{name}.onnx: {value} has the shape {found[value]}, not {needed}")


class Graph:
    def __init__(self, name: str, content: bytes, signature: Signature, device: Device, sizes: dict[str, int]) -> None:
        """Load a graph and check its signature, adding the sizes that it chose to `sizes`."""
        self._session = _session(name, content, device)
        self._inputs, self._outputs = list(signature.inputs), list(signature.outputs)
        _check(name, {value.name: value.shape for value in self._session.get_inputs()}, signature.inputs, sizes)
        _check(name, {value.name: value.shape for value in self._session.get_outputs()}, signature.outputs, sizes)

    def __call__(self, values: Values, rows: Rows = slice(None), **others: NDArray[Any]) -> Values:
        """Run it on some rows of `values`. Inputs among `others` are taken whole."""
        inputs = {name: values[name][rows] for name in self._inputs if name not in others} | others
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))
