"""The model store: immutable numbered versions, and one small file that names the current one.

DIR/1/  DIR/2/ …   bundles; each appears whole, by a rename
DIR/current.json   replaced atomically
"""

import logging
import re
import shutil
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from tilehalo.errors import TilehaloError
from tilehalo.files import locked, sync, write_atomically
from tilehalo.store.bundle import Bundle

FORMAT = 1
SHIPPED_VERSION = "shipped"
"""Stands for the bundle in the wheel, which is what came before version 1."""
RETRAINING = "retraining"
"""A file that the retraining job makes when it starts, and removes when it ends well."""
NUMBER = "[1-9][0-9]{0,17}"

Choice = tuple[str | None, Path | None]
"""A version and its folder. With no version the manifest names it, and no folder means the shipped bundle."""

logger = logging.getLogger(__name__)


class StoreError(TilehaloError):
    """The store cannot be read, or has no such version."""


class _Format(BaseModel):
    format: int


class Pointer(_Format):
    """The content of current.json."""

    version: str = Field(pattern=f"^({NUMBER}|{SHIPPED_VERSION})$")
    pinned: bool
    issued: int = Field(description="The highest number given out, so that a deleted version's is never reused.")


EMPTY = Pointer(format=FORMAT, version=SHIPPED_VERSION, pinned=False, issued=0)


class _DamagedPointer(StoreError):
    pass


class ModelStore:
    """Readers take no lock and write nothing, so servers can mount the folder read-only."""

    def __init__(self, directory: Path | str) -> None:
        self.directory = Path(directory)
        self._pointer_path = self.directory / "current.json"
        if self.directory.is_file():
            raise StoreError(f"{directory} is a file, not a model store")
        if (self.directory / "manifest.json").exists():
            raise StoreError(
                f"{directory} is a bundle, not a model store: publish it to one, or serve it with --bundle"
            )

    def pointer(self) -> Pointer:
        try:
            text = self._pointer_path.read_bytes()
            if (found := _Format.model_validate_json(text).format) > FORMAT:
                raise StoreError(f"{self._pointer_path} has format {found}, newer than {FORMAT}: upgrade tilehalo")
            return Pointer.model_validate_json(text)
        except FileNotFoundError:
            return EMPTY
        except ValidationError:
            raise _DamagedPointer(f"{self._pointer_path} is damaged: `tilehalo models activate` rewrites it") from None

    def current(self) -> tuple[str, Path] | None:
        """The version to serve and its folder; None means the shipped bundle."""
        version = self.pointer().version
        return None if version == SHIPPED_VERSION else (version, self.directory / version)

    def versions(self) -> list[str]:
        """Oldest first."""
        return sorted((p.name for p in self.directory.glob("*") if re.fullmatch(NUMBER, p.name)), key=int)

    def publish(self, bundle: Path, check: Callable[[Path | None], None]) -> str:
        """Add a version, and make it current unless another is pinned.

        `check` gets the current bundle's folder, None for the shipped one, and refuses by raising.
        """
        Bundle.read(bundle)
        self.directory.mkdir(parents=True, exist_ok=True)
        draft = self.directory / ".draft"
        with self._locked("publish"):
            shutil.rmtree(draft, ignore_errors=True)  # a killed publisher's
            try:
                _copy(bundle, draft)
                Bundle.read(draft)
                current = self.current()
                check(current[1] if current else None)
                # A lock of its own, so that a rollback never waits for a slow check.
                with self._locked("current"):
                    pointer = self.pointer()
                    version = str(self._issued(pointer) + 1)
                    draft.rename(self.directory / version)
                    try:
                        sync(self.directory)
                        self._point(pointer, pointer.version if pointer.pinned else version, pointer.pinned)
                    except OSError:
                        if self.pointer() == pointer:  # a publish that failed must not be served by a later unpin
                            (self.directory / version).rename(draft)
                        raise
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return version

    def activate(self, version: str) -> str:
        """Make a version current and pin it. This also mends a damaged current.json."""
        with self._locked("current"):
            try:
                pointer = self.pointer()
            except _DamagedPointer:
                pointer = EMPTY
            return self._move(pointer, version, pinned=True)

    def rollback(self) -> str:
        """Pin the version before the current one."""
        with self._locked("current"):
            pointer = self.pointer()
            if pointer.version == SHIPPED_VERSION:
                raise StoreError("the shipped bundle is current, and there is no earlier version")
            earlier = [version for version in self.versions() if int(version) < int(pointer.version)]
            return self._move(pointer, earlier[-1] if earlier else SHIPPED_VERSION, pinned=True)

    def unpin(self) -> str:
        """Follow the newest version again."""
        with self._locked("current"):
            return self._move(self.pointer(), [SHIPPED_VERSION, *self.versions()][-1], pinned=False)

    def _move(self, pointer: Pointer, version: str, pinned: bool) -> str:
        known = [SHIPPED_VERSION, *self.versions()]
        if version not in known:
            raise StoreError(f"{self.directory} has no version {version!r}; its newest is {known[-1]}")
        if version != SHIPPED_VERSION:
            Bundle.read(self.directory / version)
        self._point(pointer, version, pinned)
        return version

    def _point(self, old: Pointer, version: str, pinned: bool) -> None:
        pointer = Pointer(format=FORMAT, version=version, pinned=pinned, issued=self._issued(old))
        write_atomically(self._pointer_path, pointer.model_dump_json().encode() + b"\n")

    def _issued(self, pointer: Pointer) -> int:
        return max([pointer.issued, *map(int, self.versions())])

    def _locked(self, name: str) -> AbstractContextManager[None]:
        if not self.directory.is_dir():
            raise StoreError(f"{self.directory}: no such model store")
        return locked(self.directory / f".{name}.lock")


