from collections import Counter

import numpy as np
import pytest

from tilehalo.errors import TraceError
from tilehalo.traces import Trace
from tilehalo_training.data.splits import assign_splits


def crowd(videos, viewers):
    return [Trace("s", f"v{i}", f"p{j}", None, 0, np.zeros((1, 2))) for i, j in np.ndindex(videos, viewers)]


def splits(traces, **options):
    return {(trace.video, trace.viewer): trace.split for trace in assign_splits(traces, **options)}


def test_test_shares_no_video_or_viewer_with_train():
    found = splits(crowd(8, 12))
    assert Counter(found.values()) == {"train": 54, "new_viewer": 18, "new_video": 18, "test": 6}
    train, test = ({name for pair in found if found[pair] == split for name in pair} for split in ("train", "test"))
    assert train.isdisjoint(test)


def test_the_choice_follows_the_seed_and_not_the_order():
    assert splits(crowd(8, 12)) == splits(crowd(8, 12)[::-1]) != splits(crowd(8, 12), seed=1)


@pytest.mark.parametrize("share", [0.01, 0.99])
def test_a_small_set_keeps_something_on_each_side(share):
    assert sorted(splits(crowd(1, 2), test_share=share).values()) == ["new_viewer", "train"]


def test_named_videos_and_viewers():
    found = splits(crowd(2, 2), test_videos=["v0"], test_viewers=["p1"])
    assert list(found.values()) == ["new_video", "test", "train", "new_viewer"]
    with pytest.raises(TraceError, match="no video 'v9'"):
        splits(crowd(2, 2), test_videos=["v9"])
