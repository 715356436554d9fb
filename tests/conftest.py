import gc
import logging
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

import ringfence
from deploy.local_kafka import FRUGAL, KafkaUnavailableError, local_kafka
from deploy.local_postgres import DEBIAN_FOLDERS, local_postgres
from ringfence.demo import game
from ringfence_core.kafka.embedded import embedded_broker
from ringfence_core.logs import configure_logging
from tests.harness import Broker, Stream

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# The cores are shared by several test processes, and idle OpenMP and BLAS threads spin.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
threadpool_limits(1)
torch.set_num_threads(1)
# Without cached byte code, each command that a test starts compiles torch again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# These files run first, so that short ones fill the end of a parallel run. Those that mostly wait
# alternate with those that mostly compute.
LONG_FILES = [
    "tests/delivery/test_audit.py",
    "tests/delivery/test_failures.py",
    "tests/kafka/test_acls.py",
    "tests/trainer/test_week.py",
    "tests/console/test_api.py",
    "tests/trainer/test_nights.py",
    "tests/cases/test_live.py",
    "tests/trainer/test_versions.py",
    "tests/worker/test_process.py",
    "tests/trainer/test_presets.py",
    "tests/kafka/test_security.py",
    "tests/commands/test_cli.py",
    "tests/store/test_s3.py",
    "tests/deploy/test_packaging.py",
    "tests/console/test_erasure.py",
    "tests/deploy/test_compose.py",
    "tests/trainer/test_verdicts.py",
    "tests/analyst/test_backtest.py",
    "tests/worker/test_cooldown.py",
    "tests/console/test_browser.py",
    "tests/trainer/test_awkward_rows.py",
    "tests/console/test_webhooks.py",
    "tests/worker/test_clearances.py",
]


def pytest_addoption(parser):
    parser.addoption("--kafka", default="auto", help="auto, real, embedded, or a broker's address")
    parser.addoption("--data", help="a folder with mnist.npz and letters.npz, for the full run")


def pytest_configure(config):
    # Otherwise xdist starts with the files that have the most tests.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    places = {file: place for place, file in enumerate(LONG_FILES)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))


def pytest_collection_finish():
    # Each full collection of garbage would go through all that was imported, and hold up the
    # Kafka clients' threads meanwhile.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _equal_priorities():
    """A thread that lowers its priority would starve beside the other test processes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "nice", lambda increment: 0)
        yield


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
