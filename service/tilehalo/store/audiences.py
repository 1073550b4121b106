"""A folder of audiences, as a predictor reads it: each minute's file with the journals laid over it."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock, Thread

from cachetools import LRUCache

from tilehalo.request.schema import Video
from tilehalo.store import audience_files, journals
from tilehalo.store.audience_files import AudienceError as AudienceError
from tilehalo.store.audience_files import Key as Key
from tilehalo.store.audience_files import block_path as block_path
from tilehalo.store.audience_folder import add_traces as add_traces
from tilehalo.store.blocks import BLOCK, Block
from tilehalo.timing import STEP_S

CACHE_BYTES = 96 << 20
ENTRY_BYTES = 24 << 10
"""What even a missing block is charged, which bounds the files that `refresh` has to look at."""
MOST_READS = 8192
"""Reads that may wait or be under way. Past it, a request goes without its audience."""
MOST_THREADS = 32
UNUSED_REFRESHES = 20
"""A changed block that nobody has asked for in this long is dropped, not read again."""
PATIENCE_S, LIBRARY_PATIENCE_S = 0.2, 10.0
"""How long `refresh` waits for the reads that it began, in a server and elsewhere."""

Stamp = tuple[int, int, int] | None

logger = logging.getLogger(__name__)


def tick_of(video: Video) -> int:
    return round(video.time_s / STEP_S)


def key_of(video: Video) -> Key:
    return video.id, tick_of(video) // BLOCK


@dataclass(slots=True)
class _Entry:
    block: Block | None
    path: Path
    stamp: Stamp
    used_at: int
    """In refreshes since the start."""


_STALE: Stamp = (-1, -1, -1)


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _size(entry: _Entry) -> int:
    return max(ENTRY_BYTES, entry.block.looks.nbytes if entry.block else 0)


class Audiences:
    """Reads blocks on demand into a bounded cache. A damaged one is reported once and treated as missing.

    When `serving`, `block` never waits for the disk and only `fetch` reads it, and the folder may be missing.
    """

    def __init__(
        self, directory: Path | str, on_damaged: Callable[[str], None] | None = None, *, serving: bool = False
    ) -> None:
        self.directory = Path(directory)
        self.on_damaged = on_damaged or logger.warning
        self._serving = serving
        self._cache: LRUCache[Key, _Entry] = LRUCache(CACHE_BYTES, _size)
        self._reads: dict[Key, Future[None]] = {}
        self._waiting: deque[Key] = deque()
        self._threads = 0
        self._guard = Lock()  # of the four above. No lock is held across a read of the disk
        self._refreshes = 0
        self._journals: set[str] = set()
        self._news: journals.Index = {}
        self._laying = Lock()  # so that a block that is being read misses no journal that arrives meanwhile
        if not serving:
            self.refresh()

    def cached(self, key: Key) -> Block | None:
        entry = self._entry(key)
        return entry.block if entry else None

    def block(self, key: Key) -> Block | None:
        entry = self._entry(key)
        if entry is None and not self._serving:
            entry = self._load(key)
        if entry is None:
            return None
        entry.used_at = self._refreshes
        return entry.block

    def fetch(self, video: Video | None) -> Future[None] | None:
        """Begin to read a request's block, unless it is cached. The future never fails, and cannot be cancelled."""
        if video is None or (key := key_of(video)) in self._cache:
            return None
        return next(iter(self._begin([key], urgent=True)), None)

    def refresh(self) -> None:
        """Bring the cached blocks up to date. While the folder is gone they stay as they are, and this raises."""
        if not self.directory.is_dir():
            raise AudienceError(f"the audience folder {self.directory} does not exist")
        self._follow_journals()
        with self._guard:
            # Not through the cache's own look-up, which would count as a use of each.
            entries = [(key, super(LRUCache, self._cache).__getitem__(key)) for key in self._cache]
        changed = [(key, e) for key, e in entries if key not in self._reads and _stamp(e.path) != e.stamp]
        self._refreshes += 1
        wanted = []
        for key, entry in changed:
            if self._refreshes - entry.used_at <= UNUSED_REFRESHES:
                wanted.append(key)
            else:
                with self._guard:
                    self._cache.pop(key, None)
        wait(self._begin(wanted, urgent=False), PATIENCE_S if self._serving else LIBRARY_PATIENCE_S)

    def _entry(self, key: Key) -> _Entry | None:
        with self._guard:
            try:
                return self._cache[key]
            except KeyError:
                return None

    def _follow_journals(self) -> None:
        listed = journals.listed(self.directory)
        names = {entry.name for entry in listed}
        folded = not self._journals <= names
        news = journals.read([e for e in listed if folded or e.name not in self._journals], self.on_damaged)
        with self._laying:
            if folded:  # some of what they held may have been forgotten, not folded
                for entry in filter(None, map(self._entry, self._news)):
                    entry.stamp = _STALE
                self._news = {}
            self._journals = names
            for key, pieces in news.items():
                self._news.setdefault(key, bytearray()).extend(pieces)
                if (old := self._entry(key)) and (block := journals.lay_over(old.block, pieces)) is not old.block:
                    self._keep(key, replace(old, block=block))

    def _keep(self, key: Key, entry: _Entry) -> None:
        with self._guard:
            self._cache[key] = entry

    def _load(self, key: Key) -> _Entry:
        path = block_path(self.directory, key)
        old = self._entry(key)
        # Stamped first, so that a change during the read is seen.
        entry = _Entry(None, path, _stamp(path), old.used_at if old else self._refreshes)
        try:
            stored = audience_files.read(path)
            entry.block = stored.block if stored else None
        except AudienceError as error:
            self.on_damaged(str(error))
        with self._laying:
            entry.block = journals.lay_over(entry.block, bytes(self._news.get(key, b"")))
            self._keep(key, entry)
        return entry

    def _begin(self, keys: list[Key], urgent: bool) -> list[Future[None]]:
        """One read of a file however many ask, in a daemon thread: a stuck one holds up no other, nor the exit."""
        with self._guard:
            for key in keys:
                if key not in self._reads and len(self._reads) < MOST_READS:
                    self._reads[key] = Future()
                    self._reads[key].set_running_or_notify_cancel()
                    (self._waiting.appendleft if urgent else self._waiting.append)(key)
            if self._waiting and self._threads < MOST_THREADS:
                Thread(target=self._read_waiting, name="audience-read", daemon=True).start()
                self._threads += 1
            return [self._reads[key] for key in keys if key in self._reads]

    def _read_waiting(self) -> None:
        while True:
            with self._guard:
                if not self._waiting:
                    self._threads -= 1
                    return
                key = self._waiting.popleft()
            try:
                self._load(key)
            except Exception:
                logger.exception("an audience was not read")
            with self._guard:
                read = self._reads.pop(key)
            read.set_result(None)
