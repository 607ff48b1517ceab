"""What both forms of the service start from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stream_som.engine import checkpoint
from stream_som.engine.engine import Engine
from stream_som.segmenter import Segmenter
from stream_som.service.journal import note


class Start:
    """The settings, the front, and the model for a deployment that has none yet."""

    def __init__(
        self, given: Mapping[str, Any], secret: bytes, warm: Path | None, drop: bool
    ) -> None:
        def fresh() -> Segmenter:
            if warm:
                return Segmenter.load(warm, given, secret=secret, drop_visitors=drop)
            return Segmenter(given, secret=secret)

        self._fresh, first = fresh, fresh()
        self.settings, self.front = first.engine.settings, first.front
        self.fingerprint, self.warm = first.fingerprint, warm

    def new_engine(self) -> Engine:
        return self._fresh().engine

    def resumed(self, stored: Engine) -> Engine:
        """Stored state under today's settings."""
        if changed := checkpoint.changes(stored.settings, self.settings):
            note("settings_changed", f"applying changed settings: {', '.join(changed)}")
        return checkpoint.reconfigured(stored, self.settings)
