"""A model's scores on each viewing, for everything that a player is served."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats
from tilehalo.inference.model import Model
from tilehalo.store.blocks import MEMBERS
from tilehalo.store.junk import without_junk
from tilehalo.timing import FUTURE, STEP_S
from tilehalo.traces import Trace
from tilehalo_training.data.corpus import viewings
from tilehalo_training.data.members import members_for
from tilehalo_training.data.windows import Windows
from tilehalo_training.evaluation.tiles import TileOutcome
from tilehalo_training.evaluation.trial import Trial, run_trial

COVERAGE = 0.9
LEAST_VIEWINGS, MOST_VIEWINGS = 20, 500
LEAST_STEPS, MOST_STEPS = 2 * FUTURE, 1500
"""A trace counts if it lasts 10 s, and a viewing counts for its first 5 minutes."""
WINDOWS = 8000
"""In all, shared evenly among the viewings."""
LEAST_SPACING = 5
"""In steps. Windows that are nearer say the same."""


class TooLittle(TraceError):
    """There are too few viewings to tell two models apart."""


@dataclass(frozen=True)
class Scores:
    """Each array has a row for each viewing."""

    windows: Floats
    sums: dict[str, Floats]
    """Over the viewing's windows, by the name of the measure."""
    informed: int
    """How many viewings had an audience."""


def enough_viewings(traces: Sequence[Trace]) -> list[list[Trace]]:
    """The viewings to score, with long ones cut short."""
    found = viewings(without_junk([trace for trace in traces if len(trace.angles_deg) >= LEAST_STEPS]))
    if len(found) < LEAST_VIEWINGS:
        raise TooLittle(
            f"the gate decides nothing on too little: it needs {LEAST_VIEWINGS} viewings that run unbroken for "
            f"{LEAST_STEPS * STEP_S:g} s and are not junk, and has {len(found)}"
        )
    drawn = np.random.default_rng(0).permutation(len(found))[:MOST_VIEWINGS]
    return [_opening(found[i]) for i in sorted(drawn)]


def _opening(viewing: list[Trace]) -> list[Trace]:
    kept, room = [], MOST_STEPS
    for trace in viewing:
        if room >= LEAST_STEPS:
            kept.append(replace(trace, angles_deg=trace.angles_deg[:room]))
            room -= len(trace.angles_deg)
    return kept


class Exam:
    """The same moments of some viewings, for any model to be scored on. `audience` is a folder that servers read."""

    def __init__(self, traces: Sequence[Trace], audience: Path | None = None) -> None:
        chosen = enough_viewings(traces)
        self.traces = [trace for viewing in chosen for trace in viewing]
        self.viewings = len(chosen)
        self._windows = Windows(self.traces, members_for(self.traces, audience) if audience else ())
        owner = np.repeat(np.arange(len(chosen)), [len(viewing) for viewing in chosen])
        viewing = owner[self._windows.locate(np.arange(len(self._windows)))[0]]
        spacing = np.maximum(np.bincount(viewing) * len(chosen) // WINDOWS + 1, LEAST_SPACING)
        self._moments = np.flatnonzero(np.arange(len(viewing)) % spacing[viewing] == 0)
        self._viewing = viewing[self._moments]
        self._audience = audience is not None

    def scores(self, model: Model) -> dict[bool, Scores]:
        """Without the audience and, if there is one, with it."""
        return {watched: self._score(model, watched) for watched in sorted({False, self._audience})}

    def _score(self, model: Model, watched: bool) -> Scores:
        trial = run_trial(model, self._windows, self._moments, audience=MEMBERS * watched, coverage=COVERAGE)
        sums = {name: np.bincount(self._viewing, score).astype(float) for name, score in _by_window(trial).items()}
        informed = np.bincount(self._viewing, trial.forecast.audience) > 0
        return Scores(np.bincount(self._viewing).astype(float), sums, int(informed.sum()))


def _by_window(trial: Trial) -> dict[str, Floats]:
    """Coverage is a share of steps. The others are losses, which a model cannot lower by hedging."""
    outside_deg = trial.error_deg - trial.forecast.halo_deg
    tiles = TileOutcome.of(trial)
    scores = {
        "error": trial.error_deg,
        "coverage": outside_deg <= 0,
        "halo": np.maximum(COVERAGE * outside_deg, (COVERAGE - 1) * outside_deg),  # the quantile loss
        "shares": np.square(tiles.share - tiles.seen_share).sum(1),
        "tiles": np.square(tiles.probability - tiles.seen).sum(1),
    }
    return {name: score.reshape(len(outside_deg), -1).mean(1) for name, score in scores.items()}
