"""docker-compose.yml without Docker: each service's command and variables, as a process."""

import json
import math
import re
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from deploy.local_kafka import FRUGAL, KafkaUnavailableError, Node, jars
from ringfence_core.kafka import Connection, connect
from ringfence_core.kafka.reading import read_topic
from ringfence_core.settings import Settings
from ringfence_schemas import decode_alert
from ringfence_worker.monitoring.metrics import Metrics
from tests.deploy.support import ROOT, container, free_ports, image_environment, output_of
from tests.harness import until

MONITORING = ROOT / "deploy/monitoring"
RULES = yaml.safe_load((MONITORING / "rules.yml").read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def services(program):
    command = program("docker-compose"), "--profile=*", "config", "--format=json"
    return json.loads(output_of(*command, cwd=ROOT))["services"]


@pytest.fixture(scope="module")
def demo(services, postgres, tmp_path_factory):
    """`docker compose --profile demo up`."""
    try:
        jars()
    except KafkaUnavailableError as error:
        pytest.skip(f"needs real Apache Kafka, and {error}")
    folder = tmp_path_factory.mktemp("compose")
    ports = dict(zip(["9092", "19092", "9093"], free_ports(3), strict=True))

    database = postgres.new_database()

    def environment(service):
        def on_loopback(address):
            return f"127.0.0.1:{ports[address[1]]}"

        variables = services[service]["environment"].items()
        own = {k: re.sub(r"[\w.]*:(\d{4,})", on_loopback, str(value)) for k, value in variables}
        return own if service == "kafka" else own | {"RINGFENCE_DATABASE_URL": database}

    # As Kafka's image turns its variables into properties.
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): value
        for name, value in environment("kafka").items()
    }
    kafka = Node(
        folder / "kafka", ports["9092"], properties | {"log.dirs": folder / "data"}, FRUGAL
    )
    with ExitStack() as stack:
        kafka.start()
        stack.callback(kafka.stop)
        kafka.await_port()
        stack.enter_context(pytest.MonkeyPatch.context()).chdir(folder)
        running = {
            name: stack.enter_context(container(each["command"], environment(name), folder))
            for name, each in services.items()
            if "build" in each and each.get("profiles", ["demo"]) == ["demo"]
        }
        until(lambda: running["worker"].metric("alerts_total"), 180)
        yield SimpleNamespace(client=connect(Connection(kafka.address)), **running)


@pytest.fixture(scope="module")
def query(program, demo, tmp_path_factory):
    """Asks a Prometheus that runs the shipped configuration, pointed at the demo."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_ports(1)[0]}"
    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    [job] = config["scrape_configs"]
    del job["dns_sd_configs"]
    targets = [each.url.removeprefix("http://") for each in (demo.worker, demo.console)]
    job["static_configs"] = [{"targets": targets}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))

    def ask(expression):
        with urlopen(f"http://{address}/api/v1/query?{urlencode({'query': expression})}") as reply:
            return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]

    def ask_again(expression):
        """A scrape may fall in the instant when the worker is rewriting a labelled gauge."""
        return ask(expression) or time.sleep(3) or ask(expression)

    def sees_traffic():
        with suppress(OSError):
            return ask("rate(ringfence_events_total[1m]) > 0 and on () ringfence_lag_records")

    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
    command = [program("prometheus"), *flags, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder) as server:
        try:
            until(sees_traffic)
            yield ask_again
        finally:
            server.kill()


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


def test_mounts_exist_and_workers_share_the_trainers_store(services):
    mounts = [mount for service in services.values() for mount in service["volumes"]]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    for name in "worker", "worker-gpu", "trainer", "console":
        volumes = [(each["source"], each["target"]) for each in services[name]["volumes"]]
        assert volumes == [("models", image_environment()["RINGFENCE_STORE"])]


def test_the_gpu_worker_is_the_worker_on_cuda(services):
    cpu, gpu = services["worker"], services["worker-gpu"]
    assert gpu["command"] == cpu["command"]
    assert gpu["environment"] == cpu["environment"] | {"RINGFENCE_DEVICE": "cuda"}
    assert gpu["build"]["args"]["TORCH_BACKEND"].startswith("cu")


def test_the_demo_profile_gets_to_a_bots_alert_unaided(demo):
    def culprits():
        chunks = read_topic(demo.client, "anomalies", 0)
        entities = (decode_alert(record.value).entity for chunk in chunks for record in chunk)
        return [entity for entity in entities if not entity.startswith("player-")]

    until(culprits, 120)
    assert demo.client.topics() >= set(Settings().topics)
    assert demo.trainer.poll() is demo.traffic.poll() is None


def test_the_console_ranks_the_demos_players_on_postgres(services, demo):
    server = services["postgres"]["environment"]
    login = f"{server['POSTGRES_USER']}:{server['POSTGRES_PASSWORD']}@postgres/"
    assert login in services["console"]["environment"]["RINGFENCE_DATABASE_URL"]
    assert [port["target"] for port in services["console"]["ports"]] == [Settings().console_port]
    until(lambda: demo.console.metric("cases_entities") > 4000, 120)
    assert "/?token=" in demo.console.output and demo.console.get("/readyz")[0] == 200


def test_the_health_check_passes(services, demo):
    _, _, *arguments = services["worker"]["healthcheck"]["test"]
    address = f"http://127.0.0.1:{Settings().metrics_port}"
    assert address in arguments[-1]
    output_of(sys.executable, *(each.replace(address, demo.worker.url) for each in arguments))


def test_every_dashboard_query_has_an_answer(query):
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    [streams] = [each["query"] for each in dashboard["templating"]["list"] if each["name"] == "job"]
    assert query(re.fullmatch(r"label_values\((\w+), job\)", streams)[1])
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        expression = target["expr"].replace("$job", "ringfence").replace("$__rate_interval", "1m")
        values = query(expression)
        assert values and all(map(math.isfinite, values)), expression


def test_the_rules_name_only_metrics_that_exist(query):
    names = {name for rule in RULES for name in re.findall(r"ringfence_\w+", rule["expr"])}
    assert [name for name in names if not query(name)] == []


def test_every_rule_passes_its_unit_test(program):
    cases = MONITORING / "rules.test.yml"
    assert set(re.findall(r"alertname: (\w+)", cases.read_text())) == {r["alert"] for r in RULES}
    output_of(program("promtool"), "test", "rules", cases)
    output_of(program("promtool"), "check", "config", MONITORING / "prometheus.yml")


def test_the_manual_lists_every_rule_and_metric():
    manual = (ROOT / "docs/operations.md").read_text()
    metrics = [family.name.removeprefix("ringfence_") for family in Metrics().registry.collect()]
    names = [rule["alert"] for rule in RULES] + [m for m in metrics if not m.startswith("process")]
    assert [name for name in names if f"`{name}" not in manual] == []
