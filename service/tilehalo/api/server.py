"""uvicorn's server around one worker, from start to drain."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from time import monotonic
from types import FrameType

import uvicorn
import uvloop

from tilehalo.api.intake import READY, Intake, listen, url_of
from tilehalo.api.logs import event
from tilehalo.api.metrics import Metrics
from tilehalo.api.settings import Settings
from tilehalo.api.worker import Worker

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
STOP_S = 10.0
"""The longest wait for requests in flight, after the drain."""
TICK_S = 0.1
"""uvicorn's."""


class Server(uvicorn.Server):
    """Takes connections from a supervisor's channel, or else from the port, which it opens only once it can answer."""

    def __init__(self, worker: Worker, channel: socket.socket | None) -> None:
        super().__init__(uvicorn.Config(worker.app, ws="none", lifespan="off", log_config=None, server_header=False))
        self._worker, self._channel = worker, channel

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets=[])
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        worker, version = self._worker, self._worker.model.predictor.version
        source = self._channel or listen(worker.settings.host, worker.settings.port)
        self._intake = Intake(source, self._channel is not None, worker.adopt)
        worker.metrics.serving(version)
        worker.start_chores()
        await self.on_tick(0)
        if self._channel:
            self._channel.send(READY)
        else:
            event(logging.INFO, "listening", url=url_of(source), workers=1, model=version)

    async def on_tick(self, counter: int) -> bool:
        should_exit = await super().on_tick(counter)
        worker = self._worker
        if counter % 10 == 0:
            worker.date_header = b"".join(b"%b: %b\r\n" % header for header in self.server_state.default_headers)
        worker.drift.renew()
        worker.sweep()
        worker.metrics.beat()
        return should_exit or self._intake.stopped.is_set()  # which means that the supervisor has died

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn would raise the signal again at the end, but a drain that finishes is a success.
        self.force_exit = self.force_exit or (self.should_exit and sig == signal.SIGINT and self._channel is None)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        worker, intake = self._worker, self._intake
        event(logging.INFO, "draining", connections=len(worker.connections))
        worker.begin_drain()
        stop_at, ticks = monotonic() + worker.settings.drain_s, 0
        while not self.force_exit and monotonic() < stop_at + STOP_S:
            if not worker.stopping and monotonic() >= stop_at:
                worker.stopping = True
                intake.stop()
            if intake.stopped.is_set() and not (worker.connections or worker.tasks):
                break
            await self.on_tick(ticks := ticks + 1)
            await asyncio.sleep(TICK_S)
        await worker.close()


def work(settings: Settings, metrics: Metrics, channel: socket.socket | None = None) -> None:
    """Serve in this process until SIGTERM or SIGINT."""

    async def main() -> None:
        await Server(Worker(settings, metrics), channel).serve()

    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # one that comes while the model loads waits for its handler
    # The loop gives up the GIL many times a batch, and each time would wait this long for a loading thread.
    sys.setswitchinterval(1e-4)
    gc.set_threshold(20_000)  # a batch's lists all die together, by their reference counts
    uvloop.run(main())
