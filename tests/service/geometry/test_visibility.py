import numpy as np
import pytest

from tests.rays import cast
from tilehalo.geometry.mixture import OFFSET_UNIT_DEG, SCALE_UNIT_DEG
from tilehalo.geometry.visibility import CACHE_BYTES, Grid, Table


@pytest.mark.parametrize("grid", [Grid(12, 6, 100, 90), Grid(5, 3, 60, 110), Grid(1, 4, 30, 30)], ids=str)
@pytest.mark.parametrize("pose", [(10, 5), (178, -20), (-100, 85), (0, -90)], ids=str)
def test_chances_agree_with_rays_cast_from_draws_of_the_mixture(grid, pose):
    weights, offsets = np.array([0.7, 0.3]), np.array([[5.0, 2], [-80, -10]])
    scales = np.array([[6.5, 3.2], [29, 10]])
    rng = np.random.default_rng(0)
    chosen = rng.choice(2, 600, p=weights)
    draws = pose + offsets[chosen] + scales[chosen] * rng.logistic(size=(600, 2))
    expected = np.mean([cast(yaw, np.clip(pitch, -90, 90), *grid[:2], grid[2:], rays=40) for yaw, pitch in draws], 0)

    raw = np.r_[np.log(weights), offsets.T.ravel() / OFFSET_UNIT_DEG, np.log(scales.T.ravel() / SCALE_UNIT_DEG)]
    chances = Table(grid).chances(np.float32([pose]), np.float32([[raw]]), np.zeros(1, np.float32))
    misses = abs(chances.reshape(grid.columns, grid.rows).T.ravel() - expected)
    assert misses.max() < 0.15
    assert misses.mean() < 0.03


def test_wild_mixtures_stay_inside_the_table():
    raw = np.random.default_rng(0).normal(0, 1e4, (50, 25, 10)).astype(np.float32)
    chances = Table(Grid(7, 3, 100, 90)).chances(np.full((50, 2), 90, np.float32), raw, np.ones(50, np.float32))
    assert 0 <= chances.min() <= chances.max() <= 1.0001


def test_two_of_the_largest_tables_fit_in_the_cache():
    assert 2 * max(Table(Grid(columns, 32, 170, 170)).nbytes for columns in (63, 64)) <= CACHE_BYTES
