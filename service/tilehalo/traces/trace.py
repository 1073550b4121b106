"""The unit that training, evaluation and audiences work on."""

from dataclasses import dataclass

from tilehalo.geometry.sphere import Floats


@dataclass(frozen=True)
class Trace:
    """One unbroken stretch of one viewer's head motion in one video, at 5 Hz on the video's clock."""

    source: str
    """The file or folder that it came from. Training balances sources."""
    video: str
    viewer: str
    split: str | None
    start: int
    """The first sample is at `start * STEP_S` seconds of the video."""
    angles_deg: Floats
    """(samples, 2), float32."""
