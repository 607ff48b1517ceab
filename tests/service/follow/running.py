"""The follow service in the test's own process, one step at a time."""

from stream_som.service.follow.folder import Folder
from stream_som.service.follow.follower import Follower
from stream_som.service.start import Start
from stream_som.service.status import Status
from tests.support import QUICK, SECRET, json_lines


def follower(log, state, settings=None, secret=SECRET, warm=None):
    """It does not keep the lock, so dropping it without `close` is as good as a kill."""
    state.mkdir(exist_ok=True)
    folder, status = Folder(state), Status()
    assert folder.acquire()
    start = Start(QUICK | (settings or {}), secret.encode(), warm, drop=bool(warm))
    opened = Follower(start, log.path, state, status)
    opened.open()
    folder.release()
    opened.status, opened.start = status, start
    return opened


def caught_up(running):
    for _ in range(100):
        running._look_back_at = 0
        if running.step() and not running.status.lag["file"]:
            return running
    raise AssertionError("the service never catches up")


def rows_in(state):
    files = sorted(state.glob("assignments*.jsonl"), key=str)
    return json_lines("".join(file.read_text() for file in files))
