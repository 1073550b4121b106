"""One JSON object a line, on standard error."""

import logging
import traceback
from datetime import UTC, datetime

import orjson

log = logging.getLogger("tilehalo")


def event(level: int, message: str, **fields: object) -> None:
    log.log(level, message, extra={"fields": fields})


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
            # Its type and place, but not its text, which can quote a request.
            line["exception"] = type(error).__name__
            line["frames"] = [f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)]
            if record.name != log.name:
                line["message"] = f"an exception in {record.name}"  # asyncio's message quotes a callback's arguments
        return orjson.dumps(line, default=str).decode()


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    # picows reports each malformed frame, with its payload.
    logging.getLogger("picows").addFilter(lambda record: record.exc_info is not None)
