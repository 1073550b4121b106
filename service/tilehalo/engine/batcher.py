"""Batching with no timer: whatever arrived during one turn of the event loop runs together."""

import asyncio
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from statistics import median
from typing import Any, NamedTuple

from tilehalo.engine.board import Board
from tilehalo.engine.jobs import Clock, Job
from tilehalo.engine.logs import failure
from tilehalo.engine.metrics import AUDIENCE_LOOKUPS, BATCH_SIZE, CONFIDENCE, INFERENCE_SECONDS
from tilehalo.engine.reloader import Reloader
from tilehalo.errors import Failed, Overloaded, RequestError
from tilehalo.inference.predictor import Predictor
from tilehalo.request.schema import PredictRequest

# A cost is a rough time, in plain requests. It only has to keep a batch near its `turn_s`.
COST_PER_BODY_BYTE = 1 / 2000
COST_PER_SAMPLE = 1 / 2
COST_OF_TILES, COST_PER_TILE = 1, 1 / 400
MIN_COST_PER_S, MAX_COST_PER_S = 6_000, 64_000
SETTLING_ROUNDS = 3
"""A request that has been read reaches the queue a round later. Left behind, it would pay for a batch of its own."""
ALWAYS_ADMITTED = 32
"""So short a queue is never overload, however slow the model."""
QUICKEST_PACE_S, PACES = 20e-6, 7
"""The pace is the median time for one job in the last few full batches, so that a hiccup sheds nothing."""


class Limits(NamedTuple):
    queue_s: float  # a job is admitted if the queue would empty within this time
    patience_s: float  # and is shed once it has waited this long in the queue
    table_s: float  # or this long for its tile table
    audience_s: float  # after this long, it goes without its audience
    turn_s: float  # how long a full batch holds the event loop. A longer one does more for its time


