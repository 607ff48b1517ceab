"""The `--state` folder: one snapshot, the output, and erasures that wait."""

import os
import secrets
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout

from stream_som._native.state import State
from stream_som.engine import checkpoint
from stream_som.engine.engine import Engine
from stream_som.errors import UserError
from stream_som.service.follow.appender import OutputPlace
from stream_som.service.follow.tail import Place
from stream_som.storage import snapshot
from stream_som.storage.atomic import FILE_MODE, replacing

_OWN_FILES = ("snapshot.som", "lock", "assignments*.jsonl", "forget-*.ids")


class Progress(msgspec.Struct, frozen=True):
    """What a snapshot holds beside the engine, under the key `follow`."""

    log: str  # the absolute path, or only the name if release 0.1.0 wrote the snapshot
    input: Place
    output: OutputPlace
    categories: str | None = None  # the text of the category file that is in use
    erase_again: tuple[int, ...] = ()  # hashes of erased ids that unread lines may still hold


class Saved(NamedTuple):
    state: State
    progress: Progress


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.snapshot = path, path / "snapshot.som"
        self._lock = FileLock(path / "lock", mode=FILE_MODE)

    def acquire(self, seconds: float = 0) -> bool:
        """Take the folder for this process, unless another has it."""
        try:
            self._lock.acquire(timeout=seconds)
        except Timeout:
            return False
        for draft in self.path.glob(".snapshot.som.*.draft"):  # left by a kill
            draft.unlink()
        self._make_private()
        return True

    def release(self) -> None:
        self._lock.release(force=True)

    def _own_files(self) -> list[Path]:
        return [file for pattern in _OWN_FILES for file in self.path.glob(pattern)]

    def _make_private(self) -> None:
        """Close the files to other users, and the folder too unless it serves other ends."""
        own = self._own_files()
        for path in [*own, self.path] if set(self.path.iterdir()) <= set(own) else own:
            with suppress(OSError):  # it is another user's, or has just been deleted
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~stat.S_IRWXO)

    def hand_back(self) -> None:
        """Give what root has written to the folder's owner, whom the service runs as."""
        owner = self.path.stat()
        for path in self._own_files() if os.geteuid() == 0 else []:
            with suppress(FileNotFoundError):
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def load(self) -> Saved | None:
        if not self.snapshot.exists():
            return None
        state = snapshot.load(self.snapshot)
        if "follow" not in state:
            raise UserError(
                f"{self.snapshot} is from a replay; give it to --from, with a new --state"
            )
        with snapshot.unsound_refused(str(self.snapshot)):
            progress = msgspec.convert(state["follow"], Progress)
        return Saved(state, progress)

    def save(self, engine: Engine, fingerprint: str, progress: Progress) -> int:
        """Returns the snapshot's size."""
        follow = msgspec.to_builtins(progress)
        snapshot.save(self.snapshot, checkpoint.capture(engine, fingerprint, follow=follow))
        return self.snapshot.stat().st_size

    def outputs(self) -> list[Path]:
        return sorted(self.path.glob("assignments*.jsonl"))

    def ask_to_forget(self, visitors: Sequence[bytes]) -> Path:
        """Leave a request, which whoever holds the folder deletes once it is carried out."""
        request = self.path / f"forget-{secrets.token_hex(8)}.ids"
        with replacing(request) as (file,):
            file.writelines(visitor + b"\n" for visitor in visitors)
            owner = self.path.stat()  # the service must be able to read it
            with suppress(PermissionError):
                os.fchown(file.fileno(), -1 if os.geteuid() else owner.st_uid, owner.st_gid)
        return request

    def requests(self) -> dict[Path, list[bytes]]:
        """The visitors in each request that waits."""
        found = {}
        for file in sorted(self.path.glob("forget-*.ids")):
            with suppress(FileNotFoundError):  # it has just been carried out
                found[file] = file.read_bytes().split(b"\n")[:-1]
        return found
