"""The nightly job: recalibrate and fit on recordings, and publish the better result if it beats the current version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats
from tilehalo.store.audiences import Audiences
from tilehalo.store.blocks import viewer_hash
from tilehalo.store.bundle import FORMAT_VERSION, SHIPPED, Bundle
from tilehalo.store.junk import without_junk
from tilehalo.store.models import RETRAINING, ModelStore
from tilehalo.timing import FUTURE
from tilehalo.traces import Trace
from tilehalo_training.calibrate import calibrate
from tilehalo_training.data.corpus import hours, viewings
from tilehalo_training.evaluation.changes import INTERVAL
from tilehalo_training.evaluation.scores import TooLittle, enough_viewings
from tilehalo_training.gate import Gate, Verdict, bundle_of
from tilehalo_training.presets import Preset
from tilehalo_training.provenance import was_seen
from tilehalo_training.publish import Say, add_version

GATE_ONE_IN = 4
MOST_HOURS = 200
"""Of recordings, to use in one night. It bounds the job's memory and time."""
LEAST_GAIN = 0.05
"""In allowances, as a mean over the measures. A smaller gain is not worth a version."""


@contextmanager
def watched(store: ModelStore) -> Iterator[None]:
    """Leaves `RETRAINING` behind if the block fails or the process is killed."""
    store.directory.mkdir(parents=True, exist_ok=True)
    (store.directory / RETRAINING).touch()
    yield
    (store.directory / RETRAINING).unlink(missing_ok=True)


def is_held_out(viewer: str) -> bool:
    """By the name alone, so that a viewer is on the same side every night and no version ever learns from the gate."""
    return viewer_hash(f"gate {viewer}") % GATE_ONE_IN == 0


def retrain(traces: Sequence[Trace], store: ModelStore, audience: Path | None, dry_run: bool, say: Say) -> str | None:
    """Gives the new version, if there is one."""
    current = bundle_of(store, store.pointer().version)
    if audience:
        Audiences(audience)  # refuses a wrong folder before the slow part
    learning, held_out = _divide(traces, say)
    held_out = _unseen(held_out, [current], say)
    try:
        enough_viewings(held_out)  # before the slow part
        with TemporaryDirectory(prefix="tilehalo-") as folder:
            candidates = list(_candidates(current, learning, Path(folder), say))
            gate = Gate(store, _unseen(held_out, candidates, say), audience)
            if best := _best([gate.judge(candidate) for candidate in candidates], say):
                return add_version(best.bundle, store, best, dry_run, say)
        say("Nothing was published: no candidate is better than the current version.")
    except TooLittle as error:
        say(f"Nothing was published: {error}. One viewer in {GATE_ONE_IN} is held out for it.")
    return None


def _divide(traces: Sequence[Trace], say: Say) -> tuple[list[Trace], list[Trace]]:
    """The traces to learn from, and those for the gate."""
    long = [trace for trace in traces if len(trace.angles_deg) > FUTURE]
    drawn = _sample(long)
    real = without_junk(drawn)
    held_out = [trace for trace in real if is_held_out(trace.viewer)]
    learning = [trace for trace in real if not is_held_out(trace.viewer)]
    say(
        f"Of {len(traces):,} traces, {len(traces) - len(long):,} are too short, {len(long) - len(drawn):,} are over "
        f"the limit of {MOST_HOURS} hours and {len(drawn) - len(real):,} are junk. Learning from {len(learning):,} "
        f"({hours(learning):.1f} hours), and holding out {len(held_out):,}."
    )
    return learning, held_out


def _sample(traces: Sequence[Trace]) -> list[Trace]:
    """Whole viewings, drawn at random up to `MOST_HOURS`."""
    whole = viewings(traces)
    order = np.random.default_rng(0).permutation(len(whole))
    fits = np.cumsum([hours(whole[i]) for i in order]) <= MOST_HOURS
    return [trace for i in sorted(order[fits]) for trace in whole[i]]


def _candidates(current: Bundle, traces: Sequence[Trace], folder: Path, say: Say) -> Iterator[Bundle]:
    """Either may lack traces that the current version was not fitted on, which is no failure."""
    for name, make in {"Recalibrating": calibrate, "Fitting": _fit}.items():
        try:
            candidate = make(current, traces, folder / name)
        except TraceError as error:
            say(f"{name} was left out: {error}.")
        else:
            say(f"{name} gave {candidate.manifest.name}.")
            yield candidate


def _fit(current: Bundle, traces: Sequence[Trace], out: Path) -> Bundle:
    from tilehalo_training.fit import fit

    # A bundle of an earlier format has another network, which today's code cannot train.
    parent = current if current.manifest.format_version == FORMAT_VERSION else Bundle.read(SHIPPED)
    return fit(traces, out, Preset.of(parent.manifest.training), 0, parent)


def _unseen(traces: Sequence[Trace], bundles: Sequence[Bundle], say: Say) -> list[Trace]:
    """A version that was made by hand may have learnt from any viewer."""
    seen = np.zeros(len(traces), bool)
    for bundle in bundles:
        seen |= was_seen(bundle, traces)
    if seen.any():
        say(f"{seen.sum()} of the held-out traces have already shaped a model, and are left out of the gate.")
    return list(compress(traces, ~seen))


def _best(verdicts: Sequence[Verdict], say: Say) -> Verdict | None:
    better = []
    for verdict in verdicts:
        objections = [*verdict.faults, *_shortcomings(verdict)]
        say(f"{verdict}\n  " + (f"Not chosen: {'; '.join(objections)}." if objections else "It is better."))
        if not objections:
            better.append(verdict)
    return max(better, key=lambda verdict: _gains(verdict).mean(), default=None)


def _gains(verdict: Verdict) -> Floats:
    """The mean gain over the measures, in allowances, for each resampling."""
    return np.asarray(-np.mean([change.resampled / change.allowance for change in verdict.changes.values()], axis=0))


def _shortcomings(verdict: Verdict) -> Iterator[str]:
    """Nobody watches this job, so it asks for more than the gate does."""
    for name, change in verdict.changes.items():
        if change.measure == "error" and change.estimate > 0:
            yield f"{name} is higher"
    if not np.quantile(_gains(verdict), INTERVAL[0]) > LEAST_GAIN:
        yield "no clear gain"
