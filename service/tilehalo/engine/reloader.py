"""Which model a worker serves. The store is polled, since file events miss symlink swaps and network volumes."""

import logging
from collections.abc import Hashable

from tilehalo import process
from tilehalo.engine.board import Board
from tilehalo.engine.jobs import Clock
from tilehalo.engine.logs import event
from tilehalo.engine.metrics import RELOADS, RETRAINING
from tilehalo.engine.settings import Settings
from tilehalo.errors import TilehaloError
from tilehalo.inference.predictor import Predictor
from tilehalo.store.audiences import Audiences
from tilehalo.store.models import Choice, ModelSource, fingerprint

RETRY_S = 30.0
"""How soon a version that failed is tried again though its files look the same, in case the fault was the disk's."""


class Reloader:
    """Holds the predictor. A new version is loaded and warmed beside the old, and then takes its place."""

    def __init__(self, settings: Settings, board: Board, audiences: Audiences | None, clock: Clock) -> None:
        self._source = ModelSource(settings.models, settings.bundle, served=board.inherited)
        self._device, self._board, self._audiences, self._clock = settings.device, board, audiences, clock
        self._failed_files: Hashable = None
        self._retry_at = 0.0
        self._fault: str | None = None
        try:
            self._switch(self._source.current())
        except (TilehaloError, OSError):
            if board.inherited is None:  # a worker that replaces a dead one carries on with its version
                raise
            self._switch(self._source.named(board.inherited))

    def _switch(self, choice: Choice) -> None:
        self.predictor = Predictor(choice[1], version=choice[0], audience=self._audiences, device=self._device)
        self._served, self.drift = choice, self._board.serving(self.predictor.version)
        process.release_heap()

    def poll(self) -> bool:
        """Follow the store, and say whether its current version is served. It blocks, so it is meant for a thread."""
        try:
            self._board.set(RETRAINING, self._source.is_retraining())
            if (wanted := self._source.current()) != self._served:
                if (files := fingerprint(wanted)) == self._failed_files and self._clock() < self._retry_at:
                    return False
                self._failed_files, self._retry_at = files, self._clock() + RETRY_S
                self._switch(wanted)
                self._board.add(RELOADS, "ok")
                event(logging.INFO, "switched model", version=self.predictor.version)
            self._failed_files = self._fault = None
        except Exception as error:  # whatever a bad bundle does, the old one must go on serving
            if str(error) != self._fault:
                self._fault = str(error)
                self._board.add(RELOADS, "failed")
                event(logging.ERROR, "kept the old model", serving=self.predictor.version, cause=self._fault)
        return self._fault is None
