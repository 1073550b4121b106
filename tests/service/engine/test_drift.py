import numpy as np
import pytest

from tests.service.engine.rig import CLOCK, Rig, simulated
from tilehalo.geometry.sphere import distance_deg
from tilehalo.store.audience_folder import add_traces

MEASURES = ["checks", "error_degrees", "still_error_degrees", "alone_error_degrees", "halo_hits", "halo_promised"]


def live(rig, **labels):
    return np.array([[rig.total(f"live_{m}_total", horizon=f"{h}s", **labels) for h in range(1, 6)] for m in MEASURES])


@pytest.mark.parametrize("poses_a_message", [1, 5, 24])
@simulated
async def test_a_prediction_is_compared_with_what_came_true_however_far_apart_the_messages(rig, poses_a_message):
    path = np.array([[160.0 + 2 * i, 0.0] for i in range(50)])  # across the seam at 10 degrees a second
    stream = rig.engine.open_stream()
    first = await rig.ask({"history": path[:1].tolist(), "coverage": 0.8}, stream)
    for start in range(1, 26, poses_a_message):
        await rig.ask({"history": path[start : start + poses_a_message].tolist()}, stream)
    error_deg = distance_deg(path[5:26:5], np.array(first["positions"][4::5]))
    expected = [[1] * 5, error_deg, [10, 20, 30, 40, 50], error_deg, error_deg <= first["halo_deg"][4::5], [0.8] * 5]
    np.testing.assert_allclose(live(rig, audience="false", version=first["model"]), expected, atol=0.02)


@simulated
async def test_nothing_is_checked_across_a_reset_or_within_a_gap(rig):
    stream = rig.engine.open_stream()
    await rig.ask({"history": [[0, 0]]}, stream)
    await rig.ask({"history": [[0, 0]] * 30, "reset": True}, stream)
    assert not live(rig).any()
    stream = rig.engine.open_stream()
    await rig.ask({"history": [[0, 0]], "times_s": [0]}, stream)
    await rig.ask({"history": [[0, 0]] * 3, "times_s": [3.5, 4.25, 5]}, stream)
    assert live(rig)[0].tolist() == [0, 0, 0, 1, 1]
    stream = rig.engine.open_stream()
    await rig.ask({"history": [[0, 0]], "times_s": [0]}, stream)
    await rig.ask({"history": [[0, 0]] * 2, "times_s": [60, 60.2]}, stream)
    assert live(rig)[0].tolist() == [0, 0, 0, 1, 1]


@simulated
async def test_only_so_many_predictions_a_second_are_followed(rig):
    streams = [rig.engine.open_stream() for _ in range(100)]
    for stream in streams:
        CLOCK.now += 0.01
        await rig.ask({"history": [[0, 0]], "fields": ["step_s"]}, stream)
    assert 20 <= sum(stream.promise is not None for stream in streams) <= 26


@simulated
async def test_an_answer_that_an_audience_informed_is_also_scored_without_it(viewers, tmp_path):
    own, *others = [trace for trace in viewers if trace.video == viewers[0].video]
    add_traces(tmp_path, others)
    rig, path = Rig(audience=tmp_path), own.angles_deg.astype(float)
    stream, video = rig.engine.open_stream(), {"id": own.video, "time_s": (own.start + 30) * 0.2}
    informed = await rig.ask({"history": path[:31].tolist(), "video": video}, stream)
    alone = await rig.ask({"history": path[:31].tolist()})
    await rig.ask({"history": path[31:56].tolist()}, stream)
    errors_deg = [distance_deg(path[35:56:5], np.array(reply["positions"][4::5])) for reply in (informed, alone)]
    assert not np.allclose(*errors_deg, atol=0.1)
    np.testing.assert_allclose(live(rig, audience="true")[[1, 3]], errors_deg, atol=0.05)
    assert not live(rig, audience="false").any()
