import numpy as np

from tilehalo.geometry.sphere import distance_deg
from tilehalo_training.data.synthetic_viewers import viewers

TRACES = viewers(videos=10, viewers=20, seconds=40)
PATHS = np.stack([trace.angles_deg for trace in TRACES]).reshape(10, 20, 200, 2)


def test_everyone_watches_everything_in_four_splits():
    assert len({(trace.video, trace.viewer) for trace in TRACES}) == 200
    assert {trace.split for trace in TRACES} == {"train", "new_viewer", "new_video", "test"}
    assert np.all(abs(PATHS) <= (180, 90))


def test_heads_mostly_rest_and_sometimes_turn_at_a_human_speed():
    speed_deg_s = distance_deg(PATHS[:, :, 1:], PATHS[:, :, :-1]) * 5
    assert np.median(speed_deg_s) < 15
    assert 50 < np.percentile(speed_deg_s, 99) < speed_deg_s.max() < 200


def test_viewers_of_one_video_look_at_the_same_things():
    same_video = distance_deg(PATHS[:, 1:], PATHS[:, :-1])
    same_viewer = distance_deg(PATHS[1:], PATHS[:-1])
    assert np.mean(same_video < 20) > 2 * np.mean(same_viewer < 20)
