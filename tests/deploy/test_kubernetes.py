"""The manifests without a cluster: built by kustomize, their containers run as processes."""

import re
import shutil

import pytest
import yaml

from ringfence_core.settings import Settings
from tests.deploy.support import ROOT, container, output_of
from tests.harness import events, until


@pytest.fixture
def build(program):
    def objects(folder):
        text = output_of(program("kubectl"), "kustomize", ROOT / "deploy/kubernetes" / folder)
        # The console's objects go by "console" and their kind, and the others by their kind.
        return {
            "console " * ("console" in each["metadata"]["name"]) + each["kind"]: each
            for each in yaml.safe_load_all(text)
        }

    return objects


def containers(objects):
    """The worker's and the trainer's."""
    specs = objects["Deployment"]["spec"], objects["CronJob"]["spec"]["jobTemplate"]["spec"]
    return [spec["template"]["spec"]["containers"][0] for spec in specs]


@pytest.mark.parametrize("overlay", ["production", "gpu"])
def test_an_overlays_objects_refer_to_each_other(build, overlay):
    objects = build(f"overlays/{overlay}")
    settings, deployment, gpu = objects["ConfigMap"], objects["Deployment"], overlay == "gpu"
    for each in containers(objects):
        assert each["envFrom"][0]["configMapRef"]["name"] == settings["metadata"]["name"]
        assert each["image"] == ("ringfence:cuda" if gpu else "ringfence:cpu")
        assert ("nvidia.com/gpu" in each["resources"]["limits"]) == gpu
    assert (settings["data"].get("RINGFENCE_DEVICE") == "cuda") == gpu

    scaler, monitor = objects["ScaledObject"]["spec"], objects["PodMonitor"]["spec"]
    assert scaler["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    trigger = scaler["triggers"][0]["metadata"]
    assert {trigger[key] for key in trigger if key.endswith("FromEnv")} <= set(settings["data"])
    assert monitor["selector"] == deployment["spec"]["selector"]
    port = {"name": monitor["podMetricsEndpoints"][0]["port"]}
    assert containers(objects)[0]["ports"] == [port | {"containerPort": Settings().metrics_port}]


def test_the_manuals_overlay_builds(build, tmp_path):
    [overlay] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)
    mine = shutil.copytree(ROOT / "deploy/kubernetes", tmp_path / "kubernetes") / "overlays/mine"
    mine.mkdir()
    (mine / "kustomization.yaml").write_text(overlay)
    objects = build(mine)
    assert objects["ConfigMap"]["data"]["RINGFENCE_STORE"] == "s3://my-bucket/game"
    pod = objects["console Deployment"]["spec"]["template"]
    (console,) = pod["spec"]["containers"]
    images = {each["image"] for each in (console, *containers(objects))}
    assert images == {"registry.example.com/ringfence:0.1.0-cpu"}
    assert console["envFrom"][0]["configMapRef"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    ports = {port["name"]: port["containerPort"] for port in console["ports"]}
    assert ports == {"http": Settings().console_port, "metrics": Settings().metrics_port}
    selectors = (
        objects["console Service"]["spec"]["selector"],
        objects["console PodMonitor"]["spec"]["selector"]["matchLabels"],
    )
    assert all(each.items() <= pod["metadata"]["labels"].items() for each in selectors)
    assert objects["StatefulSet"]["spec"]["serviceName"] == objects["Service"]["metadata"]["name"]


def test_the_worker_is_live_at_once_and_ready_after_the_trainers_job(build, one_stream, players):
    objects, stream = build("base"), one_stream
    worker, trainer = containers(objects)
    own = {f"RINGFENCE_{name.upper()}": str(value) for name, value in stream.values.items()}
    assert set(objects["ConfigMap"]["data"]) <= set(own)

    def job():
        with container(trainer["args"], own, stream.folder) as process:
            return process.wait(180)

    def probe(kind):
        return running.get(worker[f"{kind}Probe"]["httpGet"]["path"])[0]

    with container(worker["args"], own, stream.folder) as running:
        policy = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["podFailurePolicy"]
        assert [job()] == policy["rules"][0]["onExitCodes"]["values"], "no traffic: refused"
        assert (probe("startup"), probe("liveness"), probe("readiness")) == (200, 200, 503)
        stream.publish(events(players))
        assert job() == 0
        until(lambda: probe("readiness") == 200)
        until(lambda: running.metric("events_total") == len(players))
        running.terminate()
        assert running.wait(60) == 0
