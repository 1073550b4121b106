"""What the studies share: the traces, and each model that has been fitted on them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.inference.model import Model
from tilehalo.store.bundle import Bundle
from tilehalo.traces import Trace
from tilehalo_training.data.corpus import group, long_enough
from tilehalo_training.data.splits import SPLITS
from tilehalo_training.evaluation.evaluate import settled
from tilehalo_training.evaluation.trial import Trial, run_trial
from tilehalo_training.presets import Preset
from tilehalo_training.provenance import fingerprints
from tilehalo_training.study.code import Name, code_hash
from tilehalo_training.study.sizes import Size

Figures = dict[str, Any]
"""A study's results: nested dictionaries of numbers and arrays."""
OTHER = "other"
"""The test traces of the second source, on which nothing is trained."""

FIT = ("tilehalo_training.fit", "fit")
UNUSED = {"folded": ("tilehalo_training.model.thesis",), "stepwise": ("tilehalo_training.model.network",)}
"""The module that `fit` names but does not run, by a preset's design."""
AFTER_DESCENT = (
    "tilehalo.store.bundle",
    "tilehalo_training.bundles",
    "tilehalo_training.calibrate",
    "tilehalo_training.density",
    "tilehalo_training.export",
    "tilehalo_training.provenance",
)
"""The modules that make a bundle of the weights, and have no part in training them."""


def sort_traces(traces: Sequence[Trace]) -> dict[str, list[Trace]]:
    """The first source by split, and the second source's test traces as `OTHER`."""
    sources = list(group(traces, lambda trace: trace.source).values())
    if len(sources) > 2:
        raise TraceError(f"give one source to train on and at most one other, not {len(sources)}")
    sets = group(long_enough(sources[0]), lambda trace: trace.split or "") if sources else {}
    sets = {name: own for name, own in sets.items() if name in SPLITS.values()}
    if other := [trace for source in sources[1:] for trace in long_enough(source) if trace.split in ("test", None)]:
        sets[OTHER] = other
    return sets


@dataclass
class Lab:
    out: Path
    size: Size
    seed: int
    sets: dict[str, list[Trace]]
    _models: dict[Path, Model] = field(default_factory=dict)
    _trials: dict[tuple[Preset, str, float], Trial] = field(default_factory=dict)

    def pick(self, traces: Sequence[Trace], most: int) -> list[Trace]:
        """A seeded choice, in the traces' order. A smaller choice is part of a larger one."""
        return [traces[i] for i in sorted(np.random.default_rng(self.seed).permutation(len(traces))[:most])]

    def train(self, share: float = 1) -> list[Trace]:
        return self.pick(self.sets["train"], round(share * len(self.sets["train"])))

    def place(self, preset: Preset, traces: Sequence[Trace], code: str) -> Path:
        """Named for all that decides a fit, so that studies share what is the same and nothing else."""
        run = hashlib.sha256(repr((preset, self.seed, code)).encode() + fingerprints(traces).tobytes())
        return self.out / "bundles" / f"{preset.name}-{run.hexdigest()[:12]}"

    def bundle(self, preset: Preset, traces: Sequence[Trace]) -> Path:
        return self.place(preset, traces, code_hash(FIT, UNUSED[preset.design]))

    def checkpoint(self, preset: Preset, traces: Sequence[Trace], fit: Name = FIT) -> Path:
        """It outlives the bundle, so that a change to the export or the calibration costs no training."""
        code = code_hash(fit, UNUSED[preset.design] + AFTER_DESCENT)
        return self.place(preset, traces, code).with_suffix(".checkpoint")

    def model(self, preset: Preset, traces: Sequence[Trace] | None = None) -> Model:
        """Fitted on `traces`, or on the `train` split, unless its bundle is already there."""
        traces = self.train() if traces is None else traces
        path = self.bundle(preset, traces)
        if path not in self._models:
            if not path.exists():
                from tilehalo_training.fit import fit  # TensorFlow, which a finished study has no need of

                path.parent.mkdir(exist_ok=True)
                fit(traces, path, preset, self.seed, checkpoint=self.checkpoint(preset, traces))
            self._models[path] = Model.load(Bundle.read(path))
        return self._models[path]

    def trial(self, preset: Preset, on: str = "test", share: float = 1) -> Trial:
        """The predictions on a set, with no audience, after a fit on a `share` of `train`."""
        if (preset, on, share) not in self._trials:
            model, windows = self.model(preset, self.train(share)), settled(self.sets[on])
            self._trials[preset, on, share] = run_trial(model, windows, windows.spaced(self.size.windows))
        return self._trials[preset, on, share]
