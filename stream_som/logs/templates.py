"""Turns text formats into the steps that the matcher follows."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import byte_array
from stream_som.logs.fields import Form, field_number


class Kind(IntEnum):
    """What a value looks like, which tells where it ends."""

    WORD = 0
    TEXT = 1  # may hold spaces, and ends where the next step fits
    QUOTED = 2
    QUOTED_VALUE = 3  # the same, but neither empty nor "-"
    NUMBER = 4
    ADDRESSES = 5
    TIME = 6
    CELL = 7  # a W3C value
    TAB_CELL = 8  # and `Step.words` more, to pass over several in one step
    REST = 9
    END = 10
    END_OF_LINE = 11  # nothing may follow
    WORDS = 12  # `Step.words` of them
    ALL_BUT_WORDS = 13  # all but the line's last `Step.words`
    PADDING = 14
    SYSLOG_TIME = 15
    TAG = 16
    STRUCTURED_DATA = 17  # of RFC 5424
    CAPTURES = 18  # HAProxy's {captured|headers}


KINDS = {
    "user": Kind.TEXT,
    "agent": Kind.TEXT,
    "cookies": Kind.TEXT,
    "request": Kind.TEXT,
    "status": Kind.NUMBER,
    "number": Kind.NUMBER,
    "client": Kind.ADDRESSES,
    "forwarded": Kind.ADDRESSES,
    "time": Kind.TIME,
    "sent": Kind.TIME,
    "syslog_time": Kind.SYSLOG_TIME,
    "tag": Kind.TAG,
    "structured_data": Kind.STRUCTURED_DATA,
    "captures": Kind.CAPTURES,
    "padding": Kind.PADDING,
    "message": Kind.REST,
}
"""The kind of an unquoted value, by its name. Any other is a word."""


class Meaning(NamedTuple):
    """What a key or a variable holds. Of several for one field, the highest rank wins."""

    field: str = "_"
    rank: int = 0
    form: Form = Form.PLAIN


class Step(NamedTuple):
    """Some literal text, then a value."""

    literal: str
    kind: Kind
    meaning: Meaning = Meaning()
    optional: bool = False  # the line may end before this step
    words: int = 0


STEP = np.dtype(
    [
        ("start", "i4"),  # of its literal
        ("end", "i4"),
        ("rank", "i4"),
        ("field", "i2"),
        ("words", "i2"),
        ("form", "u1"),
        ("kind", "u1"),
        ("stop", "u1"),  # the byte that ends a word here, besides a blank
        ("optional", "?"),
    ],
    align=True,
)


class Templates(NamedTuple):
    firsts: Array  # the first step of each template
    steps: Array  # of `STEP`
    literals: Array


_OPTIONAL_MARK = "¦"


def steps_of(template: str) -> list[Step]:
    """The steps of a template in the notation of `formats/text.py`."""
    pieces = re.split(r"\$(\{[\w:]+\}|\w+)", template)
    values = []
    for piece in pieces[1::2]:
        name, _, how = piece.strip("{}").partition(":")
        kind = Kind.__members__.get(how.upper(), KINDS.get(name, Kind.WORD))
        form = Form.__members__.get(how.upper(), Form.PLAIN)
        values.append(Step("", kind, Meaning(name, form=form)))
    return [
        step._replace(literal=step.literal[1:], optional=True)
        if step.literal.startswith(_OPTIONAL_MARK)
        else step
        for step in between(pieces[0::2], values)
    ]


def between(literals: Sequence[str], values: Sequence[Step]) -> list[Step]:
    """Whole steps, from values and the text around them. Quotes become part of their value."""
    steps, before = [], literals[0]
    for value, after in zip(values, literals[1:], strict=True):
        kind = value.kind
        if before.endswith('"') and after.startswith('"'):
            before, after = before[:-1], after[1:]
            kind = kind if kind == Kind.QUOTED_VALUE else Kind.QUOTED
        steps.append(value._replace(literal=before, kind=kind))
        before = after
    return [*steps, Step(before, Kind.END)]


def columns(meanings: Sequence[Meaning], kind: Kind) -> list[Step]:
    """The steps of a row of exactly these columns, each a `CELL` or each a `TAB_CELL`."""
    separator = "\t" if kind == Kind.TAB_CELL else " "
    steps: list[Step] = []
    for meaning in meanings:
        if kind == Kind.TAB_CELL and steps and meaning == steps[-1].meaning == Meaning():
            steps[-1] = steps[-1]._replace(words=steps[-1].words + 1)
        else:
            steps.append(Step(separator * bool(steps), kind, meaning))
    return [*steps, Step("", Kind.END_OF_LINE)]


def pack(templates: Iterable[list[Step]]) -> Templates:
    rows: list[tuple[int, ...]] = []
    firsts, literals = [], bytearray()
    for steps in templates:
        firsts.append(len(rows))
        for step, after in zip(steps, [*steps[1:], steps[-1]], strict=True):
            start, (field, rank, form) = len(literals), step.meaning
            literals += step.literal.encode()
            # A path may come straight after a value, as in $host$request_uri.
            stop = (after.literal or ("/" if after.meaning.field == "path" else " ")).encode()[0]
            value = (rank, field_number(field), step.words, form, step.kind, stop, step.optional)
            rows.append((start, len(literals), *value))
    return Templates(np.array(firsts), np.array(rows, STEP), byte_array(bytes(literals)))
