"""The simulated player: when it fetches a segment, what it knows then, what it may spend, and when it stalls."""

import math
from collections import deque
from dataclasses import dataclass

from tilehalo.errors import TilehaloError
from tilehalo.geometry.sphere import Floats
from tilehalo.replay.networks import Network
from tilehalo.request.schema import Tiles
from tilehalo.timing import FUTURE, STEP_S
from tilehalo.traces import Trace

SAFETY = 0.9
"""The share of the estimated throughput that a segment may use when the buffer is full."""
RECENT = 3
"""The downloads behind that estimate."""
SLACK = 1e-9


@dataclass(frozen=True)
class Player:
    tiles: Tiles
    """The grid, the viewport and a segment's length."""
    buffer_s: float
    delay_s: float

    def __post_init__(self) -> None:
        if not 0 < self.buffer_s + self.delay_s < (FUTURE - 1) * STEP_S + SLACK:
            raise TilehaloError("the buffer and the delay together must be at most 4.8 s")
        if not math.isclose(self.segment_steps * STEP_S, self.tiles.segment_s):
            raise TilehaloError(f"a segment's length must be a multiple of {STEP_S} s")

    @property
    def segment_steps(self) -> int:
        return round(self.tiles.segment_s / STEP_S)


@dataclass(frozen=True)
class Viewing:
    """A trace, with the video and the link that it is played on. Every strategy gets the same."""

    trace: Trace
    first: int
    """The pose at which its first segment begins."""
    seen: Floats
    """(segments, tiles): the share of the viewport's pixels that each tile fills while the segment plays."""
    sizes: Floats
    """(segments of the video, tiles, qualities). They start again if the viewing is longer."""
    network: Network
    network_start_s: float


class Playback:
    """One viewing in progress, at the moment at which it chooses the qualities of its next segment."""

    def __init__(self, viewing: Viewing, player: Player) -> None:
        self.viewing, self._player = viewing, player
        self.segment = 0
        self.buffered_s = 0.0
        """The video that is fetched and not yet played: how far ahead the next segment begins."""
        self.stalls = 0
        self.stalled_s = 0.0
        self._clock_s = viewing.network_start_s
        self._seconds_per_byte: deque[float] = deque(maxlen=RECENT)

    @property
    def ended(self) -> bool:
        return self.segment == len(self.viewing.seen)

    @property
    def _start(self) -> int:
        return self.viewing.first + self.segment * self._player.segment_steps

    @property
    def now(self) -> int:
        """The last pose that the choice can use."""
        return max(self._start - math.ceil((self.buffered_s + self._player.delay_s) / STEP_S - SLACK), 0)

    @property
    def lead_steps(self) -> int:
        """From that pose to the segment's start."""
        return self._start - self.now

    @property
    def sizes(self) -> Floats:
        """(tiles, qualities) of the next segment."""
        number = (self.viewing.trace.start + self._start) // self._player.segment_steps
        sizes: Floats = self.viewing.sizes[number % len(self.viewing.sizes)]
        return sizes

    @property
    def budget_bytes(self) -> float:
        """What the link should carry in a segment's time, and less while the buffer is short, so that it fills."""
        if not self._seconds_per_byte:
            return 0.0
        throughput = len(self._seconds_per_byte) / sum(self._seconds_per_byte)  # the harmonic mean
        segment_s, buffer_s = self._player.tiles.segment_s, self._player.buffer_s
        return SAFETY * throughput * min(segment_s, buffer_s) * self.buffered_s / buffer_s

    def fetch(self, size: float) -> None:
        """Download the segment while the buffer drains, then wait until the next one is due."""
        took_s = self.viewing.network.download_s(self._clock_s, size)
        self._seconds_per_byte.append(took_s / size)
        if self.segment and took_s > self.buffered_s + SLACK:  # the wait for the first picture is no stall
            self.stalls += 1
            self.stalled_s += took_s - self.buffered_s
        buffered_s = max(self.buffered_s - took_s, 0) + self._player.tiles.segment_s
        self.buffered_s = min(buffered_s, self._player.buffer_s)
        self._clock_s += took_s + buffered_s - self.buffered_s
        self.segment += 1
