"""The command that erases visitors."""

import sys
from collections.abc import Sequence
from os import fsencode
from pathlib import Path
from typing import Any

import click

from stream_som.cli.options import PATH, configurable, given_settings
from stream_som.cli.service import group, require, servers
from stream_som.errors import UserError
from stream_som.settings import Settings

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@click.command()
@click.argument("visitors", metavar="VISITOR...", nargs=-1, required=True)
@click.option("--snapshot", type=PATH, metavar="FILE", help="Erase them from this snapshot.")
@click.option("--state", type=PATH, metavar="DIR", help="Erase them from this follow folder.")
@servers
@group
@configurable
def forget(
    visitors: Sequence[str],
    snapshot: Path | None,
    state: Path | None,
    config: Path | None,
    pairs: Sequence[str],
    **flags: Any,
) -> None:
    """Erase visitors from a snapshot, a follow folder or a Kafka deployment.

    The service may be running or stopped. A VISITOR of - reads ids from standard input, one on
    each line.
    """
    kafka = Settings().changed(given_settings(config, pairs, **flags)).kafka
    places = [snapshot, state, any(flags.values())]
    if sum(map(bool, places)) > 1 or not (any(places) or kafka.bootstrap_servers):
        raise UserError("give one of --snapshot FILE, --state DIR and --bootstrap-servers H:P")
    ids = _ids(visitors)
    if snapshot and snapshot.name == "snapshot.som" and snapshot.with_name("lock").exists():
        state, snapshot = snapshot.parent, None  # a follow folder's own, which a service may hold
    if snapshot:
        _forget_in_snapshot(snapshot, ids)
    elif state:
        from stream_som.service.follow.forget import forget as forget_in_folder

        forget_in_folder(state, ids)
    else:
        from stream_som.service.kafka.forget import forget as forget_in_kafka
        from stream_som.traffic.views import spellings

        require(kafka, "bootstrap_servers")
        forget_in_kafka(kafka, [spelling for id_ in ids for spelling in spellings(id_)])
    click.echo(f"erased whatever was held for {len(ids):,} visitor id{'s' * (len(ids) > 1)}")


def _ids(arguments: Sequence[str]) -> list[bytes]:
    from stream_som.traffic.views import Views

    ids = [fsencode(argument) for argument in arguments if argument != "-"]
    if "-" in arguments:
        lines = sys.stdin.buffer.read().removeprefix(_BYTE_ORDER_MARK).splitlines()
        ids += filter(None, map(bytes.strip, lines))
    if not ids:
        raise UserError("standard input holds no visitor id")
    if any(b"\0" in id_ for id_ in ids):
        raise UserError("standard input is not UTF-8 text; save the ids as UTF-8")
    Views.erasures(ids)  # refuses what cannot be an id, before anything is changed
    return list(dict.fromkeys(ids))


def _forget_in_snapshot(path: Path, ids: Sequence[bytes]) -> None:
    from stream_som.engine import checkpoint
    from stream_som.storage import snapshot
    from stream_som.traffic.views import Views

    state = snapshot.load(path)
    engine = checkpoint.restore(state)
    engine.process(Views.erasures(ids))
    snapshot.save(path.resolve(), state | checkpoint.capture(engine, state["key"]))
