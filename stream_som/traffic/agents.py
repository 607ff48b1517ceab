"""Tells browsers from bots by their user agent."""

import functools
import json
import zlib
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import polars as pl

from stream_som._native.memo import Results
from stream_som.settings.traffic import Bots
from stream_som.traffic.patterns import any_of

AGENT_FACTS = np.dtype([("is_bot", "?"), ("browser", "u1")])  # the last as in `views.EVENT`

_BROWSER = r"^(Mozilla/\d|Opera/\d|Lynx/|Links |ELinks|w3m/|UCWEB/)"
_SELF_DECLARED = r"(?i)[^u]bot\b|crawl|spider|scrap|headless|https?://|\w@\w+\."
_AGENT_CHARACTERS = 512
_LIST = "crawleruseragents/crawler-user-agents.json"


@functools.cache
def _known_bots() -> str:
    # Importing the package would read its list in the locale's encoding, which may be ASCII.
    file = distribution("crawler-user-agents").locate_file(_LIST)
    return "|".join(entry["pattern"] for entry in json.loads(Path(str(file)).read_bytes()))


class AgentRules:
    """Judges new agents for a `Memo`."""

    def __init__(self, settings: Bots) -> None:
        self._settings = settings
        self._denied = any_of(settings.deny, "bots.deny")
        self._allowed = any_of(settings.allow, "bots.allow")

    def __call__(self, keys: list[str]) -> Results:
        facts = np.zeros(len(keys), AGENT_FACTS)
        if not keys:
            return Results(facts)
        facts["browser"] = [zlib.crc32(agent.encode()) % 255 + 1 if agent else 0 for agent in keys]
        agents = pl.Series(keys).str.head(_AGENT_CHARACTERS)
        bot = agents.str.contains(self._denied).to_numpy(writable=True)
        if self._settings.require_browser:
            bot |= ~agents.str.contains(_BROWSER).to_numpy()
        if self._settings.known_list:
            bot |= agents.str.contains(_SELF_DECLARED).to_numpy()
            open_cases = np.flatnonzero(~bot)
            bot[open_cases] = agents.gather(open_cases).str.contains(_known_bots()).to_numpy()
        facts["is_bot"] = bot & ~agents.str.contains(self._allowed).to_numpy()
        return Results(facts)
