"""Batching with no timer: whatever arrived during one turn of the event loop runs together.

Jobs wait as raw bytes and are validated when their turn comes, so that a request that is shed costs next to nothing.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from time import monotonic
from typing import Protocol

import orjson

from tilehalo.api.logs import log
from tilehalo.api.metrics import BATCH_SIZE, CONFIDENCE, INFERENCE_SECONDS, Metrics
from tilehalo.api.refusals import BROKEN, OVERLOADED, Refusal, invalid
from tilehalo.api.reloader import Reloader
from tilehalo.errors import RequestError
from tilehalo.geometry.tiles import segments
from tilehalo.inference.predictor import Answer, Predictor
from tilehalo.request.history import Kept
from tilehalo.request.schema import PredictRequest, Tiles

QUEUE_FULL = OVERLOADED["queue"]
TURN_S = 0.004
"""How long one batch should hold the event loop, and so how long a probe waits under load."""
MIN_TURN_COST, MAX_TURN_COST = 24, 256
ALWAYS_ADMITTED = 32
"""So short a queue is never overload, however slow the model."""
FRESH_PACE_S = (20e-6,) * 7
"""The time for one job in each of the last full batches. Their median is the pace, so that a hiccup sheds nothing."""
MAX_PREPARING = 4096
PREPARING_PATIENCE_S = 5.0


class Job(Protocol):
    """One request and the way back to its caller. Exactly one of `finish` and `refuse` is called."""

    body: bytes
    kept: Kept | None
    arrived: float

    def read(self) -> PredictRequest | Refusal:
        """The validated request, or why not to run it. Raises RequestError."""

    def finish(self, reply: bytes, answer: Answer) -> None: ...

    def refuse(self, refusal: Refusal) -> None: ...


def tile_count(tiles: Tiles) -> int:
    return tiles.columns * tiles.rows * len(segments(tiles.segment_s, tiles.start_s))


class Batcher:
    """One queue. It admits a job only if the queue would empty within `queue_s` at the pace last measured.

    A job that has waited `patience_s` is shed. The queue pauses while `pause_at` jobs are being prepared.
    """

    def __init__(
        self, model: Reloader, metrics: Metrics, queue_s: float, patience_s: float, pause_at: float = math.inf
    ) -> None:
        self._model, self._metrics = model, metrics
        self._queue_s, self._patience_s, self._pause_at = queue_s, patience_s, pause_at
        self._loop = asyncio.get_running_loop()
        self._queue: deque[Job] = deque()
        self._prepared: deque[tuple[Job, PredictRequest]] = deque()
        # Apart, so that a cold video's millisecond never waits behind a new grid's hundreds.
        self._grid_thread, self._video_thread = ThreadPoolExecutor(1, "grid"), ThreadPoolExecutor(1, "video")
        self._preparing = 0
        self._scheduled = False
        self._turn_cost: float = MIN_TURN_COST * 4  # costs are in plain requests
        self._paces_s = deque(FRESH_PACE_S, len(FRESH_PACE_S))
        self._capacity = self._jobs_in_time()
        self._behind_since = 0.0

    def submit(self, job: Job) -> None:
        if len(self._queue) >= self._capacity:
            job.refuse(QUEUE_FULL)
            return
        self._queue.append(job)
        if not self._scheduled:
            self._schedule()

    def has_room(self) -> bool:
        return len(self._queue) < self._capacity

    def submit_all(self, jobs: list[Job]) -> None:
        """Queue one call's jobs whole, after `has_room`."""
        self._queue.extend(jobs)
        self._schedule()

    def close(self) -> None:
        for thread in (self._grid_thread, self._video_thread):
            thread.shutdown(cancel_futures=True)

    def _jobs_in_time(self) -> int:
        return max(ALWAYS_ADMITTED, int(self._queue_s / median(self._paces_s)))

    def _schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        started, waiting = monotonic(), len(self._queue)
        try:
            predictor = self._model.predictor  # read once, so that a batch is wholly from one version
            jobs, requests, cost = self._gather(predictor, started)
            if jobs:
                self._run(predictor, jobs, requests)
            if self._queue and cost >= self._turn_cost:
                self._measure(started, waiting, cost)
            elif self._behind_since and not self._queue:
                self._behind_since = 0.0
                self._paces_s.extend(FRESH_PACE_S)
                self._capacity = self._jobs_in_time()
        finally:
            self._scheduled = False
            if self._prepared or (self._queue and self._preparing < self._pause_at):
                self._schedule()

    def _measure(self, started: float, waiting: int, cost: float) -> None:
        """Learn from a full batch. A small one says little, since most of its time is fixed."""
        now = monotonic()
        fitting = cost * TURN_S / (now - started)
        self._turn_cost = min(max((self._turn_cost + fitting) / 2, MIN_TURN_COST), MAX_TURN_COST)
        # From the end of the last batch, so that reading, writing and the other queue count too.
        self._paces_s.append((now - (self._behind_since or started)) / max(waiting - len(self._queue), 1))
        self._capacity = self._jobs_in_time()
        self._behind_since = now

    def _gather(self, predictor: Predictor, now: float) -> tuple[list[Job], list[PredictRequest], float]:
        queue, prepared = self._queue, self._prepared
        # A burst of heavy requests is admitted before its weight is known.
        while len(queue) > ALWAYS_ADMITTED and now - queue[0].arrived > self._patience_s:
            queue.popleft().refuse(QUEUE_FULL)
        jobs: list[Job] = []
        requests: list[PredictRequest] = []
        cost = 0.0
        while cost < self._turn_cost and (prepared or (queue and self._preparing < self._pause_at)):
            job, request = prepared.popleft() if prepared else (queue.popleft(), None)
            cost += 1 + len(job.body) / 2000
            try:
                if request is None:
                    read = job.read()
                    if isinstance(read, Refusal):
                        job.refuse(read)
                        continue
                    request = read
                    if (
                        work := predictor.tile_preparation(request) or predictor.audience_preparation(request)
                    ) is not None:
                        self._prepare(job, request, work)
                        continue
            except RequestError as error:
                job.refuse(invalid(error))
                continue
            except Exception:
                log.exception("a request failed")
                job.refuse(BROKEN)
                continue
            cost += request.samples / 2
            if request.tiles is not None:
                cost += 1 + tile_count(request.tiles) / 400
            jobs.append(job)
            requests.append(request)
        return jobs, requests, cost

    def _run(self, predictor: Predictor, jobs: list[Job], requests: list[PredictRequest]) -> None:
        started = monotonic()
        try:
            answers = predictor.answer(requests, [job.kept for job in jobs])
        except Exception:
            if len(jobs) == 1:
                log.exception("a request failed")
                jobs[0].refuse(BROKEN)
            else:  # halve until the request at fault is alone
                half = len(jobs) // 2
                self._run(predictor, jobs[:half], requests[:half])
                self._run(predictor, jobs[half:], requests[half:])
            return
        inference_s = monotonic() - started
        confidences = []
        for job, answer in zip(jobs, answers, strict=True):
            try:
                if isinstance(answer, RequestError):
                    job.refuse(invalid(answer))
                else:
                    job.finish(orjson.dumps(answer.reply, option=orjson.OPT_SERIALIZE_NUMPY), answer)
                    confidences.append(answer.confidence)
            except Exception:
                log.exception("a reply failed")
                job.refuse(BROKEN)
        self._metrics.observe(INFERENCE_SECONDS, (inference_s,))
        self._metrics.observe(BATCH_SIZE, (len(jobs),))
        self._metrics.observe(CONFIDENCE, confidences)

    def _prepare(self, job: Job, request: PredictRequest, work: Callable[[], object]) -> None:
        """Do a new grid's or a cold video's slow part in a thread, then put the job first in line."""
        if self._preparing >= MAX_PREPARING:
            job.refuse(QUEUE_FULL)
            return
        deadline = monotonic() + max(PREPARING_PATIENCE_S, self._patience_s)

        def attempt() -> bool:
            if in_time := monotonic() < deadline:
                work()
            return in_time

        def resume(done: asyncio.Future[bool]) -> None:
            self._preparing -= weight
            if done.cancelled():
                return
            self._schedule()
            if error := done.exception():
                log.error("a request failed", exc_info=error)
                job.refuse(BROKEN)
            elif done.result():
                if more := self._model.predictor.audience_preparation(request) if new_grid else None:
                    self._prepare(job, request, more)
                else:
                    self._prepared.append((job, request))
            else:
                job.refuse(QUEUE_FULL)

        weight = 1 + len(request.history) // 64  # a validated pose takes ten times the memory of its text
        self._preparing += weight
        new_grid = self._model.predictor.tile_preparation(request) is not None
        thread = self._grid_thread if new_grid else self._video_thread
        self._loop.run_in_executor(thread, attempt).add_done_callback(resume)
