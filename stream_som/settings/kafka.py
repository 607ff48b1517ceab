"""How the service reaches Kafka."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_som.settings.kinds import Group

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]


class Kafka(Group, frozen=True):
    bootstrap_servers: str = ""
    input_topic: str = ""
    output_topic: str = ""
    dead_letter_topic: str = ""
    group: str = "stream-som"
    start_at: str = ""
    library: Literal["kafka-python", "confluent"] = "kafka-python"
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Mechanism = "PLAIN"
    username: str = ""
    oauth_token_url: str = ""
    oauth_scope: str = ""
    oauth_extensions: dict[str, str] = {}
    aws_region: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    replication_factor: Annotated[int, Meta(ge=0, le=32)] = 0
    max_message_bytes: Annotated[int, Meta(ge=100_000, le=64 << 20)] = 1_000_000
    session_seconds: Annotated[float, Meta(ge=1, le=900)] = 10.0
    client: dict[str, str | int | float | bool] = {}