class Batcher:
    """One queue, on the event loop that is running when it is made."""

    def __init__(self, limits: Limits, model: Reloader, board: Board, clock: Clock) -> None:
        self._limits, self._model, self._board, self._clock = limits, model, board, clock
        self.loop = asyncio.get_running_loop()
        self._queue: deque[Job] = deque()
        self._builder = ThreadPoolExecutor(1, "tables")
        self._aside: set[asyncio.Task[None]] = set()
        self._scheduled = False
        self._cost_per_s: float = MIN_COST_PER_S
        self._paces_s = deque([QUICKEST_PACE_S] * PACES, PACES)
        self._pace_s = QUICKEST_PACE_S
        self._behind_since: float | None = None

    def has_room(self) -> bool:
        return len(self._queue) < ALWAYS_ADMITTED or len(self._queue) * self._pace_s < self._limits.queue_s

    def submit(self, *jobs: Job) -> None:
        """Admit all of them, or none."""
        admitted = self.has_room()
        for job in jobs:
            if admitted:
                self._enqueue(job)
            else:
                job.end(Overloaded("queue"))

    def _enqueue(self, job: Job) -> None:
        job.queued_at = self._clock()
        self._queue.append(job)
        if not self._scheduled:
            self._scheduled = True
            self.loop.call_soon(self._settle, 0, SETTLING_ROUNDS)

    def _settle(self, seen: int, rounds: int) -> None:
        """Start the turn once a round of the event loop has brought no more jobs."""
        if rounds and len(self._queue) > seen:
            self.loop.call_soon(self._settle, len(self._queue), rounds - 1)
        else:
            self._turn()

    def _turn(self) -> None:
        started, waiting = self._clock(), len(self._queue)
        predictor = self._model.predictor  # read once, so that a batch is wholly from one version
        jobs, requests, cost = self._gather(predictor, started)
        if jobs:
            self._run(predictor, jobs, requests)
        self._scheduled = bool(self._queue)
        if self._scheduled:
            self.loop.call_soon(self._turn)
            self._measure(started, waiting - len(self._queue), cost)
        elif self._behind_since is not None:
            self._paces_s.extend([QUICKEST_PACE_S] * PACES)
            self._behind_since, self._pace_s = None, QUICKEST_PACE_S

    def _measure(self, started: float, taken: int, cost: float) -> None:
        """Learn from a full batch. A small one says little, since most of its time is fixed."""
        now = self._clock()
        measured = cost / max(now - started, QUICKEST_PACE_S)
        self._cost_per_s = min(max((self._cost_per_s + measured) / 2, MIN_COST_PER_S), MAX_COST_PER_S)
        # From the end of the last batch, so that reading, writing and the other queue count too.
        self._paces_s.append((now - (self._behind_since or started)) / max(taken, 1))
        self._behind_since, self._pace_s = now, max(median(self._paces_s), QUICKEST_PACE_S)

    def _gather(self, predictor: Predictor, now: float) -> tuple[list[Job], list[PredictRequest], float]:
        queue = self._queue
        # A burst of heavy requests is admitted before its weight is known.
        while len(queue) > ALWAYS_ADMITTED and now - queue[0].queued_at > self._limits.patience_s:
            queue.popleft().end(Overloaded("queue"))
        jobs, requests, cost = [], [], 0.0
        while queue and cost < self._cost_per_s * self._limits.turn_s:
            if (job := queue.popleft()).outcome.done():
                continue
            cost += 1 + len(job.body) * COST_PER_BODY_BYTE
            try:
                if self._is_warm(job, request := job.read(), predictor):
                    cost += request.samples * COST_PER_SAMPLE
                    if tiles := request.tiles:
                        cost += COST_OF_TILES + tiles.layout.tiles * len(tiles.spans) * COST_PER_TILE
                    jobs.append(job)
                    requests.append(request)
            except Exception as error:
                _fail(job, error)
        return jobs, requests, cost

    def _is_warm(self, job: Job, request: PredictRequest, predictor: Predictor) -> bool:
        """If not, the job waits aside for a thread, as its text again: a validated request takes ten times as much."""
        if request.tiles and (work := predictor.tile_preparation(request)):
            wait = self._await_table(job, self._builder.submit(work))
        elif predictor.audiences and not job.late and (read := predictor.audiences.fetch(request.video)):
            wait = self._await_audience(job, read)
        else:
            return True
        self._aside.add(task := self.loop.create_task(wait))
        task.add_done_callback(self._aside.discard)
        return False

    async def _await_table(self, job: Job, build: Future[Any]) -> None:
        try:
            await asyncio.wait_for(asyncio.wrap_future(build), self._limits.table_s)
            self._enqueue(job)
        except Exception as error:
            _fail(job, Overloaded("queue") if isinstance(error, TimeoutError) else error)

    async def _await_audience(self, job: Job, read: Future[Any]) -> None:
        await asyncio.wait([asyncio.wrap_future(read)], timeout=self._limits.audience_s)
        job.late = not read.done()
        self._enqueue(job)

    def _run(self, predictor: Predictor, jobs: list[Job], requests: list[PredictRequest]) -> None:
        started, board = self._clock(), self._board
        try:
            answers = predictor.answer(requests, [job.kept for job in jobs])
        except Exception as error:
            if half := len(jobs) // 2:  # halve until the request at fault is alone
                self._run(predictor, jobs[:half], requests[:half])
                self._run(predictor, jobs[half:], requests[half:])
            else:
                _fail(jobs[0], error)
            return
        board.observe(INFERENCE_SECONDS, self._clock() - started)
        board.observe(BATCH_SIZE, len(jobs))
        for job, request, answer in zip(jobs, requests, answers, strict=True):
            try:
                if isinstance(answer, RequestError):
                    raise answer
                job.finish(request, answer)
                board.observe(CONFIDENCE, answer.confidence)
                if request.video and predictor.audiences:
                    found = answer.forecast.audience[answer.row]
                    board.add(AUDIENCE_LOOKUPS, "hit" if found else "late" if job.late else "miss")
            except Exception as error:
                _fail(job, error)


def _fail(job: Job, error: Exception) -> None:
    if isinstance(error, RequestError | Overloaded):
        job.end(error.with_traceback(None))  # whose frames would keep the whole batch alive
    else:
        failure("a request failed", error)
        job.end(Failed())
