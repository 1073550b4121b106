"""An engine on a clock that moves only when a test, or the pretended cost of a request, moves it."""

import asyncio
import functools
import json

from tests.server import samples_sum
from tests.service.api.wire import POISON, encode
from tilehalo.engine.board import Board
from tilehalo.engine.engine import Engine
from tilehalo.engine.jobs import Job
from tilehalo.engine.settings import Settings
from tilehalo.engine.streams import Message


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


CLOCK = Clock()


class Loop(asyncio.SelectorEventLoop):
    def time(self):
        return CLOCK.now


def simulated(test):
    @functools.wraps(test)
    def run(*arguments, **options):
        with asyncio.Runner(loop_factory=Loop) as runner:
            runner.run(test(*arguments, **options))

    return run


def total(board, name, **labels):
    return samples_sum(board.collect(), name, labels)


def plain(outcome):
    return json.loads(outcome) if isinstance(outcome, bytes) else outcome


async def turns(count=5):
    for _ in range(count):
        await asyncio.sleep(0)


class Rig:
    """The real predictor, but each request takes `cost_s`, and a POISON one makes its whole batch raise."""

    cost_s = 0.0

    def __init__(self, board=None, **settings):
        self.engine = Engine(Settings(**settings), board or Board(), CLOCK)
        self.total = functools.partial(total, self.engine.board)
        predictor = self.engine.model.predictor
        answer = predictor.answer

        def misbehave(requests, kept):
            CLOCK.now += self.cost_s * len(requests)
            for request in requests:
                if request.coverage == POISON["coverage"]:
                    raise ValueError(request.history)
            return answer(requests, kept)

        predictor.answer = misbehave

    def submit(self, request, stream=None):
        job = Message(encode(request), stream) if stream else Job(encode(request))
        self.engine.on_loop().live.submit(job)
        return job.outcome

    async def ask(self, request, stream=None):
        return plain(await self.submit(request, stream))

    async def together(self, requests):
        return [plain(await outcome) for outcome in list(map(self.submit, requests))]
