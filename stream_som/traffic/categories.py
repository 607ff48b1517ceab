"""The category file: a table, as a spreadsheet or a CMS exports it, of what each page is about."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from stream_som.errors import UserError
from stream_som.traffic.urls import folded

_DELIMITERS = "\t;,"
_SAMPLE_ROWS = 50
_URL = re.compile(r"/|https?://|(?:[\w-]+\.)+[a-z]{2,}/", re.IGNORECASE)

# The words that may head each column, best first.
_URL_HEADS = ("url", "path", "permalink", "link", "address", "uri", "loc", "page")
_CATEGORY_HEADS = ("category", "categories", "section", "topic", "subject", "group", "type")
_TITLE_HEADS = ("title", "headline", "name")


class Listed(NamedTuple):
    url: str
    category: str
    title: str


class _Columns(NamedTuple):
    url: int
    category: int | None
    title: int | None


class CategoryFile:
    """Reads the file, and notices when it changes."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self._read_as: tuple[int, ...] | None = None

    def has_changed(self) -> bool:
        return self._read_as != self._stamp()

    def mark_unread(self) -> None:
        self._read_as = None

    def read(self) -> str:
        self._read_as = self._stamp()
        try:
            return self.path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            message = f"sections.categories: cannot read {self.path} as UTF-8 text: {error}"
            raise UserError(message) from None

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def listed_pages(text: str, path: Path) -> Iterator[Listed]:
    """The file's rows. Notes and blank rows may come before its header, which is optional."""
    header: list[str] = []
    columns = None
    try:
        for number, row in _rows(text, max(_DELIMITERS, key=lambda mark: _fit(text, mark))):
            if columns is None and not any(map(_URL.match, row)):
                header = row
                continue
            columns = columns or _find_columns(header, row, path)
            needed = max(columns.url, columns.category or 0)
            if len(row) <= needed or not (_URL.match(row[columns.url]) or not row[columns.url]):
                raise UserError(
                    f"sections.categories: line {number} of {path} lacks a URL or a category"
                )
            if row[columns.url]:
                yield Listed(*("" if at is None or at >= len(row) else row[at] for at in columns))
    except csv.Error as error:
        raise UserError(f"sections.categories: {path} is not a table: {error}") from None
    if columns is None:
        raise UserError(f"sections.categories: {path} has no row of the form /path,category")


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [" ".join(cell.split()) for cell in row]):
            yield reader.line_num, cells


def _fit(text: str, delimiter: str) -> int:
    """How many of the first rows a delimiter cuts into a URL and something else."""
    rows = islice(_rows(text, delimiter), _SAMPLE_ROWS)
    return sum(len(row) > 1 and any(map(_URL.match, row)) for _, row in rows)


def _find_columns(header: list[str], first: list[str], path: Path) -> _Columns:
    heads = [re.findall(r"[^\W_]+", folded(re.sub("(?<=[a-z])(?=[A-Z])", " ", h))) for h in header]

    def headed(words: tuple[str, ...], among: list[int]) -> int | None:
        """The column with the best heading. `Category` beats `Category id`."""
        found = [
            (words.index(word), "id" in heads[at], len(heads[at]), at)
            for at in among
            for word in (heads[at] if at < len(heads) else ())
            if word in words
        ]
        return min(found)[-1] if found else None

    urls = [at for at, cell in enumerate(first) if _URL.match(cell)]
    url = headed(_URL_HEADS, urls) or urls[0]
    others = [at for at in range(max(len(first), len(header))) if at != url]
    category = headed(_CATEGORY_HEADS, others)
    title = headed(_TITLE_HEADS, [at for at in others if at != category])
    if category is not None or title is not None:
        return _Columns(url, category, title)
    filled = [at for at in others if at < len(first) and first[at]] or others
    if not 1 <= len(filled) <= (1 if len(header) > 2 else 2):
        raise UserError(
            f"sections.categories: cannot tell which column of {path} is the category;"
            " give it a first row that names the columns url, category and title"
        )
    return _Columns(url, filled[0], filled[1] if len(filled) > 1 else None)
