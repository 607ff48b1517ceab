"""The bytes a second that the front reads in each format and envelope, on one core."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness import Row, best, rates
from stream_som import Segmenter
from stream_som.logs.parser import Block
from tests.logs.samples import ENVELOPES, FORMATS, HEADERS, Visit
from tests.support import START, as_bytes

VISITS = [
    Visit(f"240.0.{n // 2000}.{n * 7 % 250}", f"/s{n % 31}/{n * 13 % 997}.html", time=START + n)
    for n in range(60_000)
]


def reader(write: Callable[[Visit], str], header: str = "") -> tuple[int, Callable[[], None]]:
    lines = [write(visit) for visit in VISITS]
    blocks = [
        Block(as_bytes(lines[at : at + 10_000]), header) for at in range(0, len(lines), 10_000)
    ]

    front = Segmenter().front  # kept, so that warm caches leave the format's own cost to see

    def read() -> None:
        assert sum(len(part.rows) for block in blocks for part in front.read(block)) == len(lines)

    return sum(len(block.data) for block in blocks), read


def wrapped(wrap: Callable[[str], str], visit: Visit) -> str:
    return wrap(visit.combined)


def run() -> Iterator[Row]:
    base_bytes, base = reader(FORMATS["combined"])
    for name, write in (
        FORMATS | {name: partial(wrapped, wrap) for name, wrap in ENVELOPES.items()}
    ).items():
        size, read = reader(write, HEADERS.get(name, ""))
        yield rates(
            name, size / best(read, 5) / 1e6, "combined", base_bytes / best(base, 5) / 1e6, " MB/s"
        )
