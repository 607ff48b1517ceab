"""What a URL is: a page or not, a goal or not, and how its page is spelled."""

import logging
import re
import zlib
from collections.abc import Sequence
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import polars as pl

from stream_som._native.memo import Results
from stream_som.errors import UserError
from stream_som.logs.requests import CATEGORY, EVENT_NAME, HOST, PATH, QUERY, TITLE, Skip
from stream_som.settings import Settings
from stream_som.traffic.categories import CategoryFile, listed_pages
from stream_som.traffic.exclusion import Exclusion
from stream_som.traffic.files import FileTypes
from stream_som.traffic.patterns import Patterns, Urls, as_name, path_regex
from stream_som.traffic.private import Masker, masked_label
from stream_som.traffic.urls import (
    clean_host,
    clean_path,
    folded,
    language_prefix,
    page_of_data,
    without_amp,
)

KEY_MARK = "?"
"""Starts a part of a page that comes from its query, as in `/shop/?colour=red`."""
TRAIL_MARK, NAMED_MARK = "\x01", "\x02"  # only `engine.topics` looks for these

URL = np.dtype(
    [
        ("skip", "u1"),
        ("goals", "u1"),
        ("is_probe", "?"),
        ("is_data", "?"),  # it asks for a page's data, and not for the page
        ("has_page_ending", "?"),  # one of `pages.extensions`
        ("folder", "u4"),  # a hash of the path's first part and depth
    ],
    align=True,
)
LABELS = np.dtype([("is_excluded", "?"), ("goals", "u1")])

_PROBES = (
    r"(?i)/\.(env|git|aws|ssh|svn|ds_store)|/(wp-login|wp-config|xmlrpc|phpinfo|eval-stdin)\b"
    r"|/(phpmyadmin|phpunit|actuator|boaform|hnap1)\b|/etc/passwd|\.(sql|bak)$"
)
_PROBE = re.compile(_PROBES)
_UNLISTED = ("", "")


