import numpy as np
import pytest

from tilehalo_training.study.collapse import separability


def test_separability_is_not_fooled_by_a_trace_s_own_windows():
    familiar, strange = np.random.default_rng(0).normal(size=(2, 400, 1, 3)).repeat(5, 2)
    assert separability(familiar, strange) == pytest.approx(0.5, abs=0.1)
    assert separability(familiar, strange + 5) == 1
