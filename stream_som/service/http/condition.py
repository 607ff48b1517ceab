"""The service's condition in a few words, for the top of the live page."""

import time
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from numba.core import event

from stream_som.logs.requests import Skip
from stream_som.service.status import Status

# More than this is a backlog, and not just the lines that came during the last batch.
_BEHIND = {"file": 8 << 20, "input": 10_000, "views": 100}
_QUIET_SECONDS = 600
_FEW_LINES = 200  # among so many, any site has a page view


class Condition(NamedTuple):
    level: Literal["good", "warn", "bad"]
    name: str
    detail: str


class Compiling(event.Listener):  # type: ignore[misc]
    """True while Numba compiles, which is slow and would otherwise look like a fault."""

    def __init__(self) -> None:
        self._depth, self._ended_at = 0, 0.0
        event.register("numba:compile", self)

    def on_start(self, _: object) -> None:
        self._depth += 1

    def on_end(self, _: object) -> None:
        self._depth, self._ended_at = max(self._depth - 1, 0), time.time()

    def __bool__(self) -> bool:
        return self._depth > 0 or time.time() < self._ended_at + 0.5  # between two kernels


def condition(status: Status, compiling: bool) -> Condition:
    """The worst thing that is true."""
    recent = status.recent_lines
    if status.unhealthy:
        return Condition("bad", "Stuck", _sentence(status.unhealthy))
    if compiling:
        detail = "The first start takes up to a minute. Later ones find the code compiled."
        return Condition("warn", "Compiling", detail)
    if status.unready:
        return Condition("warn", "Not ready", _sentence(status.unready))
    if recent[Skip.UNREADABLE] > recent.sum() / 2:
        detail = "Most lines are in no known format. Try them with stream-som parse."
        return Condition("bad", "Cannot read the log", detail)
    if recent.sum() >= _FEW_LINES and recent[Skip.NONE] < 0.5:
        reason = Skip(int(recent.argmax())).name.lower()
        return Condition("bad", "No page views", f"Every line is skipped, most as {reason}.")
    if any(behind > _BEHIND[source] for source, behind in status.lag.items()):
        return Condition("warn", "Behind", f"It has {_lag(status)} still to read.")
    if not status.owns_map:
        return Condition("good", "Healthy", "Another instance holds the map, and shows it.")
    if not recent.any():
        return Condition("warn", "Waiting for lines", "The log has brought none yet.")
    if status.last_line_at and (quiet := time.time() - status.last_line_at) > _QUIET_SECONDS:
        return Condition("warn", "Quiet", f"No line has come for {_duration(quiet)}.")
    if status.warm_up < 1:
        detail = f"It has {status.warm_up:.0%} of the page views that it needs to publish."
        return Condition("good", "Warming up", detail)
    return Condition("good", "Healthy", "It is up to date with the log.")


def facts(status: Status) -> dict[str, str]:
    found = {"Still to read": _lag(status)}
    if status.owns_map:
        moment = datetime.fromtimestamp(status.log_time, UTC)
        found |= {
            "Last line read": _ago(status.last_line_at, "none since the start"),
            "Time in the log": f"{moment:%Y-%m-%d %H:%M:%S} UTC" if status.log_time else "none yet",
            "Last saved": _ago(status.snapshot_time, "not yet"),
        }
    return found


def warnings(status: Status) -> list[str]:
    gaps = status.events["input_gaps"]
    lost = [f"input was lost before it was read ({gaps:,} gap{'s' * (gaps > 1)})"] if gaps else []
    return [_sentence(warning) for warning in (*lost, *status.input_warnings)]


def _lag(status: Status) -> str:
    units = {"input": "messages", "views": "batches of views"}
    waiting = [
        _size(count) if source == "file" else f"{count:,} {units[source]}"
        for source, count in status.lag.items()
        if count
    ]
    return " and ".join(waiting) or ("nothing" if status.lag else "not known")


def _size(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count} bytes"


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def _ago(moment: float, otherwise: str) -> str:
    return f"{_duration(time.time() - moment)} ago" if moment else otherwise


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
