"""The one parsing path: each line alone, through its envelopes, to its fields."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_som._native.column import byte_array
from stream_som.logs.grammar import Formats
from stream_som.logs.kernels.records import FINISHED, Walk, read_records
from stream_som.logs.local_times import LocalTimes
from stream_som.logs.requests import FACTS, FIELDS, Requests
from stream_som.settings.logs import Logs
from stream_som.settings.traffic import Identity, Privacy

_BATCH_ROWS = 1 << 15  # bounds the memory that a block of very short lines takes


class Block(NamedTuple):
    """Whole lines, each with its newline, and the W3C `#Fields` line that describes them."""

    data: bytes
    header: str = ""


class Parser:
    def __init__(self, logs: Logs, identity: Identity, privacy: Privacy | None = None) -> None:
        self.formats = Formats(logs, identity, privacy or Privacy())
        self._times = LocalTimes(logs.timezone, self.formats.time_format)

    def parse(self, block: Block) -> Iterator[Requests]:
        """The block's requests, in order, in batches of bounded size."""
        grammar, text = self.formats.under(block.header), byte_array(block.data)
        walk, depth = Walk.through(text), 0
        room = min(_BATCH_ROWS, len(text) + 1)
        while depth != FINISHED:
            spans, facts = np.empty((room, len(FIELDS), 2), np.int32), np.zeros(room, FACTS)
            rows, depth = read_records(text, grammar, walk, depth, spans, facts)
            if rows:
                requests = Requests(text, spans[:rows], facts[:rows])
                self._times.finish(requests)
                yield requests
