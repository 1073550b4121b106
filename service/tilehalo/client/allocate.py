"""A quality for each tile within a byte budget. `allocate` in tilehalo.js makes the same choices.

This is a multiple-choice knapsack. `climb` buys upgrades in order of their worth per byte, which leaves less than
one upgrade's worth unclaimed. That matters when tiles are few, so `_refine` then searches for the exact optimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilehalo.errors import RequestError
from tilehalo.geometry.sphere import Floats, Ints

LEAST_SHARE = 1e-9
"""Any tile may be seen, so bytes that nothing else wants go to tiles whose share was rounded to 0."""
SEARCH_EFFORT = 100_000
"""`_refine` tries this many plans, divided by the number of tiles: the more tiles, the less it can gain."""
SAME_WORTH = 1e-12


@dataclass(frozen=True)
class Allocation:
    quality: list[int]
    """For each tile, an index into its sizes."""
    bytes: int
    """What is left to fetch: a held quality costs nothing."""
    over_budget: bool
    """Even the cheapest qualities pass the budget. `quality` then names those."""


class Ladders(NamedTuple):
    """(n, tiles, rungs). Rung r is the cheapest quality from r up, so neither cost nor worth falls along a ladder."""

    quality: Ints
    cost: Floats
    worth: Floats


class _Trial(NamedTuple):
    """A plan, as its difference from the one that `_refine` starts with."""

    cost: float
    worth: float
    moves: tuple[tuple[int, int], ...]


class Menu:
    """A segment's checked sizes, budget and utility. Raises `RequestError`."""

    def __init__(
        self,
        tiles: int,
        sizes: ArrayLike,
        budget_bytes: float,
        utility: ArrayLike | None = None,
        held: Sequence[int | None] | None = None,
    ) -> None:
        shape = f"give a row for each of the {tiles} tiles, with the bytes of each quality"
        table = _numbers("sizes", sizes, shape)
        _require("sizes", table.ndim == 2 and len(table) == tiles and table.size > 0, shape)
        _require("sizes", (np.isfinite(table) & (table >= 0)).all(), "each must be a number of bytes, 0 or more")
        qualities = table.shape[1]

        rule = "give a number of bytes"
        self.budget = _numbers("budget_bytes", budget_bytes, rule)
        _require("budget_bytes", self.budget.ndim == 0 and not np.isnan(self.budget), rule)

        rule = f"give a number for each of the {qualities} qualities, none below the one before"
        self.utility = log_bitrate(table) if utility is None else _numbers("utility", utility, rule)
        _require("utility", self.utility.shape == (qualities,) and np.isfinite(self.utility).all(), rule)
        _require("utility", (np.diff(self.utility) >= 0).all(), rule)

        rule = f"give each of the {tiles} tiles a quality from 0 to {qualities - 1}, or None"
        floor = np.full(tiles, -1.0) if held is None else np.nan_to_num(_numbers("held", held, rule), nan=-1)
        _require("held", floor.shape == (tiles,) and np.isin(floor, np.arange(-1, qualities)).all(), rule)
        self.cost = np.where(np.arange(qualities) <= floor[:, None], 0, table)

    def choose(self, share: ArrayLike) -> Allocation:
        ladders = _ladders(np.asarray(share, float)[None], self.cost[None], self.utility)
        rungs, price = _climb(ladders, self.budget[None])
        quality, cost, worth = (part[0] for part in ladders)
        rung, tile = rungs[0], np.arange(len(cost))
        over_budget = bool(cost[:, 0].sum() > self.budget)
        if not over_budget and price[0] > 0:
            rung = _refine(cost, worth, rung, float(price[0]), float(self.budget))
        return Allocation(quality[tile, rung].tolist(), round(cost[tile, rung].sum()), over_budget)


def allocate(
    share: ArrayLike,
    sizes: ArrayLike,
    budget_bytes: float,
    *,
    utility: ArrayLike | None = None,
    held: Sequence[int | None] | None = None,
) -> Allocation:
    """Maximise the sum of share times utility. `sizes[tile][quality]` is in bytes, lowest quality first."""
    rule = "give a number from 0 up for each tile"
    shares = _numbers("share", share, rule)
    _require("share", shares.ndim == 1 and (np.isfinite(shares) & (shares >= 0)).all(), rule)
    return Menu(len(shares), sizes, budget_bytes, utility, held).choose(shares)


def climb(share: Floats, sizes: Floats, budget_bytes: Floats, utility: Floats | None = None) -> Ints:
    """`allocate` for n segments at once, without its checks and its last search: (n, tiles) qualities."""
    ladders = _ladders(share, np.asarray(sizes, float), log_bitrate(sizes) if utility is None else utility)
    rung, _ = _climb(ladders, budget_bytes)
    return np.take_along_axis(ladders.quality, rung[..., None], -1)[..., 0]


