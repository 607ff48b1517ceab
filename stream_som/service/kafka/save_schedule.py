"""When the owner saves its next snapshot."""

import time

from stream_som.service.kafka.manifest import Manifest
from stream_som.service.kafka.views_messages import ViewsMessage

_MAX_UNSAVED_VIEWS = 50_000_000  # bounds the views topic, and the replay after a kill
_ERASURE_SPACING = 10  # saves that erasures bring forward take at most a tenth of the time
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 2.0, 300.0


class SaveSchedule:
    """A save is due after some time or some views, or soon after an erasure.

    It outlives the owner, so that a save which keeps failing leaves time for the output.
    """

    def __init__(self, every_seconds: float) -> None:
        self._every = every_seconds
        self._saved_at = self._save_seconds = 0.0
        self._unsaved_views = 0
        self._last_offset = self._saved_offset = self._erasure_offset = 0
        self._retry_at, self._retry_seconds = 0.0, _FIRST_RETRY_SECONDS

    @property
    def unsaved(self) -> bool:
        return self._last_offset > self._saved_offset

    def due(self) -> bool:
        if not self.unsaved or time.monotonic() < self._retry_at:
            return False
        wait = self._every
        if self._erasure_offset > self._saved_offset:
            wait = min(wait, _ERASURE_SPACING * self._save_seconds)
        return time.time() > self._saved_at + wait or self._unsaved_views > _MAX_UNSAVED_VIEWS

    def restored(self, manifest: Manifest) -> None:
        self._saved_at, self._unsaved_views = manifest.saved_at, 0
        self._last_offset = self._saved_offset = self._erasure_offset = manifest.views_offset

    def processed(self, message: ViewsMessage, next_offset: int) -> None:
        self._last_offset = next_offset
        self._unsaved_views += len(message.views.events)
        if message.is_erasure:
            self._erasure_offset = next_offset

    def attempted(self) -> None:
        """It counts as failed until `saved`, since a failure may end the session."""
        self._retry_at = time.monotonic() + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)

    def saved(self, manifest: Manifest) -> None:
        self._saved_at, self._saved_offset = manifest.saved_at, manifest.views_offset
        self._save_seconds, self._unsaved_views = time.time() - manifest.saved_at, 0
        self._retry_at, self._retry_seconds = 0.0, _FIRST_RETRY_SECONDS
