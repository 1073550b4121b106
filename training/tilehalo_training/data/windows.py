"""Cutting traces into windows: a history, the future that followed it, and the audience at that moment."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, Ints, distance_deg
from tilehalo.inference.looks import look_up, no_looks, watching
from tilehalo.store.blocks import BLOCK, MEMBERS, Audience, Looks, gather, viewer_hash
from tilehalo.timing import FUTURE, PAST, STEP_S
from tilehalo.traces import Trace
from tilehalo_training.data.corpus import group

SHORTENED = 0.4
"""The share of drawn windows whose history is cut to a random length."""
STRANGERS, MOST_STRANGERS = 0.4, 0.55
"""The share of drawn audiences that come from another trace, in a middling source and in the calmest.

Calm audiences agree, so a wrong one is believed unless it is often met. A restless wrong one does no harm.
"""
FULL_SHARE = 0.02
"""Sources with this share of the windows weigh the same. A smaller one weighs less, or it would be learnt by heart."""
LEAST_STILL_ERROR_DEG = 5.0


class Batch(NamedTuple):
    history_deg: Floats
    """(n, PAST, 2), with the oldest pose repeated in front where there are fewer."""
    length: Ints
    future_deg: Floats
    """(n, FUTURE, 2)"""
    looks: Looks
    """The audiences of the first `len(looks)` windows."""
    emphasis: Floats
    """(n,): how much a degree of error matters in this window's source."""


class Windows:
    """Every moment of some traces that has a whole future. Moments are numbered from 0 to `len(self)`.

    `viewers` are the traces that make the audiences; a viewer is always left out of their own.
    `first` and `last` bound the index of "now" within a trace.
    """

    def __init__(
        self, traces: Sequence[Trace], viewers: Sequence[Trace] = (), first: int = 0, last: int | None = None
    ) -> None:
        self.traces, self._viewers, self._first = list(traces), viewers, first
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
        sizes = np.bincount(self._source, self._counts).clip(1)
        weight = self._counts * (np.minimum(sizes / len(self), FULL_SHARE) / sizes)[self._source]
        cumulative: Floats = np.cumsum(weight) / weight.sum()
        return cumulative

    def balanced(self, rng: np.random.Generator, count: int) -> Ints:
        """Random moments, with the sources weighed alike however long their traces are."""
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

    def cut(self, moments: Ints, length: int | Ints = PAST, looks: Looks | None = None) -> Batch:
        trace, now = self.locate(moments)
        length = np.minimum(length, now + 1)
        steps = np.maximum(np.arange(1 - PAST, FUTURE + 1), 1 - length[:, None])
        angles_deg = self._angles_deg.take((self._rows[trace] + now)[:, None] + steps, axis=0)
        looks = no_looks(0) if looks is None else looks
        return Batch(angles_deg[:, :PAST], length, angles_deg[:, PAST:], looks, self._emphasis[self._source[trace]])

    @cached_property
    def _audiences(self) -> list[tuple[Audience, int, int]]:
        by_video = {video: gather(own) for video, own in group(self._viewers, lambda t: t.video).items()}
        return [(by_video.get(t.video, {}), t.start, viewer_hash(t.viewer)) for t in self.traces]

    def looks(self, moments: Ints, rng: np.random.Generator, most: int | Ints = MEMBERS) -> Looks:
        """The audience at each moment, thinned at random to `most` members."""
        looks = no_looks(len(moments))
        others = np.zeros((len(moments), MEMBERS), bool)
        for row, (trace, now) in enumerate(zip(*(part.tolist() for part in self.locate(moments)), strict=True)):
            members, start, viewer = self._audiences[trace]
            if (block := members.get((start + now) // BLOCK)) is not None:
                look_up(block, start + now, 1.0, looks[row])
                others[row, : len(block.viewers)] = block.viewers != viewer
        others &= watching(looks)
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

    def draw(self, rng: np.random.Generator, count: int, with_audience: int = 0, augment: bool = True) -> Batch:
        """A training batch, in which the first `with_audience` windows have an audience of any size."""
        moments = self.balanced(rng, count)
        watched = moments[:with_audience].copy()
        share = np.minimum(STRANGERS * self._emphasis[self.source(watched)] ** 3, MOST_STRANGERS)
        strangers = np.flatnonzero(rng.random(with_audience) < share)
        watched[strangers] = self._elsewhere(rng, watched[strangers])
        looks = self.looks(watched, rng, any_size(rng, with_audience))
        if not augment:
            return self.cut(moments, PAST, looks)
        batch = self.cut(moments, np.where(rng.random(count) < SHORTENED, any_length(rng, count), PAST), looks)
        side = rng.choice(np.array([-1, 1], np.int8), (count, 1))
        batch.history_deg[..., 0] *= side
        batch.future_deg[..., 0] *= side
        looks[:, 1] *= side[:with_audience, None]
        return batch


def any_length(rng: np.random.Generator, count: int) -> Ints:
    """History lengths from 1, even on a log scale: the first few poses change the answer most."""
    return np.exp(rng.uniform(0, np.log(PAST), count)).astype(int)


def any_size(rng: np.random.Generator, count: int) -> Ints:
    """Audience sizes from 1, even on a log scale. About half are past any real audience, which means all of it."""
    return np.exp(rng.uniform(0, 1.6 * np.log(MEMBERS), count)).astype(int)
