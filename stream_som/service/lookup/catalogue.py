"""The segment catalogue, arranged for look-ups."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

GENERAL = 0

Entry = dict[str, Any]
"""A message of the segments topic."""


class Catalogue:
    """It never changes, so any thread may read it."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._entries = {entry["id"]: entry for entry in entries}
        self._live = {id_: e for id_, e in self._entries.items() if e["status"] == "live"}
        self.names: dict[int, str] = {id_: entry["name"] for id_, entry in self._live.items()}
        self._by_category: dict[str, int] = {}
        self._by_path: dict[str, dict[str, int]] = {}  # and then by host
        for id_, entry in sorted(self._live.items()):
            self._by_category |= dict.fromkeys(entry.get("first_view_sections", ()), id_)
            for page in entry.get("first_view_pages", ()):
                host, slash, rest = page.partition("/")
                self._by_path.setdefault(slash + rest, {})[host] = id_

    @cached_property
    def as_json(self) -> bytes:
        """The live segments, largest first, and then the retired ones."""
        live = sorted(self._live.values(), key=lambda entry: -entry.get("visitors", 0))
        retired = [entry for id_, entry in sorted(self._entries.items()) if id_ not in self._live]
        return json.dumps(live + retired, ensure_ascii=False).encode()

    def heir(self, segment: int) -> int:
        """The segment that stands for this one now: itself, unless it is retired."""
        for _ in range(len(self._entries) + 1):
            if segment in self._live or segment not in self._entries:
                return segment
            segment = self._entries[segment].get("successor", GENERAL)
        return GENERAL  # the successors form a circle

    def first_view(self, page: str, category: str = "") -> int:
        """The segment of a visitor who has seen only this page, spelled `host/path`.

        A listed page matches itself, and a listed folder, which ends in a slash, all that is in
        it. The longest match wins. The log may have no hosts, so the host only breaks ties.
        """
        if category in self._by_category:
            return self._by_category[category]
        host, slash, rest = page.partition("/")
        path = slash + rest
        folders = [f"{path[:end]}/" for end, mark in enumerate(f"{path}/") if end and mark == "/"]
        for match in (path, *reversed(folders)):
            if hosts := self._by_path.get(match):
                return hosts.get(host, next(iter(hosts.values())))
        return GENERAL
