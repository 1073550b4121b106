"""Where a worker's connections come from: its own listening socket, or a supervisor that deals them out."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable, Iterator

from tilehalo.errors import TilehaloError

BACKLOG = 4096
PER_TURN = 256
"""libuv would accept one connection a turn, which under load leaves probes waiting behind a crowd."""
READY, LEAVING, FAILED = b"R", b"L", b"F"
"""What a worker says to its supervisor. The cause follows FAILED."""


def listen(host: str, port: int) -> socket.socket:
    """Without SO_REUSEPORT, so that a second server fails instead of taking half of the first one's requests."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 if it has both
        listener = socket.create_server(address, family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        raise TilehaloError(f"cannot listen on {host}:{port}: {os.strerror(code) if code > 0 else error}") from None
    listener.setblocking(False)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def accepted(listener: socket.socket, most: int) -> Iterator[socket.socket]:
    """The connections that are waiting. Raises OSError when there are no descriptors or no memory for them."""
    for _ in range(most):
        try:
            yield listener.accept()[0]
        except BlockingIOError:
            return
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM):
                raise


def dealt(channel: socket.socket, most: int) -> Iterator[socket.socket]:
    """The connections that a supervisor has sent. Raises EOFError when it will send no more."""
    for _ in range(most):
        try:
            byte, descriptors, *_ = socket.recv_fds(channel, 1, 1)
        except BlockingIOError:
            return
        if not byte:
            raise EOFError
        yield from (socket.socket(fileno=descriptor) for descriptor in descriptors)


class Intake:
    """Hands each new connection to `adopt` until `stop`, and sets `stopped` once none can be left behind."""

    def __init__(self, source: socket.socket, supervised: bool, adopt: Callable[[socket.socket], None]) -> None:
        self._source, self._supervised, self._adopt = source, supervised, adopt
        self._loop = asyncio.get_running_loop()
        self.stopped = asyncio.Event()
        self._resume()

    def stop(self) -> None:
        if self.stopped.is_set():
            return
        if self._supervised:
            self._source.send(LEAVING)
        else:
            self._take(BACKLOG)  # closing the listener would reset those that wait in its backlog
            self._close()

    def _resume(self) -> None:
        if not self.stopped.is_set():
            self._loop.add_reader(self._source.fileno(), self._take, PER_TURN)

    def _take(self, most: int) -> None:
        try:
            for connection in (dealt if self._supervised else accepted)(self._source, most):
                self._adopt(connection)
        except (EOFError, ConnectionError):
            self._close()
        except OSError:
            self._loop.remove_reader(self._source.fileno())
            self._loop.call_later(0.1, self._resume)

    def _close(self) -> None:
        self._loop.remove_reader(self._source.fileno())
        self._source.close()
        self.stopped.set()