def log_bitrate(sizes: Floats) -> Floats:
    """The default utility, (..., qualities): the log of each quality's bytes over all tiles. It never falls."""
    logs: Floats = np.log(np.maximum.accumulate(sizes.sum(-2), -1).clip(1))
    return logs.round(9)  # NumPy's last digit is not always JavaScript's


def _numbers(name: str, given: Any, rule: str) -> Floats:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError):
        raise RequestError.at(name, cause=rule) from None


def _require(name: str, holds: bool | np.bool_, rule: str) -> None:
    if not holds:
        raise RequestError.at(name, cause=rule)


def _ladders(share: Floats, sizes: Floats, utility: Floats) -> Ladders:
    cost = np.minimum.accumulate(sizes[..., ::-1], -1)[..., ::-1]
    quality = (cost[..., None, :] <= cost[..., None]).sum(-1) - 1
    earned = np.take_along_axis(np.atleast_2d(utility)[:, None], quality, -1)
    return Ladders(quality, cost, np.maximum(share, LEAST_SHARE, dtype=float)[..., None] * earned)


def _returns(ladders: Ladders) -> Floats:
    """(n, tiles, rungs - 1): each step's worth per byte. A poor step that leads to a good one shares its return."""
    _, cost, worth = ladders
    returns = np.zeros_like(cost)
    for top in range(1, cost.shape[-1]):
        extra, gain = cost[..., top, None] - cost[..., :top], worth[..., top, None] - worth[..., :top]
        slopes = np.divide(gain, extra, out=np.full_like(gain, np.inf), where=extra > 0)
        returns[..., :top] = np.maximum(returns[..., :top], np.minimum.accumulate(slopes, -1))
    return returns[..., :-1]


def _climb(ladders: Ladders, budget: Floats) -> tuple[Ints, Floats]:
    """Take each step that fits, best return first. Gives the rungs, and the return of the first that did not fit."""
    count, tiles, rungs = ladders.cost.shape
    returns = _returns(ladders).reshape(count, -1)
    order = np.arange(count)[:, None], np.argsort(-returns, kind="stable")
    extra = np.diff(ladders.cost)
    left = budget - ladders.cost[..., 0].sum(1)
    taken = np.zeros_like(returns, bool)
    steps = taken.reshape(count, tiles, rungs - 1)
    price = np.where(extra.reshape(count, -1)[order].cumsum(1) > left[:, None], returns[order], 0).max(1, initial=0)
    while True:
        # A step that cannot be paid for closes the rest of its ladder.
        on_offer = np.logical_and.accumulate(steps | (extra <= left[:, None, None]), -1) & ~steps
        if not on_offer.any():
            return steps.sum(-1), price
        asked = (extra * on_offer).reshape(count, -1)[order]
        bought = on_offer.reshape(count, -1)[order] & (asked.cumsum(1) <= left[:, None])
        taken[order] |= bought
        left = left - (asked * bought).sum(1)


def _refine(cost: Floats, worth: Floats, climbed: Ints, price: float, budget: float) -> Ints:
    """The best rungs, if the search ends within its effort, and never worse ones than `climbed`.

    With bytes charged at `price`, each tile has a best rung, and any other loses something against it. A plan
    whose losses add up to `gap` cannot beat the best so far, so few are worth trying.
    """
    tile = np.arange(len(cost))
    start = (worth - price * cost).argmax(1)
    extra, gain = cost - cost[tile, start, None], worth - worth[tile, start, None]
    loss = price * extra - gain
    left = budget - float(cost[tile, start].sum())
    best = _Trial(0, float(gain[tile, climbed].cumsum()[-1]), ())
    rung = climbed

    loss[(extra == 0) | (np.diff(cost, prepend=-1) == 0)] = np.inf  # the start itself, and repeated rungs
    front, effort = [_Trial(0, 0, ())], SEARCH_EFFORT // len(cost)
    for at in np.argsort(loss.min(1), kind="stable").tolist():
        gap = price * left - best.worth
        moves = [(to, extra.item(at, to), gain.item(at, to)) for to in np.flatnonzero(loss[at] < gap).tolist()]
        effort -= len(front) * len(moves)
        if not moves or effort < 0:
            break
        grown = [_Trial(t.cost + c, t.worth + w, (*t.moves, (at, to))) for to, c, w in moves for t in front]
        front = _undominated([t for t in front + grown if price * t.cost - t.worth < gap])
        affordable = [trial for trial in front if trial.cost <= left]
        if affordable and affordable[-1].worth > best.worth + SAME_WORTH:
            best, rung = affordable[-1], start.copy()
            for moved, to in best.moves:
                rung[moved] = to
    return rung


def _undominated(trials: list[_Trial]) -> list[_Trial]:
    """By rising cost, those worth more than every cheaper one."""
    front: list[_Trial] = []
    for trial in sorted(trials, key=lambda trial: (trial.cost, -trial.worth)):
        if not front or trial.worth > front[-1].worth:
            front.append(trial)
    return front
