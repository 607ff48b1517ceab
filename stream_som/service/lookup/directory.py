"""Where look-ups get their answers, and the kind that asks the engine in this process."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from stream_som.engine.engine import Engine
from stream_som.output import catalogue
from stream_som.output.assignments import as_frame
from stream_som.service.lookup.catalogue import Catalogue
from stream_som.service.status import Status
from stream_som.traffic.views import spellings

Result = TypeVar("Result")

_CATALOGUE_SECONDS = 2.0  # making it takes the engine from the loop for some milliseconds
_WAIT_SECONDS = 3.0


class Unavailable(Exception):
    """There is no true answer just now. The message says why."""


class Directory(Protocol):
    async def assignment(
        self, visitor: bytes, *, follow_links: bool = False
    ) -> dict[str, Any] | None:
        """The visitor's assignment, with each retired segment replaced by its heir.

        With `follow_links`, a cookie or pseudonym leads to its login, where that link is known.
        """

    async def catalogue(self) -> Catalogue: ...


class EngineDirectory:
    def __init__(self, status: Status) -> None:
        self._status, self._renewing = status, asyncio.Lock()
        self._catalogue, self._fresh_until = Catalogue(), 0.0

    async def assignment(
        self, visitor: bytes, *, follow_links: bool = False
    ) -> dict[str, Any] | None:
        def look_up(engine: Engine) -> dict[str, Any] | None:
            find = partial(engine.figures.assignment, follow_links=follow_links)
            held = next(filter(None, map(find, spellings(visitor))), None)
            return as_frame([held], engine.settings.map.cols).row(0, named=True) if held else None

        return await asyncio.to_thread(self._ask, look_up)

    async def catalogue(self) -> Catalogue:
        async with self._renewing:  # requests that come meanwhile share the one renewal
            if time.monotonic() > self._fresh_until:
                self._catalogue = await asyncio.to_thread(self._ask, _catalogue_of)
                if self._catalogue.names:
                    self._fresh_until = time.monotonic() + _CATALOGUE_SECONDS
        return self._catalogue

    def _ask(self, question: Callable[[Engine], Result]) -> Result:
        with self._status.holding(_WAIT_SECONDS) as engine:
            if engine:
                return question(engine)
        raise Unavailable(
            "the map is busy" if self._status.owns_map else "this instance does not hold the map"
        )


def _catalogue_of(engine: Engine) -> Catalogue:
    live = [{**entry, "status": "live"} for entry in catalogue.segments(engine)]
    return Catalogue([*live, *({**entry, "status": "retired"} for entry in engine.figures.retired)])
