import numpy as np

from tests.service.api.wire import ask, stream
from tilehalo.geometry.sphere import distance_deg


def live(server):
    names = ["checks", "error_degrees", "still_error_degrees", "halo_hits", "halo_promised"]
    return np.array([[server.metric(f"live_{name}_total", horizon=f"{h}s") for h in range(1, 6)] for name in names])


def test_a_prediction_is_compared_with_what_came_true(server):
    path = np.array([[160.0 + 2 * i, 0.0] for i in range(26)])  # across the seam at 10 degrees a second
    before = live(server)
    with stream(server) as websocket:
        first, *_ = [ask(websocket, {"history": [pose], "coverage": 0.8}) for pose in path.tolist()]
    error_deg = distance_deg(path[5::5], np.array(first["positions"][4::5]))
    expected = [[1] * 5, error_deg, [10, 20, 30, 40, 50], error_deg <= first["halo_deg"][4::5], [0.8] * 5]
    np.testing.assert_allclose(live(server) - before, expected, atol=0.01)


def test_nothing_is_checked_across_a_reset_or_within_a_gap(server):
    before = live(server)
    with stream(server) as websocket:
        ask(websocket, {"history": [[0, 0]]})
        ask(websocket, {"history": [[0, 0]] * 30, "reset": True})
    assert not (live(server) - before).any()
    with stream(server) as websocket:
        ask(websocket, {"history": [[0, 0]], "times_s": [0]})
        ask(websocket, {"history": [[0, 0]] * 3, "times_s": [3.5, 4.25, 5]})
    assert (live(server) - before)[0].tolist() == [0, 0, 0, 1, 1]
