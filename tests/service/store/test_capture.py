import numpy as np

from tests.server import serve, until
from tests.service.api.wire import PLAIN, ask, call, stream
from tests.service.store.streams import Worker, members, person
from tilehalo.store import capture
from tilehalo.store.commands import forget
from tilehalo.traces import read_traces

VIDEO = "../=a,b"


def test_two_replicas_learn_from_each_other_record_and_forget(tmp_path):
    record, audience = tmp_path / "record", tmp_path / "audience"
    options = "--record", record, "--audience", audience, "--learn"

    def counted(server, **fields):
        return call(server, PLAIN | {"video": {"id": VIDEO, "time_s": 2.0}} | fields)[1]["audience"]

    with serve(*options) as one, serve(*options) as other:
        assert counted(other) == 0
        traces = [person(seed, 50) for seed in range(3)]
        for trace, fields in zip(traces, [{"viewer": "ann"}, {}, {"video": None}], strict=True):
            with stream(one) as websocket:
                for step, (yaw, pitch) in enumerate(trace.angles_deg.tolist()):
                    pose = {"history": [[10 - yaw, pitch]], "format": "omaf", "yaw_offset_deg": 10}
                    ask(websocket, pose | {"video": {"id": VIDEO, "time_s": 0.2 * step}} | fields)
        until(lambda: counted(other) == counted(one) == 2)
        until(lambda: one.metric("unrecorded_streams_total", reason="no_video") == 1)
        assert one.metric("learned_blocks_total") == 2

        forget(viewer="ann", audience=audience, record=record)
        until(lambda: counted(other) == counted(one) == 1)
        assert one.stop() == 0
    (recorded,) = read_traces([record])
    assert (recorded.video, recorded.start) == (VIDEO, 0)
    np.testing.assert_allclose(recorded.angles_deg, traces[1].angles_deg, atol=0.01)
    assert len(members(audience, 49, VIDEO)) == 1


def test_failures_are_counted_and_logged_and_the_threads_go_on(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(capture, "PERIOD_S", 0.01)
    worker = Worker(tmp_path)
    worker.audience.rmdir()
    worker.capture.start()
    try:
        worker.feed([person(0)])
        until(lambda: worker.counts["store_write_errors/learn"])
        worker.audience.mkdir()
        worker.feed([person(1)])
    finally:
        worker.capture.close()
    assert members(worker.audience, 100)
    assert "an audience was not written" in caplog.text
