"""A store on a real S3-compatible server: SeaweedFS, on loopback."""

import json
import os
import signal
import subprocess
import uuid
from contextlib import ExitStack, suppress

import pytest
import s3fs
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from ringfence_core.store.files import StoreError
from ringfence_core.store.models import ModelStore
from tests.deploy.support import free_ports
from tests.harness import Stream, events, run, until

KEY, SECRET, REGION = "dummy-key", "dummy-secret", "us-east-1"


class Seaweed:
    def __init__(self, program, folder):
        # Ringfence gets only the rights that the manual asks for.
        rights = {"dummy-admin": ["Admin"], KEY: ["Read", "Write", "List"]}
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": may}
            for key, may in rights.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = ["master", "volume", "filer", "s3"]
        flags = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(flags, free_ports(len(flags)), strict=True))
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self.client = Session().create_client(
            "s3",
            REGION,
            endpoint_url=self.url,
            aws_access_key_id="dummy-admin",
            aws_secret_access_key=SECRET,
            config=Config(retries={"total_max_attempts": 1}),
        )
        command = [
            *(program, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
            *("-master.electionTimeout=1s", "-volume.minFreeSpace=50MiB"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *(f"-{flag}={port}" for flag, port in ports.items()),
        ]
        with (folder / "weed.log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def takes_writes(self):
        with suppress(BotoCoreError, ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="models")
            return self.client.put_object(Bucket="models", Key="probe", Body=b"probe")


@pytest.fixture(scope="module")
def server(program, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        # Nothing here may find the developer's own account, or look for one.
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        server = Seaweed(program("weed"), tmp_path_factory.mktemp("seaweed"))
        stack.enter_context(server.process)
        stack.callback(server.process.kill)
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_DEFAULT_REGION", REGION)
        patch.setenv("AWS_ENDPOINT_URL", server.url)
        until(server.takes_writes, 120)
        yield server


@pytest.fixture
def location(server):
    # A client reads the variables once, and fsspec keeps clients.
    s3fs.S3FileSystem.clear_instance_cache()
    return f"s3://models/{uuid.uuid4().hex}"


def test_versions_are_added_rolled_back_and_removed(location, detector, bots):
    store = ModelStore(location)
    assert (store.current(), store.versions()) == (None, [])
    first, second = detector.save(location), detector.save(location)
    assert run("models", "rollback", "--store", location).code == 0
    assert (store.current(), set(store.versions())) == (first, {first, second})
    assert store.load().score(bots).score == pytest.approx(detector.score(bots).score)
    store.remove(second)
    assert "has no version" in run("models", "promote", second, "--store", location).err


def test_a_worker_scores_through_an_outage_and_then_takes_a_new_model(
    server, location, one_stream, detector, bots
):
    stream, first = one_stream, detector.save(location)
    worker = stream.start("worker", store=location)
    until(lambda: worker.logged("worker started"))
    # Frozen, it takes connections and never answers: the worst kind of outage.
    server.process.send_signal(signal.SIGSTOP)
    try:
        stream.publish(events(bots[:1], "early"))
        until(lambda: worker.metric("model_load_failing"))
        stream.publish(events(bots[:1], "late"))
        until(lambda: len(stream.results()) == 2)
        assert worker.get("/readyz")[0] == worker.get("/livez")[0] == 200
    finally:
        server.process.send_signal(signal.SIGCONT)
    until(server.takes_writes)
    second = detector.save(location)
    until(lambda: len(worker.logged("model loaded")) == 2)
    stream.publish(events(bots[:1], "after"))
    until(lambda: len(stream.results()) == 3)
    models = {result.id: result.model for result in stream.results()}
    assert models == {"early-0": first, "late-0": first, "after-0": second}
    assert not worker.metric("model_load_failing")
    assert "timeout" in worker.logged("model not loaded")[0]["cause"]
    assert "Traceback" not in worker.output


def test_two_streams_share_a_cluster_and_a_bucket(location, broker, tmp_path, detector, players):
    # One prefix begins with the other, and the two models differ in width.
    game = Stream(broker, tmp_path, "confluent", store=f"{location}/game")
    chat = Stream(broker, tmp_path, "confluent", store=f"{location}/game-chat")
    game.publish(events(players[:10], "game"))
    chat.publish(events(players[:200, :3], "chat"))
    detector.save(game.settings.store)
    assert chat.run("train").code == 0
    with game.worker() as game_handled, chat.worker() as chat_handled:
        game_handled(10)
        chat_handled(200)
    for stream, name, count in (game, "game", 10), (chat, "chat", 200):
        [version] = ModelStore(stream.settings.store).versions()
        scored = {(result.id, result.model) for result in stream.results()}
        assert scored == {(f"{name}-{n}", version) for n in range(count)}


@pytest.mark.parametrize(
    ("store", "variables", "cause"),
    [
        ("s3://mistyped/game", {}, "bucket does not exist"),
        ("s3://models/game", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "signature"),
        ("s3://models/game", {"AWS_ENDPOINT_URL": "http://127.0.0.1:{unused}"}, "not connect"),
        ("s3://key:hunter2@models/game", {}, "AWS_* variables"),
    ],
)
@pytest.mark.usefixtures("location")
def test_a_failure_is_one_line(monkeypatch, store, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(unused=free_ports(1)[0]))
    outcome = run("models", "--store", store)
    [line] = outcome.err.splitlines()
    assert outcome.code == 1 and cause in line and "hunter2" not in line


def test_a_mistyped_bucket_is_not_taken_for_an_empty_store(server):
    with pytest.raises(StoreError, match="bucket does not exist"):
        ModelStore("s3://mistyped/game").current()
