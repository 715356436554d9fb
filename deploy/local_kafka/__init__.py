"""Real Apache Kafka on loopback, run from its Maven jars. Needs Java 17 and Maven."""

import hashlib
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
CLUSTER_ID = "cmluZ2ZlbmNlLWxvY2FsIQ"
START_SECONDS = 90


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
        partial = folder.with_suffix(".partial")
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
        _run("Maven could not fetch Kafka", ["mvn", "-q", "-B", "-f", str(POM), *goal])
        partial.rename(folder)
    return folder


def java(main_class: str, *arguments: str) -> list[str]:
    """The command that runs one of Kafka's programs."""
    options = ["-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return ["java", *options, "-cp", f"{jars()}/*", main_class, *arguments]


@contextmanager
def local_kafka(port: int = 0, overrides: Mapping[str, object] = {}) -> Iterator[str]:
    """Run one empty broker in KRaft mode, and yield its address."""
    port = _claim(port)
    with tempfile.TemporaryDirectory(prefix="ringfence-kafka-") as folder:
        config, log = Path(folder, "server.properties"), Path(folder, "broker.log")
        properties = {**_properties(port, Path(folder, "data")), **overrides}
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        storage_tool = java(
            "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", f"{config}"
        )
        _run("Kafka could not format its storage", storage_tool)
        with (
            log.open("w") as output,
            subprocess.Popen(java("kafka.Kafka", f"{config}"), stdout=output, stderr=output) as jvm,
        ):
            try:
                _await_port(port, jvm, log)
                yield f"127.0.0.1:{port}"
            finally:
                jvm.kill()


def _properties(port: int, data: Path) -> dict[str, object]:
    controller = f"127.0.0.1:{_claim(0)}"
    return {
        "node.id": 1,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "log.dirs": data,
        "num.partitions": 4,
        "group.initial.rebalance.delay.ms": 0,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
    }


def _claim(port: int) -> int:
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


def _await_port(port: int, jvm: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while jvm.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise KafkaUnavailableError(f"Kafka did not start:\n{log.read_text()}")
