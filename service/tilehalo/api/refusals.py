"""Every way to say no, with its status."""

from tilehalo.errors import Overloaded, RequestError, TilehaloError, TraceError

STATUS_OF: dict[type[TilehaloError], int] = {RequestError: 422, TraceError: 422, Overloaded: 503, TilehaloError: 500}
GONE = 499  # the client left before its reply, so this is only ever counted
HEADERS_OF = {
    401: {"www-authenticate": "Bearer"},
    405: {"allow": "POST"},
    408: {"connection": "close"},
    426: {"upgrade": "websocket"},
    503: {"retry-after": "1"},
}


class Refusal(TilehaloError):
    """A request that does not reach the engine."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def status_of(error: TilehaloError) -> int:
    if isinstance(error, Refusal):
        return error.status
    return next(status for kind, status in STATUS_OF.items() if isinstance(error, kind))
