"""What came back from one run of load."""

import math
from array import array
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tilehalo.geometry.sphere import Floats

UNANSWERED = 0
"""The status of a message whose connection broke, or whose reply did not come in time."""
MOST_SAMPLES = 128


@dataclass
class Tally:
    start: float
    seconds: float
    due: "array[float]" = field(default_factory=lambda: array("d"))
    done: "array[float]" = field(default_factory=lambda: array("d"))
    status: "array[int]" = field(default_factory=lambda: array("H"))
    sent_bytes: int = 0
    reply_bytes: int = 0
    samples: list[tuple[int, bytes]] = field(default_factory=list)
    """Good replies from all through the run, each with the index of its message."""
    stride: int = 1
    generator_busy: float = 0
    """The share of its core that the generator used."""
    server_busy: float = 0

    def add(self, due: float, done: float, status: int, message: int = 0, body: bytes = b"") -> None:
        if status == 200 and len(self.due) % self.stride == 0:
            self.samples.append((message, body))
            if len(self.samples) == MOST_SAMPLES:
                del self.samples[1::2]
                self.stride *= 2
        self.due.append(due)
        self.done.append(done)
        self.status.append(status)
        self.reply_bytes += len(body)

    @property
    def statuses(self) -> Counter[int]:
        return Counter(self.status)

    @property
    def failed(self) -> int:
        return len(self.status) - self.status.count(200)

    @property
    def per_s(self) -> float:
        """Good replies a second, up to the last one: cutting off those in flight would count against a slow server."""
        return self.status.count(200) / max(self.seconds, self.done[-1] - self.start)

    @property
    def latencies_ms(self) -> Floats:
        """From each scheduled send to its reply. A message that got no good reply took for ever."""
        return np.where(np.array(self.status) == 200, (np.array(self.done) - np.array(self.due)) * 1e3, math.inf)

    def ms(self, percentile: float) -> float:
        return float(np.percentile(self.latencies_ms, percentile, method="higher"))
