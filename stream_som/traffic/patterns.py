"""Patterns for paths: a prefix with `*` wildcards, or a regex that starts with `^`."""

import posixpath
import re
from collections.abc import Iterable
from urllib.parse import unquote

import polars as pl

from stream_som.errors import UserError

_NOTHING = r"[^\s\S]"
_HOST = re.compile(r"\s*(https?://|[\w-]+(\.[\w-]+)+(/|:|\s*$))", re.IGNORECASE)


def any_of(regexes: Iterable[str], setting: str) -> str:
    """One case-blind regex for several, checked now so that a bad one names its setting."""
    groups = [f"(?:{regex})" for regex in regexes]
    joined = f"(?i){'|'.join(groups) or _NOTHING}"
    try:
        pl.Series([""]).str.contains(joined)
    except pl.exceptions.ComputeError as error:
        reason = "".join(re.findall(r"^error: (.*)", str(error), re.MULTILINE)) or "too large"
        raise UserError(f"{setting} holds a bad regular expression: {reason}") from None
    return joined


def path_regex(patterns: Iterable[str], setting: str) -> str:
    """A regex for paths that match any of the patterns.

    >>> regex = path_regex(["/health", "/shop/*/cart"], "pages.exclude")
    >>> pl.Series(["/health/x", "/healthy", "/shop/9/cart"]).str.contains(regex).to_list()
    [True, False, True]
    """
    return any_of((_translate(pattern, setting) for pattern in patterns), setting)


def _translate(pattern: str, setting: str) -> str:
    if pattern.startswith("^"):
        return pattern
    if _HOST.match(pattern):  # it would match nothing, and exclude nothing
        raise UserError(f"{setting}: {pattern!r} names a host; give only a path, starting with /")
    prefix = clean_paths(pl.Series([pattern.strip().removesuffix("/*")]))[0]
    if prefix == "/":
        return "^/" if pattern.endswith("*") else "^/$"
    return "^" + ".*".join(pl.escape_regex(piece) for piece in prefix.split("*")) + "(/|$)"


def clean_paths(paths: pl.Series) -> pl.Series:
    """One spelling for each page, so that no other spelling slips past a pattern.

    >>> clean_paths(pl.Series(["//a/./b/../caf%C3%A9/index.html;s=1", "news/"])).to_list()
    ['/a/café', '/news']
    """
    odd = paths.str.contains(r"^[^/]|^$|[%;#?\\\x00-\x1f]|//|/\.|./$|(?i)/(index|default)\.\w+$")
    rows = odd.arg_true()
    if not len(rows):
        return paths
    cleaned = paths.gather(rows)
    hard = cleaned.str.contains(r"%|/\.").arg_true()
    if len(hard):
        cleaned = cleaned.scatter(hard, [_resolve(path) for path in cleaned.gather(hard)])
    cleaned = ("/" + cleaned).str.replace_all(r"(?s)[?#].*|;[^/]*|[\x00-\x1f]", "")
    cleaned = cleaned.str.replace_all(r"[/\\]+", "/")
    cleaned = cleaned.str.replace(r"(?i)/(index|default)\.(s?html?|php|aspx?|jsp)$", "/")
    return paths.clone().scatter(rows, cleaned.str.replace(r"(.)/$", "$1"))


def _resolve(path: str) -> str:
    return posixpath.normpath("/" + unquote(path))
