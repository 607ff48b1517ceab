"""Assignments and tombstones that the engine has made, and that are not yet in a transaction."""

from collections import deque
from collections.abc import Iterable

from stream_som.output.assignments import Assigned, Forgotten

Published = Assigned | Forgotten


class Outbox:
    """One outcome can be as large as the table. This hands it out a few rows at a time."""

    def __init__(self) -> None:
        self._batches: deque[Published] = deque()
        self._rows = 0

    def __len__(self) -> int:
        return self._rows

    def add(self, published: Iterable[Published]) -> None:
        for batch in filter(_size, published):
            self._batches.append(batch)
            self._rows += _size(batch)

    def take(self, rows: int) -> list[Published]:
        """The oldest rows, or all if there are fewer."""
        taken = []
        while self._batches and rows > 0:
            batch = self._batches.popleft()
            if _size(batch) > rows:
                self._batches.appendleft(_part(batch, slice(rows, None)))
                batch = _part(batch, slice(rows))
            taken.append(batch)
            rows, self._rows = rows - _size(batch), self._rows - _size(batch)
        return taken

    def keep_last(self, rows: int) -> None:
        self.take(len(self) - rows)


def _size(batch: Published) -> int:
    return len(batch.visitors.starts)


def _part(batch: Published, rows: slice) -> Published:
    visitors = batch.visitors.take(rows)
    if isinstance(batch, Forgotten):
        return batch._replace(visitors=visitors)
    return batch._replace(visitors=visitors, rows=batch.rows[rows])
