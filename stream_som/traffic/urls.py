"""One spelling for each host and path, so that no other spelling slips past a pattern."""

import functools
import posixpath
import re
import unicodedata
from urllib.parse import unquote

# CloudFront encodes a path a second time, and a proxy before it may do so again.
_DECODINGS = 3

_HOST = re.compile(
    r"(?:(?:www|m|amp)\.(?=.*\.))?([a-z0-9_.-]{1,80}\.[a-z][a-z0-9-]{0,23})\.?(?::\d+)?"
)
_PLAIN_PATH = re.compile(r"(?:/[\w~+,=:@-][\w~+,=:@.-]*+)++", re.ASCII)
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
_DATA_ENDINGS = (".json", "payload.js", ".data", ".rsc")

# A last part `amp` marks a copy only after a slug or a number: /guitars/amp is a page of its own.
_AMP = re.compile(r"^/amp(?=/)|\.amp(?=(?:\.html?)?$)|(?P<slug>[-\d][^/]*)/amp$", re.IGNORECASE)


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
    if not _PLAIN_PATH.fullmatch(path):
        path = _NOT_PATH.sub("", decoded(path)).replace("\\", "/")
        path = posixpath.normpath("/" + path.lstrip("/"))
    return (_INDEX_PAGE.sub("", path) or "/") if "." in path else path


def page_of_data(path: str) -> str | None:
    """The page whose data a clean path holds, if it is such a path.

    >>> [page_of_data(p) for p in ("/_next/data/b7/en/a.json", "/__data.json", "/a.json")]
    ['/en/a', '/', None]
    """
    if path.endswith(_DATA_ENDINGS) and (data := _DATA_URL.fullmatch(path)):
        return "".join(data.groups("")) or "/"
    return None


def without_amp(path: str) -> str:
    """The page of which a path is the AMP copy, or else the path itself."""
    return _AMP.sub(r"\g<slug>", path) if "amp" in path.lower() else path


def language_prefix(languages: tuple[str, ...]) -> re.Pattern[str]:
    """Matches `/pt`, `/pt-br`, `/zh-hans`, `/es-419` or `/br/pt` at the start of a path."""
    codes = "|".join(map(re.escape, languages)) or "(?!)"
    region = r"(?:[-_](?:[a-z]{2}|han[st]|latn|419))"
    return re.compile(rf"^(?:/[a-z]{{2}})?/(?:{codes}){region}{{0,2}}(?=/|$)", re.IGNORECASE)


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, Unicode form or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
