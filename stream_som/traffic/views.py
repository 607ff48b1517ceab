"""What the front hands to the engine: candidate page views, in columns."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som.errors import UserError
from stream_som.logs.requests import MAX_ID_BYTES, Skip


class Kind(IntEnum):
    """What a row is. All but a view are lines that the front skipped, or no line at all."""

    VIEW = 0
    MISS = 1  # a request for a page that is not there
    PROBE = 2  # a refused request for a well-known weak spot
    GOAL = 3
    REFUSAL = 4  # the visitor does not agree to be profiled
    ERASURE = 5  # an order to forget the visitor


class IdKind(IntEnum):
    """Where a visitor's id comes from, best first."""

    LOGIN = 0
    COOKIE = 1  # or `identity.field`, or an event's anonymous id
    PSEUDONYM = 2  # a keyed hash of address and agent


class Cause(IntEnum):
    """What a line alone says of why its page was asked for."""

    CLICK = 0
    SCRIPT = 1  # a script fetched the page's data, on a click or by itself
    UNKNOWN = 2


EVENT = np.dtype(
    [
        ("time", "<u4"),
        ("kind", "u1"),  # a `Kind`
        ("goals", "u1"),  # a bit for each goal reached
        ("id_kind", "u1"),  # an `IdKind`
        ("cause", "u1"),  # a `Cause`
        ("has_capitals", "?"),  # the page has ASCII ones
        ("network", "<u2"),  # a keyed hash of the address, far too short to give it away
        ("browser", "u1"),  # a hash of the agent, or 0 if there is none
        ("shape_key", "<u4"),  # a hash of the page's first folder, its depth and the query's keys
    ]
)
"""The numbers in these fields are stored in the views topic, so their meanings must not change."""

VIEW = Kind.VIEW.value
NO_NETWORK = 0  # the line has no address


_STRAY_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")


def spellings(id_: bytes) -> list[bytes]:
    r"""The ids that may be meant, since a byte that is not UTF-8 is published as an escape.

    >>> spellings(rb"Ren\xe9"), spellings(b"ann")
    ([b'Ren\\xe9', b'Ren\xe9'], [b'ann'])
    """
    raw = _STRAY_BYTE.sub(lambda escape: bytes([int(escape[1], 16)]), id_)
    return [id_] if raw == id_ else [id_, raw]


class Views(NamedTuple):
    """A row for each event. A text that a row does not have is empty."""

    events: Array
    skipped: Array  # how many lines the front skipped, by reason
    visitors: Texts  # the best id on the line
    cookies: Texts  # the cookie, if the best id is a login
    pseudonyms: Texts  # the pseudonym, if the best id is a login or cookie
    pages: Texts  # `host/path`, as `PageRules` spells it
    categories: Texts
    titles: Texts
    sites: Texts  # the referring site, if it is another one

    @property
    def columns(self) -> tuple[Texts, ...]:
        return self[2:]

    @classmethod
    def erasures(cls, ids: Sequence[bytes]) -> "Views":
        """Orders to forget some visitors. A row is made for each of an id's `spellings`."""
        each = [spellings(id_) for id_ in ids]
        if any(not 0 < len(forms[-1]) <= MAX_ID_BYTES or b"\n" in forms[0] for forms in each):
            raise UserError(f"a visitor id is one line of 1 to {MAX_ID_BYTES} bytes")
        ids = list(dict.fromkeys(chain.from_iterable(each)))
        events = np.zeros(len(ids), EVENT)
        events["kind"] = Kind.ERASURE
        visitors = Texts.of(b"".join(id_ + b"\n" for id_ in ids))
        others = [Texts.of(b"\n" * len(ids))] * (len(cls._fields) - 3)
        return cls(events, np.zeros(len(Skip), np.int64), visitors, *others)

    def take(self, rows: Array | slice) -> "Views":
        """Some rows. When slices cut the whole into parts, the skip counts go with the first."""
        events = self.events[rows]
        if isinstance(rows, slice) and not rows.start and len(events) == len(self.events):
            return self
        later = isinstance(rows, slice) and bool(rows.start)
        return Views(events, self.skipped * (not later), *(c.take(rows) for c in self.columns))

    @classmethod
    def concat(cls, parts: Sequence["Views"]) -> "Views":
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.events for part in parts]),
            np.sum([part.skipped for part in parts], axis=0),
            *map(Texts.concat, zip(*(part.columns for part in parts), strict=True)),
        )
