from dataclasses import replace

import numpy as np
import pytest

from tilehalo.geometry.sphere import distance_deg
from tilehalo.store.audiences import add_traces
from tilehalo_training.data.members import members_for


@pytest.fixture
def crowd(viewers):
    """Six viewers of one video, across the edge between two of its minutes."""
    return [replace(trace, start=250) for trace in viewers if trace.video == viewers[0].video][:6]


def test_members_come_back_where_and_when_they_looked(crowd, tmp_path):
    add_traces(tmp_path, crowd[1:2])
    (piece, *_) = members_for(crowd[:1], tmp_path)
    assert (piece.start, piece.video) == (250, crowd[0].video)
    assert distance_deg(piece.angles_deg, crowd[1].angles_deg[: len(piece.angles_deg)]).max() < 0.5


@pytest.mark.parametrize(
    "disguise",
    [
        lambda trace: replace(trace, angles_deg=np.roll(trace.angles_deg, 70, axis=0)),
        lambda trace: replace(trace, viewer="another", start=trace.start + 1, angles_deg=trace.angles_deg[:100]),
    ],
    ids=["the same name", "the same motion"],
)
def test_a_viewer_is_known_among_the_members(crowd, tmp_path, disguise):
    add_traces(tmp_path, [disguise(crowd[0]), *crowd[1:]])
    names = {piece.viewer for piece in members_for(crowd[:1], tmp_path)}
    assert len(names) == len(crowd)
    assert crowd[0].viewer in names


def test_a_member_who_is_two_of_the_viewers_is_left_out(crowd, tmp_path):
    add_traces(tmp_path, crowd[:1])
    whole = crowd[0]
    halves = [
        replace(whole, viewer=str(at), start=250 + at, angles_deg=whole.angles_deg[at : at + 75]) for at in (0, 75)
    ]
    assert members_for(halves, tmp_path) == []
