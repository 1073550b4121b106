"""A bundle: a flat folder of graphs and weights, and the manifest that vouches for them."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import orjson
from pydantic import BaseModel, Field, ValidationError

from tilehalo.errors import BundleError
from tilehalo.store.calibration import Calibration

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
GRAPHS = {
    1: ("encoder", "marginal", "audience", "decoder"),
    2: ("encoder", "marginal", "audience", "decoder", "sampler", "ensemble"),
}
"""By format version."""

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the model inside the package; a checkout holds it at the top.
SHIPPED = (_PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1]) / "models" / "served"

FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Source(BaseModel):
    name: str
    traces: int
    hours: float


class Training(BaseModel):
    preset: dict[str, Any]
    seed: int
    steps: int
    data: list[Source]
    parent: str | None = None
    """The bundle whose weights the fit started from."""


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str = Field(min_length=1, max_length=128)
    """The preset and a digest of the graphs and the calibration."""
    checksums: dict[FileName, str]
    """SHA-256 of every other file."""
    uses_audience: bool
    dropout: float = Field(0, ge=0, lt=1)
    """Format 1 drops this share of a layer for its epistemic variance."""
    training: Training
    calibration: Calibration
    calibration_data: list[Source] = []
    figures: dict[str, dict[str, float]] = {}
    """Measured on the calibration's traces, by source."""


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    files: dict[str, bytes] = field(repr=False)
    """The very bytes that were checked, so that a file that changes later cannot slip in."""

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """Open a bundle whose manifest is sound and whose files all match it."""
        path = Path(path)
        try:
            manifest = _manifest(_content(path, MANIFEST))
            names = {*manifest.checksums, *(f"{graph}.onnx" for graph in GRAPHS[manifest.format_version])}
            files = {name: _content(path, name) for name in sorted(names)}
            for name, content in files.items():
                if hashlib.sha256(content).hexdigest() != manifest.checksums.get(name):
                    raise BundleError(f"{name} does not match its checksum")
        except BundleError as error:
            raise BundleError(f"bundle {path}: {error}") from None
        return cls(path, manifest, files)

    @property
    def graphs(self) -> dict[str, bytes]:
        return {name: self.files[f"{name}.onnx"] for name in GRAPHS[self.manifest.format_version]}


def _content(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise BundleError(f"cannot read {name}: {error.strerror}") from None


def _manifest(content: bytes) -> Manifest:
    try:
        fields = orjson.loads(content)
        if isinstance(fields, dict) and (version := fields.get("format_version")) not in list(GRAPHS):
            raise BundleError(f"it has format version {version!r}; this tilehalo reads 1 to {FORMAT_VERSION}")
        return Manifest.model_validate(fields)
    except orjson.JSONDecodeError as error:
        raise BundleError(f"{MANIFEST} is not JSON: {error}") from None
    except ValidationError as error:
        cause = error.errors()[0]
        raise BundleError(f"{MANIFEST} is invalid at {'.'.join(map(str, cause['loc']))!r}: {cause['msg']}") from None
