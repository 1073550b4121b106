"""Streams join the audience of the video that they name.

A worker keeps each stream's row of the minutes that it is in. When a row looks like a viewer's and the minute has a
place for it, it goes into a journal whole. From then on only its new looks do. So junk costs no write, nor does anyone
past a minute's `MEMBERS`.
"""

import heapq
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from tilehalo.errors import TilehaloError
from tilehalo.files import locked
from tilehalo.store import audience_folder, forgotten, journals
from tilehalo.store.audience_files import Key
from tilehalo.store.audiences import Audiences
from tilehalo.store.blocks import AFTER, BEFORE, BLOCK, MEMBERS, WIDTH, Block, Looks, join, to_looks, window
from tilehalo.store.junk import Motion, is_viewer, judge
from tilehalo.store.playback import POSE_BYTES, Count, Gathered, Pending, Stretch, Viewing, on_video_clock
from tilehalo.traces.grid import on_grid
from tilehalo.traces.rows import Rows

REVIEW_TICKS, SETTLED_TICKS = 25, 100
"""A row is judged each time that it has doubled, and at least this often: less once it is a member of long standing."""
YOUNG_TICKS = 75
"""Until a member's row is this long it joins again at each review, since a blurred copy takes that long to show."""
IDLE_S = 30.0
"""A row that gets no looks for this long is let go."""
KEPT_ROWS, MOST_ROWS = 30_000, 40_000
"""Between flushes, and during one. The shortest give way, as from a client that names a new video in each message."""
FOLD_S, FOLD_BYTES = 60.0, 8 << 20
"""Journals are folded into the files when they are this old or this large."""
MOST_JOURNAL_BYTES = 32 << 20
"""Every reader holds the journals in memory, so learning waits when folding has fallen this far behind."""


@dataclass(eq=False, slots=True)
class Row:
    """One stream's looks in one block."""

    viewing: Viewing
    key: Key
    content: bytearray = field(default_factory=lambda: bytearray(3 * WIDTH))
    first: int = WIDTH
    end: int = 0
    """The columns that have been written."""
    ticks: int = 0
    review_at: int = 0
    motion: Motion | None = None
    minute_before: Motion | None = None
    sending: bool = False
    counted: bool = False
    touched_at: float = 0.0

    @property
    def looks(self) -> Looks:
        return np.frombuffer(self.content, np.int8).reshape(WIDTH, 3).T

    def joining(self) -> bytes:
        return journals.piece(self.viewing.viewer, True, self.first, self.content[3 * self.first : 3 * self.end])

    def erasing(self) -> bytes:
        return journals.piece(self.viewing.viewer, False, self.first, bytes(3 * (self.end - self.first)))


Pieces = list[tuple[Row, bytes]]


