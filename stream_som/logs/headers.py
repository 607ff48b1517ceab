"""Boils down the headers that say why a request was made, and whether its visitor objects."""

from typing import Any

from stream_som._native.arrays import Array
from stream_som._native.jit import helper
from stream_som._native.scan import peek
from stream_som.logs.requests import CONTENT_TYPE, DESTINATION, DNT, GPC, PURPOSE, Content, Fetch

_ONE, _D, _E, _M, _P, _H, _J = b"1demphj"


@helper
def read_headers(text: Array, fields: Array, facts: Any) -> None:
    for field in (GPC, DNT):
        facts.objects |= peek(text, fields[field, 0], fields[field, 1]) == _ONE
    start, end = fields[DESTINATION, 0], fields[DESTINATION, 1]
    if peek(text, fields[PURPOSE, 0], fields[PURPOSE, 1]) in (_P, _ONE):
        facts.fetch = Fetch.SPECULATIVE.value
    elif text[start] == _D and end - start == len("document"):
        facts.fetch = Fetch.DOCUMENT.value
    elif text[start] == _E and end - start == len("empty") and text[start + 2] == _P:
        facts.fetch = Fetch.SCRIPTED.value
    elif end - start > 1:
        facts.fetch = Fetch.EMBEDDED.value
    start, end = fields[CONTENT_TYPE, 0], fields[CONTENT_TYPE, 1]
    if end - start > 1:
        facts.content = Content.OTHER.value
        for at in range(start, end - 3):
            if text[at] == _H and text[at + 2] == _M:
                facts.content = Content.HTML.value
            elif text[at] == _J and text[at + 3] == ord("n"):
                facts.content = Content.DATA.value
