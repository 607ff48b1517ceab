"""Says where a line failed, and what to set."""

import re

import numpy as np

from stream_som._native.column import to_text
from stream_som.logs.parser import Block, failure_column
from stream_som.logs.requests import LINE, Requests, Skip

_SHOWN = 60


def explain_failure(block: Block, requests: Requests, lines_before: int) -> str:
    """About the first unreadable line. It shows only the line's shape, which holds no secret."""
    row = int(np.argmax(requests.facts["skip"] == Skip.UNREADABLE))
    start, end = requests.spans[row, LINE]
    line, column = block.data[start:end], failure_column(requests, row)
    shape = re.sub(r"\d", "0", re.sub(r"[^\W\d]", "x", to_text(line[: column + _SHOWN // 2])))
    shown = ascii(shape[-_SHOWN:])
    return f"line {lines_before + row + 1} fails at column {column}, in {shown}; {_advice(line)}"


def _advice(line: bytes) -> str:
    if b"\0" in line:
        return "it is binary or UTF-16, so save the log as UTF-8 text"
    if re.match(rb"\s*(\[\s*(\{|$)|\{\s*$)", line):
        return "JSON must have one object on each line, as `jq -c` writes it, and no array"
    if line.lstrip().startswith(b"{"):
        return (
            "for JSON, name the keys with logs.fields (time, path, and client or user),"
            " or set logs.format for a log line inside an envelope"
        )
    if re.match(rb"\d{4}-\d\d-\d\d[ \t]\d\d:\d\d", line):
        return 'for a W3C log without its header, set logs.format to "#Fields: date time ..."'
    return "set logs.format to the server's log_format or LogFormat"
