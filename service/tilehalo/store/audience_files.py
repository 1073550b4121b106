"""One minute of one video's audience, as a file.

A file is named by the hash of the video's id, which is therefore never a path. It holds `HEADER`, then under zlib,
whose checksum shows damage: the members' hashes, their looks, when each was added, and the video's id. Format 1 ends
after the looks.
"""

import fnmatch
import hashlib
import os
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tilehalo.errors import TilehaloError
from tilehalo.files import write_atomically
from tilehalo.store.blocks import MEMBERS, WIDTH, Block

FORMAT_VERSION = 2
MAGIC = b"tilehalo-audience"
HEADER = struct.Struct(f"<{len(MAGIC)}sHH")  # magic, format version, members
SUFFIX = ".audience"
_MEMBER_BYTES = 8 + 3 * WIDTH
_MOST_BYTES = 2 * MEMBERS * _MEMBER_BYTES
_ID_BYTES = 4096
"""More than a request's id can take. A trace file's may be longer, and is cut."""

Key = tuple[str, int]
"""A video's id and a block's number."""


class AudienceError(TilehaloError):
    """An audience folder or file cannot be used."""


class Stored(NamedTuple):
    block: Block
    added_s: dict[int, float]
    """When each member first joined, in seconds since 1970."""
    video: str
    """Empty in format 1."""


def video_hash(video: str) -> str:
    return hashlib.sha256(video.encode(errors="surrogatepass")).hexdigest()[:32]


def block_path(directory: Path, key: Key) -> Path:
    name = video_hash(key[0])
    return directory.joinpath(name[:2], f"{name}.{key[1]}{SUFFIX}")


def files_in(directory: Path, pattern: str = f"*{SUFFIX}") -> list[Path]:
    # Not one glob, which passes over a folder that it may not read in silence.
    folders = directory.glob("[0-9a-f][0-9a-f]/")
    return [folder / name for folder in folders for name in fnmatch.filter(os.listdir(folder), pattern)]  # noqa: PTH208


def read(path: Path) -> Stored | None:
    try:
        with path.open("rb") as file:
            magic, version, members = HEADER.unpack(file.read(HEADER.size))
            if magic == MAGIC and not 1 <= version <= FORMAT_VERSION:
                raise AudienceError(f"{path} has format version {version}; this tilehalo reads 1 to {FORMAT_VERSION}")
            inflater = zlib.decompressobj()
            body = inflater.decompress(file.read(_MOST_BYTES), _MOST_BYTES)
            written_s = os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return None
    except (OSError, struct.error, zlib.error) as error:
        raise AudienceError(f"{path} is damaged: {error}") from None
    times_at = members * _MEMBER_BYTES
    id_at = times_at + (8 * members if version > 1 else 0)
    if magic != MAGIC or not inflater.eof or not 0 < members <= MEMBERS or len(body) < id_at:
        raise AudienceError(f"{path} is damaged: it is cut short, or is not an audience file")
    viewers = np.frombuffer(body, "<u8", members).copy()
    looks = np.frombuffer(body, np.int8, 3 * WIDTH * members, 8 * members).reshape(3, WIDTH, members).copy()
    times_s = np.frombuffer(body[times_at:id_at], "<f8").tolist() or [written_s] * members
    added_s = {viewer: min(time_s, written_s) for viewer, time_s in zip(viewers.tolist(), times_s, strict=True)}
    return Stored(Block(viewers, looks), added_s, body[id_at:].decode(errors="replace"))


def read_to_change(path: Path) -> Stored | None:
    """For a holder of the folder's lock, who must not wait on a pipe."""
    if not path.is_file() and path.exists():
        raise AudienceError(f"{path} is damaged: it is not a regular file")
    return read(path)


def write(path: Path, block: Block | None, video: str, earlier: Stored | None, now_s: float) -> int:
    """Replace a file, or with no block delete it, and give its size. Members of `earlier` keep their age."""
    if block is None:
        path.unlink(missing_ok=True)
        return 0
    added_s = earlier.added_s if earlier else {}
    times_s = np.array([added_s.get(viewer, now_s) for viewer in block.viewers.tolist()], "<f8")
    name = video.encode(errors="replace")[:_ID_BYTES]
    body = block.viewers.astype("<u8").tobytes() + block.looks.tobytes() + times_s.tobytes() + name
    content = HEADER.pack(MAGIC, FORMAT_VERSION, len(block.viewers)) + zlib.compress(body, 1)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, content)
    return len(content)
