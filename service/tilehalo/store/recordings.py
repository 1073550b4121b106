"""Streams kept as pseudonymous traces, in a folder of bounded size."""

import calendar
import os
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tilehalo.errors import TilehaloError
from tilehalo.files import locked, replacing
from tilehalo.store import forgotten
from tilehalo.store.audience_files import video_hash
from tilehalo.store.audience_folder import LOCK, MIN_FILE_BYTES
from tilehalo.store.blocks import pseudonym, viewer_hash
from tilehalo.store.forgotten import Forgotten
from tilehalo.store.playback import POSE_BYTES, Count, Gathered, Pending, on_video_clock
from tilehalo.traces import write_recording
from tilehalo.traces.rows import Rows, Viewing

EVERY_S, EVERY_POSES = 10.0, 25_000
MOMENT = "%Y%m%dT%H%M%SZ"
OWN_FILE = re.compile(r"recording-(\d{8}T\d{6}Z)-[0-9a-f]{12}\.parquet")


class Recorder:
    """Writes what has gathered in `pending`. Its methods block, and are meant for one thread."""

    def __init__(self, directory: Path, limit_bytes: int, count: Count) -> None:
        directory.mkdir(mode=0o750, parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK | os.X_OK):
            raise TilehaloError(f"{directory}: cannot record into a folder that is not writable")
        # A first write loads pyarrow and what it finds installed, which takes a second that replies must not wait for.
        with TemporaryDirectory(prefix=".", dir=directory) as trial:
            one_pose = Rows([Viewing("video", "viewer")], np.zeros(1, np.intp), np.zeros(1), np.zeros((1, 2)))
            write_recording(Path(trial) / ".trial.parquet", one_pose)
        self.directory, self.limit_bytes, self._count = directory, limit_bytes, count
        self.pending = Pending()
        self._unchecked_bytes = limit_bytes
        self._flushed_at = time.monotonic()

    def flush_if_due(self) -> None:
        if self.pending.poses >= EVERY_POSES or time.monotonic() - self._flushed_at > EVERY_S:
            self.flush()

    def flush(self) -> None:
        """Add one whole file, then delete the oldest recordings that are over the limit."""
        self._flushed_at = time.monotonic()
        gathered, dropped = self.pending.take()
        self._count("recording_dropped", dropped)
        if not gathered:
            return
        try:
            self.directory.mkdir(mode=0o750, exist_ok=True)
            with forgotten.writing(self.directory) as notes:
                gathered = {s: rows for s, rows in gathered.items() if not notes.cover(s.viewing)}
                size = self._write(gathered) if gathered else 0
        except (TilehaloError, OSError):
            self._count("recording_dropped", _poses(gathered))
            raise
        self._count("recorded_poses", _poses(gathered))
        self._unchecked_bytes += max(size, MIN_FILE_BYTES)
        if self._unchecked_bytes > self.limit_bytes / 100:  # listing a full folder is too slow to do for every file
            self._unchecked_bytes = 0
            self._trim()

    def _write(self, gathered: Gathered) -> int:
        viewings = [Viewing(s.viewing.video, pseudonym(s.viewing.viewer), None, str(s.number)) for s in gathered]
        moment = time.strftime(MOMENT, time.gmtime())
        # The names sort by time, which is the order in which readers join a stretch that spans files.
        path = self.directory / f"recording-{moment}-{time.time_ns() % 10**9:08x}{secrets.token_hex(2)}.parquet"
        write_recording(path, Rows(viewings, *on_video_clock(gathered)))
        return path.stat().st_size

    def _trim(self) -> None:
        room = self.limit_bytes * 0.99
        for path in reversed(_recordings(self.directory)):
            with suppress(FileNotFoundError):  # another worker is trimming too
                room -= max(path.stat().st_size, MIN_FILE_BYTES)
                if room < 0:
                    path.unlink()
                    self._count("recordings_deleted", 1)


def _poses(gathered: Gathered) -> int:
    return sum(map(len, gathered.values())) // POSE_BYTES


def _recordings(directory: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path for path in directory.iterdir() if OWN_FILE.fullmatch(path.name))


def forget(directory: Path, what: Forgotten, on_damaged: Callable[[str], None]) -> int:
    """Delete poses from the folder's recordings, and give how many. Other files are left alone."""
    import pyarrow as pa

    poses = 0
    with locked(directory / LOCK):
        forgotten.note(directory, what, drafts_in=directory)
        for path in _recordings(directory):
            try:
                named_s = calendar.timegm(time.strptime(path.name.split("-")[1], MOMENT))
                if min(named_s, path.stat().st_mtime) <= what.before_s:
                    poses += _forget_in(path, what)
            except FileNotFoundError:  # deleted for space meanwhile
                continue
            except (pa.ArrowException, OSError, KeyError) as error:
                if what.viewer is None and what.video is None:
                    path.unlink()  # whatever it holds was to go
                else:
                    on_damaged(f"{path} was not changed: {error}")
    return poses


def _forget_in(path: Path, what: Forgotten) -> int:
    import pyarrow.parquet as pq

    with path.open("rb") as source:
        file = pq.ParquetFile(source, page_checksum_verification=True)
        doomed = np.ones(file.metadata.num_rows, bool)
        for column, hashed, wanted in ("viewer", viewer_hash, what.viewer), ("video", video_hash, what.video):
            if wanted is not None:
                names = file.read([column])[column].combine_chunks().dictionary_encode()
                doomed &= np.array([hashed(name) == wanted for name in names.dictionary.to_pylist()])[names.indices]
        if doomed.all():
            path.unlink()
        elif doomed.any():
            with replacing(path) as draft:
                pq.write_table(file.read().filter(~doomed), draft, compression="zstd", write_page_checksum=True)
    return int(doomed.sum())
