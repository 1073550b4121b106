import os
import shutil

import numpy as np
import pytest

from tests.server import until
from tilehalo import Predictor
from tilehalo.request.schema import Video
from tilehalo.store import audiences as module
from tilehalo.store.audience_files import MAGIC
from tilehalo.store.audiences import AudienceError, Audiences, add_traces, block_path
from tilehalo.traces import Trace

STILL = [[0.0, 0.0]] * 31


def crowd(video="film", viewers=range(20), turn_deg=70):
    """Viewers who look ahead for 10 s, then turn."""
    traces = []
    for viewer in viewers:
        rng = np.random.default_rng(viewer)
        yaw = np.interp(np.arange(150), [52, 60], [0, turn_deg]) + rng.normal(0, 4)
        angles = np.stack([yaw, np.full(150, rng.normal(0, 3))], -1).astype(np.float32)
        traces.append(Trace("source", video, f"viewer {viewer}", None, 0, angles))
    return traces


def ask(predictor, video="film", time_s=10.0, rate=1.0, history=STILL, **options):
    return predictor.predict(history, video={"id": video, "time_s": time_s, "rate": rate}, **options)


@pytest.mark.parametrize("turn_deg", [70, -70])
def test_the_prediction_follows_the_audience(tmp_path, turn_deg):
    add_traces(tmp_path, crowd(turn_deg=turn_deg))
    predictor = Predictor(audience=tmp_path)
    reply, paused, plain = ask(predictor), ask(predictor, rate=0), predictor.predict(STILL)
    assert reply["audience"] == 20
    assert reply["positions"][-1][0] / turn_deg > 0.4
    assert abs(paused["positions"][-1][0]) < 10
    assert reply["rate"] == plain["rate"]


def test_the_audience_is_in_the_pictures_frame(tmp_path):
    add_traces(tmp_path, crowd())
    predictor = Predictor(audience=tmp_path)
    turned = ask(predictor, history=[[-90, 0]] * 31, yaw_offset_deg=90)
    assert np.add(turned["positions"], [90, 0]) == pytest.approx(np.array(ask(predictor)["positions"]), abs=0.01)


@pytest.mark.parametrize("where", [{"video": "other"}, {"time_s": 45}, {"time_s": -1}, {"time_s": 1e12}])
def test_an_unknown_video_or_time_gives_the_plain_answer(tmp_path, predictor, where):
    add_traces(tmp_path, crowd())
    assert ask(Predictor(audience=tmp_path), **where) == predictor.predict(STILL)


@pytest.mark.parametrize("video", ["../../escape", "/etc/passwd", "a\0b", "é" * 256, "."])
def test_an_id_is_never_a_path(tmp_path, video):
    add_traces(tmp_path / "deep" / "audience", crowd(video))
    assert all(path.is_relative_to(tmp_path / "deep" / "audience") for path in tmp_path.rglob("*.audience"))
    assert ask(Predictor(audience=tmp_path / "deep" / "audience"), video)["audience"] == 20


def test_changes_are_picked_up_and_nobody_is_counted_twice(tmp_path):
    store = Audiences(tmp_path)
    predictor, counts = Predictor(audience=store), []
    for viewers in ([], range(5), range(3, 9), range(9)):
        add_traces(tmp_path, crowd(viewers=viewers))
        store.refresh()
        counts.append(ask(predictor)["audience"])
    assert counts == [0, 5, 9, 9]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-3],
        lambda content: content[:-40] + bytes(20) + content[-20:],
        lambda content: b"x" * len(content),
        lambda content: MAGIC + b"\3\0" + content[len(MAGIC) + 2 :],
    ],
)
def test_a_damaged_file_is_reported_once_and_never_overwritten(tmp_path, predictor, damage):
    add_traces(tmp_path, crowd())
    path, reports = block_path(tmp_path, ("film", 0)), []
    path.write_bytes(damaged := damage(path.read_bytes()))
    store = Audiences(tmp_path, reports.append)
    for _ in range(2):
        assert ask(Predictor(audience=store)) == predictor.predict(STILL)
        store.refresh()
    assert len(reports) == 1
    with pytest.raises(AudienceError, match=path.name):
        add_traces(tmp_path, crowd())
    assert path.read_bytes() == damaged


def is_cached(store, key):
    return store.fetch(Video(id=key[0], time_s=0)) is None


def test_memory_does_not_grow_with_the_catalogue(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CACHE_BYTES", 16 * module.ENTRY_BYTES)
    store, keys = Audiences(tmp_path), [(f"video {i}", 0) for i in range(200)]
    for key in keys:
        store.block(key)
    assert sum(is_cached(store, key) for key in keys[::-1][:17]) == 16


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(AudienceError, match="does not exist"):
        Audiences(tmp_path / "misspelt")


def test_a_stuck_read_holds_up_no_other_video_and_no_refresh(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_S", 0)
    add_traces(tmp_path, crowd("hung") + crowd("cached, then hung") + crowd())
    store = Audiences(tmp_path, serving=True)
    store.fetch(Video(id="cached, then hung", time_s=0)).result(60)
    pipes = [block_path(tmp_path, (video, 0)) for video in ("hung", "cached, then hung")]
    for pipe in pipes:
        pipe.unlink()
        os.mkfifo(pipe)
    (stuck,) = {store.fetch(Video(id="hung", time_s=0)) for _ in range(100)}
    store.refresh()
    assert store.block(("hung", 0)) is store.block(("film", 0)) is None
    store.fetch(Video(id="film", time_s=0)).result(60)
    assert store.fetch(Video(id="film", time_s=0)) is None
    assert len(store.block(("film", 0)).viewers) == len(store.block(("cached, then hung", 0)).viewers) == 20
    assert not stuck.cancel()
    assert not stuck.done()
    for pipe in pipes:
        pipe.write_bytes(b"")
    stuck.result(60)


def test_a_vanished_folder_is_reported_and_stops_no_worker(tmp_path):
    add_traces(folder := tmp_path / "audience", crowd())
    old = Audiences(folder)
    old.block(("film", 0))
    shutil.move(folder, tmp_path / "away")
    new = Audiences(folder, serving=True)
    new.fetch(Video(id="film", time_s=0)).result(60)
    for store in (old, new):
        with pytest.raises(AudienceError, match="does not exist"):
            store.refresh()
    assert (old.block(("film", 0)) is None, new.block(("film", 0)) is None) == (False, True)
    shutil.move(tmp_path / "away", folder)
    until(lambda: new.refresh() or new.block(("film", 0)))


def test_only_the_blocks_in_use_are_read_again(tmp_path):
    store = Audiences(tmp_path)
    store.block(("over", 0))
    for _ in range(module.UNUSED_REFRESHES):
        store.block(("film", 0))
        store.refresh()
    add_traces(tmp_path, crowd() + crowd("over"))
    store.refresh()
    assert (store.cached(("film", 0)) is not None, is_cached(store, ("over", 0))) == (True, False)


def test_an_answer_is_the_same_beside_larger_audiences_in_a_long_batch(tmp_path):
    add_traces(tmp_path, crowd("few", range(3)) + crowd("many", range(64), turn_deg=-70))
    predictor = Predictor(audience=tmp_path)
    requests = [{"history": STILL, "video": {"id": video, "time_s": 10.0}} for video in ["few", "none", "many"] * 30]
    replies = predictor.predict_many(requests)
    assert [reply["audience"] > 8 for reply in replies[-3:]] == [False, False, True]
    for request, reply in zip(requests, replies, strict=True):
        alone = predictor.predict(**request)
        assert np.array(reply["positions"]) == pytest.approx(np.array(alone["positions"]), abs=0.01)
