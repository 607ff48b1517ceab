"""The whole engine as one object: log lines in, assignments out."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from stream_som.engine import checkpoint
from stream_som.engine.engine import Engine, Outcome
from stream_som.errors import UserError
from stream_som.logs.lines import LineCutter
from stream_som.output import catalogue
from stream_som.output.assignments import Assigned, Forgotten, as_dicts
from stream_som.secret import local_key
from stream_som.settings import Settings
from stream_som.storage import snapshot
from stream_som.traffic.front import Front
from stream_som.traffic.identity import key_fingerprint
from stream_som.traffic.views import Views, spellings

_LINES_AT_ONCE = 20_000
_TEXT = (str, bytes)


class Segmenter:
    """Reads log lines in order, and returns the assignments that they change.

    `settings` has dotted or nested keys, as in a settings file. `secret` is the key for visitors'
    pseudonyms, and by default the one that the commands use. Results do not depend on how lines
    are batched, but batches of a thousand lines or more are much faster than single lines.

    >>> from stream_som.backtest.synthetic import Site
    >>> segmenter = Segmenter({"map.rows": 6, "map.cols": 6}, secret="not for production")
    >>> lines = [line for batch in Site(lines=20_000).batches() for line in batch["line"]]
    >>> list(segmenter.process(lines)[0])[:9]
    ['visitor', 'time', 'cell', 'row', 'col', 'segment', 'segment_name', 'distance', 'views']
    """

    def __init__(
        self, settings: Mapping[str, Any] | Settings | None = None, *, secret: str | bytes = b""
    ) -> None:
        if not isinstance(settings, Settings | Mapping | None):
            raise TypeError("settings must be a dict; read a settings file with tomllib.load")
        if not isinstance(settings, Settings):
            settings = Settings().changed(settings or {})
        key = (secret.encode() if isinstance(secret, str) else secret) or local_key()
        self.fingerprint = key_fingerprint(key)
        self.front = Front(settings, key)
        self.engine = Engine(settings)
        self._cutter = LineCutter()
        self._undelivered: list[Assigned] = []

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        settings: Mapping[str, Any] | None = None,
        *,
        secret: str | bytes = b"",
        frozen: bool = False,
        drop_visitors: bool = False,
    ) -> Self:
        """Go on from a snapshot, under its settings with any changes in `settings`.

        `frozen` assigns without learning. `drop_visitors` keeps only the model, under any key.
        """
        state = snapshot.load(Path(path))
        changed = checkpoint.stored_settings(state).changed(settings or {})
        segmenter = cls(changed, secret=secret)
        stored = checkpoint.restore(state, segmenter.fingerprint, drop_visitors=drop_visitors)
        if frozen and not stored.ordered:
            raise UserError(f"{path} is still warming up, so it has no map to freeze")
        segmenter.engine = checkpoint.reconfigured(stored, changed)
        segmenter.engine.frozen = frozen
        segmenter._cutter.header = state.get("header", "")
        return segmenter

    def save(self, path: str | PathLike[str]) -> None:
        state = checkpoint.capture(self.engine, self.fingerprint, header=self._cutter.header)
        snapshot.save(Path(path), state)

    def process(self, lines: str | bytes | Iterable[str | bytes]) -> list[dict[str, Any]]:
        """Read whole lines, with or without their line ends.

        If `lines` raises, those before the error count, and the next call returns their
        assignments. `process([])` fetches just those.
        """
        batch: list[bytes] = []
        try:
            for line in [lines] if isinstance(lines, _TEXT) else lines:
                if not isinstance(line, _TEXT):
                    raise TypeError(f"a line must be str or bytes, not {type(line).__name__}")
                data = line.encode(errors="surrogateescape") if isinstance(line, str) else line
                batch.append(data.removesuffix(b"\n"))
                if len(batch) == _LINES_AT_ONCE:
                    batch, full = [], batch
                    self._undelivered += self._read(full)
        finally:
            self._undelivered += self._read(batch)
        assigned, self._undelivered = self._undelivered, []
        return self._as_dicts(assigned) if assigned else []

    def forget(self, visitors: str | Iterable[str]) -> None:
        """Erase one visitor or several, by their ids. An id that is not known is ignored.

        A snapshot that was saved earlier still holds them, so save again.
        """
        ids = [_id_bytes(id_) for id_ in ([visitors] if isinstance(visitors, _TEXT) else visitors)]
        outcome = self.engine.process(Views.erasures(ids))
        gone = [batch.visitors for batch in outcome.published if isinstance(batch, Forgotten)]
        keys = np.concatenate([np.zeros(0, np.int64), *(ids.hashes() for ids in gone)])
        waiting, self._undelivered = self._undelivered + outcome.assigned, []
        for batch in waiting:
            kept = ~np.isin(batch.visitors.hashes(), keys)
            self._undelivered.append(
                Assigned(batch.visitors.take(kept), batch.rows[kept], batch.names)
            )

    def provisional(self) -> list[dict[str, Any]]:
        """During the warm-up, the assignments that its end would give now. Nothing changes."""
        return self._as_dicts(finished_copy(self.engine)[1], provisional=True)

    def assignment(self, visitor: str) -> dict[str, Any] | None:
        """The assignment that a visitor holds now."""
        return look_up(self.engine, visitor)

    def summary(self) -> dict[str, Any]:
        """The counts, sections and segment catalogue, as in `summary.json`."""
        return catalogue.summary(self.engine)

    def _read(self, lines: list[bytes]) -> list[Assigned]:
        if not lines:  # a change of settings may have left visitors to publish again
            return self.engine.process(Views.erasures([])).assigned
        assigned = []
        for block in self._cutter.feed(b"\n".join([*lines, b""])):
            for judged in self.front.read(block):
                assigned += self.engine.process(judged.views).assigned
        return assigned

    def _as_dicts(
        self, batches: Sequence[Assigned], provisional: bool = False
    ) -> list[dict[str, Any]]:
        cols = self.engine.settings.map.cols
        return as_dicts(batches, cols, provisional=provisional)


def finished_copy(engine: Engine) -> tuple[Engine, list[Assigned]]:
    """If views are waiting for the warm-up to end, end it on a copy."""
    if engine.ordered or not engine.learned:
        return engine, []
    twin, outcome = checkpoint.duplicate(engine), Outcome(np.empty(0, np.uint8))
    twin.end_warm_up(outcome)
    return twin, outcome.assigned


def look_up(engine: Engine, visitor: str) -> dict[str, Any] | None:
    """A visitor's assignment, by the id as it was published."""
    held = next(filter(None, map(engine.figures.assignment, spellings(_id_bytes(visitor)))), None)
    return as_dicts([held], engine.settings.map.cols)[0] if held else None


def _id_bytes(visitor: object) -> bytes:
    return visitor if isinstance(visitor, bytes) else str(visitor).encode(errors="surrogateescape")
