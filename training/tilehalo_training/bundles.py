"""Writing bundles, and reading back what only training needs: the weights, and which traces were seen."""

import hashlib
import io
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import BundleError
from tilehalo.files import sync, write_atomically
from tilehalo.inference.bundle import GRAPHS, MANIFEST, Bundle, Manifest, Source
from tilehalo.timing import STEP_S
from tilehalo.traces import Trace
from tilehalo_training.data.corpus import group

WEIGHTS = "weights.npz"
SEEN = "seen.npz"
FILES = {MANIFEST, WEIGHTS, SEEN, *(f"{graph}.onnx" for graph in GRAPHS)}


def pack(arrays: Iterable[NDArray[Any]]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    return buffer.getvalue()


def unpack(bundle: Bundle, name: str) -> list[NDArray[Any]]:
    with np.load(io.BytesIO(bundle.load(name))) as arrays:
        return [arrays[key] for key in arrays.files]


def fingerprints(traces: Sequence[Trace]) -> NDArray[np.uint64]:
    """(traces, 2): one-way hashes of each trace's names and of its motion.

    The first still matches a trace that was cut or resampled, and the second one that was renamed.
    """

    def digest(content: bytes) -> int:
        return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())

    def both(trace: Trace) -> tuple[int, int]:
        names = digest(ascii((trace.video, trace.viewer)).encode())
        moved = np.ptp(trace.angles_deg, axis=0).any()  # two viewers who never move are not the same viewer
        return names, digest(np.rint(trace.angles_deg * 100).astype("<i4").tobytes()) if moved else names

    return np.array([both(trace) for trace in traces], np.uint64).reshape(-1, 2)


def seen_with(fitted: Sequence[Trace], held_out: Sequence[Trace], earlier: Bundle | None) -> bytes:
    """The `SEEN` file: fingerprints of what shaped the weights, and of what only validated or calibrated them."""
    known = unpack(earlier, SEEN) if earlier else [np.empty(0, np.uint64)] * 2
    return pack(np.union1d(old, fingerprints(new)) for old, new in zip(known, (fitted, held_out), strict=True))


def was_fitted(bundle: Bundle, traces: Sequence[Trace]) -> NDArray[np.bool_]:
    return np.asarray(np.isin(fingerprints(traces), unpack(bundle, SEEN)[0]).any(1))


def was_seen(bundle: Bundle, traces: Sequence[Trace]) -> NDArray[np.bool_]:
    """Whether each trace had any part in the bundle, or in one that it started from."""
    return np.asarray(np.isin(fingerprints(traces), np.concatenate(unpack(bundle, SEEN))).any(1))


def sources(traces: Sequence[Trace]) -> list[Source]:
    return [
        Source(name=name, traces=len(own), hours=round(sum(len(t.angles_deg) for t in own) * STEP_S / 3600, 3))
        for name, own in group(traces, lambda trace: trace.source).items()
    ]


def check_replaceable(out: Path) -> None:
    """A new bundle may replace an old one, and nothing else."""
    if out.exists() and (not out.is_dir() or not {path.name for path in out.iterdir()} <= FILES):
        raise BundleError(f"{out} exists and holds something other than a bundle; choose another --out")


def write_bundle(out: Path, files: Mapping[str, bytes], **fields: Any) -> Bundle:
    """Write `files` and a manifest of `fields`. The folder appears whole or not at all."""
    check_replaceable(out)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}
    manifest = Manifest(name="unnamed", checksums=checksums, **fields)
    identity = hashlib.sha256(manifest.model_dump_json(include={"checksums", "calibration"}).encode())
    manifest.name = f"{manifest.training.preset['name']}-{identity.hexdigest()[:8]}"
    out = out.resolve()
    draft, old = (out.with_name(f".{uuid.uuid4().hex}.{kind}") for kind in ("draft", "old"))
    try:
        draft.mkdir(parents=True)
        for name, content in {**files, MANIFEST: manifest.model_dump_json().encode() + b"\n"}.items():
            write_atomically(draft / name, content)
        if out.exists():
            out.rename(old)
        draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync(out.parent)
    shutil.rmtree(old, ignore_errors=True)
    return Bundle(out, manifest)
