import asyncio

import pytest

from tests.service.engine.rig import CLOCK, simulated, turns


def waiting(rig, seconds):
    future, deadlines = asyncio.Future(), rig.engine.on_loop().deadlines
    return future, asyncio.create_task(deadlines.wait(future, deadlines.loop.time() + seconds))


@simulated
async def test_only_the_wait_that_is_overdue_ends(rig):
    (_, short), (future, long) = waiting(rig, 1), waiting(rig, 3)
    await turns()
    CLOCK.now += 2
    with pytest.raises(TimeoutError):
        await short
    future.set_result("in time")
    assert await long == "in time"
    assert not rig.engine.on_loop().deadlines.due


@simulated
async def test_a_cancellation_from_elsewhere_stays_one(rig):
    _, task = waiting(rig, 1)
    await turns()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
