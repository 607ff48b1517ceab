"""How a long-lived command is asked to stop."""

import signal
import threading


def stop_on_signal(stopping: threading.Event) -> None:
    """SIGINT and SIGTERM set the event. A second one ends the process at once."""

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
