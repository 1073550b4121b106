"""The parts of one serving process, and its periodic chores."""

import asyncio
import logging
import resource
import socket
from collections.abc import Awaitable, Callable, Coroutine
from time import monotonic
from typing import Any

from tilehalo.api.access import Access
from tilehalo.api.app import create_app
from tilehalo.api.batcher import Batcher
from tilehalo.api.connection import Buffers, Connection
from tilehalo.api.drift import Drift
from tilehalo.api.http import HttpConnection
from tilehalo.api.logs import event, log
from tilehalo.api.metrics import AUDIENCE_ERRORS, CLOSED, RECORDED, RECORDING_DROPPED, Metrics
from tilehalo.api.reloader import Reloader
from tilehalo.api.settings import Settings
from tilehalo.api.stream import Stream
from tilehalo.errors import TilehaloError
from tilehalo.store.audiences import Audiences
from tilehalo.store.recordings import Recorder

LAST_CALL_S = 0.5
"""How long an idle connection stays open once it must go: a request may be on its way, and closing would reset it."""
POLL_S = 0.5
MAX_CONNECTIONS = 20_000
BULK_QUEUE_S, BULK_PATIENCE_S = 2.0, 30.0
RECORD_EVERY_S, RECORD_EVERY_POSES = 10.0, 100_000


class Worker:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.settings, self.metrics = settings, metrics
        self.loop = asyncio.get_running_loop()
        self.access = Access(settings)
        self.audiences = Audiences(settings.audience, self._on_damaged_audience) if settings.audience else None
        self.recorder = Recorder(settings.record, int(settings.record_mb * 1e6)) if settings.record else None
        self.model = Reloader(settings, metrics, self.audiences)
        # Two queues that take turns, so that a batch call never holds up a viewer.
        self.live = Batcher(self.model, metrics, settings.queue_s, patience_s=4 * settings.queue_s)
        self.bulk = Batcher(self.model, metrics, BULK_QUEUE_S, BULK_PATIENCE_S, pause_at=64)
        self.buffers = Buffers()
        self.drift = Drift(metrics)
        self.connections: set[Connection[Any]] = set()
        self.tasks: set[asyncio.Task[None]] = set()
        self.draining = False  # not ready, but still answering
        self.stopping = False  # taking no new connections
        self.crowded = False  # near the limit of connections, whose last few are kept for probes
        self.date_header = b""
        self.app = create_app(self)
        self._chores: list[asyncio.Task[None]] = []
        self._done = asyncio.Event()
        self._unswept: list[Connection[Any]] = []
        self._recorded_at = monotonic()
        self._most_connections = min(MAX_CONNECTIONS, int(resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 0.9))

    def start_chores(self) -> None:
        chores = [(POLL_S, self.model.poll), (2 * POLL_S, self._refresh_audiences), (POLL_S, self._record)]
        self._chores = [self.loop.create_task(_every(seconds, chore, self._done)) for seconds, chore in chores]

    def begin_drain(self) -> None:
        self.draining = True
        for connection in self.connections:
            if isinstance(connection, Stream):
                connection.close_within(self.settings.drain_s / 2)

    async def close(self) -> None:
        for connection in list(self.connections):
            connection.transport.abort()
        self._done.set()
        await asyncio.gather(*self._chores)
        await self._record(now=True)
        self.live.close()
        self.bulk.close()

    def adopt(self, accepted: socket.socket) -> None:
        self.spawn(self._adopt(accepted))

    async def _adopt(self, accepted: socket.socket) -> None:
        connection = HttpConnection(self)
        try:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self.loop.connect_accepted_socket(lambda: connection, accepted)
        except OSError:  # already reset
            accepted.close()
            self.forget(connection)
        self.crowded = len(self.connections) > self._most_connections

    def forget(self, connection: Connection[Any]) -> None:
        self.connections.discard(connection)
        self.metrics.cells[CLOSED] += 1
        self.crowded = len(self.connections) > self._most_connections

    def spawn(self, coroutine: Coroutine[None, None, None]) -> None:
        task = self.loop.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    @property
    def idle_s(self) -> float:
        return min(self.settings.idle_s, LAST_CALL_S) if self.crowded or self.stopping else self.settings.idle_s

    def sweep(self) -> None:
        """Deadlines are checked a part at a time, which is cheaper than a timer for each request and never stalls."""
        now = monotonic()
        self._unswept = self._unswept or list(self.connections)
        for _ in range(min(len(self._unswept), 5000 if self.draining or self.crowded else 500)):
            self._unswept.pop().sweep(now)

    async def _refresh_audiences(self) -> None:
        if self.audiences:
            await asyncio.to_thread(self.audiences.refresh)

    def _on_damaged_audience(self, cause: str) -> None:
        event(logging.ERROR, "an audience file is damaged", cause=cause)
        self.loop.call_soon_threadsafe(self.metrics.add, AUDIENCE_ERRORS)

    async def _record(self, now: bool = False) -> None:
        if self.recorder is None or not (poses := self.recorder.pending_poses):
            return
        if now or poses >= RECORD_EVERY_POSES or monotonic() - self._recorded_at > RECORD_EVERY_S:
            self._recorded_at = monotonic()
            pending, dropped = self.recorder.take()
            try:
                await asyncio.to_thread(self.recorder.write, pending)
                self.metrics.add(RECORDED, amount=poses)
            except (TilehaloError, OSError) as error:
                dropped += poses
                cause = error.strerror if isinstance(error, OSError) else type(error).__name__
                event(logging.ERROR, "a recording was not written", cause=cause)
            self.metrics.add(RECORDING_DROPPED, amount=dropped)


async def _every(seconds: float, chore: Callable[[], Awaitable[None]], done: asyncio.Event) -> None:
    while not done.is_set():
        try:
            await asyncio.wait_for(done.wait(), seconds)
        except TimeoutError:
            try:
                await chore()
            except Exception:
                log.exception("a periodic chore failed")
