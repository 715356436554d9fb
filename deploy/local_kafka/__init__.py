"""Real Apache Kafka on loopback, run from its Maven jars. Needs Java 17 and Maven."""

import hashlib
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
CLUSTER_ID = "cmluZ2ZlbmNlLWxvY2FsIQ"
# A longer wait allows for a slower machine, but reports a hung broker later.
START_SECONDS = 180
FULL_SPEED = ("-Xmx1g",)
FRUGAL = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
"""JVM options for several programs on a small machine: less memory, and less JIT compiling."""


class KafkaUnavailableError(Exception):
    """This machine cannot run the real broker."""


@cache
def jars() -> Path:
    """The folder of Kafka's jars, fetched on first use."""
    pom_digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    folder = Path.home() / ".cache" / "ringfence" / f"kafka-{pom_digest}"
    for program in ["java"] if folder.exists() else ["java", "mvn"]:
        if not shutil.which(program):
            raise KafkaUnavailableError(f"`{program}` is not installed")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={draft}/jars"]
            _run("Maven could not fetch Kafka", ["mvn", "-q", "-B", "-f", str(POM), *goal])
            # Another process may have finished first.
            with suppress(OSError):
                Path(draft, "jars").rename(folder)
    return folder


def java(main_class: str, *arguments: str, options: Sequence[str] = FRUGAL) -> list[str]:
    """The command that runs one of Kafka's programs."""
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *options, quiet, "-cp", f"{jars()}/*", main_class, *arguments]


class Node:
    """One broker, which keeps its port and its data from one start to the next."""

    def __init__(
        self, folder: Path, port: int, properties: Mapping[str, object], options: Sequence[str]
    ) -> None:
        self.address = f"127.0.0.1:{port}"
        self.data = folder / "data"
        self._port = port
        self._log, config = folder / "broker.log", folder / "server.properties"
        self._command = java("kafka.Kafka", f"{config}", options=options)
        self._jvm: subprocess.Popen[bytes] | None = None
        folder.mkdir()
        properties = {"log.dirs": self.data, **properties}
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        formatting = java("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", f"{config}")
        _run("Kafka could not format its storage", formatting)

    def start(self) -> None:
        with self._log.open("a") as log:
            self._jvm = subprocess.Popen(self._command, stdout=log, stderr=log)

    def await_port(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self._jvm and self._jvm.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return
            time.sleep(0.2)
        raise KafkaUnavailableError(f"Kafka did not start:\n{self._log.read_text()[-10_000:]}")

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self._jvm:
            self._jvm.send_signal(how)
            self._jvm.wait()


@contextmanager
def local_kafka(port: int = 0, options: Sequence[str] = FULL_SPEED) -> Iterator[str]:
    """Run one empty broker in KRaft mode, and yield its address."""
    with local_cluster([port], options=options) as (node,):
        yield node.address


@contextmanager
def local_cluster(
    ports: Sequence[int], overrides: Mapping[str, object] = {}, options: Sequence[str] = FRUGAL
) -> Iterator[list[Node]]:
    """Run a broker on each port. A node's id is its index, and each node holds every topic."""
    ports = [free_port(port) for port in ports]
    controllers = [f"127.0.0.1:{free_port()}" for _ in ports]
    with tempfile.TemporaryDirectory(prefix="ringfence-kafka-") as folder, ExitStack() as running:
        nodes = []
        for n, port in enumerate(ports):
            properties = {**_properties(n, port, controllers), **overrides}
            properties["listeners"] = f"{properties['listeners']},CONTROLLER://{controllers[n]}"
            nodes.append(Node(Path(folder, f"{n}"), port, properties, options))
        for node in nodes:
            running.callback(node.stop)
            node.start()
        for node in nodes:
            node.await_port()
        yield nodes


def _properties(node: int, port: int, controllers: Sequence[str]) -> dict[str, object]:
    replicas = len(controllers)
    majority = replicas // 2 + 1
    return {
        "node.id": node,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in enumerate(controllers)),
        "num.partitions": 4,
        "default.replication.factor": replicas,
        "min.insync.replicas": majority,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 2**23,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": majority,
    }


def free_port(port: int = 0) -> int:
    """Check that a port is free. Port 0 stands for any free one."""
    try:
        with socket.create_server(("127.0.0.1", port)) as server:
            return int(server.getsockname()[1])
    except OSError as error:
        raise KafkaUnavailableError(f"port {port} is taken") from error


def _run(failure: str, command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise KafkaUnavailableError(f"{failure}:\n{done.stdout}{done.stderr}")
