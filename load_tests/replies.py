"""Checks replies against the predictor, run in this process on the same requests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from load_tests.tally import Tally
from load_tests.workloads import Request, Workload
from tilehalo import Predictor

CHECKS = 64


def agree(got: Any, expected: Any, name: str = "") -> bool:
    """Equal but for rounding, which differs with the rows that share a batch."""
    if isinstance(expected, dict):
        same_fields = isinstance(got, dict) and got.keys() == expected.keys()
        return same_fields and all(agree(got[key], expected[key], key) for key in expected)
    if name == "tiles":
        return len(got) == len(expected) and all(map(agree, got, expected))
    if name == "halo":  # tiles that tie may swap, across the cut too
        return len(set(got) ^ set(expected)) <= 2 + len(expected) // 50
    if isinstance(expected, str):
        return bool(got == expected)
    got, expected = np.array(got, float), np.array(expected, float)
    return got.shape == expected.shape and np.allclose(got, expected, rtol=2e-3, atol=0.011)


def wrong_replies(tally: Tally, workload: Workload, predictors: Mapping[str, Predictor]) -> tuple[int, int]:
    """How many sampled replies differ from the answer of the version that they name, and how many were checked."""
    pairs: list[tuple[Request, Any]] = []
    for message, body in tally.samples:
        reply = orjson.loads(body)
        results = reply["results"] if workload.route == "/predict/batch" else [reply]
        pairs += zip(workload.requests[message], results, strict=True)
        if len(pairs) > 2 * CHECKS:
            break
    pairs = pairs[:: max(1, len(pairs) // CHECKS)]
    unnamed = next(iter(predictors))
    wrong = 0
    for request, result in pairs:
        predictor = predictors.get(result.get("model", unnamed))
        wrong += predictor is None or not agree(result, predictor.predict(**request))
    return wrong, len(pairs)
