import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.service.store.streams import JUNK, Worker, junk, members, mouse, person, send, trace_of
from tilehalo.errors import TilehaloError
from tilehalo.store import journals, learning
from tilehalo.store.audience_files import files_in
from tilehalo.store.audiences import Audiences, add_traces, block_path
from tilehalo.store.blocks import BLOCK, MEMBERS, viewer_hash

PEOPLE = [person(seed) for seed in range(15)]


def hashes(traces):
    return {viewer_hash(trace.viewer) for trace in traces}


def fill_the_disk(monkeypatch, writes_left=0):
    write_bytes, left = Path.write_bytes, iter(range(writes_left))

    def write(path, data):
        if next(left, None) is None:
            write_bytes(path, data[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", write)


@pytest.mark.parametrize(("each", "flush_every", "start"), [(1, 4, 0), (25, 25, 170), (25, 1000, 8_500_000_123)])
def test_a_learned_audience_is_the_one_that_the_command_builds(tmp_path, each, flush_every, start):
    traces = [person(seed, 700, start=start) for seed in range(3)] + [replace(mouse(0, 700, 200), start=start)]
    add_traces(tmp_path / "built", traces)
    worker = Worker(tmp_path)
    for at in range(0, 700, flush_every):
        worker.feed(traces, at, at + flush_every, each)
        worker.flush()
        if at == 400:
            worker.fold()
    unfolded = Audiences(worker.audience)
    readers = [worker.audiences, unfolded]
    for _ in range(2):
        for number in range(start // BLOCK - 1, start // BLOCK + 5):
            built = Audiences(tmp_path / "built").block(("film", number))
            for reader in readers:
                np.testing.assert_equal(reader.block(("film", number)), built)
        worker.fold()
        readers = [worker.audiences, Audiences(worker.audience)]
    assert not journals.listed(worker.audience)


def test_ticks_that_fall_between_two_flushes_are_not_lost(tmp_path):
    worker = Worker(tmp_path)
    tap = worker.capture.open()
    for time_s in 0.1 + 0.2 * np.arange(30):
        send(tap, [[time_s, 20 * time_s, 0]], time_s)
        worker.flush()
    assert all(members(worker.audiences, tick) for tick in range(1, 30))


def test_another_replica_is_one_flush_behind(tmp_path):
    one, other, leader = Worker(tmp_path), Worker(tmp_path), person(0)
    assert not members(other.audiences, 0)
    for at in range(0, 50, 5):
        one.feed([leader], at, at + 5)
        one.flush()
        other.audiences.refresh()
        assert [len(members(other.audiences, tick)) for tick in (at + 4, at + 5)] == [1, 0]


@pytest.mark.parametrize("kind", JUNK)
def test_junk_on_two_workers_stays_out(tmp_path, kind):
    workers = Worker(tmp_path), Worker(tmp_path)
    workers[0].watch(PEOPLE, 25, 50)
    flood = [junk(kind, seed) for seed in range(60)]
    for at in range(0, 150, 10):
        for worker, own in zip(workers, (flood[::2], flood[1::2]), strict=True):
            worker.feed(own, at, at + 10, 10)
            worker.flush()
    assert members(workers[1].audiences, 100) == hashes(PEOPLE)
    workers[0].fold()
    assert members(workers[0].audience, 5) == hashes(PEOPLE)


@pytest.mark.parametrize("named", [True, False])
def test_reconnects_do_not_fill_an_audience(tmp_path, named):
    worker, trace = Worker(tmp_path), person(0, 280)
    poses = np.c_[0.2 * np.arange(280), trace.angles_deg]
    for at in range(20, 280, 10):
        tap = worker.capture.open()
        send(tap, poses[:at], poses[at - 1, 0], viewer="ann" if named else None, reset=True)
        send(tap, poses[at : at + 8], poses[at + 7, 0], viewer="ann" if named else None)
        worker.flush()
    assert max(len(members(worker.audience, tick)) for tick in (10, 100, 200)) <= (1 if named else 2)
    assert members(worker.audience, 200)


def test_idle_streams_write_nothing_and_are_counted(tmp_path, monkeypatch):
    worker = Worker(tmp_path)
    worker.watch([replace(junk("idle", seed), video=f"throwaway {seed}") for seed in range(20)], 25, 50)
    monkeypatch.setattr(learning, "IDLE_S", -1)
    worker.flush()
    assert not list(worker.audience.iterdir())
    assert +worker.counts == {"unlearned_blocks/junk": 20}


def test_writes_do_not_grow_with_the_crowd(tmp_path):
    sizes = []
    for viewers in (MEMBERS, 5 * MEMBERS):
        (tmp_path / str(viewers)).mkdir()
        worker = Worker(tmp_path / str(viewers))
        worker.watch([person(seed, 100) for seed in range(viewers)], 25, 25)
        entries = journals.listed(worker.audience)
        sizes.append((len(entries), sum(entry.stat().st_size for entry in entries)))
        assert len(members(worker.audience, 50)) == MEMBERS
    assert sizes[0] == sizes[1]


def test_a_full_audience_takes_those_who_go_further(tmp_path):
    worker = Worker(tmp_path)
    worker.watch([person(seed, 50) for seed in range(MEMBERS)], 25, 50)
    worker.watch([person(1000)])
    assert members(worker.audience, 140) == hashes([person(1000)])


@pytest.mark.parametrize("writes_left", [0, 1])
def test_a_fold_that_fails_half_way_loses_nobody(tmp_path, monkeypatch, writes_left):
    worker = Worker(tmp_path)
    add_traces(worker.audience, [person(0, video=video) for video in "ab"])
    worker.watch([person(1, video=video) for video in "ab"], 25, 50)
    with monkeypatch.context() as full:
        fill_the_disk(full, writes_left)
        with pytest.raises(OSError, match="space"):
            worker.fold()
    for _ in range(2):
        assert [len(members(worker.audience, 100, video)) for video in "ab"] == [2, 2]
        Worker(tmp_path).fold()


def test_a_passing_fault_leaves_no_hole(tmp_path, monkeypatch):
    worker, traces = Worker(tmp_path), [person(0)]
    worker.feed(traces, 0, 50)
    worker.flush()
    worker.feed(traces, 50, 100)
    with monkeypatch.context() as full:
        fill_the_disk(full)
        with pytest.raises(OSError, match="space"):
            worker.flush()
    worker.feed(traces, 100, 105)
    worker.flush()
    assert members(worker.audience, 75)


def test_journals_stop_growing_when_they_cannot_be_folded(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "MOST_JOURNAL_BYTES", 100)
    worker = Worker(tmp_path)
    worker.watch([person(0)])
    worker.learner.fold()
    with pytest.raises(TilehaloError, match="not being folded"):
        worker.watch([person(1)])
    worker.fold()
    worker.watch([person(2)])
    assert members(worker.audience, 100) == hashes([person(0), person(2)])


def test_damage_is_reported_and_holds_up_nothing_else(tmp_path):
    worker = Worker(tmp_path)
    worker.watch([person(0, video=video) for video in ("film", "piped")], 25, 150)
    (worker.audience / journals.FOLDER / "0.journal").write_bytes(journals.OPENING + b"cut short")
    block_path(worker.audience, ("piped", 0)).parent.mkdir()
    os.mkfifo(block_path(worker.audience, ("piped", 0)))
    worker.learner.fold(now=True)
    assert len(worker.damaged) == 2
    assert members(worker.audience, 100)
    assert not journals.listed(worker.audience)


def test_a_vanished_folder_is_not_made_again(tmp_path):
    worker = Worker(tmp_path)
    shutil.rmtree(worker.audience)
    with pytest.raises(FileNotFoundError):
        worker.watch([person(0)])
    assert not worker.audience.exists()


def test_throwaway_videos_give_way_and_audiences_never_do(tmp_path):
    worker = Worker(tmp_path, audience_bytes=20 << 14)
    worker.watch(PEOPLE, 25, 150)
    for wave in range(3):
        worker.watch([person(0, 25, f"throwaway {wave} {i}") for i in range(30)], 25, 25)
        worker.fold()
    assert (len(files_in(worker.audience)), worker.counts["audience_files_deleted"]) == (20, 71)
    assert members(worker.audience, 100) == hashes(PEOPLE)


def test_a_folder_full_of_audiences_takes_no_more_and_says_so(tmp_path):
    worker = Worker(tmp_path, audience_bytes=2 << 14)
    add_traces(worker.audience, [person(seed, video=video) for seed in range(3) for video in "abc"])
    worker.watch([person(9, video=video) for video in "ad"], 25, 150)
    worker.fold()
    assert [len(members(worker.audience, 100, video)) for video in "abcd"] == [3, 3, 3, 0]
    assert worker.counts["unlearned_blocks/space"] == 2


def test_a_calm_viewer_joins_with_all_that_was_held_back(tmp_path):
    worker, calm = Worker(tmp_path), trace_of(np.c_[np.arange(-99, 11).clip(0), np.zeros(110)], "calm")
    worker.watch([calm], 1, 5)
    assert members(worker.audience, 0) == hashes([calm])


def test_a_client_that_names_a_new_video_in_each_message_crowds_out_no_viewer(tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "KEPT_ROWS", 10)
    worker, calm = Worker(tmp_path), mouse(0, 100, rest=90)
    restless = worker.capture.open()
    for at in range(0, 100, 10):
        worker.feed([calm], at, at + 10)
        for step in range(at, at + 10):
            send(restless, [[0.2 * step, 0, 0]], 0.0, f"throwaway {step}")
        worker.flush()
    assert members(worker.audience, 0) == hashes([calm])
    assert worker.counts["unlearned_blocks/space"] == 91
