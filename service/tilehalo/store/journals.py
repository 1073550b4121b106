"""What workers have learned lately, before it is folded into the audience files.

Rewriting a file for each video that is being watched would cost more than serving it. So each worker adds one journal
about once a second, with its news of every video, and readers lay the journals over the files. A journal holds
`OPENING`, then under zlib a MessagePack list of `News`. Laying one on twice does no harm.
"""

import os
import secrets
import struct
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from tilehalo.files import write_atomically
from tilehalo.store.audience_files import Key
from tilehalo.store.blocks import WIDTH, Block, Looks, Members, join

FOLDER = "journals"
SUFFIX = ".journal"
OPENING = b"tilehalo-journal\1\0"  # it ends in the format's version
PIECE = struct.Struct("<Q?HH")  # viewer, whether they ask to join, first column, columns; then 3 bytes a column

News = tuple[str, int, bytes]
"""A video's id, a block's number, and pieces end to end."""
Index = dict[Key, bytearray]
"""Each block's pieces, oldest first."""

_decoder = msgspec.msgpack.Decoder(list[News])


def piece(viewer: int, joins: bool, column: int, looks: bytes | bytearray) -> bytes:
    """Some of a viewer's row, one look after another. Unless it `joins`, it counts only if they are a member."""
    return PIECE.pack(viewer, joins, column, len(looks) // 3) + looks


def write(directory: Path, news: list[News]) -> None:
    (directory / FOLDER).mkdir(exist_ok=True)
    path = directory / FOLDER / f"{time.time_ns():020d}-{secrets.token_hex(4)}{SUFFIX}"
    write_atomically(path, OPENING + zlib.compress(msgspec.msgpack.encode(news), 0))


def listed(directory: Path) -> list[os.DirEntry[str]]:
    """The journals, oldest first."""
    try:
        entries = [entry for entry in os.scandir(directory / FOLDER) if entry.name.endswith(SUFFIX) and entry.is_file()]
    except FileNotFoundError:
        return []
    return sorted(entries, key=lambda entry: entry.name)


def read(entries: Iterable[os.DirEntry[str]], on_damaged: Callable[[str], None]) -> Index:
    index: Index = defaultdict(bytearray)
    for entry in entries:
        try:
            content = Path(entry).read_bytes()
            if not content.startswith(OPENING):
                raise ValueError("it is not a journal of format version 1")
            for video, number, pieces in _decoder.decode(zlib.decompress(content[len(OPENING) :])):
                index[video, number] += pieces
        except FileNotFoundError:  # folded since it was listed
            continue
        except (ValueError, zlib.error, msgspec.DecodeError) as error:
            on_damaged(f"{entry.path} is damaged: {error}")
    return dict(index)


def _unpack(pieces: bytes | bytearray) -> Iterator[tuple[int, bool, slice, Looks]]:
    at = 0
    while at < len(pieces):
        viewer, joins, column, columns = PIECE.unpack_from(pieces, at)
        at += PIECE.size
        yield viewer, joins, slice(column, column + columns), np.ndarray((3, columns), np.int8, pieces, at, (1, 3))
        at += 3 * columns


def lay_over(block: Block | None, pieces: bytes | bytearray, recheck: bool = False) -> Block | None:
    """The block with the pieces in it. Members' rows are written in place, so only a newcomer costs a new block.

    With `recheck`, the members who went on are chosen again too, now that more is known of them.
    """
    places = [] if block is None else block.viewers.tolist()
    rows: Members = {}
    for viewer, joins, columns, looks in _unpack(pieces):
        if viewer not in rows and (joins or (recheck and viewer in places)):
            rows[viewer] = np.zeros((3, WIDTH), np.int8)
        if viewer in rows:
            rows[viewer][:, columns] = looks
        if block is not None and not joins and viewer in places:
            block.looks[:, columns, places.index(viewer)] = looks
    return join(block, rows) if rows else block
