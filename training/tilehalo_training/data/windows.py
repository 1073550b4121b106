"""Cutting traces into windows: a viewer's past, the future that followed it, and the audience at that moment."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints, distance_deg
from tilehalo.inference.looks import informing, look_up, no_looks
from tilehalo.request.history import Past, on_the_clock
from tilehalo.request.memory import PLACES
from tilehalo.request.ragged import within
from tilehalo.request.schema import MAX_POSES
from tilehalo.store.blocks import BLOCK, MEMBERS, Audience, Looks, gather, viewer_hash
from tilehalo.timing import FUTURE, STEP_S
from tilehalo.traces import Trace
from tilehalo_training.data import variety
from tilehalo_training.data.corpus import group

WHOLE = MAX_POSES
"""The length of history that takes in the viewing so far."""
LEAST_STILL_ERROR_DEG = 5.0
BALANCE = 0.05
"""A source's weight is its size to this power. At 0 all weigh the same, and a small one is learnt by heart."""


class Batch(NamedTuple):
    """The fields of a `Past`, and more."""

    history_deg: Floats
    length: Ints
    memory: Floats
    trail: Floats
    future_deg: Floats
    """(n, FUTURE, 2)"""
    looks: Looks
    """The audiences of the first `len(looks)` windows."""
    emphasis: Floats
    """(n,): how much a degree of error matters in this window's source."""

    @property
    def past(self) -> Past:
        return Past(self.history_deg, self.length, self.memory, self.trail)


