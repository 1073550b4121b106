"""What release 0.1.0 stored opens whole, and gives the replies that it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient

from tilehalo.api import create_app
from tilehalo.traces import read_traces

RELEASED = Path(__file__).parent / "released"
ASKED = json.loads((RELEASED / "replies.json").read_text())
TOLERANCE = {"probability": 0.05}
"""That release read a probability from the nearest entry of a table, and this one interpolates."""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    copy = shutil.copytree(RELEASED, tmp_path_factory.mktemp("released") / "copy")
    with TestClient(create_app(models=copy / "store", audience=copy / "audience")) as client:
        yield client


def assert_agrees(got, expected, name=""):
    """Equal but for the rounding of the last digit, and one tile at a halo's edge."""
    if isinstance(expected, dict):
        assert got.keys() == expected.keys()
        for key in expected:
            assert_agrees(got[key], expected[key], key)
    elif name == "tiles":
        for segments in zip(got, expected, strict=True):
            assert_agrees(*segments)
    elif name == "halo":
        assert max(len(set(got) - set(expected)), len(set(expected) - set(got))) <= 1
    elif name == "model":
        assert got == expected
    else:
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=TOLERANCE.get(name, 2e-3), err_msg=name)


@pytest.mark.parametrize("asked", ASKED, ids=range(len(ASKED)))
def test_its_store_and_audience_give_its_replies(client, asked):
    assert_agrees(client.post("/predict", json=asked["request"]).json(), asked["reply"])


@pytest.mark.parametrize("path", [RELEASED / "traces.parquet", *RELEASED.glob("recordings/*")], ids=lambda p: p.name)
def test_its_traces_and_recordings_open_whole(path):
    rows = pq.read_table(path)
    angles_deg = np.concatenate([trace.angles_deg for trace in read_traces([path])])
    assert len(angles_deg) == len(rows)
    np.testing.assert_allclose(np.sort(angles_deg[:, 1]), np.sort(rows["pitch_deg"]), atol=0.01)
