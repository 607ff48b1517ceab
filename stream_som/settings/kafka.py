"""How the service reaches Kafka."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_som.settings.kinds import Group


class Kafka(Group, frozen=True):
    bootstrap_servers: str = ""
    input_topic: str = ""
    output_topic: str = ""
    dead_letter_topic: str = ""
    group: str = "stream-som"
    library: Literal["kafka-python", "confluent"] = "kafka-python"
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    session_seconds: Annotated[float, Meta(ge=1, le=900)] = 10.0
    client: dict[str, str | int | float | bool] = {}
