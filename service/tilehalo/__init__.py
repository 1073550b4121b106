"""Viewport prediction with calibrated uncertainty for tiled 360° video."""

from typing import TYPE_CHECKING, Any

from tilehalo.errors import RequestError

if TYPE_CHECKING:
    from tilehalo.inference.predictor import Predictor

__all__ = ["Predictor", "RequestError"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the client and the command line start without ONNX Runtime.
    if name == "Predictor":
        from tilehalo.inference.predictor import Predictor

        return Predictor
    raise AttributeError(f"module 'tilehalo' has no attribute {name!r}")
