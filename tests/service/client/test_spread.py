import numpy as np
import pytest

from tilehalo.client.spread import spread
from tilehalo.geometry.tiles import view_shares
from tilehalo.request.schema import Tiles


@pytest.mark.parametrize("projection", ["equirect", "cubemap", "eac"])
def test_begins_as_the_viewport_and_flattens(projection):
    tiles, view = Tiles(columns=4, rows=3, projection=projection), np.array([175.0, -30.0])
    shares = spread(view, [0, 0.5, 2, 8, np.inf], tiles)
    seen = view_shares(view, 4, 3, tiles.fov_deg, projection)
    np.testing.assert_allclose(shares[0], seen, atol=0.015)
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-4)
    assert (np.diff(shares @ (seen > 0)) < 0).all()


@pytest.mark.parametrize(("ahead_s", "median_deg"), [(1, 11.25), (2.6, 24.4), (7, 45)])
def test_half_of_it_lies_within_the_median_turn(ahead_s, median_deg):
    shares = spread([0, 0], ahead_s, Tiles(columns=64, rows=1, fov_deg=[10, 10]))
    edges_deg = np.arange(33) * 360 / 64
    within = np.r_[0, (shares[32:] + shares[31::-1]).cumsum()]
    assert np.interp(median_deg, edges_deg, within) == pytest.approx(0.5, abs=0.02)


def test_a_raised_head_comes_back_down():
    shares = spread([0, 60], 3.2, Tiles(columns=1, rows=18, fov_deg=[10, 10]))
    assert shares @ (85 - 10 * np.arange(18)) == pytest.approx(30, abs=1)
