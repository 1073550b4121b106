"""Time limits on waiting for clients. One sweep serves them all, which costs less than a timer for each wait."""

import asyncio
from collections.abc import Awaitable
from math import inf
from typing import Any

SWEEP_S = 0.1
PASSED = "the deadline has passed"


class Deadlines:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.due: dict[asyncio.Task[Any] | None, float] = {}  # for each task that is waiting, on the loop's clock
        self.earliest = inf  # none is due before this, so most sweeps need not look
        self._sweep()

    async def wait(self, awaitable: Awaitable[Any], due: float) -> Any:
        """Its result, or TimeoutError up to SWEEP_S after `due`."""
        self.due[task := asyncio.current_task(self.loop)] = due
        self.earliest = min(self.earliest, due)
        try:
            return await awaitable
        except asyncio.CancelledError as cancelled:
            if task and PASSED in cancelled.args and not task.uncancel():
                raise TimeoutError from None
            raise
        finally:
            del self.due[task]

    def _sweep(self) -> None:
        if (now := self.loop.time()) >= self.earliest:
            for task in [task for task, due in self.due.items() if due <= now and task]:
                task.cancel(PASSED)
            self.earliest = min(self.due.values(), default=inf)
        self.loop.call_later(SWEEP_S, self._sweep)
