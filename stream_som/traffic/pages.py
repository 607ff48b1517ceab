"""What a URL is: a page or not, a goal or not, and how its page is spelled."""

import logging
import operator
import re
from collections.abc import Sequence
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import polars as pl

from stream_som._native.column import Texts
from stream_som._native.memo import Results
from stream_som.errors import UserError
from stream_som.logs.requests import HOST, PATH, QUERY, Skip
from stream_som.settings import Settings
from stream_som.traffic.categories import CategoryFile, listed_pages
from stream_som.traffic.exclusion import Exclusion
from stream_som.traffic.files import FileTypes
from stream_som.traffic.judging import describe_pages
from stream_som.traffic.patterns import Patterns, Urls, as_name, path_regex
from stream_som.traffic.private import Masker, masked_label
from stream_som.traffic.urls import (
    clean_host,
    clean_paths,
    folded,
    language_prefix,
    pages_of_data,
    rows_with,
    without_editions,
)

KEY_MARK = "?"
"""Starts a part of a page that comes from its query, as in `/shop/?colour=red`."""

URL = np.dtype(
    [
        ("skip", "u1"),
        ("goals", "u1"),
        ("is_probe", "?"),
        ("is_data", "?"),  # it asks for a page's data, and not for the page
        ("has_page_ending", "?"),  # one of `pages.extensions`
        ("has_capitals", "?"),
        ("folder", "u4"),  # a hash of the path's first part and depth
    ],
    align=True,
)
LABELS = np.dtype([("is_excluded", "?"), ("goals", "u1")])

_PROBE = re.compile(
    r"(?i)/\.(?:env|git|aws|ssh|svn|ds_store)|/etc/passwd|\.(?:sql|bak)$|/(?:wp-login|wp-config"
    r"|xmlrpc|phpinfo|eval-stdin|phpmyadmin|phpunit|actuator|boaform|hnap1)(?:[^a-z0-9]|$)"
)
_UNLISTED = ("", "")


class PageRules:
    """Judges new URLs, and the labels that events give their pages, each for a `Memo`."""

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
        places = self._places(clean_paths([link.path for link in links]))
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
        written, hosts = keys[1::width], list(map(clean_host, keys[0::width]))
        queries = keys[2::width] if QUERY in self.url_fields else [""] * len(written)
        paths, facts = clean_paths(written), np.zeros(len(written), URL)
        # A folder's name may hold a dot.
        files = [row for row in self._file_types.files(paths) if not written[row].endswith("/")]
        facts["skip"][files] = Skip.ASSET
        facts["has_page_ending"][self._file_types.pages(paths)] = True
        facts["is_probe"][rows_with(_PROBE, paths)] = True
        for row, page in pages_of_data(paths).items():
            paths[row], facts["is_data"][row], facts["skip"][row] = page, True, Skip.NONE
        machine = self._machine.match(Urls(hosts, paths, paths, queries))
        facts["skip"][machine & (facts["skip"] == Skip.NONE)] = Skip.MACHINE_PATH

        urls = Urls(hosts, paths, self._places(paths), queries)
        for bit, goal in enumerate(self._goals):
            facts["goals"] |= goal.match(urls).astype(np.uint8) << bit
        names, titles = self._labels(urls)
        facts["skip"][self.exclusion.match(urls, names)] = Skip.EXCLUDED

        places = self._masker.paths(urls.places)
        if self._query_keys:
            places = list(map(self._with_query, places, queries))
        pages = list(map(operator.add, hosts, places))
        describe_pages(Texts.of("\n".join([*pages, ""]).encode()), facts)
        return Results(facts, (pages, names, titles))

    def judge_labels(self, keys: list[str]) -> Results:
        """A `LABELS` record, and the category and title, for each run of `LABEL_FIELDS`."""
        plain = [folded(name) for name in keys[0::3]]
        names = [self._spellings.get(name) or masked_label(name) for name in plain]
        facts = np.zeros(len(names), LABELS)
        facts["is_excluded"] = self.exclusion.match_categories(plain)
        events = [folded(event) for event in keys[2::3]]
        for bit, goal in enumerate(self._goal_events):
            reached = np.array([bool(goal) and event == goal for event in events], np.uint8)
            facts["goals"] |= reached << bit
        return Results(facts, (names, list(map(masked_label, keys[1::3]))))

    def _places(self, paths: list[str]) -> list[str]:
        """The paths without what tells only which edition of a page they are."""
        places = without_editions(self._without_prefixes(paths), self._language)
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
