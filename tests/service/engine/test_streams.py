from tests.service.engine.rig import Rig, simulated
from tilehalo.traces import read_traces


@simulated
async def test_a_stream_of_one_message_in_five_seconds_is_recorded_and_learned_but_is_not_its_own_audience(
    viewers, tmp_path
):
    rig = Rig(record=tmp_path / "recordings", audience=tmp_path / "audience", learn=True)
    path, stream = viewers[0].angles_deg.astype(float).tolist(), rig.engine.open_stream()

    def message(start):
        return {"history": path[start : start + 25], "video": {"id": "reef", "time_s": (start + 24) / 5}}

    rig.engine.start()
    for start in range(0, 150, 25):
        await rig.ask(message(start), stream)
    rig.engine.stop()
    assert [len(trace.angles_deg) for trace in read_traces([tmp_path / "recordings"])] == [150]
    assert rig.total("recorded_poses_total") == 150
    assert rig.total("live_checks_total", horizon="1s") == rig.total("live_checks_total", horizon="5s") == 5
    assert rig.engine.poll_audiences()
    assert (await rig.ask(message(25)))["audience"] == 1
    assert (await rig.ask(message(25) | {"reset": True}, stream))["audience"] == 0
