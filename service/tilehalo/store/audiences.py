"""A folder of audiences: one small file for each minute of each video.

A file is named by the hash of the video's id, which is therefore never a path. It holds `HEADER`, then
the block's viewers and looks under zlib, whose checksum shows damage.
"""

import fcntl
import hashlib
import logging
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tilehalo.cache import Cache
from tilehalo.errors import TilehaloError
from tilehalo.files import write_atomically
from tilehalo.store.blocks import MEMBERS, WIDTH, Block, block_numbers, gather

if TYPE_CHECKING:
    from tilehalo.traces import Trace

FORMAT_VERSION = 1
MAGIC = b"tilehalo-audience"
HEADER = struct.Struct(f"<{len(MAGIC)}sHH")  # magic, format version, members
CACHE_BYTES = 32 << 20
_MEMBER_BYTES = 8 + 3 * WIDTH
_ENTRY_BYTES = 16 << 10
"""What even a missing block is charged, which bounds the files that `refresh` has to look at."""

Key = tuple[str, int]
"""A video's id and a block's number."""
Stamp = tuple[int, int, int] | None

logger = logging.getLogger(__name__)


class AudienceError(TilehaloError):
    """An audience folder or file cannot be used."""


def block_path(directory: Path, key: Key) -> Path:
    name = hashlib.sha256(key[0].encode(errors="surrogatepass")).hexdigest()[:32]
    return directory / name[:2] / f"{name}.{key[1]}.audience"


def _encode(block: Block) -> bytes:
    body = block.viewers.astype("<u8").tobytes() + block.looks.tobytes()
    return HEADER.pack(MAGIC, FORMAT_VERSION, len(block.viewers)) + zlib.compress(body, 1)


def _read(path: Path) -> Block | None:
    try:
        with path.open("rb") as file:
            magic, version, members = HEADER.unpack(file.read(HEADER.size))
            if magic == MAGIC and version != FORMAT_VERSION:
                raise AudienceError(f"{path} has format version {version}; this tilehalo reads {FORMAT_VERSION}")
            inflater = zlib.decompressobj()
            body = inflater.decompress(file.read(2 * MEMBERS * _MEMBER_BYTES), MEMBERS * _MEMBER_BYTES + 1)
    except FileNotFoundError:
        return None
    except (OSError, struct.error, zlib.error) as error:
        raise AudienceError(f"{path} is damaged: {error}") from None
    if magic != MAGIC or not inflater.eof or not members or len(body) != members * _MEMBER_BYTES:
        raise AudienceError(f"{path} is damaged: it is cut short, or is not an audience file")
    looks = np.frombuffer(body, np.int8, offset=8 * members).reshape(3, WIDTH, members)
    return Block(np.frombuffer(body, "<u8", members), looks)


def add_traces(directory: Path, traces: Iterable["Trace"]) -> int:
    """Add viewers to the folder's audiences, and give the number of videos. Adding them again changes nothing."""
    videos = defaultdict(list)
    for trace in traces:
        videos[trace.video].append(trace)
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two writers would each drop the other's viewers
        for video, own in videos.items():
            paths = {number: block_path(directory, (video, number)) for t in own for number in block_numbers(t)}
            earlier = {number: block for number, path in paths.items() if (block := _read(path)) is not None}
            for number, block in gather(own, earlier).items():
                paths[number].parent.mkdir(exist_ok=True)
                write_atomically(paths[number], _encode(block))
    return len(videos)


class _Entry(NamedTuple):
    block: Block | None
    path: Path
    stamp: Stamp


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


class Audiences:
    """Reads blocks on demand into a bounded cache. A damaged one is reported once and treated as missing."""

    def __init__(self, directory: Path | str, on_damaged: Callable[[str], None] | None = None) -> None:
        self.directory = Path(directory)
        if not self.directory.is_dir():
            raise AudienceError(f"the audience folder {self.directory} does not exist")
        self._on_damaged = on_damaged or logger.warning
        self._cache: Cache[Key, _Entry] = Cache(
            self._load, lambda entry: max(_ENTRY_BYTES, entry.block.looks.nbytes if entry.block else 0), CACHE_BYTES
        )

    def _load(self, key: Key) -> _Entry:
        path = block_path(self.directory, key)
        stamp = _stamp(path)  # taken first, so that a change during the read is seen by the next refresh
        try:
            return _Entry(_read(path), path, stamp)
        except AudienceError as error:
            self._on_damaged(str(error))
            return _Entry(None, path, stamp)

    def is_cached(self, key: Key) -> bool:
        return key in self._cache

    def block(self, key: Key) -> Block | None:
        return self._cache[key].block

    def refresh(self) -> None:
        """Read again the cached blocks whose files have changed, appeared or gone."""
        for key, entry in self._cache.items():
            if _stamp(entry.path) != entry.stamp:
                self._cache.reload(key)
