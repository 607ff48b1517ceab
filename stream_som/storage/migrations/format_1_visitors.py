"""The table of visitors, the admission rules and queued pages, from format 1 to format 2."""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.state import State, require
from stream_som.engine.visitors.keys import DATED_KEY, dated_keys
from stream_som.settings.traffic import Pages
from stream_som.traffic.private import Masker, masked_label

_OLD_MACHINE_PATHS = [
    r"^(/v\d+)?/(api|graphql|ajax|admin|administrator|cdn-cgi|_next|\.well-known)(/|$)",
    r"^/(health|healthz|healthcheck|livez|readyz|ping|metrics|server-status)$",
    r"^.*/(wp-(admin|json|content|includes)(/|$)|(wp-login|wp-cron|xmlrpc)\.php)",
    r"^.*/((feed|feeds|rss|rss2|atom|trackback)(\.php)?$|(feed|feeds|rss)/)",
    r"^(/[^/]+)?/(image|images|img|thumb|thumbs|static|assets|avatar)/[^.]*$",
]
_NEW_FIELDS = [
    ("asked_at", "u4"), ("beat_page", "u2"), ("beat_gap", "u2"), ("steps", "u1"), ("role", "u1"),
]  # fmt: skip
_VISITOR_ROLE = 1
_PAST_ANY_ROUTE = 255
_TRAIL_MARK, _NAMED_MARK = "\x01", "\x02"


def upgrade(engine: State, settings: State) -> None:
    """Change `engine["visitors"]`, `engine["admission"]` and the stored settings in place."""
    table, admission = engine["visitors"], engine["admission"]
    table.update(records=_records(table["records"]), links=None)
    admission.update(clock=_clock(admission["clock"]), recent=_recent(admission["recent"]))
    admission.update(doubted=None, shapes=None, routes=None)
    # A snapshot holds defaults as it holds choices, and this one dropped real pages.
    if settings.get("pages.machine_paths") == _OLD_MACHINE_PATHS:
        settings["pages.machine_paths"] = list(Pages().machine_paths)


def _records(old: Array) -> Array:
    kept = [name for name in old.dtype.names or () if name not in dict(_NEW_FIELDS)]
    records = np.zeros(len(old), [*((name, old.dtype[name]) for name in kept), *_NEW_FIELDS])
    for name in kept:
        records[name] = old[name]
    records["asked_at"] = old["beat_time"]
    records["beat_page"], records["beat_gap"] = old["beat_page"] & 0xFFFF, old["beat_gap"] & 0xFFFF
    records["views_in_minute"] *= old["minute"] == old["beat_time"] // 60 & 0xFFFF
    records["steps"], records["role"] = _PAST_ANY_ROUTE, _VISITOR_ROLE
    return records


def _clock(old: Array) -> Array:
    require(old.shape == (1,), "the clock has the wrong size")
    clock = np.zeros(1, [*old.dtype.descr, ("latest", "i8"), ("lines", "i8")])
    for name in ("now", "filled", "block"):
        clock[name] = old[name]
    clock["latest"] = old["now"]
    clock["lines"] = len(old["block"][0]) * (old["now"] > 0)  # it rests on at least one block
    return clock


def _recent(old: Array) -> Array:
    """Format 1 had rows of key and time, and then one that counted them."""
    used = old[:-1][old[:-1, 0] != 0]
    entries = np.zeros(len(used), DATED_KEY)
    entries["key"], entries["time"] = used[:, 0], used[:, 1]
    return dated_keys(entries)


def split_pages(lines: bytes) -> dict[str, bytes]:
    """The `pages` and `categories` columns, from the `pages` of a views message of format 1.

    There, a page could be followed by a mark and its place: another path, or a mark and a name.

    >>> split_pages(b"/en/a\\x01/a\\n/b\\x01\\x02Sport\\n/to/jo@example.com\\n\\n")
    {'pages': b'/a\\n/b\\n/to/_\\n\\n', 'categories': b'\\nSport\\n\\n\\n'}
    """
    mask = Masker(b"").path
    pages, names = [], []
    for line in lines.decode().split("\n")[:-1]:
        page, _, place = line.partition(_TRAIL_MARK)
        place, _, name = place.partition(_NAMED_MARK)
        pages.append(f"{mask(place or page)}\n")
        names.append(f"{masked_label(name)}\n")
    return {"pages": "".join(pages).encode(), "categories": "".join(names).encode()}
