"""One spelling for each host and path, so that no other spelling slips past a pattern."""

import functools
import posixpath
import re
import unicodedata
from urllib.parse import unquote

import polars as pl

# CloudFront encodes a path a second time, and a proxy before it may do so again.
_DECODINGS = 3

_HOST = re.compile(
    r"(?:(?:www|m|amp)\.(?=.*\.))?([a-z0-9_.-]{1,80}\.[a-z][a-z0-9-]{0,23})\.?(?::\d+)?"
)
_UNCLEAN = re.compile(r"^[^/]|^$|[^ -~]|[%;#?\\]|//|/\.|/(?i:index|default)\.")
_NOT_PATH = re.compile(r"[?#].*|;[^/]*|[\x00-\x1f]", re.DOTALL)
_INDEX_PAGE = re.compile(r"/(?:index|default)\.(?:s?html?|php|aspx?|jsp)$", re.IGNORECASE)

_DATA_URLS = (
    r"/_next/data/[^/]+(?:/index|(.*))\.json",  # Next.js
    r"/page-data(?:/index|(.*))/page-data\.json",  # Gatsby
    r"/_nuxt/static/[^/]+(.*)/payload\.js",  # Nuxt 2
    r"(.*)/(?:__data\.json|_payload\.js(?:on)?|q-data\.json)",  # SvelteKit, Nuxt 3, Qwik
    r"(?:/_root|/index|(.*))\.(?:data|rsc)",  # React Router, React server components
)
"""Where a click fetches only a page's data. The group is the page's own path."""
_DATA_URL = re.compile("|".join(_DATA_URLS))
_DATA_ENDING = re.compile(r"(?:\.json|payload\.js|\.data|\.rsc)$")

# A last part `amp` marks a copy only after a slug or a number: /guitars/amp is a page of its own.
_AMP = re.compile(
    r"(?:^|(?<=^/..)|(?<=^/..-..))/amp(?=/)|\.amp(?=(?:\.html?)?$)|(?P<slug>[-\d][^-\d/]*+)/amp$",
    re.IGNORECASE,
)
_AMP_MARK = re.compile(r"(?i)[/.]amp")
_SHORT_FOLDER = re.compile(r"^/[A-Za-z]{2,3}(?:[-_/]|$)")

_FEW = 50  # texts, which Python searches in less time than a call of Polars takes


def rows_with(regex: re.Pattern[str], texts: list[str]) -> list[int]:
    """Where a regex is found among some texts. Polars must be able to read it too."""
    if len(texts) <= _FEW:
        return [row for row, text in enumerate(texts) if regex.search(text)]
    return pl.Series(texts).str.contains(regex.pattern).arg_true().to_list()


@functools.lru_cache(4096)
def clean_host(host: str) -> str:
    """A name without `www.` or a port. An address, or anything else that is no name, is blank.

    >>> [clean_host(host) for host in ("WWW.Example.com:8080", "m.example.com", "203.0.113.9")]
    ['example.com', 'example.com', '']
    """
    return name[1] if (name := _HOST.fullmatch(host.lower())) else ""


def decoded(text: str) -> str:
    """Text without percent escapes, in Unicode's composed form."""
    for _ in range(_DECODINGS):
        text = unquote(text)
    return unicodedata.normalize("NFC", text)


def clean_path(path: str) -> str:
    """A decoded path without dot parts, parameters, index page or last slash.

    >>> [clean_path(path) for path in ("//a/./b/../caf%25C3%25A9/index.html;s=1", "news/")]
    ['/a/café', '/news']
    """
    path = _NOT_PATH.sub("", decoded(path)).replace("\\", "/")
    return _INDEX_PAGE.sub("", posixpath.normpath("/" + path.lstrip("/"))) or "/"


def clean_paths(paths: list[str]) -> list[str]:
    cleaned = [path.removesuffix("/") or "/" for path in paths]
    for row in rows_with(_UNCLEAN, paths):
        cleaned[row] = clean_path(paths[row])
    return cleaned


def pages_of_data(paths: list[str]) -> dict[int, str]:
    """For each clean path that holds a page's data, by its place in the list, that page.

    >>> pages_of_data(["/_next/data/b7/en/a.json", "/a.json", "/__data.json"])
    {0: '/en/a', 2: '/'}
    """
    found = ((row, _DATA_URL.fullmatch(paths[row])) for row in rows_with(_DATA_ENDING, paths))
    return {row: "".join(data.groups("")) or "/" for row, data in found if data}


def without_editions(paths: list[str], language: re.Pattern[str]) -> list[str]:
    """Clean paths without their language, and without the mark of an AMP copy."""
    places = paths.copy()
    for row in rows_with(_AMP_MARK, paths):
        places[row] = _AMP.sub(r"\g<slug>", paths[row])
    for row in rows_with(_SHORT_FOLDER, places):
        places[row] = language.sub("", places[row]) or "/"
    return places


def language_prefix(languages: tuple[str, ...]) -> re.Pattern[str]:
    """Matches `/pt`, `/pt-br`, `/zh-hans`, `/es-419` or `/br/pt` at the start of a path."""
    codes = "|".join(map(re.escape, languages)) or "(?!)"
    region = r"(?:[-_](?:[a-z]{2}|han[st]|latn|419))"
    return re.compile(rf"^(?:/[a-z]{{2}})?/(?:{codes}){region}{{0,2}}(?=/|$)", re.IGNORECASE)


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, Unicode form or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
