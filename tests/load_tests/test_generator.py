"""The generator's own honesty: it times from the schedule, counts what is lost, and sees a wrong reply."""

import asyncio
import math
from contextlib import asynccontextmanager

import numpy as np
import pytest
import uvloop

from load_tests import LOOPBACK
from load_tests.bench import Bench, ratios
from load_tests.generator import Generator
from load_tests.replies import wrong_replies
from load_tests.servers import ALL_CORES, tilehalo
from load_tests.tally import UNANSWERED
from load_tests.workloads import Workload, plan_posts, plan_streams, players
from tilehalo import Predictor
from tilehalo_training.data.synthetic import synthesise

TRACES = synthesise("viewers", videos=2, viewers=4, seconds=130)
EMPTY = Workload.posts([{}])


@asynccontextmanager
async def stand_in(answer):
    """A server that awaits `answer(count)` before each reply, and hangs up if that is false."""
    count = 0

    async def talk(reader, writer):
        nonlocal count
        try:
            while await reader.read(4096):
                count += 1
                if not await answer(count):
                    break
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
        finally:
            writer.close()

    async with await asyncio.start_server(talk, LOOPBACK, 0) as server:
        yield server.sockets[0].getsockname()[1]


def paced(answer):
    async def run():
        async with stand_in(answer) as port, Generator(port, EMPTY, 1) as generator:
            return await generator.pace(100, 0.2, spin=False)

    return uvloop.run(run())


def test_a_stall_counts_against_every_request_that_was_due_during_it():
    tally = paced(lambda count: asyncio.sleep(0.5 if count == 1 else 0, True))
    assert tally.statuses == {200: 20}
    assert np.diff(tally.due) == pytest.approx(0.01, abs=1e-6)
    assert tally.latencies_ms.min() > 300
    assert tally.per_s <= 20 / 0.5


def test_a_request_whose_connection_breaks_has_failed():
    tally = paced(lambda count: asyncio.sleep(0, count != 5))
    assert tally.statuses == {200: 19, UNANSWERED: 1}
    assert tally.ms(99) == math.inf


def test_real_replies_pass_the_check_and_another_requests_do_not():
    predictor = Predictor()
    predictors, requests = {predictor.version: predictor}, players(TRACES)

    async def load(port, workload):
        async with Generator(port, workload, 4) as generator:
            return await generator.pace(400, 0.1, spin=False)

    with tilehalo(cores=ALL_CORES) as server:
        for workload in (Workload.posts(requests), Workload.streams(requests), Workload.batches(requests, 2)):
            tally = uvloop.run(load(server.port, workload))
            assert tally.statuses == {200: 40}
            wrong, checked = wrong_replies(tally, workload, predictors)
            assert (wrong, checked >= 40) == (0, True)
            tally.samples = [(message + 1, body) for message, body in tally.samples]
            assert wrong_replies(tally, workload, predictors) == (checked, checked)


def test_a_plan_on_a_stream_sends_a_second_of_poses_and_as_a_post_a_minute():
    streams, posts = plan_streams(TRACES), plan_posts(TRACES)
    (first,), (second,), (posted,) = *streams.requests[:2], posts.requests[0]
    assert second["history"][:-10] == first["history"]
    assert second["times_s"][-1] - first["times_s"][-1] == pytest.approx(1, abs=0.01)
    assert len(streams.messages[1]) < 600
    assert posted["times_s"][-1] - posted["times_s"][0] == pytest.approx(60, abs=0.2)
    for request in (second, posted):
        (segment,) = Predictor().predict(**request)["tiles"]
        assert sum(segment["share"]) == pytest.approx(1)


def test_a_bar_judges_the_median_and_remembers_a_miss(tmp_path, capsys):
    bench = Bench([], tmp_path, 1, 3)
    bench.bar("quick", [1, 5, 6], ">=", 4)
    bench.bar("slow", [1, 3, 9], ">=", 4)
    bench.bar("against nothing", ratios([5, 5, 5], [1, 0, 1]), ">=", 4)
    assert bench.missed == ["slow", "against nothing"]
    assert "3 (1 to 9)  MISSED: >= 4" in capsys.readouterr().out
