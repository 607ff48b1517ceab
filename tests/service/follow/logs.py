"""A log that a server writes and logrotate turns over, and a reader of it."""

import gzip
import json
import shutil
from functools import partial

import msgspec

from stream_som.logs.parser import Parser
from stream_som.service.follow.bookmark import Hooks, gists_of
from stream_som.service.follow.tail import Place, Tail
from stream_som.settings import Settings
from tests.support import as_bytes, line


def numbered(first, last, per_second=3):
    return as_bytes(line(f"/p{n}", at=n // per_second) for n in range(first, last))


class Log:
    def __init__(self, folder, name="access.log"):
        self.path, self._days = folder / name, 0
        self.path.touch()

    def write(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def rotate(self, how="rename"):
        self._days += 1
        if how == "dated":
            self.path.rename(f"{self.path}-202603{self._days:02}")
        else:
            olds = self.path.parent.glob(f"{self.path.name}.*")
            for number, old in sorted((-int(old.name.split(".")[2]), old) for old in olds):
                packed = self.path.with_name(f"{self.path.name}.{1 - number}.gz")
                if old.suffix == ".gz":
                    old.rename(packed)
                else:
                    packed.write_bytes(gzip.compress(old.read_bytes()))
                    old.unlink()
            (shutil.copy if how == "copytruncate" else shutil.move)(self.path, f"{self.path}.1")
        self.path.write_bytes(b"")

    def replace(self, data):
        """As rsync and `sed -i` do it."""
        draft = self.path.with_name(".draft")
        draft.write_bytes(data)
        draft.replace(self.path)


class Reader:
    """Drives a tail as the service does, and keeps what it gives."""

    def __init__(self, path):
        self._path, self.got, self.gaps, self.tail = path, b"", 0, None
        gists = partial(gists_of, Parser(Settings().logs, Settings().identity))
        self._hooks = Hooks(gists, self._count_gap, lambda: None)
        self._saved = json.dumps({})
        self.start()

    def stop(self):
        self._saved = msgspec.json.encode(self.tail.place)
        self.tail.close()
        self.tail = None

    def start(self):
        place = msgspec.json.decode(self._saved, type=Place)
        self.tail = self.tail or Tail(self._path, place, self._hooks)

    def _count_gap(self):
        self.gaps += 1

    def step(self):
        self.start()
        self.got += b"".join(block.data for block in self.tail.read())
        return (self.tail.at_end and self.tail.turn()) or not self.tail.caught_up

    def drain(self):
        """What is new."""
        before = len(self.got)
        for _ in range(10_000):
            if not (self.step() or self.step()):
                return self.got[before:]
        raise AssertionError("the tail never catches up")
