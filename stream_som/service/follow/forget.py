"""Erases visitors from a follow folder, whether or not its service is running.

An erasure comes after every line that was logged before it. A running service sees to that. For a
stopped one, this process reads the rest of the log first, just as the service would have.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from stream_som.engine import checkpoint
from stream_som.errors import RunError, UserError
from stream_som.output.assignments import as_frame, json_lines
from stream_som.secret import local_key
from stream_som.service.follow.appender import Appender
from stream_som.service.follow.folder import Folder
from stream_som.service.follow.follower import Follower, scrub_outputs
from stream_som.service.start import Start
from stream_som.service.status import Status
from stream_som.traffic.views import Views

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 20.0


def forget(path: Path, visitors: Sequence[bytes]) -> None:
    """Returns once the ids have left the folder's files."""
    folder = Folder(path)
    if not folder.snapshot.is_file():
        raise UserError(f"{path} holds no snapshot.som; give the --state folder of serve --follow")
    request, tell_at = folder.ask_to_forget(visitors), time.monotonic() + _PATIENCE_SECONDS
    while request.exists():
        if folder.acquire(_POLL_SECONDS):
            try:
                _erase_while_stopped(folder, request)
            finally:
                folder.hand_back()
                folder.release()
        elif time.monotonic() > tell_at:
            tell_at = float("inf")
            logging.getLogger(__name__).warning(
                "waiting for the service to reach the end of the log; the request stays in %s"
                " until it is carried out, even if you stop this command",
                path,
            )


def _erase_while_stopped(folder: Folder, request: Path) -> None:
    try:
        with suppress(UserError, RunError):  # the key or the log is out of this user's reach
            _catch_up(folder, request)
        if request.exists():
            _erase_now_and_again(folder)
    except UserError:
        request.unlink(missing_ok=True)  # no service could open this folder and carry it out
        raise


def _catch_up(folder: Folder, request: Path) -> None:
    saved = folder.load()
    if not (saved and (log := Path(saved.progress.log)).is_absolute() and log.exists()):
        return
    start = Start(checkpoint.stored_settings(saved.state).of_model(), local_key(), None, False)
    del saved  # the follower loads its own, and a state may be large
    follower = Follower(start, log, folder.path, Status())
    follower.open()
    while request.exists():
        follower.step()
    follower.close()


def _erase_now_and_again(folder: Folder) -> None:
    """Erase what the folder holds. The service does it again once it has read the whole log."""
    saved, requests = folder.load(), folder.requests()
    assert saved
    visitors = sorted(set[bytes]().union(*requests.values()))
    engine = checkpoint.restore(saved.state)
    erasures = Views.erasures(visitors)
    outcome = engine.process(erasures)
    output = Appender(folder.path, saved.progress.output)
    for batch in outcome.assigned:
        output.write(json_lines(as_frame([batch], engine.settings.map.cols)))
    hashes = erasures.visitors.hashes().tolist()
    erase_again = (*saved.progress.erase_again, *hashes)
    progress = replace(saved.progress, output=output.secure(), erase_again=erase_again)
    output.close()
    folder.save(engine, saved.state["key"], progress)
    scrub_outputs(folder, visitors, outcome, Status())
    for request in requests:
        request.unlink()
