"""The commands that run the service or talk to Kafka. Each loads its heavy parts when it runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from stream_som.cli import options
from stream_som.cli.options import PATH, configurable, given_settings, log_paths, reading
from stream_som.errors import UserError
from stream_som.secret import local_key, required_key
from stream_som.settings import Settings
from stream_som.settings.kafka import Kafka

servers = click.option(
    "--bootstrap-servers", "kafka__bootstrap_servers", metavar="H:P", help="Kafka brokers."
)
group = click.option(
    "--group", "kafka__group", metavar="G", help="The deployment's name.  [default: stream-som]"
)


def require(kafka: Kafka, *names: str) -> None:
    for name in names:
        if not getattr(kafka, name):
            raise UserError(f"give --{name.replace('_', '-')}, or set kafka.{name}")


@click.command()
@servers
@click.option("--input-topic", "kafka__input_topic", metavar="T", help="Where the log lines are.")
@click.option("--output-topic", "kafka__output_topic", metavar="T", help="Where assignments go.")
@click.option(
    "--dead-letter-topic",
    "kafka__dead_letter_topic",
    metavar="T",
    help="Where unreadable lines go.",
)
@group
@click.option("--follow", type=PATH, metavar="FILE", help="Follow this log, with no broker.")
@click.option(
    "--state", type=PATH, metavar="DIR", help="Where --follow keeps its state and output."
)
@click.option("--from", "warm", type=PATH, metavar="SNAPSHOT", help="Start a new deployment warm.")
@options.drop_visitors
@click.option(
    "--start-at",
    "kafka__start_at",
    metavar="TIME",
    help="Where a new deployment starts in the input topic: earliest, latest or a time.",
)
@click.option(
    "--metrics-port", "serve__metrics_port", metavar="PORT", help="0 for none.  [default: 9108]"
)
@click.option("--metrics-host", "serve__metrics_host", metavar="HOST", help="[default: 127.0.0.1]")
@click.option(
    "--lookup-port", "serve__lookup_port", metavar="PORT", help="Answer GET /visitors/ID here."
)
@click.option("--lookup-host", "serve__lookup_host", metavar="HOST", help="[default: 127.0.0.1]")
@configurable
def serve(
    follow: Path | None,
    state: Path | None,
    warm: Path | None,
    drop_visitors: bool,
    config: Path | None,
    pairs: Sequence[str],
    **flags: Any,
) -> None:
    """Run the service, on Kafka or on a growing file."""
    given = given_settings(config, pairs, **flags)
    settings = Settings().changed(given)
    if bool(follow) != bool(state) or (follow and flags["kafka__bootstrap_servers"]):
        raise UserError("give either --follow FILE --state DIR, or --bootstrap-servers and topics")
    if follow and follow.exists() and not follow.is_file():
        raise UserError(f"{follow} is not a plain file; --follow takes the live log")
    if not follow:
        require(settings.kafka, "bootstrap_servers", "input_topic", "output_topic")
    secret = local_key() if follow else required_key()
    from stream_som.service import journal
    from stream_som.service.http import server
    from stream_som.service.signals import stop_on_signal
    from stream_som.service.start import Start
    from stream_som.service.status import Status

    status = Status(settings.serve.stall_seconds)
    server.start(settings, secret, status)  # first, so that a slow start can be watched
    start = Start(given, secret, warm, drop_visitors)
    stop_on_signal(status.stopping)
    with journal.as_json():
        if follow and state:
            from stream_som.service.follow.follower import Follower

            Follower(start, follow, options.writable_folder(state), status).run()
        else:
            from stream_som.service.kafka import loop

            loop.serve(start, status)
        journal.note("stopped", "stopped")


@click.command()
@log_paths
@servers
@click.option("--topic", required=True, metavar="T", help="Made if it is missing.")
@click.option(
    "--speed", type=click.FloatRange(1e-6, 1e12), metavar="N", help="Send at N times real time."
)
@configurable
def feed(
    paths: Sequence[Path],
    topic: str,
    speed: float | None,
    config: Path | None,
    pairs: Sequence[str],
    **flags: Any,
) -> None:
    """Send log files to Kafka, a line to a message."""
    settings = Settings().changed(given_settings(config, pairs, **flags))
    require(settings.kafka, "bootstrap_servers")
    from stream_som.logs.merge import LogSet
    from stream_som.service.kafka.feed import feed as send

    logs = LogSet(paths, settings)
    with reading(logs) as blocks:
        sent = send(blocks, settings, topic, speed)
    options.warn(logs.warnings)
    click.echo(f"sent {sent:,} lines to {topic}")


@click.command()
@servers
@group
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The snapshot to write.")
@configurable
def export(out: Path, config: Path | None, pairs: Sequence[str], **flags: Any) -> None:
    """Write a Kafka deployment's state as a snapshot."""
    kafka = Settings().changed(given_settings(config, pairs, **flags)).kafka
    require(kafka, "bootstrap_servers")
    from stream_som.service.kafka.export import export as read_state
    from stream_som.storage import snapshot

    snapshot.save(options.writable_file(out), read_state(kafka))


COMMANDS = (serve, feed, export)
