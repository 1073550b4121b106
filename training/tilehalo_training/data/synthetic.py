"""Synthetic sets: the hard and the simple one of Bell's thesis (4.1.1, 4.1.2), and a crowd of viewers."""

import inspect
import math
import zlib
from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, distance_deg, slerp, to_angles, to_direction
from tilehalo.traces import Trace
from tilehalo_training.data.synthetic_viewers import viewers

SAMPLES = 100
MAX_COUNT = 200_000
BAND_DEG = 22.5
CORNERS_RAD = np.pi * np.array([[7 / 8, 1 / 6], [1, 1 / 4], [9 / 8, 1 / 6]])
"""A, B and C: the azimuth from the picture's left edge, and the elevation."""

HARD_SHIFTS: dict[str, dict[str, Any]] = {
    **{f"{points} points": {"points": points} for points in (2, 5, 10)},
    **{f"turns {a}-{b}": {"turn_deg": (a, b)} for a, b in ((0, 30), (30, 50), (50, 80), (70, 180))},
}
"""The thesis's shifted test sets, each `hard(200, split="test", **options)`. No options give the unshifted one."""
SIMPLE_SHIFTS: dict[str, dict[str, Any]] = {f"sigma {s:g}": {"sigma_rad": s} for s in (0.05, 0.1, 0.5, 1, 2)}


def hard(
    count: int = 1000, *, points: int = 4, turn_deg: tuple[float, float] = (50, 60), split: str = "train", seed: int = 0
) -> list[Trace]:
    """Great-circle legs from a start through `points` waypoints near the equator, with a turn in `turn_deg` at each."""
    low, high = turn_deg
    if not (low >= 0 and low + 1 <= high <= 180):
        raise TraceError(f"turns of {low:g} to {high:g} degrees: give a range within 0 to 180, at least 1 wide")
    if not 1 <= points < SAMPLES:
        raise TraceError(f"{points} points: give 1 to {SAMPLES - 1}")
    rng = _generator(count, split, seed)
    waypoints = np.empty((count, points + 1, 2))
    waypoints[:, 0] = _in_band(rng, count)
    for point in range(1, points + 1):
        waiting = np.arange(count)
        while len(waiting):  # every great circle crosses the band, so each draw has a chance
            here, there = waypoints[waiting, point - 1], _in_band(rng, len(waiting))
            # The first leg has no heading to turn from, so the range bounds its own rotation.
            angle = distance_deg(here, there) if point == 1 else turn(waypoints[waiting, point - 2], here, there)
            waypoints[waiting, point] = there
            waiting = waiting[(angle <= low) | (angle >= high)]
    leg, share = _legs(points)
    return _label("hard", split, slerp(waypoints[:, leg], waypoints[:, leg + 1], share))


def simple(count: int = 1000, *, sigma_rad: float = 0.01, split: str = "train", seed: int = 0) -> list[Trace]:
    """Round three fixed corners in one of six orders and back to the first. Each visit misses by Gaussian noise."""
    if not 0 <= sigma_rad <= 100:
        raise TraceError(f"sigma is {sigma_rad:g}; give 0 to 100 radians")
    rng = _generator(count, split, seed)
    tours = np.array([[*order, order[0]] for order in permutations(range(3))])
    waypoints = np.degrees(rng.normal(CORNERS_RAD[rng.choice(tours, count)], sigma_rad)) - (180, 0)
    leg, share = _legs(3)
    path = waypoints[:, leg] + share[:, None] * (waypoints[:, leg + 1] - waypoints[:, leg])
    return _label("simple", split, to_angles(to_direction(path)))  # wide noise carries a path over a pole


def turn(a_deg: Floats, b_deg: Floats, c_deg: Floats) -> Floats:
    """The change of heading at b on the way from a to c, in degrees: 0 is straight on and 180 is straight back.

    This is the thesis's equation 4.1 without its absolute value, which would fold every turn into 0 to 90.
    """
    a, b, c = to_direction(a_deg), to_direction(b_deg), to_direction(c_deg)
    return distance_deg(to_angles(np.cross(a, b)), to_angles(np.cross(b, c)))


def _in_band(rng: np.random.Generator, count: int) -> Floats:
    """Evenly spread by area."""
    top = np.sin(np.radians(BAND_DEG))
    return np.column_stack([rng.uniform(-180, 180, count), np.degrees(np.arcsin(rng.uniform(-top, top, count)))])


def _legs(legs: int) -> tuple[Any, Floats]:
    """For each sample, its leg and how far along that it is. All legs take the same time."""
    progress = np.linspace(0, legs, SAMPLES)
    leg = np.minimum(progress.astype(int), legs - 1)
    return leg, progress - leg


def _generator(count: int, split: str, seed: int) -> np.random.Generator:
    if not 1 <= count <= MAX_COUNT:
        raise TraceError(f"{count} traces: give 1 to {MAX_COUNT:,}")
    return np.random.default_rng([seed, zlib.crc32(split.encode())])  # so that no two splits share a trace


def _label(name: str, split: str, angles_deg: Floats) -> list[Trace]:
    """The traces are independent. They are dealt into a square of videos and viewers, as `fit` holds out by those."""
    side = math.ceil(math.sqrt(len(angles_deg)))
    return [
        Trace(name, f"{name}-{split}-{i // side}", f"{name}-{split}-{i % side}", split, 0, path)
        for i, path in enumerate(angles_deg.astype(np.float32))
    ]


_MAKERS: dict[str, Callable[..., list[Trace]]] = {"hard": hard, "simple": simple, "viewers": viewers}
NAMES = tuple(_MAKERS)


def synthesise(name: str, seed: int = 0, **options: Any) -> list[Trace]:
    """A whole set. `hard` and `simple` have `count` traces in `train`, and a fifth as many in `test`."""
    if name not in _MAKERS:
        raise TraceError(f"there is no synthetic set {name!r}; choose {', '.join(NAMES)}")
    make = _MAKERS[name]
    known = [option for option in inspect.signature(make).parameters if option not in ("seed", "split")]
    if unknown := [option for option in options if option not in known]:
        raise TraceError(f"the set {name} has no option {unknown[0]}; it takes {', '.join(known)}")
    traces = make(seed=seed, **options)
    if make is not viewers:
        traces += make(seed=seed, split="test", **options | {"count": math.ceil(len(traces) / 5)})
    return traces
