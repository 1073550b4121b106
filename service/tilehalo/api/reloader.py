"""Which model a worker serves. The store is polled, since file events miss symlink swaps and network volumes."""

import asyncio
import ctypes
import logging
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic

from tilehalo.api.logs import event
from tilehalo.api.metrics import RELOADS, STALE, Metrics
from tilehalo.api.settings import Settings
from tilehalo.errors import TilehaloError
from tilehalo.inference.predictor import Predictor
from tilehalo.store.audiences import Audiences
from tilehalo.store.models import ModelStore

RETRY_S = 30.0
"""How soon a version that failed is tried again though its files look the same, in case the fault was the disk's."""

Choice = tuple[str | None, Path | None]
"""A version and its folder. With no version the manifest names it, and no folder means the shipped bundle."""


class ModelSource:
    def __init__(self, models: Path | None, bundle: Path | None) -> None:
        if models and bundle:
            raise TilehaloError("give --models or --bundle, not both")
        self.store = ModelStore(models) if models else None
        self._bundle = bundle

    def current(self) -> Choice:
        return (self.store.current() if self.store else None) or (None, self._bundle)

    def named(self, version: str) -> Choice:
        if self.store and version in self.store.versions():
            return version, self.store.directory / version
        return None, self._bundle


class Reloader:
    """Holds the predictor. A new version is loaded and warmed in a thread, beside the old, and then takes its place."""

    def __init__(self, settings: Settings, metrics: Metrics, audiences: Audiences | None) -> None:
        self._source = ModelSource(settings.models, settings.bundle)
        self._device, self._metrics, self._audiences = settings.device, metrics, audiences
        self._failed: Hashable = None  # the files that last failed to load
        self._failed_at = 0.0
        self._fault: str | None = None
        self._thread = ThreadPoolExecutor(1, "reload")  # always the same, since each thread grows a heap of its own
        try:
            self._served = self._source.current()
            self.predictor = self._load(self._served)
        except (TilehaloError, OSError):
            # A worker that replaces a dead one carries on with its version while the store's is bad.
            if not (inherited := metrics.board.version(metrics.row)):
                raise
            self._served = self._source.named(inherited)
            self.predictor = self._load(self._served)

    def _load(self, choice: Choice) -> Predictor:
        version, path = choice
        return Predictor(path, version=version, audience=self._audiences, device=self._device)

    async def poll(self) -> None:
        if self._source.store is None:
            return
        served, fault = self._served, self._fault
        await asyncio.get_running_loop().run_in_executor(self._thread, self._follow)
        self._metrics.cells[STALE] = self._fault is not None
        if self._served != served:
            self._metrics.serving(self.predictor.version)
            self._metrics.add(RELOADS, "ok")
            event(logging.INFO, "switched model", version=self.predictor.version)
        elif self._fault not in (None, fault):
            self._metrics.add(RELOADS, "failed")
            event(logging.ERROR, "kept the old model", serving=self.predictor.version, cause=self._fault)

    def _follow(self) -> None:
        try:
            if (wanted := self._source.current()) == self._served:
                self._failed = self._fault = None
                return
            files = _fingerprint(wanted[1])
            if files == self._failed and monotonic() - self._failed_at < RETRY_S:
                return
            self._failed, self._failed_at = files, monotonic()
            self.predictor = self._load(wanted)  # a batch that is running keeps the old one to its end
            self._served, self._failed, self._fault = wanted, None, None
        except Exception as error:  # whatever a bad bundle does, the old one must go on serving
            self._fault = str(error)
        # glibc would keep what the dropped model has freed.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)


def _fingerprint(bundle: Path | None) -> Hashable:
    """Changes as a slow copy goes on, so that the version is taken up once it is whole."""
    files = sorted(bundle.glob("*")) if bundle else []
    return bundle, tuple((file.name, (stat := file.stat()).st_size, stat.st_ctime_ns) for file in files)
