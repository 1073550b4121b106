"""A schemathesis check, loaded by the `fuzz` trial."""

from typing import Any

import orjson
import schemathesis


def has_hole(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(has_hole, value.values()))
    return any(map(has_hole, value)) if isinstance(value, list) else value is None


@schemathesis.check
def finite_numbers(
    ctx: schemathesis.CheckContext, response: schemathesis.Response, case: schemathesis.Case[Any]
) -> None:
    """The server's writer turns NaN and infinity into null, which no prediction holds otherwise."""
    if case.path.startswith("/predict") and response.status_code == 200:
        assert not has_hole(orjson.loads(response.content)), "the reply holds a number that is not finite"
