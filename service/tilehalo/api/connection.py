"""What HTTP connections and streams share: one request at a time and in order, back-pressure, and bounded buffers."""

import asyncio
from collections import deque
from time import monotonic
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from tilehalo.request.history import Kept

if TYPE_CHECKING:
    from tilehalo.api.worker import Worker

FREE_BYTES = 16 << 10
"""What any connection may buffer without being counted."""
MAX_BUFFERED_BYTES = 128 << 20
MAX_WAITING = 16
WAITING_BYTES = 600
"""The memory of a waiting request beside its body."""
SLOWEST_BYTES_PER_S = 100_000
LINGER_S = 2.0

Message = TypeVar("Message")


class Buffers:
    """The bytes that a worker holds for its clients. Past the limit the slow ones give way, oldest first."""

    def __init__(self) -> None:
        self.total = 0
        self._since: dict[Connection[Any], float] = {}

    def hold(self, connection: "Connection[Any]", size: int) -> None:
        grown = size > connection.held
        self.total += size - connection.held
        connection.held = size
        if not size:
            self._since.pop(connection, None)
            return
        now = monotonic()
        self._since.setdefault(connection, now)
        while grown and self.full:
            slow = next((other for other, since in self._since.items() if now - since > 1 and not other.busy), None)
            if slow is None and not (connection.waiting or connection.receiving()):
                return  # a request that was admitted, or a reply that has had no time to leave
            victim = slow or connection
            victim.evict()
            self.hold(victim, 0)
            grown = victim is not connection

    @property
    def full(self) -> bool:
        return self.total > MAX_BUFFERED_BYTES


class Connection(Generic[Message]):
    """As only one of its requests runs at a time, a connection is itself the batcher's job: nothing is allocated."""

    transport: asyncio.Transport

    def __init__(self, worker: "Worker") -> None:
        self.worker = worker
        self.body = b""
        self.kept: Kept | None = None
        self.arrived = self.active = monotonic()
        self.busy = False
        self.blocked = False  # the client is not reading its replies
        self.gone = False
        self.closing = False
        self.held = 0
        self.waiting: deque[tuple[Message, int]] = deque()

    def start(self, message: Message) -> None:
        """Begin to answer. `done` follows."""
        raise NotImplementedError

    def receiving(self) -> int:
        """The bytes held for what the client has sent, beside whole messages."""
        raise NotImplementedError

    def evict(self) -> None:
        """Let go of this client, to free memory."""
        raise NotImplementedError

    def expire(self, now: float) -> None:
        """Enforce the deadlines of a connection that is waiting for its client."""
        raise NotImplementedError

    def take(self, message: Message, size: int) -> None:
        if self.busy or self.blocked or self.waiting:
            self.waiting.append((message, size + WAITING_BYTES))
            if self.held or len(self.waiting) > MAX_WAITING:
                self.transport.pause_reading()
        else:
            self.busy = True
            self.start(message)

    def done(self, now: float) -> None:
        self.busy, self.body, self.active = False, b"", now
        if self.waiting or self.held:
            self.worker.loop.call_soon(self._advance)

    def _advance(self) -> None:
        if self.waiting and not (self.busy or self.blocked or self.closing):
            self.busy = True
            self.start(self.waiting.popleft()[0])
        if not self.waiting:
            self.account()
            if not self.blocked and not self.transport.is_closing():
                self.transport.resume_reading()

    def account(self) -> None:
        if not self.gone:
            size = len(self.body) + self.receiving() + sum(size for _, size in self.waiting)
            size += self.transport.get_write_buffer_size()
            self.worker.buffers.hold(self, max(size - FREE_BYTES, 0))

    def pause_writing(self) -> None:
        self.blocked = True
        self.transport.pause_reading()
        self.account()

    def resume_writing(self) -> None:
        self.blocked = False
        self.active = monotonic()
        self.worker.loop.call_soon(self._advance)

    def linger(self) -> None:
        """Read and discard until the client hangs up. Closing on unread bytes would reset the last reply away."""
        self.closing, self.active = True, monotonic()
        self.waiting.clear()
        if not self.transport.is_closing():
            self.transport.resume_reading()

    def sweep(self, now: float) -> None:
        if self.gone or self.busy:
            return
        if unsent := self.transport.get_write_buffer_size():
            if self.is_slow(now - self.active, max(unsent, self.held)):
                self.transport.abort()
        elif self.closing:
            if now - self.active > LINGER_S:
                self.transport.close()
        elif not self.waiting:
            self.expire(now)

    def is_slow(self, seconds: float, size: int) -> bool:
        return seconds > self.worker.settings.slow_s + size / SLOWEST_BYTES_PER_S

    def lost(self) -> None:
        self.gone = self.closing = True
        self.waiting.clear()
        self.worker.buffers.hold(self, 0)
        self.worker.forget(self)
