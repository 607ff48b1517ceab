"""What the parser makes of a block of lines."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts

MAX_LINE_BYTES = 64 << 10
"""For the text of one request."""
MAX_BATCH_BYTES = 4 << 20
"""For a line that holds many requests. Kafka and Azure send about 1 MiB at most by default."""
MAX_PATH_BYTES = 4096
MAX_ID_BYTES = 256
LAST_TIME = (1 << 32) - 1

FIELDS = (
    "line", "time", "client", "forwarded", "user", "visitor", "host", "method", "path", "query",
    "referrer", "site", "agent", "title", "category", "event",
)  # fmt: skip
(
    LINE,  # the whole input line, which all the requests in one envelope share
    TIME,  # as it is written
    CLIENT,
    FORWARDED,
    USER,  # a login
    VISITOR,  # an id that needs no login, such as a cookie
    HOST,
    METHOD,
    PATH,
    QUERY,
    REFERRER,
    SITE,  # the referrer's host
    AGENT,
    TITLE,
    CATEGORY,
    EVENT_NAME,
) = range(len(FIELDS))

ABSENT = -1
"""Both ends of a field that the format lacks. A field logged as `-` is present, but empty."""


class Skip(IntEnum):
    """Why a line is not a page view. Views messages hold these numbers."""

    NONE = 0
    BLANK = 1
    COMMENT = 2
    UNREADABLE = 3
    TOO_LONG = 4
    BAD_REQUEST = 5
    EXCLUDED = 6
    METHOD = 7
    STATUS = 8
    ASSET = 9
    MACHINE_PATH = 10
    BOT = 11
    NO_VISITOR = 12
    FUTURE = 13
    REPEAT = 14
    SCANNER = 15
    POLLER = 16
    CRAWLER = 17
    BACKGROUND = 18
    OPTED_OUT = 19
    EVENT = 20
    STALE = 21


class Fetch(IntEnum):
    """Why the browser made a request, by its own headers."""

    UNKNOWN = 0
    DOCUMENT = 1  # to show a page in a tab
    SPECULATIVE = 2  # a prefetch or prerender, before any click
    SCRIPTED = 3  # a script asked, on a click or by itself
    EMBEDDED = 4  # an image, a frame or another part of a page


class Content(IntEnum):
    """What the response held, by its content type."""

    UNKNOWN = 0
    HTML = 1
    DATA = 2  # JSON or a React payload, which a click may fetch in place of a page
    OTHER = 3


NO_STATUS = 0
"""The format has no status."""
BLANK_STATUS = -1
"""The format has a status, but the server sent none."""

FACTS = np.dtype(
    [
        ("time", "i8"),  # in seconds since 1970
        ("failure_column", "i4"),  # how far the best format got into an unreadable line, from 1
        ("status", "i2"),  # or NO_STATUS, or BLANK_STATUS
        ("skip", "u1"),
        ("shares_line", "?"),  # it came in the same input line as the row before
        ("timed", "?"),  # false only inside the parser, until `logs.time_format` is applied
        ("zoned", "?"),  # the time was written with its zone
        ("oversized", "?"),  # the path or an id is past its cap
        ("fetch", "u1"),  # a `Fetch`
        ("content", "u1"),  # a `Content`
        ("objects", "?"),  # Sec-GPC or DNT is 1
        ("consents", "?"),  # the line carries `privacy.consent_cookie`
    ],
    align=True,
)


class Requests(NamedTuple):
    """A row for each line, or for each request where an envelope holds several."""

    text: Array  # the lines, with their escapes undone in place
    spans: Array  # (rows, fields, 2): where each field starts and ends in `text`
    facts: Array  # of `FACTS`

    @property
    def readable(self) -> Array:
        skip = self.facts["skip"]
        return np.asarray((skip == Skip.NONE) | (skip == Skip.BAD_REQUEST) | (skip == Skip.EVENT))

    def column(self, field: int | Array, rows: Array | slice = slice(None)) -> Texts:
        starts, ends = (self.spans[rows, field, side].astype(np.int64) for side in (0, 1))
        return Texts(self.text, starts, ends)

    def lengths(self, field: int, rows: Array | slice = slice(None)) -> Array:
        return np.asarray(self.spans[rows, field, 1] - self.spans[rows, field, 0])
