"""What each graph of a bundle takes and gives, by the bundle's format version. Every preset shares them."""

from typing import NamedTuple

from tilehalo.inference.looks import STEPS
from tilehalo.request import memory
from tilehalo.request.schema import MAX_SAMPLES
from tilehalo.store.blocks import MEMBERS
from tilehalo.timing import FUTURE, PAST

ROWS, CROWD = "n", "members"
"""The sizes that differ from one call to the next."""
Shape = tuple[int | str, ...]
"""Any other name stands for a size that the bundle chooses, and that its graphs must agree on."""
Shapes = dict[str, Shape]


class Signature(NamedTuple):
    inputs: Shapes
    outputs: Shapes


_TRAIL = len(memory.TRAIL_STEPS)
_HISTORY: Shapes = {"history_deg": (ROWS, PAST, 2), "length": (ROWS, 1)}
_MEAN: Shapes = {"mean": (ROWS, 2, "latent")}
_POSTERIOR: Shapes = _MEAN | {"scale": (ROWS, 2, "latent")}
_POSE: Shapes = {"pose_deg": (ROWS, 2)}
_SUMMARY: Shapes = {"summary": (ROWS, "seconds", "summary")}
_GIST: Shapes = {"gist": (ROWS, "gist")}
_EPISTEMIC: Shapes = {"epistemic": (ROWS, FUTURE)}
_PREDICTION: Shapes = {
    "offset": (ROWS, FUTURE, 2),
    "aleatoric": (ROWS, FUTURE),
    "centre": (ROWS, FUTURE),
    "spread": (ROWS, FUTURE),
    "mixture": (ROWS, FUTURE, "mixture"),
}
_BOTTLENECK = {"encoder": Signature(_HISTORY, _POSTERIOR), "marginal": Signature(_POSTERIOR, {"rate": (ROWS, 2)})}

SIGNATURES: dict[int, dict[str, Signature]] = {
    1: _BOTTLENECK
    | {
        "audience": Signature(_HISTORY | {"looks": (ROWS, 3, len(STEPS) - _TRAIL, MEMBERS)}, _SUMMARY),
        "decoder": Signature(
            _POSTERIOR | _POSE | _SUMMARY | {"noise": (ROWS, 2, "latent"), "masks": ("draws", "hidden")},
            _PREDICTION | _EPISTEMIC,
        ),
    },
    2: _BOTTLENECK
    | {
        "audience": Signature(_HISTORY | {"trail": (ROWS, 3, _TRAIL), "looks": (ROWS, 3, len(STEPS), CROWD)}, _SUMMARY),
        "decoder": Signature(_POSTERIOR | _POSE | _SUMMARY | {"memory": (ROWS, *memory.SHAPE)}, _PREDICTION | _GIST),
        "sampler": Signature(_POSTERIOR | _POSE | _GIST, {"paths": (ROWS, MAX_SAMPLES, FUTURE, 2)}),
        "ensemble": Signature(_HISTORY | _MEAN, _EPISTEMIC),
    },
}
