"""The changes to an audience folder. Each holds the folder's lock, or two would each drop the other's viewers."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tilehalo.files import locked
from tilehalo.store import audience_files as files
from tilehalo.store import forgotten, journals
from tilehalo.store.audience_files import HEADER, SUFFIX, AudienceError, block_path
from tilehalo.store.blocks import Block, join
from tilehalo.store.forgotten import Forgotten
from tilehalo.store.junk import real_rows

if TYPE_CHECKING:
    from tilehalo.traces import Trace

LOCK = ".lock"
LIMIT_BYTES = 1_000_000_000
MIN_FILE_BYTES = 16 << 10
"""What a small file counts as, so that a limit bounds the number of files too."""
THIN_MEMBERS = 2
"""A file with no more is what a throwaway id leaves, and is all that is ever deleted for space."""
THIN_SHARE = 0.1
"""Of the limit, what thin files may always take: every audience begins as one."""

logger = logging.getLogger(__name__)


class Added(NamedTuple):
    videos: int
    traces: int
    junk: int
    """Viewers' minutes that were idle or random."""
    deleted: int

    def __str__(self) -> str:
        junk = f"Left out {self.junk:,} minutes of idle or random motion. " if self.junk else ""
        deleted = f"Deleted {self.deleted:,} old files of 1 or 2 viewers for space. " if self.deleted else ""
        return f"{junk}{deleted}Added {self.traces:,} traces of {self.videos:,} videos"


def add_traces(directory: Path, traces: Iterable["Trace"], limit_bytes: int = LIMIT_BYTES) -> Added:
    """Add viewers to the folder's audiences, without the junk. Adding them again changes nothing."""
    videos = defaultdict(list)
    for trace in traces:
        videos[trace.video].append(trace)
    directory.mkdir(parents=True, exist_ok=True)
    junk = 0
    with locked(directory / LOCK):
        for video, own in videos.items():
            blocks, left_out = real_rows(own)
            junk += left_out
            paths = {number: block_path(directory, (video, number)) for number, rows in blocks.items() if rows}
            stored = {number: files.read_to_change(path) for number, path in paths.items()}
            for number, earlier in stored.items():
                block = join(earlier.block if earlier else None, blocks[number])
                files.write(paths[number], block, video, earlier, time.time())
        deleted, _ = trim(directory, limit_bytes)
    return Added(len(videos), sum(map(len, videos.values())), junk, deleted)


class Folded(NamedTuple):
    paths: list[Path]
    added_bytes: int
    refused: int
    """Blocks whose news there was no room for."""


def fold(directory: Path, on_damaged: Callable[[str], None], has_room: bool = True) -> Folded:
    """Move what the journals hold into the files. They are deleted last, so a crash or a full disk loses nothing."""
    entries = journals.listed(directory)
    began_s = min((entry.stat().st_mtime for entry in entries), default=0)
    news = journals.read(entries, on_damaged)
    paths, added_bytes = [], 0
    for key, pieces in news.items() if has_room else ():
        path = block_path(directory, key)
        try:
            earlier = files.read_to_change(path)
        except AudienceError as error:
            on_damaged(str(error))
            continue
        block = journals.lay_over(earlier.block if earlier else None, pieces, recheck=True)
        added_bytes -= max(path.stat().st_size, MIN_FILE_BYTES) if earlier else 0
        added_bytes += max(files.write(path, block, key[0], earlier, began_s), MIN_FILE_BYTES)
        paths.append(path)
    for entry in entries:
        Path(entry).unlink()
    return Folded(paths, added_bytes, 0 if has_room else len(news))


def trim(directory: Path, limit_bytes: int) -> tuple[int, bool]:
    """Delete the oldest thin files that are over the limit. Gives their number, and whether the others leave room."""
    _delete_drafts(directory)
    found = [(s.st_mtime, max(s.st_size, MIN_FILE_BYTES), p) for p in files.files_in(directory) if (s := p.lstat())]
    total = sum(size for _, size, _ in found)
    if total <= limit_bytes:
        return 0, True
    thin = [(size, path) for _, size, path in sorted(found, reverse=True) if _is_thin(path)]
    others = total - sum(size for size, _ in thin)
    room, deleted = max(limit_bytes - others, THIN_SHARE * limit_bytes), 0
    for size, path in thin:
        room -= size
        if room < 0:
            path.unlink()
            deleted += 1
    return deleted, others < limit_bytes


