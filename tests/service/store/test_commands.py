import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from tests.service.store.streams import Worker, members, person
from tilehalo.errors import TilehaloError
from tilehalo.store.audience_files import files_in, read
from tilehalo.store.audiences import add_traces, block_path
from tilehalo.store.blocks import pseudonym, viewer_hash
from tilehalo.store.commands import DAY_S, audience_app, forget
from tilehalo.traces import read_traces

RELEASED = Path(__file__).parents[2] / "released"
TRACES = [person(seed, 100, video) for seed in range(3) for video in "ab"]

app = typer.Typer()
app.add_typer(audience_app, name="audience")
app.command()(forget)


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def forget_in(worker, *words):
    return run("forget", *words, "--audience", worker.audience, "--record", worker.record)


def stored(worker):
    """Who is in the audiences, by a new reader and by the worker, and who is in the recordings."""
    worker.audiences.refresh()
    readers = worker.audience, worker.audiences
    learned = [{(video, v) for video in "ab" for v in members(reader, 20, video)} for reader in readers]
    traces = read_traces([worker.record]) if list(worker.record.glob("*.parquet")) else []
    return [*learned, {(trace.video, viewer_hash(trace.viewer)) for trace in traces}]


@pytest.mark.parametrize("where", ["memory", "journals", "files"])
@pytest.mark.parametrize(
    ("words", "doomed"),
    [
        (["--viewer", "person 1"], lambda t: t.viewer == "person 1"),
        (["--viewer", pseudonym(viewer_hash("person 1"))], lambda t: t.viewer == "person 1"),
        (["--video", "a"], lambda t: t.video == "a"),
        (["--video", "a", "--viewer", "person 1"], lambda t: (t.video, t.viewer) == ("a", "person 1")),
        (["--older-than-days", 0], lambda t: True),
        (["--older-than-days", 1], lambda t: False),
    ],
)
def test_what_is_forgotten_is_gone_and_stays_gone_while_its_stream_goes_on(tmp_path, where, words, doomed):
    worker = Worker(tmp_path, record=True)
    worker.feed(TRACES, 0, 50)
    if where != "memory":
        worker.flush()
    if where == "files":
        worker.fold()
    forget_in(worker, *words)
    left = {(trace.video, viewer_hash(trace.viewer)) for trace in TRACES if not doomed(trace)}
    if where != "memory":
        assert stored(worker) == [left] * 3
    worker.feed(TRACES, 50, 100)
    worker.flush()
    assert stored(worker) == [left] * 3
    assert worker.counts["learned_blocks"] == (len(left) if where == "memory" else len(TRACES))


def test_a_later_stream_is_stored_again(tmp_path):
    forget_in(worker := Worker(tmp_path, record=True), "--video", "a")
    worker.watch(TRACES, 25, 100)
    assert list(map(len, stored(worker))) == [6, 6, 6]


def test_old_members_go_from_a_file_that_is_still_added_to(tmp_path, monkeypatch):
    worker, long_ago_s = Worker(tmp_path, record=True), time.time() - 10 * DAY_S
    worker.feed(TRACES[:2])
    worker.recorder.flush()
    os.utime(next(worker.record.glob("*.parquet")), (long_ago_s, long_ago_s))
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: long_ago_s)
        add_traces(worker.audience, TRACES[:2])
    add_traces(worker.audience, TRACES)
    worker.feed(TRACES[2:])
    worker.recorder.flush()
    assert "10 days" in run("audience", "list", "--audience", worker.audience)
    said = forget_in(worker, "--older-than-days", 9.5)
    assert "Deleted 2 viewer-minutes" in said
    assert "Deleted 200 poses" in said
    assert stored(worker) == [{(t.video, viewer_hash(t.viewer)) for t in TRACES[2:]}] * 3


def test_the_list_has_what_is_in_files_and_journals_and_ids_stay_text(tmp_path):
    worker = Worker(tmp_path)
    add_traces(worker.audience, [person(0, 400), person(1, 400)])
    worker.watch([person(2), person(2, video="\x1b[2J\n")], 25, 150)
    lines = [line.split() for line in run("audience", "list", "--audience", worker.audience).splitlines()]
    assert [(line[0], line[1], line[-1]) for line in lines[1:-1]] == [("1", "1", r"'\x1b[2J\n'"), ("3", "2", "film")]
    assert lines[-1][:2] == ["2", "videos,"]


def test_what_the_first_release_stored_is_listed_added_to_and_forgotten(tmp_path):
    for name in ("audience", "recordings"):
        shutil.copytree(RELEASED / name, tmp_path / name)
    worker, path = Worker(tmp_path), block_path(tmp_path / "audience", ("video-0", 0))
    assert run("audience", "list", "--audience", worker.audience).count("#") == 2
    before = read(path).block
    worker.watch([person(0, video="video-0")], 25, 150)
    worker.fold()
    assert len(read(path).block.viewers) == len(before.viewers) + 1
    run("forget", "--viewer", "person 0", "--audience", worker.audience)
    np.testing.assert_equal(read(path).block, before)

    recorded = read_traces([tmp_path / "recordings"])
    run("forget", "--viewer", recorded[0].viewer, "--record", tmp_path / "recordings")
    assert len(list((tmp_path / "recordings").glob("*.parquet"))) == (len(recorded) > 1)
    run("forget", "--video", "video-1", "--audience", worker.audience)
    assert files_in(worker.audience) == [path]


def test_damaged_files_are_named_after_the_rest_is_done_and_drafts_go(tmp_path):
    worker = Worker(tmp_path, record=True)
    worker.watch(TRACES, 25, 50)
    worker.fold()
    damaged = [block_path(worker.audience, ("a", 0)), min(worker.record.glob("*.parquet"))]
    for path in damaged:
        path.write_bytes(b"damaged")
        path.with_name(".crashed.draft").touch()
    with pytest.raises(TilehaloError, match="2 files were passed over"):
        forget_in(worker, "--viewer", "person 0")
    assert len(members(worker.audience, 20, "b")) == 2
    assert not list(tmp_path.rglob("*.draft"))
    forget_in(worker, "--older-than-days", 0)
    assert not any(path.exists() for path in damaged)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--audience", "."], "what to forget"),
        (["--viewer", "", "--audience", "."], "empty"),
        (["--older-than-days", "inf", "--audience", "."], "a number"),
        (["--viewer", "ann"], "where to forget"),
        (["--viewer", "ann", "--audience", ".", "--record", "misspelt"], "no such folder"),
    ],
)
def test_a_vague_order_deletes_nothing(tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TilehaloError, match=cause):
        run("forget", *words)
    assert not list(tmp_path.iterdir())
