import asyncio

from tests.service.api.wire import PLAIN, POISON, assert_same, encode, looking, predictor
from tests.service.engine.rig import plain, simulated, turns
from tilehalo.engine import bulk
from tilehalo.errors import Overloaded


async def batch(rig, requests, call=None):
    return plain(await (call or bulk.Call()).answer(encode({"requests": requests}), rig.engine.on_loop().bulk))


@simulated
async def test_results_are_in_order_at_the_largest_size(rig):
    requests = [looking(i / 4 - 128, fields=["positions"]) for i in range(1024)]
    requests[7] |= {"tiles": {"columns": 3, "rows": 5}, "fields": ["positions", "tiles"]}  # waits for its table
    results = (await batch(rig, requests))["results"]
    for result, expected in zip(results[:64] + results[64::50], requests[:64] + requests[64::50], strict=True):
        assert_same(result, predictor().predict(**expected))
    assert await batch(rig, []) == {"results": []}


@simulated
async def test_a_bad_request_gets_the_detail_that_it_would_get_alone(rig):
    bad = [{"history": [[float("nan"), 0]]}, {"history": [[0, -float("inf")]]}, {"history": [[0, 91]]}, None, 3, {}]
    bad.append(PLAIN | {"video": {"id": "\ud800", "time_s": 0}})
    first, *results, last = (await batch(rig, [PLAIN, *bad, PLAIN], call := bulk.Call()))["results"]
    assert results == [{"detail": error.detail} for error in await rig.together(bad)]
    assert "positions" in first.keys() & last.keys()
    assert not call.failed


@simulated
async def test_a_failure_is_one_result_whose_detail_is_a_sentence(rig):
    results = (await batch(rig, [PLAIN, POISON, PLAIN], call := bulk.Call()))["results"]
    assert [type(result.get("detail")) for result in results] == [type(None), str, type(None)]
    assert call.failed


@simulated
async def test_one_request_of_a_batch_has_the_same_size_limit(rig):
    large, small = (await batch(rig, [{"history": [[0, 0]] * 200_000}, PLAIN]))["results"]
    assert "1 MiB" in large["detail"][0]["msg"]
    assert "positions" in small


@simulated
async def test_a_call_stops_once_its_reply_is_too_large(rig, monkeypatch):
    monkeypatch.setattr(bulk, "MAX_PROBABILITIES", 10 * 40)
    request = PLAIN | {"tiles": {"columns": 4, "rows": 2}}  # 40 each
    assert len((await batch(rig, [request] * 10))["results"]) == 10
    assert "split it" in str(await batch(rig, [request] * 11))
    assert len((await batch(rig, [request | {"fields": ["tiles.halo"]}] * 11))["results"]) == 11
    monkeypatch.setattr(bulk, "MAX_REPLY_BYTES", 10_000)
    before = rig.total("batch_size_sum")
    assert "split it" in str(await batch(rig, [PLAIN] * 1000))
    await turns(20)
    assert rig.total("batch_size_sum") - before < 500


@simulated
async def test_a_long_call_takes_turns_with_viewers_and_a_backlog_of_calls_is_shed(rig):
    rig.cost_s = 0.01
    call = asyncio.create_task(batch(rig, [PLAIN] * 600))
    await turns(8)
    assert "positions" in await rig.ask(PLAIN)
    assert isinstance(await batch(rig, [PLAIN]), Overloaded)
    assert not call.done()
    assert len((await call)["results"]) == 600
