import numpy as np
import pytest

from tests.mixtures import draw, raw_mixture
from tests.rays import cast, cast_shares
from tilehalo.geometry import visibility
from tilehalo.geometry.lattice import Mixtures
from tilehalo.geometry.projections import Layout
from tilehalo.geometry.visibility import STOCK_BYTES, TABLES, View, is_ready, lattice_of, prepare

SPREAD = ([0.7, 0.3], [(5, 2), (-80, -10)], [(6.5, 3.2), (29, 10)])
AT_REST = ([1.0], [(0, 0)], [(0.5, 0.5)])
SCREENS = [(Layout(12, 6), (100, 90)), (Layout(5, 3), (64.5, 103)), (Layout(2, 2, "cubemap"), (96, 54))]
POSES = [(11, 6), (178, -20), (-100, 85), (0, -90)]


def expected(view, poses_deg, mixture):
    raw = np.tile(raw_mixture(*mixture), (len(poses_deg), 1, 1))
    return lattice_of(*view[:2]).expect(Mixtures(raw, np.array(poses_deg), np.zeros(1)), [(TABLES[view], len(raw))])


@pytest.mark.parametrize(("layout", "fov"), SCREENS, ids=str)
@pytest.mark.parametrize("pose", POSES, ids=str)
def test_both_measures_agree_with_rays_cast_from_draws_of_the_mixture(layout, fov, pose):
    rays = np.array([cast_shares(*at, *layout[:2], fov, 40, layout.projection) for at in draw(pose, *SPREAD, 600)])
    assert abs(expected(View("share", layout, *fov), [pose], SPREAD) - rays.mean(0)).sum() < 0.07
    misses = abs(expected(View("touch", layout, *fov), [pose], SPREAD) - (rays > 0).mean(0))
    assert misses.max() < 0.15
    assert misses.mean() < 0.03


@pytest.mark.parametrize(("layout", "fov"), SCREENS, ids=str)
@pytest.mark.parametrize("pose", POSES, ids=str)
def test_a_pointer_at_rest_gets_what_it_sees(layout, fov, pose):
    (share,), (chance,) = (expected(View(measure, layout, *fov), [pose], AT_REST) for measure in ("share", "touch"))
    assert share == pytest.approx(cast_shares(*pose, *layout[:2], fov, 200, layout.projection), abs=0.015)
    surely, maybe = (cast(*pose, *layout[:2], np.add(fov, more), 200, layout.projection) for more in (-16, 16))
    assert chance[surely].min() > 0.9
    assert chance[~maybe].max() < 0.1


@pytest.mark.parametrize("measure", ["share", "touch"])
def test_nothing_jumps(measure):
    """Each sweep moves 0.02° or 0.2% at a time, across the seam, cells of the lattice and a stock viewport."""
    view, sweep = View(measure, Layout(12, 6), 100, 90), np.arange(0, 12, 0.02)
    sweeps = [
        expected(view, np.c_[(sweep + 355) % 360 - 180, sweep + 9], AT_REST),
        [expected(view, [(7, 12)], ([1], [(0, 0)], [(scale, scale)]))[0] for scale in 4 * np.exp(sweep / 10)],
        [expected(View(measure, view.layout, side, side), [(7, 12)], AT_REST)[0] for side in 89 + sweep[:100]],
    ]
    for values in sweeps:
        assert 0 < abs(np.diff(values, axis=0)).max() < 0.006


def test_200_viewports_need_only_the_stock_tables_around_them(monkeypatch):
    built, view_shares = [], visibility.view_shares
    monkeypatch.setattr(visibility, "view_shares", lambda *a, **k: built.append(a[3]) or view_shares(*a, **k))
    views = [View("share", Layout(11, 3), *fov) for fov in np.random.default_rng(0).uniform(80, 100, (200, 2))]
    assert not is_ready(views[0])
    for view in views:
        prepare(view)
        assert is_ready(view)
        TABLES[view]
    assert sorted(built) == [(width, height) for width in (80, 90, 100) for height in (80, 90, 100)]


@pytest.mark.parametrize("layout", [Layout(63, 32), Layout(16, 16, "eac"), Layout(16, 15, "eac")], ids=str)
def test_all_that_the_largest_request_needs_fits_in_the_cache(layout):
    assert 4 * sum(TABLES[View(measure, layout, 100, 90)].nbytes for measure in ("share", "touch")) <= STOCK_BYTES
