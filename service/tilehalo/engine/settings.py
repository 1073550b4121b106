"""What an operator can set. `tilehalo serve --help` describes each."""

import os
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tilehalo.errors import TilehaloError

PREFIX = "TILEHALO_"
ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d+)?/?")
DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    host: str | None = None  # known only under `tilehalo serve`
    port: int = Field(default=8000, ge=0, le=65535)
    workers: int | None = Field(default=None, ge=1, le=256)
    device: Literal["cpu", "cuda"] = "cpu"
    models: Path | None = None
    bundle: Path | None = None
    audience: Path | None = None
    learn: bool = False
    audience_mb: float = Field(default=1000.0, ge=0.1, le=1e9)
    record: Path | None = None
    record_mb: float = Field(default=1000.0, ge=0.1, le=1e9)
    origin: tuple[str, ...] = ()
    api_key: str | None = Field(default=None, repr=False)
    drain_s: float = Field(default=0.0, ge=0)
    queue_s: float = Field(default=0.25, ge=0.001, le=3600)
    max_streams: int = Field(default=12_000, ge=0)
    stream_age_s: float = Field(default=900.0, ge=1)
    idle_s: float = Field(default=75.0, ge=0.1)  # load balancers keep a connection for 60 s, and must close it first
    slow_s: float = Field(default=10.0, ge=0.1, le=3600)
    metrics_dir: Path | None = None  # where the workers of one server share their metrics

    @field_validator("origin", mode="before")
    @classmethod
    def _read_origins(cls, urls: Any) -> list[str]:
        words = (urls if isinstance(urls, str) else " ".join(urls)).replace(",", " ").split()
        return [word if word == "*" else _as_browsers_write(word) for word in words]

    @field_validator("api_key")
    @classmethod
    def _refuse_blank(cls, key: str | None) -> str | None:
        if key is not None and not key.strip():
            raise ValueError("it is set but empty, as from a missing secret; unset it to serve without a key")
        return key and key.strip()

    def model_post_init(self, _: object) -> None:
        if self.learn and not self.audience:
            raise TilehaloError("--learn needs --audience, the folder to learn into")

    @classmethod
    def read(cls, **options: Any) -> Self:
        """From the options that are not None, and then the variables. An empty variable is unset, but for the key."""
        variables = {name: os.environ.get(PREFIX + name.upper()) for name in cls.model_fields}
        values: dict[str, Any] = {name: text for name, text in variables.items() if text or name == "api_key"}
        try:
            return cls(**values | {name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            name, cause = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"].removeprefix("Value error, ")
            raise TilehaloError(f"--{name.replace('_', '-')} or {PREFIX}{name.upper()}: {cause}") from None

    def variables(self) -> dict[str, str]:
        """What gives another process these settings."""
        values = self.model_dump(exclude_none=True) | {"origin": " ".join(self.origin)}
        return {PREFIX + name.upper(): str(value) for name, value in values.items()}


def _as_browsers_write(origin: str) -> str:
    """Lower case, with no default port and no final slash."""
    if not (match := ORIGIN.fullmatch(origin.lower())):
        raise ValueError(f"{origin}: give a scheme and a host with no path, such as https://player.example")
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == DEFAULT_PORTS.get(scheme) else port}"
