import os

# Tests run side by side, and spinning thread pools would only slow one another.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tilehalo_training.data.synthetic import synthesise

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def predictor():
    """The shipped model."""
    from tilehalo import Predictor

    return Predictor()


@pytest.fixture(scope="session")
def viewers():
    return synthesise("viewers", videos=10, viewers=20, seconds=30)


@pytest.fixture(scope="session")
def smoke_bundle(viewers, tmp_path_factory):
    from tilehalo_training.data.corpus import choose
    from tilehalo_training.fit import fit
    from tilehalo_training.presets import SMOKE

    return fit(choose(viewers, "train"), tmp_path_factory.mktemp("smoke") / "bundle", SMOKE)


@pytest.fixture
def turning():
    """31 poses of a head that speeds up into a turn to the right, and sways a little."""
    t = np.arange(31)
    return np.stack([-20 + 0.5 * t + 0.04 * t**2 + 2 * np.sin(t / 3), 3 * np.sin(t / 5) - 4], -1)
