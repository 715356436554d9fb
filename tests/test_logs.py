import logging

import pytest

from ringfence_core.logs import configure_logging


@pytest.mark.parametrize(
    ("logger", "error", "has_traceback"),
    [
        ("kafka.net.transport", ConnectionResetError("reset by peer"), False),
        ("kafka.net.transport", KeyError("a bug"), True),
        ("fsspec", ConnectionResetError("reset by peer"), True),
    ],
)
def test_a_lost_kafka_connection_is_one_line(capsys, logger, error, has_traceback):
    configure_logging("info")
    try:
        raise error
    except Exception:
        logging.getLogger(logger).exception("%s: closing socket", "100%")
    logged = capsys.readouterr().err
    assert error.args[0] in logged
    assert ("Traceback" in logged) == has_traceback
