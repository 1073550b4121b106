"""The parts of one worker, put together."""

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from tilehalo import process
from tilehalo.engine import metrics
from tilehalo.engine.batcher import Batcher, Limits
from tilehalo.engine.board import Board
from tilehalo.engine.deadlines import Deadlines
from tilehalo.engine.jobs import Clock
from tilehalo.engine.logs import event
from tilehalo.engine.reloader import Reloader
from tilehalo.engine.settings import Settings
from tilehalo.engine.streams import Sampler, Stream
from tilehalo.errors import TilehaloError
from tilehalo.store.audiences import Audiences
from tilehalo.store.capture import Capture

POLL_S = 0.5
STUCK_S = 10.0
BULK = Limits(queue_s=2, patience_s=30, table_s=30, audience_s=2, turn_s=0.004)


class OnLoop(NamedTuple):
    live: Batcher
    bulk: Batcher  # the two queues take turns
    deadlines: Deadlines


class Engine:
    """The model is loaded and warm once this is made, and its folders are followed from `start` to `stop`."""

    def __init__(self, settings: Settings, board: Board, clock: Clock = time.monotonic) -> None:
        self.settings, self.board, self.clock = settings, board, clock
        self._live = Limits(settings.queue_s, patience_s=4 * settings.queue_s, table_s=10, audience_s=0.5, turn_s=0.016)
        if (folder := settings.audience) and board.inherited is None:  # a replacement worker carries on without it
            if settings.learn:
                folder.mkdir(parents=True, exist_ok=True)
            elif not folder.is_dir():
                raise TilehaloError(f"the audience folder {folder} does not exist")
        self._audiences = Audiences(folder, self._on_damaged_audience, serving=True) if folder else None
        self._audience_fault: str | None = None
        self.capture = Capture(
            lambda name, amount, *labels: board.add(metrics.CAPTURE[name], *labels, amount=amount),
            record=settings.record,
            record_bytes=int(settings.record_mb * 1e6),
            learn=self._audiences if settings.learn else None,
            audience_bytes=int(settings.audience_mb * 1e6),
        )
        self.model = Reloader(settings, board, self._audiences, clock)
        self._sampler = Sampler(self.model, clock)
        self.draining = False  # not ready, but still answering
        self.is_told_to_stop = False  # a mounted app is not
        self._local = threading.local()
        self._stopping = threading.Event()
        self._watchers: list[threading.Thread] = []

    def on_loop(self) -> OnLoop:
        """Each event loop has its own: a test client makes one a request."""
        own: OnLoop | None = getattr(self._local, "own", None)
        if not own or own.live.loop.is_closed():
            live, bulk = (Batcher(limits, self.model, self.board, self.clock) for limits in (self._live, BULK))
            own = self._local.own = OnLoop(live, bulk, Deadlines())
        return own

    def open_stream(self) -> Stream:
        return Stream(self._sampler, self.capture.open())

    def start(self) -> None:
        self.capture.start()
        if not any(watcher.is_alive() for watcher in self._watchers):
            self._stopping.clear()
            polls = [(self.model.poll, metrics.MODEL_STALE), (self.poll_audiences, metrics.AUDIENCE_STALE)]
            # Daemons, so that one that is stuck on a hung volume cannot hold up the exit.
            self._watchers = [threading.Thread(target=self._watch, args=poll, daemon=True) for poll in polls]
            for watcher in self._watchers:
                watcher.start()

    def stop(self) -> None:
        self._stopping.set()
        self.capture.close()
        for watcher in self._watchers:
            watcher.join(2 * POLL_S)

    def _watch(self, poll: Callable[[], bool], stale: metrics.Gauge) -> None:
        if stale is metrics.MODEL_STALE:  # the audiences' watcher starts the threads that requests wait for
            process.yield_to_replies()
        while not self._stopping.wait(POLL_S):
            self.board.set(stale, time.monotonic() + STUCK_S if poll() else time.monotonic())
            self.board.count_cpu()

    def poll_audiences(self) -> bool:
        try:
            if self._audiences:
                self._audiences.refresh()
            self._audience_fault = None
        except Exception as error:
            if self._audience_fault is None:
                event(logging.ERROR, "the audience folder cannot be read", cause=str(error))
            self._audience_fault = str(error)
        return self._audience_fault is None

    def _on_damaged_audience(self, cause: str) -> None:
        event(logging.ERROR, "an audience file is damaged", cause=cause)
        self.board.add(metrics.AUDIENCE_ERRORS)
