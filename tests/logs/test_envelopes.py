"""Envelopes that hold several lines, and lines that come in several pieces."""

import json
import random

import pytest

from stream_som import Segmenter
from stream_som.logs import parser
from stream_som.logs.lines import LineCutter
from stream_som.logs.merge import timed_lines
from stream_som.logs.parser import Block
from tests.logs.samples import ENVELOPES, FORMATS, Visit, compact, otlp, segment
from tests.support import START, as_bytes, line, parsed, skips

PATHS = ["/a", "/b", "/c"]
TEXTS = [line(path, at=10 * n) for n, path in enumerate(PATHS)]
VISITS = [Visit(path=path, time=START + 10 * n) for n, path in enumerate(PATHS)]
OBJECTS = [FORMATS["azure front door"](visit) for visit in VISITS]
SENT = "2031-05-06T07:08:09.123456Z"


def two_scopes():
    first, second = (json.loads(otlp(*part))["resourceLogs"][0] for part in (TEXTS[:1], TEXTS[1:]))
    return json.dumps({"resourceLogs": [first, second], "after": {"a": ["]"]}})


BATCHES = {
    "lines in a message": compact(message="\n".join(TEXTS)),
    "with CRLF": compact(log="\r\n".join(TEXTS) + "\r\n"),
    "nested": ENVELOPES["filebeat"]("\n".join(map(ENVELOPES["docker"], TEXTS))),
    "otlp": otlp(*TEXTS),
    "otlp with two resources": two_scopes(),
    "azure": f'{{ "records": [ {", ".join(OBJECTS)} ] }}',
    "segment batch": f'{{"batch":[{",".join(map(segment, VISITS))}],"sentAt":"{SENT}"}}',
    "array": f"[{','.join(OBJECTS)}]",
    "array of lines": json.dumps(TEXTS),
    "objects with nothing between": "".join(OBJECTS),
    "kafka connect": "".join(f'{{"schema":{{}},"payload":{text}}}' for text in OBJECTS),
}


@pytest.mark.parametrize("rows_at_once", [2, 1000])
def test_each_request_in_a_batch_gets_a_row(monkeypatch, rows_at_once):
    monkeypatch.setattr(parser, "_BATCH_ROWS", rows_at_once)
    rows = parsed(BATCHES.values(), {"pages.repeat_minutes": 0, "bots.poller_beats": 0})
    assert [(row["line"], row["path"], row["time"]) for row in rows] == [
        (number, visit.path, visit.at("%FT%TZ"))
        for number in range(1, len(BATCHES) + 1)
        for visit in VISITS
    ]


def test_a_bad_record_spoils_no_other():
    assert skips([otlp(TEXTS[0], "worker exited", TEXTS[2])]) == [None, "unreadable", None]
    assert skips([BATCHES["azure"][:-60]]) == [None, None, "unreadable"]


def test_a_batch_may_be_longer_than_a_line_but_not_without_limit():
    many = [line(f"/p{n}", client=f"203.0.{n // 200}.{n % 200}") for n in range(2000)]
    assert skips([otlp(*many)]) == [None] * 2000
    assert skips([otlp(TEXTS[0], "x" * 70_000)]) == [None, "too_long"]
    assert skips([otlp(*many * 10)]) == ["too_long"]


def test_a_batch_is_one_line_to_merge_or_feed():
    data = as_bytes([BATCHES["otlp"], TEXTS[1]])
    lines, times, _ = timed_lines(Segmenter().front.parser, Block(data))
    assert (lines.lines(), list(times)) == (data, [START, START + 10])


def test_confluents_header_may_hold_any_schema_id():
    texts = [b"\0\0\0\1" + bytes([byte]) + OBJECTS[0].encode() for byte in range(256)]
    assert [row["path"] for row in parsed(texts)] == ["/a"] * 256


def test_envelopes_nest_only_so_deep():
    texts = [line()]
    for _ in range(5):
        texts.append(ENVELOPES["rfc 3164"](texts[-1]))
    assert skips(texts[-2:]) == [None, "unreadable"]


def cri_pieces(text, stream="stdout", size=100):
    cuts = range(0, len(text), size)
    return [f"{SENT} {stream} {'PF'[at == cuts[-1]]} {text[at : at + size]}" for at in cuts]


def docker_pieces(text, size=16 << 10):
    text += "\n"
    pieces = (text[at : at + size] for at in range(0, len(text), size))
    return [compact(log=piece, stream="stdout", time=SENT) for piece in pieces]


LONG = line("/long", referrer="https://example.org/?" + "x" * 40_000)


@pytest.mark.parametrize("split", [cri_pieces, docker_pieces])
def test_pieces_are_joined_wherever_the_reads_end(split):
    text = LONG if split is docker_pieces else line("/long")
    first, *others = split(text)
    between = ENVELOPES["cri"](TEXTS[1]).replace("stdout", "stderr")
    data = as_bytes([TEXTS[0], first, between, *others, TEXTS[2]])
    rows = [row for row in parsed(data.splitlines()) if row["skipped"] != "blank"]
    assert [row["path"] for row in rows] == ["/a", "/b", "/long", "/c"]
    assert rows[-1]["line"] == data.count(b"\n")

    whole, chance = b"".join(block.data for block in LineCutter().feed(data)), random.Random(0)
    for cut in chance.sample(range(len(data)), 100):
        stopped = LineCutter()
        before = b"".join(block.data for block in stopped.feed(data[:cut]))
        restarted = LineCutter().feed(data[cut - stopped.held :])
        for after in (stopped.feed(data[cut:]), restarted):
            assert before + b"".join(block.data for block in after) == whole


def test_a_piece_with_no_end_holds_nothing_back_for_long():
    cutter, orphan = LineCutter(), cri_pieces(line())[0]
    data = as_bytes([orphan, *TEXTS * 500, orphan])
    assert b"".join(block.data for block in cutter.feed(data)) == data[: -len(orphan) - 1]
    assert [block.data for block in cutter.finish()] == [as_bytes([orphan])]


def test_a_shippers_lines_without_newlines_are_no_pieces():
    texts = [compact(log=text, stream="stdout", time=SENT) for text in TEXTS]
    assert [row["path"] for row in parsed(texts)] == PATHS
