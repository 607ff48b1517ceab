"""The output file of `serve --follow`."""

import logging
import os
from pathlib import Path

from stream_som.service.journal import note


class Appender:
    """Appends each line once, even when a kill makes the service do some work again.

    What was written after the last snapshot is checked against what comes now, and not written
    twice, so a program that tails the file sees no repeat.
    """

    def __init__(self, folder: Path, place: dict[str, int] | None) -> None:
        self._path = folder / "assignments.jsonl"
        self._path.touch()
        size = self._path.stat().st_size
        self._number, self.length = (place["number"], place["length"]) if place else (1, size)
        while self._rotated.exists():  # rotated just after the snapshot, or by an earlier service
            self._number, self.length = self._number + 1, 0 if place else size
        self._open()

    def _open(self) -> None:
        self._path.touch()
        if (size := self._path.stat().st_size) < self.length:
            note("output_shortened", f"{self._path} was cut or moved; appending", logging.WARNING)
            self.length = size
        self._file = self._path.open("r+b")
        self._file.seek(self.length)

    @property
    def _rotated(self) -> Path:
        return self._path.with_name(f"assignments-{self._number:06}.jsonl")

    @property
    def caught_up(self) -> bool:
        return os.fstat(self._file.fileno()).st_size <= self.length

    def write(self, data: bytes) -> None:
        if not self._path.exists() or self._path.stat().st_size < self.length:
            self._file.close()
            self._open()
        there = self._file.read(len(data))
        if not data.startswith(there):  # other settings gave other lines; keep those that agree
            differ = (at for at, byte in enumerate(there) if byte != data[at])
            there = there[: next(differ)]
            self._file.truncate(self._file.seek(self.length + len(there)))
        self._file.write(data[len(there) :])
        self._file.flush()
        self.length += len(data)

    def secure(self) -> dict[str, int]:
        """Put the file on the disk, and return the place for a snapshot to record."""
        os.fsync(self._file.fileno())
        return {"number": self._number, "length": self.length}

    def rotate(self) -> None:
        self._file.close()
        self._path.rename(self._rotated)
        self._number, self.length = self._number + 1, 0
        self._file = self._path.open("w+b")