class Learner:
    """Learns what has gathered in `pending`. `flush` and `fold` block, and each is meant for a thread of its own."""

    def __init__(self, audiences: Audiences, limit_bytes: int, count: Count) -> None:
        self.pending = Pending()
        self._audiences, self._directory = audiences, audiences.directory
        self._limit_bytes, self._count = limit_bytes, count
        self._rows: dict[tuple[Viewing, int], Row] = {}
        self._last_poses: WeakKeyDictionary[Stretch, bytes] = WeakKeyDictionary()
        self._journal_bytes = 0
        self._unchecked_bytes, self._has_room = limit_bytes, True

    def flush(self) -> None:
        """Write one journal, if there is news."""
        now = time.monotonic()
        gathered, dropped = self.pending.take()
        pieces: Pieces = []
        due: dict[Row, None] = {}
        for viewing, start, looks in self._on_ticks(gathered):
            for row in self._extend(viewing, start, looks, pieces):
                row.touched_at = now
                if row.ticks >= row.review_at and row.end > BEFORE:
                    due[row] = None
        pieces += self._review(list(due))
        self._let_go(now)
        if pieces:
            self._write(pieces)
        if dropped:
            raise TilehaloError(f"{dropped:,} poses found no room while the last write was stuck")

    def fold(self, now: bool = False) -> None:
        """Fold every worker's journals when they are due, unless another writer is at work."""
        with suppress(BlockingIOError, FileNotFoundError):  # another is folding, or `refresh` reports the folder
            statuses = [entry.stat() for entry in journals.listed(self._directory)]
            self._journal_bytes = sum(status.st_size for status in statuses)
            age_s = max((abs(time.time() - status.st_mtime) for status in statuses), default=0)
            if statuses and (now or age_s > FOLD_S or self._journal_bytes > FOLD_BYTES):
                with locked(self._directory / audience_folder.LOCK, wait=False):
                    self._trim()
                    _, added_bytes, refused = audience_folder.fold(
                        self._directory, self._audiences.on_damaged, self._has_room
                    )
                    self._count("unlearned_blocks", refused, "space")
                    self._journal_bytes, self._unchecked_bytes = 0, self._unchecked_bytes + added_bytes
                    self._trim()

    def _trim(self) -> None:
        # Listing a full folder is too slow to do for every few files.
        if self._unchecked_bytes > self._limit_bytes / 100 or not self._has_room:
            deleted, self._has_room = audience_folder.trim(self._directory, self._limit_bytes)
            self._unchecked_bytes = 0
            self._count("audience_files_deleted", deleted)

    def _on_ticks(self, gathered: Gathered) -> Iterator[tuple[Viewing, int, bytes]]:
        """The first tick and the looks of each unbroken run, as a reader of a recording of it would find them."""
        if not gathered:
            return
        for stretch, poses in gathered.items():  # a tick can fall between two flushes
            poses[:0] = self._last_poses.get(stretch, b"")
            self._last_poses[stretch] = bytes(poses[-POSE_BYTES:])
        viewings = [stretch.viewing for stretch in gathered]
        rows, edges = Rows((), *on_video_clock(gathered)).stretches()
        runs = list(on_grid(rows, edges))
        looks, at = to_looks(np.concatenate([run.angles_deg for run in runs])).T.tobytes(), 0
        for owner, (start, angles_deg) in zip(rows.viewing[edges[:-1]].tolist(), runs, strict=True):
            if size := 3 * len(angles_deg):
                yield viewings[owner], start, looks[at : at + size]
                at += size

    def _extend(self, viewing: Viewing, start: int, looks: bytes, pieces: Pieces) -> Iterator[Row]:
        """Write looks into each row whose block or margins hold them."""
        end = start + len(looks) // 3
        for number in range((start - AFTER + 1) // BLOCK, (end + BEFORE - 2) // BLOCK + 1):
            row = self._rows.get((viewing, number))
            if row is None:
                if number < start // BLOCK or len(self._rows) >= MOST_ROWS:
                    continue
                row = self._rows[viewing, number] = Row(viewing, (viewing.video, number))
            first, last, column = window(number, start, end)
            part = looks[3 * (first - start) : 3 * (last - start)]
            row.content[3 * column : 3 * column + len(part)] = part
            row.first, row.end = min(row.first, column), max(row.end, column + last - first)
            row.ticks += last - first
            if row.sending:
                pieces.append((row, journals.piece(viewing.viewer, False, column, part)))
            yield row

    def _review(self, rows: list[Row]) -> Pieces:
        """Judge rows, take back those that have turned out to be junk, and let the others join if they can."""
        pieces: Pieces = []
        candidates: dict[Key, list[Row]] = defaultdict(list)
        for row in rows:
            block = self._audiences.cached(row.key)
            is_member = block is not None and row.viewing.viewer in block.viewers.tolist()
            row.review_at = row.ticks + min(row.ticks, REVIEW_TICKS)
            if not is_member and not row.sending and _is_crowded(block, row.end - 1 - REVIEW_TICKS):
                continue
            if not self._passes(row):
                if row.sending:
                    pieces.append((row, row.erasing()))
                row.sending = False
            elif not (is_member and row.sending) or row.ticks < YOUNG_TICKS:
                candidates[row.key].append(row)
            elif row.ticks > SETTLED_TICKS:
                row.review_at = row.ticks + SETTLED_TICKS
        for key, own in candidates.items():
            block = join(self._audiences.cached(key), {row.viewing.viewer: row.looks for row in own})
            members = [] if block is None else block.viewers.tolist()
            for row in own:
                was_sending, row.sending = row.sending, row.viewing.viewer in members
                if was_sending or row.sending:  # readers then drop it as we did
                    pieces.append((row, row.joining()))
        return pieces

    def _passes(self, row: Row) -> bool:
        if (earlier := self._rows.get((row.viewing, row.key[1] - 1))) is not None:
            row.minute_before = earlier.motion
        row.motion = judge(row.looks[:, row.first : row.end])
        passes = is_viewer(row.motion, row.minute_before)
        if not passes and row.motion is Motion.STILL:
            row.review_at = row.ticks  # a calm viewer joins, with all that was held back, as soon as they move
        return passes

    def _let_go(self, now: float) -> None:
        done = [row for row in self._rows.values() if row.end == WIDTH - 1 or now - row.touched_at > IDLE_S]
        for row in done:
            del self._rows[row.viewing, row.key[1]]
        if (excess := len(self._rows) - KEPT_ROWS) > 0:
            for row in heapq.nsmallest(excess, self._rows.values(), key=lambda row: row.ticks):
                del self._rows[row.viewing, row.key[1]]
            self._count("unlearned_blocks", excess, "space")
        if junk := sum(row.motion is not None and not is_viewer(row.motion, row.minute_before) for row in done):
            self._count("unlearned_blocks", junk, "junk")

    def _write(self, pieces: Pieces) -> None:
        try:
            if self._journal_bytes > MOST_JOURNAL_BYTES:
                raise TilehaloError("the journals are not being folded into the audience files")
            with forgotten.writing(self._directory) as notes:
                pieces = [(row, piece) for row, piece in pieces if not notes.cover(row.viewing)]
                if pieces:
                    journals.write(self._directory, [(*row.key, piece) for row, piece in pieces])
        except (TilehaloError, OSError):
            for row, _ in pieces:  # each is offered again whole, so a passing fault leaves no hole
                row.sending, row.review_at = False, row.ticks
            raise
        joined = {row for row, _ in pieces if row.sending and not row.counted}
        for row in joined:
            row.counted = True
        self._count("learned_blocks", len(joined))


def _is_crowded(block: Block | None, column: int) -> bool:
    """Whether a newcomer is not worth a look. Ask of a few seconds ago, since the members' latest looks are late."""
    if block is None or len(block.viewers) < MEMBERS:
        return False
    return int(np.count_nonzero(block.looks[:, min(max(column, BEFORE), BEFORE + BLOCK - 1)].any(0))) >= MEMBERS // 2
