"""What an operator can set. `tilehalo serve --help` describes each."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int | None = None
    device: Literal["cpu", "cuda"] = "cpu"
    models: Path | None = None
    bundle: Path | None = None
    audience: Path | None = None
    record: Path | None = None
    record_mb: float = 1000.0
    origins: tuple[str, ...] = ()
    api_key: str | None = field(default=None, repr=False)
    drain_s: float = 0.0
    queue_s: float = 0.25
    max_streams: int = 12_000
    stream_age_s: float = 900.0
    idle_s: float = 75.0  # load balancers commonly keep a connection for 60 s, and must be the ones to close it
    slow_s: float = 10.0
