import pytest

from tests.service.engine.rig import Rig


@pytest.fixture
def rig():
    return Rig()
