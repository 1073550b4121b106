"""Which traces a bundle has seen, kept as one-way hashes so that it holds none of them."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tilehalo.store.bundle import Bundle
from tilehalo.timing import FUTURE
from tilehalo.traces import Trace
from tilehalo_training.bundles import SEEN, pack, unpack

CELL_DEG = 4
"""Coarse, so that a trace that was rounded or resampled keeps most of its landmarks."""

Hashes = NDArray[np.unsignedinteger]


def _digest(content: bytes, size: int = 8) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=size).digest())


def fingerprints(traces: Sequence[Trace]) -> Hashes:
    """(traces, 2): a hash of each trace's names, and one of its motion."""

    def both(trace: Trace) -> tuple[int, int]:
        names = _digest(ascii((trace.video, trace.viewer)).encode())
        moved = np.ptp(trace.angles_deg, axis=0).any()  # two viewers who never move are not the same viewer
        return names, _digest(np.rint(trace.angles_deg * 100).astype("<i4").tobytes()) if moved else names

    return np.array([both(trace) for trace in traces], np.uint64).reshape(-1, 2)


def _landmarks(trace: Trace) -> list[int]:
    """Hashes of the names with roughly where the viewer looked, every 5 s of the video's clock."""
    first = -trace.start % FUTURE
    cells = (trace.angles_deg[first::FUTURE] / CELL_DEG).round().astype(int).tolist()
    number = (trace.start + first) // FUTURE
    return [_digest(ascii((trace.video, trace.viewer, i, cell)).encode(), 4) for i, cell in enumerate(cells, number)]


class Seen(NamedTuple):
    """The arrays of the `SEEN` file: of the traces that shaped the weights, and of those that were only held out."""

    fitted_motions: Hashes
    fitted_landmarks: Hashes
    held_out_motions: Hashes
    held_out_landmarks: Hashes

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        arrays = unpack(bundle, SEEN)
        return cls(*arrays.values()) if bundle.manifest.format_version == 1 else cls(**arrays)  # 1 has no names


def _marks(traces: Sequence[Trace]) -> tuple[Hashes, Hashes]:
    return fingerprints(traces)[:, 1], np.array([mark for trace in traces for mark in _landmarks(trace)], np.uint32)


def seen_with(fitted: Sequence[Trace], held_out: Sequence[Trace], earlier: Bundle | None) -> bytes:
    """The `SEEN` file of a bundle that has met these traces, and all that an `earlier` one had."""
    seen = Seen(*_marks(fitted), *_marks(held_out))
    return pack(Seen(*map(np.union1d, Seen.of(earlier) if earlier else seen, seen))._asdict())


def _match(traces: Sequence[Trace], motions: Hashes, landmarks: Hashes) -> NDArray[np.bool_]:
    """The same motion under any name, or most of the same landmarks. A name alone may be a second viewing."""
    known = set(landmarks.tolist())
    alike = [2 * len(known.intersection(marks)) > len(marks) for marks in map(_landmarks, traces)]
    return np.asarray(np.isin(fingerprints(traces)[:, 1], motions) | np.array(alike, bool))


def was_fitted(bundle: Bundle, traces: Sequence[Trace]) -> NDArray[np.bool_]:
    seen = Seen.of(bundle)
    return _match(traces, seen.fitted_motions, seen.fitted_landmarks)


def was_seen(bundle: Bundle, traces: Sequence[Trace]) -> NDArray[np.bool_]:
    """Whether each trace had any part in the bundle, or in one that it started from."""
    seen = Seen.of(bundle)
    return was_fitted(bundle, traces) | _match(traces, seen.held_out_motions, seen.held_out_landmarks)
