from concurrent.futures import Future
from unittest.mock import Mock

import confluent_kafka as ck
import pytest

from stream_som.service.kafka.clients.confluent_admin import Admin
from stream_som.service.kafka.clients.failures import Interrupted
from stream_som.service.kafka.clients.interface import LATEST


def test_the_blank_answer_of_a_dying_broker_is_not_taken_for_an_offset(deployment):
    admin, answer = Admin(deployment.kafka()), Future()
    answer.set_result(Mock(offset=ck.OFFSET_INVALID))
    admin._client = Mock(list_offsets=lambda asked, **_: dict.fromkeys(asked, answer))
    with pytest.raises(Interrupted):
        admin.offsets([("topic", 0)], LATEST)
