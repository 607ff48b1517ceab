"""The bytes a second that the front reads in each format, envelope and table, on one core."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from benchmarks.harness import SCRATCH, Row, rates
from stream_som import Segmenter
from stream_som.logs.files import read_blocks
from stream_som.logs.parser import Block
from tests.logs.samples import ENVELOPES, FORMATS, HEADERS, Visit, otlp
from tests.support import START, as_bytes

VISITS = 60_000
_BLOCK_VISITS, _BATCH_VISITS = 10_000, 100
_REPEATS = 5

Reader = tuple[int, Callable[[], None]]
"""A count of bytes, and a call that reads them."""


def _reader(size: int, blocks: Callable[..., Iterator[Block]], visits: int) -> Reader:
    front = Segmenter().front  # kept, so that warm caches leave the format's own cost to see

    def read() -> None:
        parts = (part for block in blocks(parser=front.parser) for part in front.read(block))
        assert sum(len(part.rows) for part in parts) == visits

    return size, read


def _of_lines(lines: list[str], visits: int, header: str = "") -> Reader:
    step = max(_BLOCK_VISITS * len(lines) // visits, 1)
    blocks = [Block(as_bytes(lines[at : at + step]), header) for at in range(0, len(lines), step)]
    return _reader(sum(len(block.data) for block in blocks), lambda parser: iter(blocks), visits)


def _readers(visits: list[Visit]) -> Iterator[tuple[str, Reader]]:
    count, combined = len(visits), [visit.combined for visit in visits]
    for name, write in FORMATS.items():
        yield name, _of_lines(list(map(write, visits)), count, HEADERS.get(name, ""))
    for name, wrap in ENVELOPES.items():
        yield name, _of_lines(list(map(wrap, combined)), count)
    batches = [combined[at : at + _BATCH_VISITS] for at in range(0, count, _BATCH_VISITS)]
    yield "otlp_json in batches", _of_lines([otlp(*batch) for batch in batches], count)

    table = pl.DataFrame(visits, orient="row", schema=list(Visit._fields))
    SCRATCH.mkdir(parents=True, exist_ok=True)
    table.write_csv(SCRATCH / "visits.csv")
    table.write_parquet(SCRATCH / "visits.parquet")
    size = (SCRATCH / "visits.csv").stat().st_size
    yield "CSV", _reader(size, partial(read_blocks, SCRATCH / "visits.csv"), count)
    parquet = partial(read_blocks, SCRATCH / "visits.parquet")
    yield "Parquet, by the bytes of that CSV", _reader(size, parquet, count)


def _megabytes_a_second(size: int, read: Callable[[], None]) -> float:
    """By processor time, so that the threads of Polars count in full."""
    seconds = []
    for _ in range(_REPEATS):
        started = time.process_time()
        read()
        seconds.append(time.process_time() - started)
    return size / min(seconds) / 1e6


def run(count: int = VISITS) -> Iterator[Row]:
    visits = [
        Visit(f"240.0.{n // 2000}.{n * 7 % 250}", f"/s{n % 31}/{n * 13 % 997}.html", time=START + n)
        for n in range(count)
    ]
    combined = _of_lines([visit.combined for visit in visits], count)
    for name, reader in _readers(visits):
        ours, base = _megabytes_a_second(*reader), _megabytes_a_second(*combined)
        yield rates(name, ours, "combined", base, " MB/s")