def _delete_drafts(directory: Path) -> None:
    """Their writers died, or they would hold the lock."""
    for draft in files.files_in(directory, ".*.draft"):
        draft.unlink()


def _is_thin(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        _, version, members = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size))
    return bool(version == files.FORMAT_VERSION and members <= THIN_MEMBERS)  # format 1 knew no limit, and is kept


def forget(directory: Path, what: Forgotten, on_damaged: Callable[[str], None]) -> int:
    """Delete members, and give how many minutes of theirs there were."""
    with locked(directory / LOCK):
        _delete_drafts(directory)
        # The files come first, and the oldest of them, since on a full disk nothing else can be done.
        paths = sorted(files.files_in(directory, f"{what.video or ''}*{SUFFIX}"), key=lambda p: p.lstat().st_mtime)
        deleted = {(path, viewer) for path in paths for viewer in _forget_in(path, what, on_damaged)}
        forgotten.note(directory, what, drafts_in=directory / journals.FOLDER)
        paths = [path for path in fold(directory, logger.warning).paths if path.name.startswith(what.video or "")]
        deleted |= {(path, viewer) for path in paths for viewer in _forget_in(path, what, on_damaged)}
    return len(deleted)


def _forget_in(path: Path, what: Forgotten, on_damaged: Callable[[str], None]) -> list[int]:
    try:
        stored = files.read_to_change(path)
    except AudienceError as error:
        if what.viewer is None and path.lstat().st_mtime <= what.before_s:
            path.unlink()  # whatever it holds was to go
        else:
            on_damaged(str(error))
        return []
    if stored is None:
        return []
    viewers, looks = stored.block
    doomed = [v for v, time_s in stored.added_s.items() if what.viewer in (None, v) and time_s <= what.before_s]
    if doomed:
        keep = np.array([viewer not in doomed for viewer in viewers.tolist()])
        files.write(path, Block(viewers[keep], looks[:, :, keep]) if keep.any() else None, stored.video, stored, 0)
    return doomed


class Summary(NamedTuple):
    video: str
    """The id, or for a video whose files are all of format 1, `#` and its hash."""
    viewers: int
    minutes: int
    oldest_s: float
    newest_s: float
    """When the first and the last of its members joined."""
    size_bytes: int


def summarise(directory: Path, on_damaged: Callable[[str], None]) -> list[Summary]:
    """Each video that servers know of. It changes nothing, and waits for no writer."""
    news = journals.read(journals.listed(directory), on_damaged)
    recent = {block_path(directory, key): (key[0], pieces) for key, pieces in news.items()}
    paths = {*files.files_in(directory), *recent}
    videos = defaultdict(list)
    for path in paths:
        videos[path.name.split(".")[0]].append(path)
    summaries = [_summary(name, own, recent, on_damaged) for name, own in videos.items()]
    return sorted(summary for summary in summaries if summary)


def _summary(
    name: str, paths: list[Path], recent: dict[Path, tuple[str, bytearray]], on_damaged: Callable[[str], None]
) -> Summary | None:
    video, viewers, times_s, minutes, size_bytes = "", set(), [], 0, 0
    for path in paths:
        try:
            stored = files.read_to_change(path)
        except AudienceError as error:
            on_damaged(str(error))
            continue
        block, added_s, stored_id = stored or (None, {}, "")
        recent_id, pieces = recent.get(path, ("", b""))
        if (block := journals.lay_over(block, pieces)) is None:
            continue
        video, minutes, size_bytes = video or recent_id or stored_id, minutes + 1, size_bytes + len(pieces)
        with suppress(FileNotFoundError):
            size_bytes += path.stat().st_size
        viewers.update(block.viewers.tolist())
        times_s += [added_s.get(viewer, time.time()) for viewer in block.viewers.tolist()]
    if not viewers:
        return None
    return Summary(video or f"#{name}", len(viewers), minutes, min(times_s), max(times_s), size_bytes)
