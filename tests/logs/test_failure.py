import json

import pytest

from stream_som import Segmenter
from stream_som.logs.failure import explain_failure, half_read
from stream_som.logs.parser import Block
from tests.logs.samples import ENVELOPES, FORMATS, HEADERS, Visit, otlp
from tests.support import BROWSER, START, as_bytes, line


def read(texts, settings=None):
    block = Block(as_bytes(texts))
    (requests,) = Segmenter(settings).front.parser.parse(block)
    return block, requests


def event(**fields):
    return json.dumps({"time": START, "ip": "203.0.113.9", "path": "/a", **fields})


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (b"\0\0\0\0\x07\xa4\x02" + line().encode(), "Avro or Protobuf behind Confluent's header"),
        (b"Obj\x01\x04\x16avro.schema", "an Avro file"),
        (b"\n\xb4\x01\x12\xb1\x01\x2a\x9a\x01\x12" + line().encode(), "otlp_json"),
        (line().encode("utf-16"), "UTF-16"),
        ("[", "jq -c"),
        (event(time="01/03/2026 09:30"), "logs.time_format"),
        ('{"when": 1}', "logs.fields"),
        (FORMATS["iis"](Visit()), "#Fields:"),
        ("when,who,what", "for CSV"),
        ("hello", "log_format or LogFormat"),
    ],
)
def test_advice(text, advice):
    assert advice in explain_failure(*read([text]), 0)


def test_a_failure_names_the_input_line_and_shows_only_its_shape():
    message = explain_failure(*read([otlp(line(), line()), "203.0.113.9 secret"]), 10)
    assert message.startswith("line 12 fails at column")
    assert "'000.0.000.0 xxxxxx'" in message


@pytest.mark.parametrize("wrap", [str, ENVELOPES["docker"], ENVELOPES["records"], otlp])
def test_half_reading_names_the_likely_keys(wrap):
    texts = [wrap(event(size=200 + n, http={"rc": 200, "browser": BROWSER})) for n in range(30)]
    warning = half_read(*read(texts))
    assert 'logs.fields.agent = "http.browser"' in warning
    assert 'logs.fields.status = "http.rc"' in warning
    assert not half_read(
        *read(texts, {"logs.fields": {"agent": "http.browser", "status": "http.rc"}})
    )


def test_no_built_in_format_seems_half_read():
    for name, write in FORMATS.items():
        assert not half_read(*read([write(Visit())], {"logs.format": HEADERS.get(name, "")})), name


def test_a_key_that_is_itself_data_is_never_named():
    assert not half_read(*read([event(seen={"198.51.100.7": BROWSER})]))


def test_a_stream_with_no_page_event_is_noticed():
    assert "logs.page_events" in half_read(*read([event(event="Article Opened")]))
