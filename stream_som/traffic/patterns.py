"""Patterns for pages: `host/path?query` with `*` wildcards, or a regex that starts with `^`."""

import functools
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som.errors import UserError
from stream_som.traffic.urls import clean_host, clean_path, decoded, folded

_NOTHING = r"[^\s\S]"
_PARTS = re.compile(
    r"(?:(?:https?://|(?=(?:[\w*-]+\.)+(?!php|html?\b|aspx?\b)[a-z][\w-]*(?:[/:?]|$)))"
    r"(?P<host>[^/?]*))?(?P<path>[^?]*)(?:\?(?P<query>.*))?",
    re.IGNORECASE | re.DOTALL,
)


class Urls:
    """Some URLs to match, each with its path in two spellings. Either may match."""

    def __init__(
        self, hosts: Sequence[str], paths: list[str], places: list[str], queries: Sequence[str]
    ) -> None:
        self.hosts, self.queries = hosts, queries
        self.paths = paths  # clean, but otherwise as asked for
        self.places = places  # without language and other ignored prefixes

    @functools.cached_property
    def spellings(self) -> pl.Series:
        both = self.paths if self.places == self.paths else self.paths + self.places
        return pl.Series(both, dtype=pl.String)

    def matching(self, regex: str) -> Array:
        found = self.spellings.str.contains(regex).to_numpy()
        return np.asarray(found.reshape(-1, len(self.paths)).any(axis=0))


class _Pattern(NamedTuple):
    path: str  # a regex
    host: str = ""  # a glob
    parameters: tuple[str, ...] = ()  # a glob for each `key=value` that the query must hold
    sees_query: bool = False  # the regex is matched against `path?query`
    whole_host: bool = False

    def matching(self, urls: Urls) -> Array:
        if self.sees_query:
            queries = [f"?{decoded(query)}" for query in urls.queries]
            paths, places = (list(map(str.__add__, p, queries)) for p in (urls.paths, urls.places))
            urls = Urls(urls.hosts, paths, places, urls.queries)
        found = urls.matching(self.path)
        for row in np.flatnonzero(found).tolist() if self.host or self.parameters else ():
            found[row] = self._on_host(urls.hosts[row]) and self._in_query(urls.queries[row])
        return found

    def _on_host(self, host: str) -> bool:
        if not host:  # the log has no hosts, so the path decides, if the pattern has one
            return not self.whole_host
        return fnmatchcase(host, self.host or "*")

    def _in_query(self, query: str) -> bool:
        given = _parameters(query)
        return all(any(fnmatchcase(one, glob) for one in given) for glob in self.parameters)


class Patterns:
    """The patterns of one setting.

    >>> urls = Urls(["a.example"] * 3, ["/shop/9/cart", "/", "/"], ["/"] * 3, ["", "id=pixel", ""])
    >>> Patterns(["/shop/*/cart", "a.example/index.php?id=pix*"], "pages.exclude").match(urls)
    array([ True,  True, False])
    """

    def __init__(self, patterns: Iterable[str], setting: str) -> None:
        self.each = {pattern: _compiled(pattern, setting) for pattern in patterns}
        plain = [p for p in self.each.values() if p == _Pattern(p.path)]
        self._tests = [p for p in self.each.values() if p not in plain]
        if plain:
            self._tests.append(_Pattern(any_of((p.path for p in plain), setting)))
        self.need_queries = any(p.parameters or p.sees_query for p in self._tests)

    def match(self, urls: Urls) -> Array:
        found = np.zeros(len(urls.paths), bool)
        for pattern in self._tests if urls.paths else ():
            found |= pattern.matching(urls)
        return found


def as_name(pattern: str) -> str:
    """A pattern that is not plainly a path may also be the name of a category or an event."""
    return "" if pattern.strip().startswith(("/", "^", "*", "?")) else folded(pattern)


def any_of(regexes: Iterable[str], setting: str) -> str:
    """One case-blind regex for several, checked now so that a bad one names its setting."""
    groups = [f"(?:{regex})" for regex in regexes]
    joined = f"(?i:{'|'.join(groups) or _NOTHING})"
    try:
        pl.Series([""]).str.contains(joined)
    except pl.exceptions.ComputeError as error:
        reason = "".join(re.findall(r"^error: (.*)", str(error), re.MULTILINE)) or "too large"
        raise UserError(f"{setting} holds a bad regular expression: {reason}") from None
    return joined


def path_regex(patterns: Iterable[str], setting: str) -> str:
    """A regex for the paths that match any of the patterns, whatever their host and query.

    >>> regex = path_regex(["/health", "/shop/*/cart"], "pages.exclude")
    >>> pl.Series(["/health/x", "/healthy", "/shop/9/cart"]).str.contains(regex).to_list()
    [True, False, True]
    """
    return any_of((_compiled(pattern, setting).path for pattern in patterns), setting)


def _compiled(pattern: str, setting: str) -> _Pattern:
    if pattern.startswith("^"):
        # A clean path has no index page, so the regex must not ask for one before its query.
        regex = re.sub(r"(?<=/)index\\?\.php(?=\\\?)", "", pattern)
        return _Pattern(any_of([regex], setting), sees_query=r"\?" in pattern)
    parts = _PARTS.fullmatch(pattern.strip())
    assert parts  # every group may be empty
    host, path, query = (parts[name] or "" for name in ("host", "path", "query"))
    prefix = clean_path(path.removesuffix("/*"))
    if prefix != "/":
        regex = "^" + ".*".join(map(pl.escape_regex, prefix.split("*"))) + "(/|$)"
    elif path.endswith("*") or (not path and (host or query)) or (host and not query):
        regex = "^/"
    else:
        regex = "^/$"
    globs = (p.replace("[", "[[]") + ("" if "=" in p else "=*") for p in _parameters(query, ""))
    return _Pattern(
        any_of([regex], setting),
        clean_host(host) or host.lower(),
        tuple(globs),
        whole_host=bool(host) and prefix == "/" and not query,
    )


def _parameters(query: str, no_value: str = "=") -> list[str]:
    pairs = (decoded(pair.replace("+", " ")).lower() for pair in query.split("&") if pair)
    return [pair if "=" in pair else pair + no_value for pair in pairs]
