"""What `tilehalo forget` deleted from a folder, so that no running server writes it again from its memory."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import msgspec

from tilehalo.errors import TilehaloError
from tilehalo.files import locked, write_atomically
from tilehalo.store.audience_files import video_hash
from tilehalo.store.playback import Viewing

NOTES, LOCK = ".forgotten-1.json", ".forgotten.lock"  # 1 is the format's version
KEEP_S = 7 * 24 * 3600
"""Longer than any stream stays open."""


class Forgotten(msgspec.Struct, frozen=True):
    """The motion of this viewer, in this video, from before this time. None stands for any, and names are hashed."""

    viewer: int | None
    video: str | None
    before_s: float
    """In seconds since 1970. Infinite for all that there is."""


class Notes:
    """Quick to ask, however many viewers have been forgotten."""

    def __init__(self, notes: list[Forgotten]) -> None:
        self._before_s = {(n.viewer, n.video): n.before_s for n in sorted(notes, key=lambda n: n.before_s)}
        self._newest_s = max(self._before_s.values(), default=0)

    def cover(self, viewing: Viewing) -> bool:
        """A stream that was open at the time stays forgotten for as long as it lasts."""
        if viewing.opened_s > self._newest_s:
            return False
        pairs = product((None, viewing.viewer), (None, video_hash(viewing.video)))
        return any(viewing.opened_s <= self._before_s.get(pair, 0) for pair in pairs)


def _read(directory: Path) -> list[Forgotten]:
    try:
        return msgspec.json.decode((directory / NOTES).read_bytes(), type=list[Forgotten])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError as error:
        raise TilehaloError(f"{directory / NOTES} is damaged: {error}; delete it") from None


@contextmanager
def writing(directory: Path) -> Iterator[Notes]:
    """What a server must leave out. Its write ends before the next `note` does, so `forget` finds what it wrote."""
    with locked(directory / LOCK, shared=True):
        yield Notes(_read(directory))


def note(directory: Path, forgotten: Forgotten, drafts_in: Path) -> None:
    """Stop servers from writing this, and delete the drafts that crashed ones left."""
    with locked(directory / LOCK):
        recent = [old for old in _read(directory) if old.before_s > time.time() - KEEP_S]
        for draft in drafts_in.glob(".*.draft"):
            draft.unlink()
        until_now = msgspec.structs.replace(forgotten, before_s=min(forgotten.before_s, time.time()))
        write_atomically(directory / NOTES, msgspec.json.encode([*recent, until_now]))
