"""Several workers behind one port.

This process accepts each connection and passes it to the worker that has the fewest. A shared listening socket
would favour whichever worker wakes first, and SO_REUSEPORT resets the backlog of one that dies.
"""

import gc
import logging
import multiprocessing
import resource
import signal
import socket
import sys
import time
from collections import deque
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from tilehalo.api import logs
from tilehalo.api.intake import BACKLOG, FAILED, LEAVING, PER_TURN, READY, accepted, dealt, listen, url_of
from tilehalo.api.logs import event
from tilehalo.api.metrics import CLOSED, HEARTBEAT, RESTARTS, Board, Metrics
from tilehalo.api.server import STOP_S, STOP_SIGNALS, work
from tilehalo.api.settings import Settings
from tilehalo.api.worker import MAX_CONNECTIONS
from tilehalo.errors import TilehaloError

HUNG_S = 30.0
RESPAWN_S = 1.0
"""The least time between two starts of one worker, so that one that cannot start does not spin."""


class Seat:
    """One worker's place. Both ends of its channel stay open here, to recover what a dead worker never took."""

    def __init__(self, row: int) -> None:
        self.row = row
        self.process: BaseProcess | None = None
        self.ends: tuple[socket.socket, ...] = ()
        self.started = float("-inf")
        self.ready = False
        self.dealt = 0
        self.last_dealt = 0.0


class Supervisor:
    def __init__(self, settings: Settings, workers: int) -> None:
        self._settings = settings
        self._board = Board(workers + 1)
        self._metrics = Metrics(self._board, workers)
        self._seats = [Seat(row) for row in range(workers)]
        self._listener: socket.socket | None = None
        self._held: deque[socket.socket] = deque()
        self._serving = False
        self._deadline = float("inf")  # finite once stopping

    def run(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._stop)
        try:
            while self._deadline == float("inf") or (time.monotonic() < self._deadline and self._running()):
                self._step()
        finally:
            for process in self._running():
                process.kill()
                process.join()

    def _running(self) -> list[BaseProcess]:
        return [seat.process for seat in self._seats if seat.process]

    def _stop(self, number: int, _: object) -> None:
        if self._deadline == float("inf"):
            self._deadline = time.monotonic() + self._settings.drain_s + STOP_S + 5
            for process in self._running():
                process.terminate()
        elif number == signal.SIGINT:
            self._deadline = 0

    def _step(self) -> None:
        for seat in self._seats:
            if seat.process:
                self._hear(seat)
                self._tend(seat, seat.process)
            elif self._deadline == float("inf") and time.monotonic() - seat.started > RESPAWN_S:
                self._start(seat)
        if not self._serving and all(seat.ready for seat in self._seats):
            self._listener, self._serving = listen(self._settings.host, self._settings.port), True
            model = self._board.version(0)
            event(logging.INFO, "listening", url=url_of(self._listener), workers=len(self._seats), model=model)
        self._deal(0 if self._held else PER_TURN)
        watched: list[socket.socket | int] = [process.sentinel for process in self._running()]
        watched += [seat.ends[0] for seat in self._seats if seat.process]
        if self._listener and not self._held:
            watched.append(self._listener)
        wait(watched, 0.005 if self._held else 0.2)

    def _start(self, seat: Seat) -> None:
        seat.ends = socket.socketpair()
        for end in seat.ends:
            end.setblocking(False)
        seat.started, seat.dealt = time.monotonic(), 0
        # Forked, so that workers share the imported libraries' memory and a replacement has only the model to load.
        process = multiprocessing.get_context("fork").Process(target=self._work, args=(seat,))
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until each process has its own handlers
        process.start()
        seat.process = process
        if self._deadline != float("inf"):
            process.terminate()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _work(self, seat: Seat) -> None:
        channel = seat.ends[1]
        for inherited in (self._listener, *self._held, *(end for other in self._seats for end in other.ends)):
            if inherited and inherited is not channel:
                inherited.close()
        try:
            work(self._settings, Metrics(self._board, seat.row), channel)
        except (TilehaloError, OSError) as error:
            with suppress(OSError):  # the supervisor is gone
                channel.send(FAILED + str(error).encode(errors="replace"))
            sys.exit(1)

    def _hear(self, seat: Seat) -> None:
        try:
            said = seat.ends[0].recv(4096)
        except BlockingIOError:
            return
        words, _, cause = said.partition(FAILED)
        if cause and not self._serving:
            raise TilehaloError(cause.decode(errors="replace"))
        if cause:
            event(logging.ERROR, "a worker could not start", cause=cause.decode(errors="replace"))
        seat.ready |= READY in words
        if LEAVING in words:
            if self._listener and self._deadline != float("inf"):
                self._deal(BACKLOG)  # closing the listener would reset those that wait in its backlog
                self._listener.close()
                self._listener = None
            seat.ready = False
            seat.ends[0].shutdown(socket.SHUT_WR)

    def _tend(self, seat: Seat, process: BaseProcess) -> None:
        if process.is_alive():
            if seat.ready and time.monotonic() - self._board.cells[seat.row, HEARTBEAT] > HUNG_S:
                event(logging.ERROR, "a worker hangs", worker=process.pid)
                seat.ready = False
                process.kill()
            return
        self._hear(seat)
        if self._deadline == float("inf"):
            if not self._serving:
                raise TilehaloError(f"a worker ended with status {process.exitcode} while it was starting")
            event(logging.ERROR, "a worker ended, and will be replaced", worker=process.pid, status=process.exitcode)
            self._metrics.add(RESTARTS)
        with suppress(EOFError):
            self._held.extend(dealt(seat.ends[1], BACKLOG))
        for end in seat.ends:
            end.close()
        seat.process, seat.ready = None, False
        process.close()
        self._board.clear(seat.row)

    def _deal(self, most: int) -> None:
        if self._listener:
            try:
                self._held.extend(accepted(self._listener, most))
            except OSError:
                time.sleep(0.01)
        seats = [seat for seat in self._seats if seat.ready]
        while self._held and seats:
            seat = min(seats, key=lambda seat: (seat.dealt - self._board.cells[seat.row, CLOSED], seat.last_dealt))
            try:
                socket.send_fds(seat.ends[0], [b"."], [self._held[0].fileno()])
            except OSError:  # its channel is full
                seats.remove(seat)
                continue
            self._held.popleft().close()
            seat.dealt, seat.last_dealt = seat.dealt + 1, time.monotonic()


def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. One worker needs no supervisor, and runs in this process."""
    logs.configure()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # the usual soft limit of 1,024 would cap the streams
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2 * MAX_CONNECTIONS), most_files))
    gc.freeze()  # collections need not walk the libraries, nor copy the pages that forked workers share
    workers = settings.workers or (1 if settings.device == "cuda" else _cpu_quota())
    if workers == 1:
        work(settings, Metrics(Board(1), 0))
    else:
        Supervisor(settings, workers).run()


def _cpu_quota() -> int:
    import loky  # type: ignore[import-untyped]

    return int(loky.cpu_count())  # the least of the cores, the affinity mask and the cgroup's quota
