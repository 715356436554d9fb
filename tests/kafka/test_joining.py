from contextlib import closing
from functools import partial

import pytest

from tests.harness import until


@pytest.mark.usefixtures("real_kafka")
def test_a_join_that_outlasts_a_poll_is_finished(stream):
    """As on a busy machine. It is a race, hence the several tries."""
    stream.publish([b"0"])
    topic, group = stream.settings.input_topic, stream.settings.group_id
    for attempt in range(5):
        with closing(stream.client.consumer(topic, f"{group}-{attempt}")) as consumer:
            consumer.subscribe()
            if not any(consumer.poll(1, 0.005) for _ in range(50)):
                until(partial(consumer.poll, 1, 0.2), 30)
