"""A copy of the output topics in memory. It needs no other instance, so any number can run."""

import gc
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from prometheus_client import Metric

from stream_som.service.http.metrics import family
from stream_som.service.journal import note
from stream_som.service.kafka.tables import Rows, follow_tables
from stream_som.service.lookup.catalogue import GENERAL, Catalogue, Entry
from stream_som.service.lookup.directory import Unavailable
from stream_som.service.lookup.table import Table
from stream_som.settings import Settings

_LOADING = "reading the output topics"


class _Named(msgspec.Struct):
    """What look-ups rely on in a catalogue entry."""

    id: int
    name: str
    status: str
    successor: int = GENERAL
    visitors: int = 0
    first_view_sections: tuple[str, ...] = ()
    first_view_pages: tuple[str, ...] = ()


class Replica:
    def __init__(self, settings: Settings) -> None:
        self.stopping = threading.Event()
        self._kafka, self._stall_seconds = settings.kafka, settings.serve.stall_seconds
        self._caught_up, self._problem, self._messages, self._lag = False, "", 0, 0
        self._beat = time.monotonic()
        self._start_over()

    def _start_over(self) -> None:
        self._table, self._catalogue = Table(), Catalogue()
        self._entries: dict[bytes, Entry] = {}

    def run(self) -> None:
        """Follow the topics until asked to stop."""
        self._table.update([b"-"], [None])  # compiles the kernels before any request waits on them
        self._table.get(b"-")
        gc.freeze()  # or a full collection would hold up requests while it walks the libraries
        output = self._kafka.output_topic
        for rows in follow_tables(self._kafka, [output, f"{output}-segments"], self.stopping):
            self.take(rows)

    def take(self, rows: Rows) -> None:
        if rows.starts_over:
            self._caught_up = False
            self._start_over()
        if rows.topic == self._kafka.output_topic:
            self._table.update(rows.keys, rows.values)
        elif rows.keys:
            self._update_catalogue(rows.keys, rows.values)
        self._table.sweep()
        if rows.problem and rows.problem != self._problem:
            note("recovering", f"{rows.problem}; trying again", logging.WARNING)
        if rows.caught_up and not self._caught_up:
            note("ready", "answering look-ups", visitors=self._table.size)
        self._caught_up, self._problem, self._lag = rows.caught_up, rows.problem, rows.lag
        self._messages, self._beat = self._messages + len(rows.keys), time.monotonic()

    def _update_catalogue(self, keys: Sequence[bytes], values: Sequence[bytes | None]) -> None:
        for key, value in zip(keys, values, strict=True):
            if value is None:
                self._entries.pop(key, None)
                continue
            with suppress(msgspec.DecodeError):
                msgspec.json.decode(value, type=_Named)
                self._entries[key] = msgspec.json.decode(value)
        self._catalogue = Catalogue(self._entries.values())

    @property
    def unhealthy(self) -> str:
        age = time.monotonic() - self._beat
        return f"no progress for {age:.0f} s" if age > self._stall_seconds else ""

    @property
    def unready(self) -> str:
        """A replica that has caught up stays ready without Kafka: an old answer beats none."""
        loading = "" if self._caught_up else self._problem or _LOADING
        return self.unhealthy or ("stopping" if self.stopping.is_set() else loading)

    async def catalogue(self) -> Catalogue:
        if not self._caught_up:
            raise Unavailable(self._problem or _LOADING)
        return self._catalogue

    async def assignment(
        self, visitor: bytes, *, follow_links: bool = False
    ) -> dict[str, Any] | None:
        """The output topics hold no links, so there are none to follow."""
        catalogue = await self.catalogue()
        if not (found := self._table.get(visitor)):
            return None
        segment = catalogue.heir(found["segment"])
        known_as = "general" if segment == GENERAL else found["segment_name"]
        found["segment"], found["segment_name"] = segment, catalogue.names.get(segment, known_as)
        if any(each["segment"] not in catalogue.names for each in found["interests"]):
            found["interests"] = _inherited(found["interests"], catalogue)
        return found

    def collect(self) -> Iterator[Metric]:
        """Its Prometheus metrics."""
        unreadable = self._table.unreadable
        yield family("lookup_ready", "1 once the replica has caught up.", not self.unready)
        yield family("lookup_connected", "1 while the topics can be read.", not self._problem)
        yield family("lookup_lag_messages", "Messages still to be read.", self._lag)
        yield family("lookup_visitors", "Visitors that the replica holds.", self._table.size)
        yield family("lookup_messages_total", "Messages read from the topics.", self._messages)
        yield family("lookup_unreadable_total", "Messages that were no assignment.", unreadable)


def _inherited(interests: list[dict[str, Any]], catalogue: Catalogue) -> list[dict[str, Any]]:
    """The interest in a retired segment goes to its heir. `general` is no interest."""
    weights: dict[int, float] = {}
    for interest in interests:
        if (heir := catalogue.heir(interest["segment"])) != GENERAL:
            weights[heir] = round(weights.get(heir, 0) + interest["weight"], 4)
    heaviest_first = sorted(weights.items(), key=lambda pair: -pair[1])
    return [{"segment": segment, "weight": weight} for segment, weight in heaviest_first]
