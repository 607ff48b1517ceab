"""Whatever the bytes, each line comes out once, and none disturbs another."""

import itertools
import os
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs.samples import ENVELOPES, FORMATS, HEADERS, Visit
from tests.support import line, parsed

SEEDS = [
    wrap(write(Visit())).encode()
    for write in FORMATS.values()
    for wrap in (str, *ENVELOPES.values())
]
SPLINTERS = [
    b'"',
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b" ",
    b":",
    b",",
    b"%",
    b"\\u",
    b"\\x",
    b"\xff",
    b"\0",
    b"\r",
    b"://",
    b"?",
    b"\\n",
    b"%0a",
    b"\x01",
    b"\x02",
]
EVERYTHING_ON = {
    "logs.format": HEADERS["iis"],
    "identity.cookie": "q",
    "sections.query_keys": ["q"],
    "sections.ignore_prefixes": ["/news"],
    "sections.rules": {"/a*": "A"},
    "goals": {"g": "/news"},
    "logs.timezone": "Asia/Tehran",
}


def mutated(chance):
    data = bytearray(chance.choice(SEEDS))
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data) + 1)
        span = chance.choice([0, 0, 1, 3, 20, 1000])
        data[at : at + span] = chance.choice(
            [b"", chance.choice(SPLINTERS), chance.randbytes(2), chance.choice(SEEDS)[at:]]
        )
    # In Confluent's header a newline is part of the schema's id, and so ends no line.
    return bytes(data).replace(b"\n", b"").ljust(5)


def by_line(rows):
    """What each line gives, less what depends on the other lines."""
    return {
        number: [{**row, "line": None, "skipped": None} for row in group]
        for number, group in itertools.groupby(rows, lambda row: row["line"])
    }


def test_mutated_lines():
    chance = random.Random(0)
    for chosen in [{}, EVERYTHING_ON] * int(os.environ.get("FUZZ_ROUNDS", "1")):
        lines = [mutated(chance) for _ in range(15_000)]
        rows = parsed(lines, chosen)
        assert list(by_line(rows)) == list(range(1, len(lines) + 1))
        backwards = by_line(parsed(lines[::-1], chosen))
        assert list(by_line(rows).values()) == list(backwards.values())[::-1]
        assert 0.1 < sum(row["time"] is not None for row in rows) / len(rows) < 0.9


@settings(max_examples=40)
@given(st.lists(st.binary(max_size=80) | st.sampled_from(SPLINTERS), max_size=8))
def test_any_bytes_between_good_lines(pieces):
    junk = b"".join(pieces)
    rows = parsed([line("/a"), junk, line("/b")])
    assert rows[-1]["line"] == 3 + junk.count(b"\n")
    assert [(row["path"], row["skipped"]) for row in (rows[0], rows[-1])] == [
        ("/a", None),
        ("/b", None),
    ]


def test_lines_made_to_cause_backtracking_end():
    """Quadratic work on these would take hours."""
    units = [
        '"',
        '" ',
        "\\",
        '\\"',
        "[",
        "{",
        '{"a":',
        "a, ",
        " - ",
        "1",
        "=",
        "{} ",
        "/",
        "%",
        "#Fields:",
    ]
    starts = ["", "a - - ", line()[:50], line()[:-1], '{"message":"', "<1>1 a a a a a "]
    lines = [start + unit * (60_000 // len(unit)) for start in starts for unit in units]
    assert parsed(lines * 2, EVERYTHING_ON)[-1]["line"] == len(lines) * 2
