"""Which pages and categories `pages.exclude` keeps out of every profile and report."""

from collections.abc import Sequence

import numpy as np

from stream_som._native.arrays import Array
from stream_som.settings.traffic import Pages
from stream_som.traffic.patterns import Patterns, Urls, as_name
from stream_som.traffic.urls import folded, language_prefix


class Exclusion:
    def __init__(self, settings: Pages) -> None:
        self.pages = Patterns(settings.exclude, "pages.exclude")
        self._categories = {as_name(entry): entry for entry in settings.exclude if as_name(entry)}
        self.unmatched = list(settings.exclude)  # the entries that have matched nothing so far
        # A stored page has lost its language, so `/en/health` must also find `/health`.
        language = language_prefix(settings.languages)
        bare = (language.sub("", entry) for entry in settings.exclude)
        self._stored = Patterns(
            [*settings.exclude, *(entry for entry in bare if entry.strip("/*"))], "pages.exclude"
        )

    def match(self, urls: Urls, categories: Sequence[str]) -> Array:
        """Which of some requests are excluded, by their URL or by their category."""
        found = self.pages.match(urls)
        if found.any():
            each = self.pages.each
            self.unmatched = [e for e in self.unmatched if not each[e].matching(urls).any()]
        return found | self.match_categories(categories) if self._categories else found

    def match_categories(self, categories: Sequence[str]) -> Array:
        entries = [self._categories.get(folded(name)) for name in categories]
        self.unmatched = [entry for entry in self.unmatched if entry not in entries]
        return np.array([entry is not None for entry in entries], bool)

    def match_stored(self, pages: Sequence[str]) -> Array:
        """Which of some pages or folders, spelled as in `Views.pages`, are excluded now.

        >>> exclusion = Exclusion(Pages(exclude=("/en/health", "/?topic=debt")))
        >>> exclusion.match_stored(["a.example/health/hiv", "/healthy", "/?topic=debt"]).tolist()
        [True, False, True]
        """
        hosts, paths, queries = [], [], []
        for page in pages:
            place, *parameters = page.split("/?")
            host, _, path = place.partition("/")
            hosts.append(host.lower())
            paths.append(f"/{path}")
            queries.append("&".join(parameters))
        return self._stored.match(Urls(hosts, paths, paths, queries))
