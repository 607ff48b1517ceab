"""The output files of `serve --follow`."""

import logging
import os
from pathlib import Path
from typing import BinaryIO

import msgspec

from stream_som.service.journal import note
from stream_som.storage.atomic import FILE_MODE


class OutputPlace(msgspec.Struct, frozen=True):
    """What a snapshot keeps of the output."""

    number: int  # that the file will have once it is rotated
    length: int


class Appender:
    """Appends each line once, even when a kill makes the service do some work again.

    What was written after the last snapshot is checked against what comes now, and not written
    twice, so a program that tails the file sees no repeat.
    """

    def __init__(self, folder: Path, place: OutputPlace | None) -> None:
        self._path = folder / "assignments.jsonl"
        size = self._path.stat().st_size if self._path.exists() else 0
        self._number, self.length = (place.number, place.length) if place else (1, size)
        while self._rotated.exists():  # rotated just after the snapshot, or by an earlier service
            self._number, self.length = self._number + 1, 0 if place else size
        self._file = self._open()

    def _open(self) -> BinaryIO:
        self._path.touch(FILE_MODE)
        if (size := self._path.stat().st_size) < self.length:
            note("output_shortened", f"{self._path} was cut or moved; appending", logging.WARNING)
            self.length = size
        file = self._path.open("r+b")
        file.seek(self.length)
        return file

    @property
    def _rotated(self) -> Path:
        return self._path.with_name(f"assignments-{self._number:06}.jsonl")

    @property
    def caught_up(self) -> bool:
        return os.fstat(self._file.fileno()).st_size <= self.length

    def write(self, data: bytes) -> None:
        if not self._is_in_place():
            self._file.close()
            self._file = self._open()
        there = self._file.read(len(data))
        if not data.startswith(there):  # other settings gave other lines; keep those that agree
            there = there[: next(at for at, byte in enumerate(there) if byte != data[at])]
            self._file.truncate(self._file.seek(self.length + len(there)))
        self._file.write(data[len(there) :])
        self._file.flush()
        self.length += len(data)

    def _is_in_place(self) -> bool:
        try:
            return self._path.stat().st_size >= self.length
        except FileNotFoundError:
            return False

    def secure(self) -> OutputPlace:
        """Put the file on the disk, and return the place for a snapshot to record."""
        os.fsync(self._file.fileno())
        return OutputPlace(self._number, self.length)

    def rotate(self) -> None:
        self._file.close()
        self._path.rename(self._rotated)
        self._number, self.length = self._number + 1, 0
        self._file = self._open()

    def close(self) -> None:
        self._file.close()
