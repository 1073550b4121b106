"""Publishing a bundle to a model store."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tilehalo.inference.model import Model
from tilehalo.store.bundle import Bundle
from tilehalo.store.models import SHIPPED_VERSION, ModelStore, StoreError
from tilehalo_training.gate import RECORDS, Gate, Verdict

Say = Callable[[str], None]


class Overtaken(StoreError):
    """Another version became current after the gate's verdict."""


def publish(bundle: Bundle, store: ModelStore, gate: Gate | None, dry_run: bool, say: Say) -> str | None:
    """Add a bundle that runs and passes the gate, if there is one. Gives the new version."""
    Model.load(bundle)
    while True:
        verdict = gate.judge(bundle) if gate else None
        say(str(verdict or "There is no gate, so the bundle is not compared with the current version."))
        if verdict:
            verdict.enforce()
        with suppress(Overtaken):
            return add_version(bundle, store, verdict, dry_run, say)


def add_version(bundle: Bundle, store: ModelStore, verdict: Verdict | None, dry_run: bool, say: Say) -> str | None:
    if dry_run:
        say(f"{bundle.manifest.name} would be published, but this is a dry run.")
        return None

    def check(current: Path | None) -> None:
        # The store calls this under its lock, so no other publisher can come between it and the switch.
        if verdict and (now := current.name if current else SHIPPED_VERSION) != verdict.against:
            raise Overtaken(f"version {now} became current while the gate compared with {verdict.against}; run again")

    with TemporaryDirectory(prefix="tilehalo-") as folder:
        for file in bundle.path.resolve().iterdir():
            if file.name != RECORDS:  # a bundle from a store has records that are not this publication's
                Path(folder, file.name).symlink_to(file)
        if verdict:
            Path(folder, RECORDS).write_text(verdict.records.model_dump_json() + "\n")
        version = store.publish(Path(folder), check)
    say(f"Published version {version}: {bundle.manifest.name}")
    if (pointer := store.pointer()).pinned:
        say(f"Version {pointer.version} is pinned, and stays current until `tilehalo models unpin`.")
    return version