class PageRules:
    """Judges new URLs, and the labels that events give their pages, each for a `Memo`."""

    label_fields = (CATEGORY, TITLE, EVENT_NAME)

    def __init__(self, settings: Settings, secret: bytes) -> None:
        pages, sections = settings.pages, settings.sections
        self.exclusion = Exclusion(pages)
        self._file_types, self._masker = FileTypes(pages.extensions), Masker(secret)
        self._machine = Patterns(pages.machine_paths, "pages.machine_paths")
        self._goals = [Patterns([goal], f"goals.{name}") for name, goal in settings.goals.items()]
        self._goal_events = [as_name(goal) for goal in settings.goals.values()]
        self._rules = [
            (Patterns([pattern], "sections.rules"), masked_label(name))
            for pattern, name in sections.rules.items()
        ]
        self._language = language_prefix(pages.languages)
        self._prefixes = [
            path_regex([prefix], "sections.ignore_prefixes") for prefix in sections.ignore_prefixes
        ]
        self._query_keys = sections.query_keys
        patterns = [self.exclusion.pages, self._machine, *self._goals, *dict(self._rules)]
        with_queries = self._query_keys or any(each.need_queries for each in patterns)
        self.url_fields = (HOST, PATH, QUERY) if with_queries else (HOST, PATH)
        self.category_file = CategoryFile(sections.categories)
        self.use_categories(self.category_file.read() if sections.categories else None)

    def refresh_categories(self) -> bool:
        """Take up the category file if it has changed, and is sound. Returns whether it was."""
        before = self.categories_text
        if before is not None and self.category_file.has_changed():
            try:
                self.use_categories(self.category_file.read())
            except UserError as error:
                logging.getLogger(__name__).warning("%s; the earlier rows stay in use", error)
        return self.categories_text != before

    def use_categories(self, text: str | None) -> None:
        """Take up the text of a category file. If it is refused, nothing changes."""
        rows = [] if text is None else list(listed_pages(text, self.category_file.path))
        links = [urlsplit(row.url if "//" in row.url[:8] else f"//{row.url}") for row in rows]
        places = self._places([clean_path(link.path) for link in links])
        spellings: dict[str, str] = {}  # the first of each category
        for name in [*(name for _, name in self._rules), *(row.category for row in rows)]:
            spellings.setdefault(folded(name), masked_label(name))
        listed = {}
        for row, link, place in zip(rows, links, places, strict=True):
            key = folded(self._with_query(place, link.query))
            labels = spellings[folded(row.category)], masked_label(row.title)
            listed[key] = listed[clean_host(link.netloc) + key] = labels
        self._listed, self._spellings, self.categories_text = listed, spellings, text

    def judge_urls(self, keys: list[str]) -> Results:
        """A `URL` record, and the page, category and title, for each run of `url_fields`."""
        width = len(self.url_fields)
        written = keys[1::width]
        asked = list(map(clean_path, written))
        behind = list(map(page_of_data, asked))
        paths = [page or path for page, path in zip(behind, asked, strict=True)]
        queries = keys[2::width] if QUERY in self.url_fields else [""] * len(paths)
        urls = Urls(list(map(clean_host, keys[0::width])), paths, self._places(paths), queries)

        facts = np.array([*map(self._facts, written, paths, urls.places, behind)], URL)
        machine = self._machine.match(Urls(urls.hosts, paths, paths, queries))
        facts["skip"][machine & (facts["skip"] == 0)] = Skip.MACHINE_PATH
        for bit, goal in enumerate(self._goals):
            facts["goals"] |= goal.match(urls).astype(np.uint8) << bit

        names, titles = self._labels(urls)
        facts["skip"][self.exclusion.match(urls, names)] = Skip.EXCLUDED
        pages = [
            host + self._with_query(self._masker.path(place), query)
            for host, place, query in zip(urls.hosts, urls.places, queries, strict=True)
        ]
        return Results(facts, (pages, names, titles))

    def judge_labels(self, keys: list[str]) -> Results:
        """A `LABELS` record, and the category and title, for each run of `label_fields`."""
        plain = [folded(name) for name in keys[0::3]]
        names = [self._spellings.get(name) or masked_label(name) for name in plain]
        facts = np.zeros(len(names), LABELS)
        facts["is_excluded"] = self.exclusion.match_categories(plain)
        events = [folded(event) for event in keys[2::3]]
        for bit, goal in enumerate(self._goal_events):
            reached = np.array([bool(goal) and event == goal for event in events], np.uint8)
            facts["goals"] |= reached << bit
        return Results(facts, (names, list(map(masked_label, keys[1::3]))))

    def _facts(self, written: str, path: str, place: str, behind: str | None) -> tuple[int, ...]:
        """The fields of `URL`, as far as no pattern decides them."""
        path = path.lower()
        parts = place.lower().encode().split(b"/")
        # A folder's name may hold a dot, and only a page has data of its own.
        is_file = not (behind or written.endswith("/")) and self._file_types.is_file(path)
        return (
            Skip.ASSET if is_file else Skip.NONE,
            0,
            bool(_PROBE.search(path)),
            bool(behind),
            path.rpartition(".")[2] in self._file_types.pages,
            zlib.crc32(parts[1], len(parts)),
        )

    def _places(self, paths: list[str]) -> list[str]:
        """The paths without what tells only which edition of a page they are."""
        places = self._without_prefixes(paths)
        places = [
            without_amp(self._language.sub("", without_amp(place))) or "/" for place in places
        ]
        return self._without_prefixes(places)  # one may stand before the language, or after it

    def _without_prefixes(self, paths: list[str]) -> list[str]:
        for prefix in self._prefixes:
            paths = pl.Series(paths, dtype=pl.String).str.replace(prefix, "/").to_list()
        return paths

    def _with_query(self, place: str, query: str) -> str:
        values = dict(parse_qsl(query)) if self._query_keys else {}
        kept = [
            f"/{KEY_MARK}{key}={self._masker.query_value(key, values[key])}"
            for key in self._query_keys
            if key in values
        ]
        return place.removesuffix("/") + "".join(kept) if kept else place

    def _labels(self, urls: Urls) -> tuple[list[str], Sequence[str]]:
        """Each page's category and title: from the file, or else from the first rule to match."""
        names, titles = [""] * len(urls.paths), [""] * len(urls.paths)
        for rule, name in reversed(self._rules):
            for row in np.flatnonzero(rule.match(urls)).tolist():
                names[row] = self._spellings[folded(name)]
        for row, place in enumerate(urls.places if self._listed else ()):
            keys = (folded(self._with_query(place, urls.queries[row])), folded(place))
            found = (self._listed.get(host + key) for key in keys for host in (urls.hosts[row], ""))
            name, titles[row] = next(filter(None, found), _UNLISTED)
            names[row] = name or names[row]
        return names, titles
