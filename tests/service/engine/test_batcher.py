import asyncio
import threading

from tests.service.api.wire import PLAIN, POISON, assert_same, looking, predictor
from tests.service.engine.rig import CLOCK, plain, simulated, turns
from tilehalo.engine.batcher import SETTLING_ROUNDS
from tilehalo.errors import Failed, Overloaded, RequestError

TILED = PLAIN | {"tiles": {"columns": 12, "rows": 6}, "fields": ["tiles.halo"]}


def hold_tables(rig):
    """Every table is missing until the event that this returns is set."""
    built = threading.Event()
    rig.engine.model.predictor.tile_preparation = lambda request: None if built.is_set() else built.wait
    return built


@simulated
async def test_requests_of_one_turn_share_a_batch_and_each_gets_its_own_row(rig):
    requests = [looking(yaw, format=["yaw_pitch", "omaf"][yaw % 2], samples=yaw % 3) for yaw in range(-15, 15)]
    for reply, request in zip(await rig.together(requests), requests, strict=True):
        assert_same(reply, predictor().predict(**request))
    assert (rig.total("batch_size_count"), rig.total("batch_size_sum"), rig.total("confidence_count")) == (1, 30, 30)


@simulated
async def test_a_lone_request_waits_for_no_timer(rig):
    outcome = rig.submit(PLAIN)
    await turns(2)
    assert outcome.done()


@simulated
async def test_a_request_that_comes_a_round_later_joins_the_batch_but_a_trickle_cannot_hold_it_back(rig):
    outcomes = []
    for _ in range(SETTLING_ROUNDS + 1):
        outcomes.append(rig.submit(PLAIN))
        await turns(1)
    assert all(outcome.done() for outcome in outcomes)
    assert rig.total("batch_size_count") == 1


@simulated
async def test_one_request_never_fails_another_and_its_poses_stay_out_of_the_log(rig, caplog):
    poison = POISON | {"history": [[123.456, 0.0]]}
    replies = await rig.together([looking(1), poison, looking(2), {"history": [[0, 91]]}, b"{", looking(3)])
    assert list(map(type, replies)) == [dict, Failed, dict, RequestError, RequestError, dict]
    assert_same(replies[5], predictor().predict(**looking(3)))
    assert "ValueError" in caplog.text
    assert "123.456" not in caplog.text


@simulated
async def test_a_caller_that_gives_up_costs_nothing_and_takes_nothing_with_it(rig):
    abandoned, wanted = rig.submit(looking(1)), rig.submit(looking(2))
    abandoned.cancel()
    assert_same(plain(await wanted), predictor().predict(**looking(2)))
    assert rig.total("batch_size_sum") == 1


@simulated
async def test_overload_is_shed_at_the_measured_pace_and_then_passes(rig):
    rig.cost_s = 0.002
    burst = [rig.submit(PLAIN) for _ in range(1000)]
    await burst[320]  # by now the pace is known
    assert rig.submit(PLAIN).result().ran_out == "queue"
    outcomes = [await outcome for outcome in burst]
    answered = sum(isinstance(outcome, bytes) for outcome in outcomes)
    assert 500 <= answered < 700  # those that had waited over a second were shed
    assert {type(outcome) for outcome in outcomes} == {bytes, Overloaded}
    rig.cost_s = 0
    assert {type(reply) for reply in await rig.together([PLAIN] * 300)} == {dict}


@simulated
async def test_one_slow_batch_is_not_overload(rig):
    rig.cost_s = 0.005
    first = [rig.submit(PLAIN) for _ in range(400)]
    await first[0]
    rig.cost_s = 0
    assert {type(await outcome) for outcome in first + [rig.submit(PLAIN) for _ in range(100)]} == {bytes}


@simulated
async def test_batches_grow_and_shrink_to_hold_the_loop_for_one_turn(rig):
    for rig.cost_s in (0.00002, 0.0001):
        for _ in range(6):
            began, outcomes = CLOCK.now, [rig.submit(PLAIN) for _ in range(900)]
            await outcomes[0]
            first_s = CLOCK.now - began
            await outcomes[-1]
        assert 0.012 < first_s < 0.02


@simulated
async def test_a_crowd_that_waits_for_the_first_table_is_not_shed_and_holds_up_nobody(rig):
    async def keep_asking():
        return [type(await rig.ask(TILED)) for _ in range(3)]

    rig.cost_s, built = 0.0001, hold_tables(rig)
    crowd = asyncio.gather(*(keep_asking() for _ in range(256)))
    await turns(30)
    assert "positions" in await rig.ask(PLAIN)
    CLOCK.now += 3
    built.set()
    assert await crowd == [[dict] * 3] * 256


@simulated
async def test_a_table_that_never_comes_sheds_those_who_wait_for_it(rig):
    built = hold_tables(rig)
    outcome = rig.submit(TILED)
    await turns()
    CLOCK.now += 11
    assert isinstance(await outcome, Overloaded)
    built.set()


@simulated
async def test_new_grids_are_prepared_and_answered(rig):
    replies = await rig.together([PLAIN | {"tiles": {"columns": columns, "rows": 3}} for columns in (5, 5, 7)])
    assert [len(reply["tiles"][0]["probability"]) for reply in replies] == [15, 15, 21]
