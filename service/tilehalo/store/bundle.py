"""A bundle: a flat folder of graphs and weights, and the manifest that vouches for them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import orjson
from pydantic import BaseModel, Field, ValidationError

from tilehalo.errors import BundleError
from tilehalo.store.calibration import Calibration

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
GRAPHS = ("encoder", "marginal", "audience", "decoder")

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
    dropout: float = Field(ge=0, lt=1)
    training: Training
    calibration: Calibration
    calibration_data: list[Source] = []
    figures: dict[str, dict[str, float]] = {}
    """Measured on the calibration's traces, by source."""


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """Open a bundle whose manifest is sound and whose files all match it."""
        path = Path(path)
        try:
            fields = orjson.loads((path / MANIFEST).read_bytes())
            if isinstance(fields, dict) and (version := fields.get("format_version")) != FORMAT_VERSION:
                raise BundleError(f"bundle {path} has format version {version!r}; this tilehalo reads {FORMAT_VERSION}")
            bundle = cls(path, Manifest.model_validate(fields))
        except OSError as error:
            raise BundleError(f"bundle {path}: cannot read {MANIFEST}: {error.strerror}") from None
        except orjson.JSONDecodeError as error:
            raise BundleError(f"bundle {path}: {MANIFEST} is not JSON: {error}") from None
        except ValidationError as error:
            cause = error.errors()[0]
            field = ".".join(map(str, cause["loc"]))
            raise BundleError(f"bundle {path}: {MANIFEST} is invalid at {field!r}: {cause['msg']}") from None
        for name in {*bundle.manifest.checksums, *(f"{graph}.onnx" for graph in GRAPHS)}:
            bundle.load(name)
        return bundle

    def load(self, name: str) -> bytes:
        """A file's content. The very bytes returned are checked, so a file that changes later cannot slip in."""
        try:
            content = (self.path / name).read_bytes()
        except OSError as error:
            raise BundleError(f"bundle {self.path}: cannot read {name}: {error.strerror}") from None
        if hashlib.sha256(content).hexdigest() != self.manifest.checksums.get(name):
            raise BundleError(f"bundle {self.path}: {name} does not match its checksum")
        return content
