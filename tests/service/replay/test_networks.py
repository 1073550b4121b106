import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilehalo.errors import TraceError
from tilehalo.replay.networks import Network, made_up_networks, read_networks

MBIT = 125_000
OUTAGE = Network.of(np.array([10.0, 11, 12]), np.array([8.0, 0, 4]))


def read(tmp_path, text):
    (tmp_path / "logs.csv").write_text(text, encoding="utf-8")
    return read_networks(tmp_path / "logs.csv")


@pytest.mark.parametrize(
    ("start_s", "mbit", "seconds"), [(0, 4, 0.5), (0.5, 6, 2), (1.5, 1, 0.75), (2.5, 6, 1), (30, 28, 6.5)]
)
def test_a_download_waits_out_an_outage_and_goes_round_the_log(start_s, mbit, seconds):
    assert OUTAGE.download_s(start_s, mbit * MBIT) == pytest.approx(seconds)


@given(st.floats(0, 1000), st.floats(1, 1e7), st.floats(1, 1e7))
def test_two_downloads_take_as_long_as_one_of_both(start_s, first, second):
    network = made_up_networks(10)[3]
    first_s = network.download_s(start_s, first)
    both_s = first_s + network.download_s(start_s + first_s, second)
    assert both_s == pytest.approx(network.download_s(start_s, first + second), abs=1e-6)


def test_scaling_keeps_the_shape_and_steadying_the_mean():
    assert OUTAGE.scaled(8).download_s(0.5, 12 * MBIT) == pytest.approx(2)
    assert OUTAGE.steady().download_s(1.2, 2 * MBIT) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "text",
    [
        "network,time_s,mbps\na,0,1.5\na,1,2.5\nb,7,9\nb,8,9\n",
        "My logs\n\nMbps;Time (s);Network;note\n9;7;b;\n9;8;b;\n2,5;1;a;x\n;;;\n1,5;0; a ;\n1,5;0;a;twice\n",
    ],
)
def test_logs_are_read_however_they_were_saved(tmp_path, text):
    a, b = read(tmp_path, text)
    assert (a.time_s.tolist(), (a.carried / MBIT).tolist(), b.mbps) == ([0, 1, 2], [0, 1.5, 4], 9)


def test_one_log_needs_no_name(tmp_path):
    assert [log.mbps for log in read(tmp_path, "time_s,mbps\n0,2\n1,4\n")] == [3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s,mbps\n", "no rows"),
        ("network,time_s,kbps\na,0,1\n", "line 1: exactly one column must be named mbps"),
        ("time_s,mbps\n0,1\n1,-1\n", "line 3: mbps is -1"),
        ("time_s,mbps\n0,8000000\n", "line 2: mbps is 8e.06; give Mbit/s"),
        ("time_s,mbps\n0,fast\n", "line 2: mbps is 'fast'"),
        ("time_s,mbps\n0,1\n1,1\n0,2\n", "line 4: this network has two rates at 0 s"),
        ("time_s,mbps\n0,1\n1000,1\n2000,2\n", "not milliseconds"),
        ("network,time_s,mbps\nb,0,0\n", "'b' carries nothing"),
        ("network,time_s,mbps\na,0,1\na,1,2\nTotal,1,3\n", "line 4: no other row names this network"),
        ("network,time_s,mbps\na,0,1\n,1,1\n", "line 3: network is empty"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(TraceError, match=cause):
        read(tmp_path, text)