class ModelSource:
    """Which bundle to serve: a store's current one, a single bundle, or the shipped one.

    A store that was never there is empty. One that goes away is a fault, and never a reason to change the model.
    `served` is the version that an earlier process took from it.
    """

    def __init__(self, models: Path | None, bundle: Path | None, served: str | None = None) -> None:
        if models and bundle:
            raise TilehaloError("give --models or --bundle, not both")
        self.store = ModelStore(models) if models else None
        self._bundle = bundle
        self._had_folder = bool(models and models.is_dir())
        self._had_pointer = bool(served and re.fullmatch(NUMBER, served))
        if models and not self._had_folder:
            logger.warning("the model store %s does not exist, so the shipped bundle is used", models)

    def current(self) -> Choice:
        if self.store is None:
            return None, self._bundle
        pointer, has_folder = self.store.pointer(), self.store.directory.is_dir()
        if (self._had_pointer and pointer is EMPTY) or (self._had_folder and not has_folder):
            raise StoreError(f"the model store {self.store.directory} has vanished")
        self._had_pointer, self._had_folder = pointer is not EMPTY, has_folder
        version = pointer.version
        return (None, None) if version == SHIPPED_VERSION else (version, self.store.directory / version)

    def named(self, version: str) -> Choice:
        """That version if the store has it, and otherwise what is served without a store."""
        if self.store and version in self.store.versions():
            return version, self.store.directory / version
        return None, self._bundle

    def is_retraining(self) -> bool:
        """Whether a retraining job has begun on the store and has not ended well."""
        return self.store is not None and (self.store.directory / RETRAINING).exists()


def fingerprint(choice: Choice) -> Hashable:
    """Changes as a slow copy of the version goes on."""
    files = sorted(choice[1].glob("*")) if choice[1] else []
    return choice, tuple((file.name, (stat := file.stat()).st_size, stat.st_ctime_ns) for file in files)


def _copy(bundle: Path, draft: Path) -> None:
    draft.mkdir()
    for file in bundle.iterdir():
        if file.is_file():
            sync(shutil.copyfile(file, draft / file.name))
    sync(draft)
