"""The command that answers look-ups from the output topics."""

import logging
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from stream_som import secret
from stream_som.cli.options import configurable, given_settings
from stream_som.cli.service import require, servers
from stream_som.errors import UserError
from stream_som.settings import Settings


@click.command()
@servers
@click.option("--output-topic", "kafka__output_topic", metavar="T", help="Where assignments are.")
@click.option("--port", "serve__lookup_port", metavar="PORT", help="Answer look-ups here.")
@click.option("--host", "serve__lookup_host", metavar="HOST", help="[default: 127.0.0.1]")
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65_535),
    default=0,
    metavar="PORT",
    help="Answer for health and metrics here, as well as on --port.",
)
@click.option("--metrics-host", "serve__metrics_host", metavar="HOST", help="[default: 127.0.0.1]")
@configurable
def lookup(metrics_port: int, config: Path | None, pairs: Sequence[str], **flags: Any) -> None:
    """Answer look-ups from the output topics. Any number of replicas can run.

    Give it the settings and the key of the service, so that it knows visitors by the same rules.
    """
    settings = Settings().changed(given_settings(config, pairs, **flags))
    require(settings.kafka, "bootstrap_servers", "output_topic")
    if not settings.serve.lookup_port:
        raise UserError("give --port, or set serve.lookup_port")
    from stream_som.service import journal
    from stream_som.service.lookup import server
    from stream_som.service.lookup.replica import Replica
    from stream_som.service.signals import stop_on_signal

    has_key = bool(secret.from_environment(secret.VARIABLE))
    key, replica = secret.required_key() if has_key else secrets.token_bytes(), Replica(settings)
    server.start(settings, key, replica, metrics_port)
    stop_on_signal(replica.stopping)
    with journal.as_json():
        if not has_key:
            message = f"without {secret.VARIABLE}, /segment knows visitors by login or cookie only"
            journal.note("no_key", message, logging.WARNING)
        replica.run()
        journal.note("stopped", "stopped")
