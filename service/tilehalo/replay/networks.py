"""Bandwidth logs, and how long a download takes on one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.replay.table import Table, read_table
from tilehalo.traces.numbers import shown
from tilehalo.traces.rows import refuse

BYTES_PER_MBIT = 125_000
MOST_MBPS = 100_000
"""Above any viewer's link. A log in bits or bytes a second passes it."""
MOST_STEP_S = 100
"""Above the usual step of any log. One in milliseconds passes it."""

MADE_UP_LOGS, MADE_UP_S = 20, 300
MADE_UP_SWING, MADE_UP_MEMORY_S = 0.35, 10
"""The standard deviation of a made-up log's logarithm, and the time over which it is smoothed."""


@dataclass(frozen=True)
class Network:
    """A log, which starts again when it ends."""

    time_s: Floats
    """Rising from 0."""
    carried: Floats
    """The bytes that the link has carried by each of those times."""

    @classmethod
    def of(cls, time_s: Floats, mbps: Floats) -> Self:
        """Each rate holds from its time on, and the last one for the log's usual step."""
        steps_s = np.diff(time_s)
        steps_s = np.append(steps_s, np.median(steps_s) if len(steps_s) else 1)
        return cls(np.r_[0, steps_s.cumsum()], np.r_[0, (steps_s * mbps).cumsum() * BYTES_PER_MBIT])

    @property
    def mbps(self) -> float:
        return float(self.carried[-1] / self.time_s[-1] / BYTES_PER_MBIT)

    def scaled(self, mbps: float) -> Self:
        return type(self)(self.time_s, self.carried * (mbps / self.mbps))

    def steady(self) -> Self:
        """A link that always gives this one's mean."""
        return type(self)(self.time_s[[0, -1]], self.carried[[0, -1]])

    def download_s(self, start_s: float, size: float) -> float:
        start_s %= self.time_s[-1]
        # A hair less, so that a download that ends just as an outage begins does not wait it out.
        goal = np.interp(start_s, self.time_s, self.carried) + size * (1 - 1e-9)
        laps, rest = divmod(goal, self.carried[-1])
        return float(laps * self.time_s[-1] + np.interp(rest, self.carried, self.time_s) - start_s)


def made_up_networks(mbps: float) -> list[Network]:
    """Rates that wander around `mbps`, the same in every run."""
    noise = np.random.default_rng(0).normal(size=(MADE_UP_LOGS, MADE_UP_S))
    window = np.full(MADE_UP_MEMORY_S, MADE_UP_SWING / np.sqrt(MADE_UP_MEMORY_S))
    time_s = np.arange(MADE_UP_S, dtype=float)
    return [Network.of(time_s, np.exp(np.convolve(row, window, "same"))).scaled(mbps) for row in noise]


def read_networks(path: Path) -> list[Network]:
    table = read_table(path, "network", ["time_s", "mbps"])
    time_s, mbps = table.columns["time_s"], table.columns["mbps"]
    refuse(~np.isfinite(time_s), table.locate, lambda i: f"time_s is {time_s[i]:g}; give seconds")
    refuse(
        ~((mbps >= 0) & (mbps <= MOST_MBPS)),
        table.locate,
        lambda i: f"mbps is {mbps[i]:g}; give Mbit/s, from 0 to {MOST_MBPS:,}",
    )
    return [_network(f"{path}: network {shown(name)}", table, rows) for name, rows in table.series.items()]


def _network(place: str, table: Table, rows: Ints) -> Network:
    if len(rows) == 1 and len(table.series) > 1:  # a row of totals, or a misspelt name
        raise TraceError(f"{table.locate(int(rows[0]))}: no other row names this network; correct or delete the row")
    rows = rows[np.argsort(table.columns["time_s"][rows], kind="stable")]
    time_s, mbps = table.columns["time_s"][rows], table.columns["mbps"][rows]
    refuse(
        (np.diff(time_s) == 0) & (np.diff(mbps) != 0),
        lambda i: table.locate(int(rows[i + 1])),
        lambda i: f"this network has two rates at {time_s[i]:g} s; give each log its own name in a column `network`",
    )
    time_s, distinct = np.unique(time_s, return_index=True)
    if len(time_s) > 2 and (step_s := np.median(np.diff(time_s))) >= MOST_STEP_S:
        raise TraceError(f"{place} steps by {step_s:g} in time_s; give seconds, not milliseconds")
    if not mbps.any():
        raise TraceError(f"{place} carries nothing; delete it")
    return Network.of(time_s, mbps[distinct])
