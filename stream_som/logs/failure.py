"""Says why input could not be read, or was only half read, and what to set."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_som._native.column import to_text
from stream_som.logs.parser import Block
from stream_som.logs.requests import (
    ABSENT,
    AGENT,
    CLIENT,
    FORWARDED,
    LINE,
    MAX_LINE_BYTES,
    NO_STATUS,
    USER,
    VISITOR,
    Requests,
    Skip,
)

_SHOWN = 60  # characters of a line's shape
_SAMPLED_LINES = 50
_TO_JSON = (
    "have the producer send JSON: `otlp_json` in OpenTelemetry, `JsonConverter` in Kafka Connect"
)
_BAD_TIME = (
    "the time is not ISO 8601 or an epoch; set logs.time_format to its strftime pattern,"
    ' such as "%d/%m/%Y %H:%M"'
)

# The first whose pattern starts an unreadable line applies.
_ADVICE = {
    rb"Obj\x01": f"it is an Avro file; save it as JSON lines, CSV or Parquet, or {_TO_JSON}",
    rb"\xff\xfe|\xfe\xff|(\0[ -~]){4}|([ -~]\0){4}": "it is UTF-16, so save the log as UTF-8 text",
    rb"\0\0": f"it is Avro or Protobuf behind Confluent's header; {_TO_JSON}",
    rb"PK\x03\x04": "it is a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb".*[\0-\x08\x0e-\x1a]": f"it is binary, such as Protobuf or Avro; {_TO_JSON}",
    rb"\s*(\[\s*$|\{\s*$)": "JSON must have one object or array on each line, as `jq -c` writes it",
    rb"\S+ std(out|err) P ": "it is a piece of a long line, which the shipper should join",
    rb'.*"too_many_cells":"': "the row has more cells than the header; put such cells in quotes",
    rb"\s*(\{|\[\s*\{)": (
        "for JSON or a table, name the keys with logs.fields (time, path, and client or user),"
        " or set logs.format for a log line inside an envelope"
    ),
    rb"\d{4}-\d\d-\d\d[ \t]\d\d:\d\d:\d\d[ \t]|\d{10}\.\d+\t": (
        'for a W3C or CloudFront log, set logs.format to "#Fields: date time ..." with every column'
    ),
    rb"[^,;\[]*([,;][^,;\[]*){2,}$": (
        "for CSV, the header must name a time and a page, or logs.fields must name their columns;"
        " only replay, parse, compare and feed read CSV"
    ),
    rb"": "set logs.format to the server's log_format or LogFormat",
}

# For a field that a source seems to lack: what its values look like, and what goes wrong.
_LIKELY = {
    "agent": (r"Mozilla/\d.*", "bots count as readers"),
    "status": (r"(200|30[124]|40[34]|50[023])(\.0)?", "errors count as page views"),
    "client": (r"(\d{1,3}\.){3}\d{1,3}(:\d+)?|[0-9a-f]{4}(:[0-9a-f]*){2,7}", "nobody is named"),
}
_PLAIN_KEY = re.compile(r"[\w@()-]{1,40}(\.[A-Za-z_@][\w@()-]{0,40}){0,7}")


def explain_failure(block: Block, requests: Requests, lines_before: int) -> str:
    """About the first unreadable line. It shows only the line's shape, which holds no secret."""
    facts = requests.facts
    row = int(np.argmax(facts["skip"] == Skip.UNREADABLE))
    number = lines_before + np.count_nonzero(~facts["shares_line"][: row + 1])
    line, column = _line(block, requests, row), int(facts["failure_column"][row])
    near = to_text(line[max(column - 2 * _SHOWN, 0) : column + _SHOWN // 2])
    shape = ascii(re.sub(r"\d", "0", re.sub(r"[^\W\d]", "x", near))[-_SHOWN:])
    start = line[: MAX_LINE_BYTES >> 4]
    advice = next(advice for pattern, advice in _ADVICE.items() if re.match(pattern, start))
    if re.search(rb'":\s*"?$', line[max(column - _SHOWN, 0) : column - 1]) and b"}" in line[-2:]:
        advice = _BAD_TIME  # the only value of a whole object that can fail
    return f"line {number} fails at column {column}, in {shape}; {advice}"


def half_read(block: Block, requests: Requests) -> str:
    """A warning if some JSON is read without a field that it seems to have, or else "".

    It parses a sample of the lines in Python, so call it for only the first batches of a source.
    """
    spans, facts, readable = requests.spans, requests.facts, requests.readable
    ids = spans[:, [CLIENT, FORWARDED, USER, VISITOR], 0]
    lacking = {
        "agent": spans[:, AGENT, 0] == ABSENT,
        "status": facts["status"] == NO_STATUS,
        "client": (ids == ABSENT).all(axis=1),
    }
    warnings = []
    for field, (pattern, harm) in _LIKELY.items():
        rows = np.flatnonzero(lacking[field] & readable & ~facts["shares_line"])
        rows = rows[:: len(rows) // _SAMPLED_LINES + 1]
        lines = [to_text(_line(block, requests, row)) for row in rows.tolist()]
        keys = Counter(key for line in lines for key in _keys_holding(pattern, line))
        # A size or a duration is 200 now and then, but a status nearly always looks like one.
        needed = len(rows) * (0.8 if field == "status" else 0.1)
        if keys and (best := keys.most_common(1)[0])[1] >= needed:
            warnings.append(
                f"lines are read with no {field}, so {harm}; it seems to be in the key"
                f' "{best[0]}", so set logs.fields.{field} = "{best[0]}"'
            )
    if readable.any() and (facts["skip"][readable] == Skip.EVENT).all():
        warnings.append("no event is a page view; list the names of those in logs.page_events")
    return ". Also, ".join(warnings)


def _line(block: Block, requests: Requests, row: int) -> bytes:
    start, end = requests.spans[row, LINE]
    return block.data[start:end]


def _keys_holding(pattern: str, line: str) -> list[str]:
    """The keys whose values match. One that could itself be data is never named."""
    pairs = _leaves(line, "")
    keys = (key for key, value in pairs if re.fullmatch(pattern, value))
    return list(dict.fromkeys(filter(_PLAIN_KEY.fullmatch, keys)))


def _leaves(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each value under its dotted key. As in the parser, a list or a message starts afresh."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for item in value[:_SAMPLED_LINES]:
            yield from _leaves(item, "" if isinstance(item, dict) else key)
    elif isinstance(value, str) and '{"' in value.replace("{ ", "{"):
        try:
            # nginx writes \xNN, which JSON lacks.
            text = value[value.index("{") :].replace("\\x", "\\u00")
            yield from _leaves(json.JSONDecoder(strict=False).raw_decode(text)[0], "")
        except (ValueError, RecursionError):
            return
    else:
        yield key, str(value)
