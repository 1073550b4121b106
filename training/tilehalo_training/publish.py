"""Publishing a bundle to a model store, if it is sound and no worse than the current one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tilehalo.errors import TilehaloError, TraceError
from tilehalo.inference.model import Model
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo.store.models import ModelStore
from tilehalo.traces import Trace
from tilehalo_training.evaluation.evaluate import Figures, headline
from tilehalo_training.provenance import was_seen

COVERAGE = 0.9
MOST_ERROR_RISE = 0.01
MOST_COVERAGE_DRIFT = 0.01
GATE_WINDOWS = 20_000
"""For each source."""


class GateRefusal(TilehaloError):
    """The bundle is sound, but worse. A retraining job tells this from a failure by its exit status."""

    exit_status = 3


def _measure(model: Model, traces: Sequence[Trace]) -> Figures:
    """Each source counts the same, as in training."""
    by_source = headline(model, traces, GATE_WINDOWS, COVERAGE).values()
    return {name: float(np.mean([figures[name] for figures in by_source])) for name in ("error_deg", "halo_coverage")}


def judge(new: Figures, current: Figures) -> str:
    """The comparison in words. Raises `GateRefusal` if `new` is worse."""
    comparison = (
        f"error {new['error_deg']:.3f}° against the current {current['error_deg']:.3f}°, "
        f"coverage {new['halo_coverage']:.4f} against {current['halo_coverage']:.4f} (target {COVERAGE})"
    )
    faults = []
    if not new["error_deg"] <= current["error_deg"] * (1 + MOST_ERROR_RISE):
        faults.append(f"its error is over {MOST_ERROR_RISE:.0%} higher")
    if not abs(new["halo_coverage"] - COVERAGE) <= abs(current["halo_coverage"] - COVERAGE) + MOST_COVERAGE_DRIFT:
        faults.append(f"its coverage is over {MOST_COVERAGE_DRIFT} further from the target")
    if faults:
        raise GateRefusal(f"the gate refuses the bundle, as {' and '.join(faults)}: {comparison}")
    return comparison


def publish(path: Path, store: ModelStore, gate: Sequence[Trace] = ()) -> tuple[str, str | None]:
    """The new version, and the gate's comparison if there were traces to make one."""
    bundle = Bundle.read(path)
    model = Model.load(bundle)
    if gate and (seen := was_seen(bundle, gate)).any():
        first = gate[int(seen.argmax())]
        raise TraceError(
            f"the bundle was fitted or calibrated on {seen.sum()} of the {len(gate)} gate traces "
            f"(the first: video {first.video!r}, viewer {first.viewer!r}); gate on others, such as `--split test`"
        )
    new = _measure(model, gate) if gate else None
    comparison = None

    def check(current: Path | None) -> None:
        # Under the store's lock, so that no other publisher changes what is being compared with.
        nonlocal comparison
        if new is not None:
            comparison = judge(new, _measure(Model.load(Bundle.read(current or SHIPPED)), gate))

    return store.publish(path, check), comparison
