import logging
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import torch

import ringfence
from deploy.local_kafka import FRUGAL, KafkaUnavailableError, local_kafka
from deploy.local_postgres import DEBIAN_FOLDERS, local_postgres
from ringfence.demo import game
from ringfence_core.kafka.embedded import embedded_broker
from ringfence_core.logs import configure_logging
from tests.harness import Broker, Stream

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--kafka", default="auto", help="auto, real, embedded, or a broker's address")
    parser.addoption("--data", help="a folder with mnist.npz and letters.npz, for the full run")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Away from the developer's .env, variables and models."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("RINGFENCE_")]:
        monkeypatch.delenv(name)
    configure_logging("info")
    yield
    logging.captureWarnings(False)


@pytest.fixture(scope="session")
def program():
    """Finds a program by name. Without it a test is skipped, or fails under CI=true."""
    folders = [os.environ["PATH"], str(Path.home() / ".cache/ringfence/tools/bin")]
    folders += map(str, DEBIAN_FOLDERS)

    def find(name):
        path = shutil.which(name, path=os.pathsep.join(folders))
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        return path or give_up(f"`{name}` is not installed: .ci/run shows where to get it")

    return find


@pytest.fixture(scope="session")
def broker(request):
    choice = request.config.getoption("--kafka")
    with ExitStack() as stack:
        if ":" in choice:
            yield Broker(choice)
            return
        try:
            if choice == "embedded":
                raise KafkaUnavailableError("--kafka=embedded was given")
            broker = Broker(stack.enter_context(local_kafka(options=FRUGAL)))
        except KafkaUnavailableError as error:
            if choice == "real":
                raise
            broker = Broker(stack.enter_context(embedded_broker()), why_embedded=str(error))
        yield broker


@pytest.fixture
def real_kafka(broker):
    if broker.why_embedded:
        pytest.skip(f"needs real Apache Kafka, and {broker.why_embedded}")


@pytest.fixture(params=["confluent", "kafka-python"])
def stream(request, broker, tmp_path):
    """New topics and an empty store, once with each client."""
    with Stream(broker, tmp_path, request.param) as stream:
        yield stream


@pytest.fixture
def one_stream(broker, tmp_path):
    """The same, for what does not depend on the client."""
    with Stream(broker, tmp_path, "confluent") as stream:
        yield stream


@pytest.fixture(scope="session")
def postgres(program):
    with local_postgres(Path(program("initdb")).resolve().parent) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def on_each_database(request, broker, tmp_path):
    """New topics and an empty database. The clients take turns too."""
    if request.param == "sqlite":
        stream = Stream(broker, tmp_path, "kafka-python")
    else:
        url = request.getfixturevalue("postgres").new_database()
        stream = Stream(broker, tmp_path, "confluent", database_url=url)
    with stream:
        yield stream


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def detector():
    """Fitted to the simulated game."""
    rows = game.players(20_000, np.random.default_rng(1))
    return ringfence.fit(rows, feature_names=game.FEATURES, device="cpu")


@pytest.fixture
def players(rng):
    return game.players(1000, rng)


@pytest.fixture
def bots(rng):
    return game.profiles(game.BOTS["gold farmer"], 20, rng)
