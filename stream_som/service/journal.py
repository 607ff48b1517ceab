"""The service's log: a JSON object on each line of standard error."""

import json
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from stream_som.traffic.checkup import Checkup

_log = logging.getLogger("stream_som.service")
_REVIEW_SECONDS = 10.0  # a review goes through thousands of addresses, so not every batch has one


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
    """Keeps the warnings about the input up to date, and logs each kind once."""

    def __init__(self, checkup: Checkup) -> None:
        self.current: list[str] = []
        self._checkup, self._next_lines, self._next_time = checkup, 1, 0.0
        self._logged: set[str] = set()

    def review(self) -> None:
        lines, now = self._checkup.lines, time.monotonic()
        if lines < self._next_lines and now < self._next_time:
            return
        self._next_lines, self._next_time = 2 * lines + 1, now + _REVIEW_SECONDS
        self.current = self._checkup.warnings()
        for warning in self.current:
            if (kind := re.sub(r"\d", "", warning)) not in self._logged:
                self._logged.add(kind)
                note("input_warning", warning, logging.WARNING)
