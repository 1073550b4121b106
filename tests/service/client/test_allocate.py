import numpy as np
import pytest

from tests.service.client.offers import WORKED, allocated, offers
from tilehalo.client.allocate import Allocation, allocate, climb, log_bitrate
from tilehalo.errors import RequestError


def terms(offer):
    """Each tile's costs, and its worths above the lowest quality."""
    sizes = np.array(offer["sizes"])
    utility = np.array(offer["utility"] or np.log(np.maximum.accumulate(sizes.sum(0))))
    held = np.array(offer["held"] or [-1] * len(sizes))[:, None]
    qualities = np.arange(sizes.shape[1])
    cost = np.select([qualities < held, qualities == held], [np.inf, 0], sizes)
    return cost, np.outer(offer["share"], utility - utility[0])


def spent_and_earned(offer, quality):
    return [part[np.arange(len(part)), quality].sum() for part in terms(offer)]


@pytest.mark.parametrize("case", WORKED, ids=lambda case: case["name"])
def test_cases_worked_by_hand(case):
    assert allocated(case) == Allocation(case["quality"], case["bytes"], case.get("over", False))


@pytest.mark.parametrize(("tiles", "qualities"), [(1, 4), (2, 5), (5, 3), (8, 4), (16, 2)])
def test_small_cases_reach_the_best_of_all_plans(tiles, qualities):
    for offer in offers(60, tiles, qualities):
        costs, worths = np.zeros(1), np.zeros(1)
        for cost, worth in zip(*terms(offer), strict=True):
            costs, worths = np.add.outer(costs, cost).ravel(), np.add.outer(worths, worth).ravel()
        plan = allocated(offer)
        spent, earned = spent_and_earned(offer, plan.quality)
        assert (plan.bytes, plan.over_budget) == (spent, costs.min() > offer["budget"])
        assert spent <= max(offer["budget"], costs.min())
        assert plan.over_budget or earned == pytest.approx(worths[costs <= offer["budget"]].max(), abs=1e-7)


def test_large_cases_come_within_a_hundredth_of_a_bound_on_the_optimum():
    prices = np.geomspace(1e-10, 1e-2, 400)[:, None, None]
    for offer in offers(20, 288, 5):
        cost, worth = terms(offer)
        plan = allocated(offer)
        spent, earned = spent_and_earned(offer, plan.quality)
        assert spent <= max(offer["budget"], cost.min(1).sum())
        ceiling = ((worth - prices * cost).max(2).sum(1) + prices.ravel() * offer["budget"]).min()
        assert plan.over_budget or earned >= 0.99 * ceiling


def test_a_batch_climbs_as_each_segment_does_alone():
    cases = list(offers(30, 40, 4))
    share, sizes, budget = (np.array([case[name] for case in cases], float) for name in ("share", "sizes", "budget"))
    together = climb(share, sizes, budget)
    alone = [climb(share[[row]], sizes[[row]], budget[[row]])[0] for row in range(len(cases))]
    np.testing.assert_array_equal(together, alone)
    spent = np.take_along_axis(sizes, together[..., None], 2).sum((1, 2))
    assert (spent <= np.maximum(budget, sizes.min(2).sum(1))).all()


def test_the_default_utility_is_the_log_of_a_qualitys_bytes():
    assert log_bitrate(np.array([[1, 5, 4], [2, 5, 4]])) == pytest.approx(np.log([3, 10, 10]))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("share", [np.nan, 1]),
        ("sizes", [[1, 2]]),
        ("sizes", [[1, 2], [1]]),
        ("sizes", [[1, 2], [1, None]]),
        ("sizes", [[1, 2], [-1, 2]]),
        ("sizes", [[], []]),
        ("budget_bytes", None),
        ("budget_bytes", "plenty"),
        ("utility", [1]),
        ("utility", [2, 1]),
        ("held", [0]),
        ("held", [0, 2]),
        ("held", [0, 0.5]),
    ],
)
def test_refuses_mistakes_by_name(field, value):
    with pytest.raises(RequestError, match=f"^{field}:"):
        allocate(**{"share": [0.5, 0.5], "sizes": [[1, 2], [1, 2]], "budget_bytes": 3, field: value})
