"""What a worker keeps of its streams: recordings, learned audiences, and the threads that write them."""

import atexit
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event, Lock, Thread

from cachetools import LRUCache

from tilehalo import process
from tilehalo.errors import TilehaloError
from tilehalo.store.audience_folder import LIMIT_BYTES
from tilehalo.store.audiences import Audiences
from tilehalo.store.learning import Learner
from tilehalo.store.playback import REASONS, Count, Pending, Stretch, Tap
from tilehalo.store.recordings import Recorder

PERIOD_S = 0.8
"""With readers that refresh twice a second, a stream joins its audience within 2 s."""
CLOSE_S = 5.0
MOST_RECENT_VIEWERS = 10_000
COUNTERS: dict[str, tuple[str, tuple[str, ...]]] = {
    "recorded_poses": ("Poses written to recordings.", ()),
    "recording_dropped": ("Poses that could not be recorded.", ()),
    "recordings_deleted": ("Recording files deleted for space.", ()),
    "unrecorded_streams": ("Streams that ended with no steady playback to record or learn.", REASONS),
    "learned_blocks": ("Times that a viewer joined one minute's audience.", ()),
    "unlearned_blocks": ("Viewers' minutes that were kept out of an audience.", ("junk", "space")),
    "audience_files_deleted": ("Audience files of one or two viewers deleted for space.", ()),
    "store_write_errors": ("Writes of recordings or audiences that failed.", ("record", "learn")),
}
"""Each counter's help, and the values of its label `reason`."""
FAILURES = {"record": "a recording was not written", "learn": "an audience was not written"}

Job = Callable[[], None]

logger = logging.getLogger(__name__)


class Capture:
    """Each job has a daemon thread of its own, so a stuck volume holds up no other job, no reply and no exit."""

    def __init__(
        self,
        count: Count,
        *,
        record: Path | None = None,
        record_bytes: int = LIMIT_BYTES,
        learn: Audiences | None = None,
        audience_bytes: int = LIMIT_BYTES,
    ) -> None:
        self._count = count
        self._latest: LRUCache[int, Stretch] = LRUCache(MOST_RECENT_VIEWERS)
        self._closing = Event()
        self._flushing = Lock()
        self._pending: list[Pending] = []
        self._jobs: list[tuple[str, Job, list[Job]]] = []
        self._threads: list[Thread] = []
        self._failing: set[Job] = set()
        self.recorder = None if record is None else Recorder(record, record_bytes, count)
        self.learner = None if learn is None else Learner(learn, audience_bytes, count)
        if recorder := self.recorder:
            self._pending.append(recorder.pending)
            self._jobs.append(("record", recorder.flush_if_due, [recorder.flush]))
        if learner := self.learner:
            self._pending.append(learner.pending)
            self._jobs.append(("learn", learner.flush, [learner.flush, partial(learner.fold, now=True)]))
            self._jobs.append(("learn", learner.fold, []))

    def open(self) -> Tap | None:
        """For a new stream. None when nothing is kept."""
        return Tap(self._pending, self._latest, self._on_unrecorded) if self._pending else None

    def start(self) -> None:
        if self._threads or not self._jobs:
            return
        self._closing = Event()
        self._threads = [Thread(target=self._run, args=(self._closing, *job), daemon=True) for job in self._jobs]
        for thread in self._threads:
            thread.start()
        atexit.register(self.close)  # an app that is mounted in another is told of no shutdown

    def close(self) -> None:
        """Write what is left, for at most `CLOSE_S`."""
        atexit.unregister(self.close)
        self._closing.set()
        deadline = time.monotonic() + CLOSE_S
        while self._threads:
            self._threads.pop().join(max(deadline - time.monotonic(), 0))

    def flush(self) -> None:
        """Write all that has gathered, and carry on."""
        with self._flushing:
            self.close()
            self.start()

    def _on_unrecorded(self, reason: str) -> None:
        self._count("unrecorded_streams", 1, reason)

    def _run(self, closing: Event, kind: str, job: Job, at_close: list[Job]) -> None:
        process.yield_to_replies()
        while not closing.wait(PERIOD_S):
            self._attempt(kind, job)
        for last in at_close:
            self._attempt(kind, last)

    def _attempt(self, kind: str, job: Job) -> None:
        """Every failure is counted, and the first of a run of them is logged."""
        try:
            job()
            self._failing.discard(job)
        except Exception as error:
            self._count("store_write_errors", 1, kind)
            if job not in self._failing:
                expected = isinstance(error, TilehaloError | OSError)
                logger.error("%s: %s", FAILURES[kind], error, exc_info=not expected)
            self._failing.add(job)
