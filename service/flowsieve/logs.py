"""One log event a line, on standard error, as text or JSON."""

import json
import logging
import re
from datetime import UTC, datetime

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            event = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            return json.dumps(event | {"message": message} | ({"trace": trace} if trace else {}))
        return f"{time} {record.levelname} {printable(message)}\n{trace}".rstrip()


def printable(text: str) -> str:
    """Escape control characters, so that text from flows cannot forge a line or move a cursor."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def configure(log_format: str = "text", level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("flowsieve").setLevel(level)
