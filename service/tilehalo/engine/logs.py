"""Events, which `serve` writes as one JSON object a line on standard error."""

import logging
import traceback
from datetime import UTC, datetime

import orjson

log = logging.getLogger("tilehalo")


def event(level: int, message: str, **fields: object) -> None:
    log.log(level, "%s: %s", message, fields, extra={"fields": {"message": message, **fields}})


def failure(message: str, error: BaseException) -> None:
    event(logging.ERROR, message, **_without_text(error))


def _without_text(error: BaseException) -> dict[str, object]:
    """An exception's type and place. Its text can quote a request."""
    frames = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)]
    return {"exception": type(error).__name__, "frames": frames}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # A library's message can quote a callback's arguments.
            line |= {"message": f"an exception in {record.name}", **_without_text(error)}
        return orjson.dumps(line, default=str).decode()


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
