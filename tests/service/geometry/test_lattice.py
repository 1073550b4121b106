import numpy as np
import pytest
from scipy.stats import logistic

from tests.mixtures import raw_mixture
from tilehalo.geometry.lattice import Lattice, Mixtures
from tilehalo.geometry.projections import Layout
from tilehalo.geometry.tiles import view_shares


def shares_from(poses_deg, layout):
    return view_shares(poses_deg, layout.columns, layout.rows, (100, 90), layout.projection, step_deg=5)


@pytest.mark.parametrize(
    "layout",
    [Layout(12, 6), Layout(5, 3), Layout(1, 2), Layout(2, 2), Layout(3, 3, "cubemap"), Layout(3, 2, "eac")],
    ids=str,
)
def test_the_transform_gives_the_plain_sum_over_the_lattice(layout):
    lattice, centre, scale = Lattice(layout, 10), (171, 52), (9, 14)
    yaw_step = lattice.spacing_deg[0]
    yaws, pitches = np.arange(-0.001, 359.9, yaw_step), np.arange(-90, 91, 10)
    by_yaw = np.diff(logistic.cdf(np.r_[yaws, 360] - yaw_step / 2, centre[0], scale[0]))
    by_pitch = np.diff(logistic.cdf(np.r_[-np.inf, pitches[1:] - 5, np.inf], centre[1], scale[1]))
    everywhere = shares_from(np.stack(np.meshgrid(yaws, pitches, indexing="ij"), -1), layout)

    mixtures = Mixtures(raw_mixture([1], [centre], [scale])[None, None], np.zeros((1, 2)), np.zeros(1))
    (expected,) = lattice.expect(mixtures, [(lattice.table(shares_from(lattice.poses_deg, layout)), 1)])
    assert expected == pytest.approx(np.einsum("y,p,ypt", by_yaw, by_pitch, everywhere), abs=3e-4)


def test_wild_mixtures_keep_all_of_their_mass():
    lattice = Lattice(Layout(7, 3), 5)
    raw = np.random.default_rng(0).normal(0, np.geomspace(0.1, 1e3, 50)[:, None, None], (50, 5, 30)).astype("f")
    mixtures = Mixtures(raw, np.full((50, 2), 90), np.ones(1), parts=0.2)
    everywhere = lattice.table(np.ones((*lattice.poses_deg.shape[:2], 21), np.float32))
    assert lattice.expect(mixtures, [(everywhere, 50)]) == pytest.approx(1, abs=0.005)
