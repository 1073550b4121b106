"""Writing bundles, and reading back the arrays that only training needs."""

import hashlib
import io
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import BundleError
from tilehalo.files import sync, write_atomically
from tilehalo.store.bundle import FORMAT_VERSION, GRAPHS, MANIFEST, Bundle, Manifest, Source
from tilehalo.timing import STEP_S
from tilehalo.traces import Trace
from tilehalo_training.data.corpus import group

WEIGHTS = "weights.npz"
SEEN = "seen.npz"
FILES = {MANIFEST, WEIGHTS, SEEN, *(f"{graph}.onnx" for graph in GRAPHS[FORMAT_VERSION])}


def pack(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def unpack(bundle: Bundle, name: str) -> dict[str, NDArray[Any]]:
    if name not in bundle.files:
        raise BundleError(f"bundle {bundle.path} has no {name}")
    with np.load(io.BytesIO(bundle.files[name])) as arrays:
        return dict(arrays)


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
    return Bundle(out, manifest, dict(files))