class Windows:
    """Every moment of some traces that has a whole future. Moments are numbered from 0 to `len(self)`.

    `viewers` are the traces that make the audiences; a viewer is always left out of their own.
    `first` and `last` bound the index of "now" within a trace. `shares` fixes the weight of some sources.
    """

    def __init__(
        self,
        traces: Sequence[Trace],
        viewers: Sequence[Trace] = (),
        first: int = 0,
        last: int | None = None,
        shares: Mapping[str, float] | None = None,
    ) -> None:
        self.traces, self._viewers, self._first = list(traces), viewers, first
        self._shares = shares or {}
        sizes = np.array([len(trace.angles_deg) for trace in traces], int)
        self._counts = (np.minimum(sizes - FUTURE, sizes if last is None else last + 1) - first).clip(0)
        if not self._counts.any():
            raise TraceError(f"no trace runs unbroken for {(first + FUTURE) * STEP_S:g} s, so there is no window")
        self._angles_deg = np.concatenate([trace.angles_deg for trace in traces], dtype=np.float32)
        self._rows = np.cumsum(sizes) - sizes
        self._ends = np.cumsum(self._counts)
        self.sources, self._source = np.unique([trace.source for trace in traces], return_inverse=True)

    def __len__(self) -> int:
        return int(self._ends[-1])

    def locate(self, moments: Ints) -> tuple[Ints, Ints]:
        """Each moment's trace, and the index of "now" in it."""
        trace = np.searchsorted(self._ends, moments, side="right")
        return trace, moments - (self._ends - self._counts)[trace] + self._first

    def source(self, moments: Ints) -> Ints:
        """Each moment's index into `sources`."""
        return self._source[self.locate(moments)[0]]

    def spaced(self, most: int) -> Ints:
        return np.linspace(0, len(self) - 1, min(most, len(self))).astype(int)

    @cached_property
    def _cumulative_weight(self) -> Floats:
        sizes = np.bincount(self._source, self._counts)
        fixed = np.array([self._shares.get(source, 0) for source in self.sources])
        free = np.where(fixed > 0, 0, sizes**BALANCE)
        weight = self._counts * ((fixed + free / free.sum() * (1 - fixed.sum())) / sizes.clip(1))[self._source]
        cumulative: Floats = np.cumsum(weight) / weight.sum()
        return cumulative

    def balanced(self, rng: np.random.Generator, count: int) -> Ints:
        """Random moments, with a long source weighing only a little more than a short one."""
        trace = np.searchsorted(self._cumulative_weight, rng.random(count) * self._cumulative_weight[-1], side="right")
        return np.asarray(self._ends[trace] - 1 - rng.integers(self._counts[trace]))

    @cached_property
    def _emphasis(self) -> Floats:
        """The inverse of each source's error when holding still, with a mean of 1.

        Without it the restless sources set the habits, and a calm viewer is predicted to wander.
        """
        trace, now = self.locate(self.balanced(np.random.default_rng(0), 20_000))
        rows, source = self._rows[trace] + now, self._source[trace]
        error_deg = distance_deg(self._angles_deg[rows], self._angles_deg[rows + FUTURE // 2])
        totals, counts = (np.bincount(source, w, len(self.sources)) for w in (error_deg, None))
        inverse = 1 / np.maximum((totals + error_deg.mean()) / (counts + 1), LEAST_STILL_ERROR_DEG)
        return np.asarray(inverse / inverse[source].mean(), np.float32)

    def cut(
        self,
        moments: Ints,
        length: int | Ints = WHOLE,
        looks: Looks | None = None,
        unbroken: Ints | None = None,
        side: Floats | None = None,
    ) -> Batch:
        """From at most `length` poses, of which the last `unbroken` follow a gap. A `side` of -1 mirrors a window."""
        trace, now = self.locate(moments)
        rows, counts = self._rows[trace] + now, np.minimum(length, now + 1)
        viewings_deg = self._angles_deg.take((rows + 1 - counts).repeat(counts) + within(counts), axis=0)
        future_deg = self._angles_deg.take(rows[:, None] + np.arange(1, FUTURE + 1), axis=0)
        if side is not None:
            viewings_deg[:, 0] *= side.repeat(counts)
            future_deg[..., 0] *= side[:, None]
        past = on_the_clock(viewings_deg, counts, None if unbroken is None else np.minimum(unbroken, counts))
        return Batch(*past, future_deg, no_looks(0) if looks is None else looks, self._emphasis[self._source[trace]])

    @cached_property
    def _audiences(self) -> list[tuple[Audience, int, int]]:
        by_video = {video: gather(own) for video, own in group(self._viewers, lambda t: t.video).items()}
        return [(by_video.get(t.video, {}), t.start, viewer_hash(t.viewer)) for t in self.traces]

    def looks(
        self, moments: Ints, rng: np.random.Generator, most: int | Ints = MEMBERS, instead: Ints | None = None
    ) -> Looks:
        """The audience at each moment, or at the moments `instead`, thinned at random to `most` members."""
        looks, own = no_looks(len(moments)), self.locate(moments)[0].tolist()
        places = zip(*(part.tolist() for part in self.locate(moments if instead is None else instead)), strict=True)
        for row, (trace, now) in enumerate(places):
            members, start, _ = self._audiences[trace]
            if (block := members.get((start + now) // BLOCK)) is not None:
                look_up(block, start + now, 1.0, self._audiences[own[row]][2], looks[row])
        others = informing(looks)
        rank = np.where(others, rng.random(others.shape), 2).argsort(1).argsort(1)
        looks *= (others & (rank < np.reshape(most, (-1, 1))))[:, None, None]
        return looks

    def _elsewhere(self, rng: np.random.Generator, moments: Ints) -> Ints:
        """About the same time in another trace of the same source: the wrong audience that is hardest to doubt."""
        trace, now = self.locate(moments)
        by_source = np.flatnonzero(self._counts)[np.argsort(self._source[self._counts > 0], kind="stable")]
        first, last = (self._source[by_source].searchsorted(self._source[trace], side) for side in ("left", "right"))
        other = by_source[rng.integers(first, last)]
        return np.asarray((self._ends - self._counts)[other] + (now - self._first) % self._counts[other])

    def _any_audience(self, rng: np.random.Generator, moments: Ints) -> Looks:
        """Of any size, and now and then another video's, out of step, turned, or of a live event."""
        fault = rng.choice(len(variety.AUDIENCES), len(moments), p=list(variety.AUDIENCES.values()))
        has = {name: fault == i for i, name in enumerate(variety.AUDIENCES)}
        watched = np.where(has["another video's"], self._elsewhere(rng, moments), moments)
        trace, _ = self.locate(moments)
        watched = np.where(has["out of step"], self._ends[trace] - 1 - rng.integers(self._counts[trace]), watched)
        looks = self.looks(moments, rng, variety.any_size(rng, len(moments)), watched)
        looks[has["turned"]] = variety.turned(looks[has["turned"]], rng)
        looks[has["live"]] = variety.cut_short(looks[has["live"]], rng)
        return looks

    def draw(self, rng: np.random.Generator, count: int, with_audience: int = 0, augment: bool = True) -> Batch:
        """A training batch, in which the first `with_audience` windows have an audience."""
        moments = self.balanced(rng, count)
        looks = self._any_audience(rng, moments[:with_audience]) if with_audience else no_looks(0)
        if not augment:
            return self.cut(moments, WHOLE, looks)
        side = rng.choice(np.array([-1, 1], np.float32), count)
        looks[:, 1] *= side[:with_audience, None, None].astype(np.int8)
        length = variety.any_length(rng, count, WHOLE)
        broken = rng.random(count) < variety.BROKEN
        unbroken = np.where(broken, variety.log_uniform(rng, 1, variety.LONGEST_CUT, count), WHOLE)
        batch = self.cut(moments, length, looks, unbroken, side)
        if len(rows := np.flatnonzero(broken & (rng.random(count) < variety.NEW_VIDEO))):
            since = self.cut(moments[rows], np.minimum(length, unbroken)[rows], side=side[rows])
            batch.memory[rows, :, :PLACES] = since.memory[..., :PLACES]
        return batch
