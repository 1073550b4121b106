import time

from tests.service.engine.rig import total
from tilehalo.engine import metrics
from tilehalo.engine.board import VERSIONS_KEPT, Board


def test_any_worker_reports_the_sum_and_a_replacement_takes_over_the_counts(tmp_path):
    first, second = Board(tmp_path), Board(tmp_path)
    for board in (first, second):
        board.serving("1")[0, 0] += 1
        board.add(metrics.REQUESTS, "/predict", 200)
        board.add(metrics.STREAMS, amount=3)
        board.observe(metrics.BATCH_SIZE, 3)
    started_at = total(first, "start_time_seconds")
    for board in (first, second):
        assert [total(board, name) for name in ("requests_total", "streams", "workers")] == [2, 6, 2]
        assert [total(board, "batch_size_bucket", le=bound) for bound in ("2.0", "4.0", "+Inf")] == [0, 2, 2]
        assert total(board, "batch_size_sum") == 6
    del first  # which frees its row, as its death would
    third = Board(tmp_path)
    assert (third.inherited, second.inherited, total(second, "workers")) == ("1", None, 1)
    third.serving("1")
    names = ("requests_total", "streams", "worker_restarts_total", "live_checks_total", "start_time_seconds")
    assert [total(second, name) for name in names] == [2, 3, 1, 10, started_at]


def test_drift_is_kept_apart_by_version_and_only_the_last_two_are_shown():
    board = Board()
    for version in range(3 * VERSIONS_KEPT):
        board.serving(str(version))[1, 0, 0] += version
    assert total(board, "live_checks_total") == 22 + 23
    board.serving("20")[1, 0, 0] += 1  # a rollback goes on from where that version was
    assert total(board, "live_checks_total", version="20", audience="true", horizon="1s") == 21
    assert total(board, "live_checks_total") == 21 + 23


def test_a_worker_that_stops_vouching_for_its_folder_is_stale():
    board = Board()
    board.serving("1")
    for until, stale in [(0, 0), (time.monotonic() + 600, 0), (time.monotonic(), 1)]:
        board.set(metrics.MODEL_STALE, until)
        assert total(board, "model_stale") == stale
