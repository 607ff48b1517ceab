"""The two Kafka client libraries, behind one interface. Only the chosen one is imported."""

from stream_som.errors import UserError
from stream_som.service.kafka.clients.interface import Library
from stream_som.settings.kafka import Kafka


def library(kafka: Kafka) -> Library:
    if kafka.library == "kafka-python":
        from stream_som.service.kafka.clients import python

        return python.LIBRARY
    try:
        from stream_som.service.kafka.clients import confluent
    except ImportError:
        raise UserError(
            "kafka.library is confluent, so install stream-som's confluent extra"
        ) from None
    return confluent.LIBRARY
