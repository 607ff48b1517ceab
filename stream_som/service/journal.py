"""The service's log: a JSON object on each line of standard error."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from stream_som.traffic.checkup import Checkup

_log = logging.getLogger("stream_som.service")


def note(event: str, message: str, level: int = logging.INFO, **fields: Any) -> None:
    _log.log(level, message, extra={"fields": {"event": event, **fields}})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


@contextmanager
def as_json() -> Iterator[None]:
    """An error that ends the service is then printed plainly, as by any other command."""
    (handler,) = logging.getLogger().handlers
    plain = handler.formatter
    handler.setFormatter(_JsonLines())
    try:
        yield
    finally:
        handler.setFormatter(plain)


class InputWarnings:
    """Logs each kind of warning about the input once."""

    def __init__(self, checkup: Checkup) -> None:
        self._checkup, self._next_look = checkup, 1
        self._given: set[str] = set()

    def review(self) -> None:
        if self._checkup.lines >= self._next_look:
            self._next_look = 2 * self._checkup.lines
            for warning in self._checkup.warnings():
                if (kind := warning.partition("%")[2]) not in self._given:
                    self._given.add(kind)
                    note("input_warning", warning, logging.WARNING)
