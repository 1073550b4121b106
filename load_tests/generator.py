"""The load generator: a set of connections, driven flat out or on a schedule."""

import asyncio
import gc
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from time import perf_counter, process_time
from typing import Any, Self

from websockets.frames import CloseCode

from load_tests import LOOPBACK
from load_tests.links import HttpLink, Link, StreamLink
from load_tests.tally import UNANSWERED, Tally
from load_tests.workloads import RUN, Workload

WAVE = 200
"""Connections opened at once: under any server's listen backlog."""
PATIENCE_S = 10


class Generator:
    """Free connections take turns, so `pace(5 * n)` over n streams is n viewers at 5 Hz."""

    def __init__(self, port: int, workload: Workload, connections: int) -> None:
        self.port, self.workload, self.messages = port, workload, workload.messages
        self.wanted = connections
        self.links: set[Link] = set()
        self.free: deque[Link] = deque()
        self.backlog: deque[float] = deque()
        """The scheduled times of sends that found no free connection."""
        self.tally = Tally(0, 0)
        self.flat_out = False
        self.dialled = 0
        self.redialling: set[asyncio.Task[None]] = set()
        self.close_codes: Counter[int] = Counter()

    async def __aenter__(self) -> Self:
        await self.resize(self.wanted)
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self.redialling:
            task.cancel()
        self.hang_up(list(self.links))
        await asyncio.sleep(0)

    async def resize(self, connections: int) -> None:
        self.hang_up(list(self.links)[connections:])
        while missing := min(WAVE, connections - len(self.links)):
            await asyncio.gather(*(self.dial() for _ in range(missing)))
            if not await self.settled():
                raise ConnectionError(f"The server kept only {len(self.free)} of {connections} connections open.")

    async def greet(self, peak_per_s: float) -> None:
        """One message on each connection, unhurried. A stream's first is long, and is not what is to be timed."""
        per_s = peak_per_s / 3
        await self.pace(per_s, len(self.links) / per_s)

    async def saturate(self, seconds: float) -> Tally:
        """Closed loop: each connection sends again as soon as it has its reply."""

        async def drive() -> None:
            self.flat_out = True
            while self.free:
                self.send(self.free.popleft(), perf_counter())
            await asyncio.sleep(seconds)
            self.flat_out = False

        return await self.measure(seconds, drive)

    async def pace(
        self, per_s: float, seconds: float, *, spin: bool = True, until: asyncio.Future[Any] | None = None
    ) -> Tally:
        """Open loop: sends are evenly scheduled, and a late one is timed from its schedule.

        The loop's timers tick in milliseconds, so a run whose latencies matter spins instead.
        """

        async def drive() -> None:
            for count in range(round(per_s * seconds)):
                if until and until.done():
                    break
                due = self.tally.start + count / per_s
                while (wait_s := due - perf_counter()) > 0:
                    await asyncio.sleep(0 if spin else max(wait_s, 0.001))
                if self.free:
                    self.send(self.free.popleft(), due)
                else:
                    self.backlog.append(due)

        return await self.measure(seconds, drive)

    async def measure(self, seconds: float, drive: Callable[[], Awaitable[None]]) -> Tally:
        gc.freeze()  # a full collection over the workload would be timed as the server's latency
        cpu_s = process_time()
        tally = self.tally = Tally(perf_counter(), seconds)
        await drive()
        tally.generator_busy = (process_time() - cpu_s) / (perf_counter() - tally.start)
        if not await self.settled():
            stuck = [link for link in self.links if link.due is not None]
            for due in [*self.backlog, *(link.due for link in stuck if link.due is not None)]:
                tally.add(due, perf_counter(), UNANSWERED)
            self.backlog.clear()
            self.hang_up(stuck)
        return tally

    async def settled(self) -> bool:
        deadline = perf_counter() + PATIENCE_S
        while self.backlog or self.redialling or len(self.free) < len(self.links):
            if perf_counter() > deadline:
                return False
            await asyncio.sleep(0.002)
        return True

    async def dial(self, after_s: float = 0) -> None:
        await asyncio.sleep(after_s)
        kind = StreamLink if self.workload.route == "/stream" else HttpLink
        # A stream must begin where a run begins. Other connections need only begin at different places.
        link = kind(self, self.dialled * (RUN if kind is StreamLink else RUN + 1) % len(self.messages))
        self.dialled += 1
        self.links.add(link)
        try:
            await asyncio.get_running_loop().create_connection(lambda: link, LOOPBACK, self.port)
        except BaseException:
            self.links.discard(link)
            raise

    def hang_up(self, links: list[Link]) -> None:
        self.links.difference_update(links)
        self.free = deque(link for link in self.free if link in self.links)
        for link in links:
            if hasattr(link, "transport"):
                link.transport.abort()

    def send(self, link: Link, due: float) -> None:
        link.due = due
        message = self.messages[link.position]
        self.tally.sent_bytes += len(message)
        link.transport.write(message)

    def opened(self, link: Link) -> None:
        if self.flat_out:
            self.send(link, perf_counter())
        elif self.backlog:
            self.send(link, self.backlog.popleft())
        else:
            self.free.append(link)

    def replied(self, link: Link, status: int, body: bytes) -> None:
        assert link.due is not None, "a reply came that nothing asked for"
        self.tally.add(link.due, perf_counter(), status, link.position, body)
        link.due, link.position = None, (link.position + 1) % len(self.messages)
        if link.reusable:
            self.opened(link)

    def lost(self, link: Link) -> None:
        if link not in self.links:
            return
        self.hang_up([link])
        if link.close_code is not None:
            self.close_codes[link.close_code] += 1
        if link.due is not None:
            if link.close_code == CloseCode.SERVICE_RESTART:  # the server asks for it again on a new stream
                self.backlog.appendleft(link.due)
            else:
                self.tally.add(link.due, perf_counter(), UNANSWERED)
        task = asyncio.create_task(self.dial(0 if link.close_code is None else 0.05))
        self.redialling.add(task)
        task.add_done_callback(self.redialling.discard)
