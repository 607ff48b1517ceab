"""The `stream-som` command, and how it ends."""

import gc
import logging
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

import click

from stream_som import __version__
from stream_som.cli import backtest, forget, lookup, service
from stream_som.errors import RunError, UserError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="stream-som", message="%(prog)s %(version)s")
def cli() -> None:
    """Live audience segments from a web site's access log."""


for command in (*backtest.COMMANDS, *service.COMMANDS, lookup.lookup, forget.forget):
    cli.add_command(command)


class _Signalled(BaseException):
    """Unwinds the stack, so that drafts are removed before the process dies of the signal."""


def _unwind(number: int, _: FrameType | None) -> None:
    raise _Signalled(number)


def main() -> NoReturn:
    # Nothing here gains from BLAS threads, and idle ones spin on the cores that the stages need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.setswitchinterval(0.0002)  # a thread back from a kernel should not wait for its turn
    gc.set_threshold(200_000)  # a batch of Kafka records holds no cycle, so spare it the search
    logging.basicConfig(format="stream-som: %(message)s")
    logging.getLogger("stream_som").setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _unwind)
    try:
        status = _run()
    except _Signalled as stop:
        _die_of(stop.args[0])
    except BrokenPipeError:
        _die_of(signal.SIGPIPE)
    sys.stderr.flush()
    os._exit(status)  # a reader thread may still be blocked on its input


def _run() -> int:
    try:
        with cli.make_context("stream-som", sys.argv[1:] or ["--help"]) as context:
            cli.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        return _fail(f"{error.format_message()} See --help.", 2)
    except UserError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        raise
    except (RunError, OSError) as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("out of memory; lower profiles.max_visitors, or allow more memory", 1)
    return 0


def _fail(message: str, status: int) -> int:
    logging.getLogger("stream_som").error("%s", " ".join(message.splitlines()))
    return status


def _die_of(number: int) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # process 1 of a container ignores it
