"""The gate: whether a bundle may follow a store's current version."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tilehalo.errors import TilehaloError, TraceError
from tilehalo.inference.model import Model
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo.store.models import SHIPPED_VERSION, ModelStore, StoreError
from tilehalo.traces import Trace
from tilehalo_training.evaluation.changes import ALLOWANCES, WITH_AUDIENCE, Change, changes
from tilehalo_training.evaluation.scores import Exam, Scores
from tilehalo_training.provenance import was_seen

RECORDS = "gate.json"
FORMAT = 1


class Rejected(TilehaloError):
    """The bundle is sound, but may be worse. A script tells this from a failure by its exit status."""

    exit_status = 3


class Records(BaseModel):
    """Kept in a gated version's folder, so that the next one's allowance counts from the best and not from the last."""

    format: int = FORMAT
    holders: dict[str, str] = {}
    """By measure, the earlier version that this one was not shown to beat."""


@dataclass(frozen=True)
class Verdict:
    bundle: Bundle
    against: str
    """The version that was current."""
    viewings: str
    changes: dict[str, Change]
    faults: list[str]
    records: Records

    def __str__(self) -> str:
        head = f"{self.bundle.manifest.name} against the current version, {self.against}, on {self.viewings}:"
        width = max(map(len, self.changes))
        return "\n".join([head, *(f"  {name:<{width}}  {change}" for name, change in self.changes.items())])

    def enforce(self) -> None:
        if self.faults:
            raise Rejected(f"the gate rejects the bundle against the current version: {'; '.join(self.faults)}")


def bundle_of(store: ModelStore, version: str) -> Bundle:
    return Bundle.read(SHIPPED if version == SHIPPED_VERSION else store.directory / version)


class Gate:
    def __init__(self, store: ModelStore, traces: Sequence[Trace], audience: Path | None = None) -> None:
        self._store, self._traces, self._exam = store, traces, Exam(traces, audience)
        self._scores: dict[str, dict[bool, Scores]] = {}

    def judge(self, bundle: Bundle) -> Verdict:
        self._check_unseen(bundle)
        current, scores = self._store.pointer().version, self._exam.scores(Model.load(bundle))
        holders = self._holders(current)
        against = {version: changes(scores, self._scores_of(version)) for version in {current, *holders.values()}}
        faults = []
        for name, change in against[current].items():
            holder = holders[name]
            if fault := _fault(change, against[holder][name], holder):
                faults.append(f"{name} {fault}")
            if against[holder][name].interval[1] < 0:
                del holders[name]
        viewings = f"{self._exam.viewings} viewings"
        if True in scores:
            viewings += f", of which {scores[True].informed} have an audience"
        return Verdict(bundle, current, viewings, against[current], faults, Records(holders=holders))

    def _check_unseen(self, bundle: Bundle) -> None:
        if (seen := was_seen(bundle, self._traces)).any():
            first = self._traces[int(seen.argmax())]
            raise TraceError(
                f"the bundle was fitted or calibrated on {seen.sum()} of the {len(seen)} gate traces "
                f"(the first: video {first.video!r}, viewer {first.viewer!r}); gate on others, such as `--split test`"
            )

    def _scores_of(self, version: str) -> dict[bool, Scores]:
        if version not in self._scores:
            self._scores[version] = self._exam.scores(Model.load(bundle_of(self._store, version)))
        return self._scores[version]

    def _holders(self, current: str) -> dict[str, str]:
        """The best version at each measure. One that an operator has deleted passes its records to the current one."""
        path, records = self._store.directory / current / RECORDS, Records()
        if path.exists():
            try:
                records = Records.model_validate_json(path.read_bytes())
            except ValidationError:
                raise StoreError(f"{path} is damaged; delete it, and the gate starts anew from this version") from None
        if records.format > FORMAT:
            raise StoreError(f"{path} has format {records.format}, newer than {FORMAT}: upgrade tilehalo")
        known = {SHIPPED_VERSION, *self._store.versions()}
        holders = {measure + suffix: current for measure in ALLOWANCES for suffix in ("", WITH_AUDIENCE)}
        return holders | {name: version for name, version in records.holders.items() if version in known}


def _fault(change: Change, from_best: Change, holder: str) -> str | None:
    (low, high), allowed = change.interval, f"{change.written(change.allowance)} is allowed"
    if not high <= change.allowance:  # which a NaN fails too
        return f"{'is' if low > 0 else 'may be'} worse by up to {change.written(high)}, where {allowed}"
    if high > 0 and from_best.estimate > change.allowance:
        return f"has slipped by {change.written(from_best.estimate)} since version {holder}, where {allowed}"
    return None
