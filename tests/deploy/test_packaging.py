"""Installs into new environments, away from the checkout.

Nothing is downloaded. Each environment gets links to the installed packages that Ringfence
declares and to no others, so an undeclared import fails here.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from ringfence.demo.game import FEATURES
from tests.deploy.support import ROOT, free_ports, output_of
from tests.harness import events, until

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
PIP = sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"
OFFLINE = "--no-index", "--no-build-isolation"


def link(requirements, folder):
    """Those packages, and all that they need."""
    declared, seen = map(Requirement, requirements), set()
    pending = [need for need in declared if not need.marker or need.marker.evaluate()]
    while pending:
        if (wanted := pending.pop()) in seen:
            continue
        seen.add(wanted)
        package = distribution(wanted.name)
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(package.locate_file(name))
        for need in map(Requirement, package.requires or []):
            extras = ["", *wanted.extras]
            if not need.marker or any(need.marker.evaluate({"extra": each}) for each in extras):
                pending.append(need)


def install(url, folder, extra=None):
    """Returns the new environment's command."""
    venv.create(folder / "env", symlinks=True)
    needs = PROJECT["dependencies"] + (PROJECT["optional-dependencies"][extra] if extra else [])
    link(needs, Path(sysconfig.get_path("purelib", "venv", {"base": folder / "env"})))
    (folder / "builder").mkdir()
    link(PYPROJECT["build-system"]["requires"], folder / "builder")
    target = f"ringfence[{extra or ''}] @ {url}"
    command = *PIP, "--python", folder / "env/bin/python", "install", *OFFLINE, target
    output_of(*command, env=os.environ | {"PYTHONPATH": str(folder / "builder")})
    return folder / "env/bin/ringfence"


@pytest.fixture(scope="module")
def repository(program, tmp_path_factory):
    """The working tree, as a clone would have it once it is committed."""
    git, folder = program("git"), tmp_path_factory.mktemp("repository")
    names = output_of(git, "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0")
    for name in (name for name in names if (ROOT / name).is_file()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for step in ["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]:
        output_of(git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from only what .dockerignore lets into an image."""
    context = tmp_path_factory.mktemp("context")
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            source = repository / line[1:]
            (shutil.copytree if source.is_dir() else shutil.copy)(source, context / line[1:])
    output_of(*PIP, "wheel", *OFFLINE, "--no-deps", context, cwd=context)
    [built] = context.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def base(wheel, tmp_path_factory):
    return install(wheel.as_uri(), tmp_path_factory.mktemp("base"))


def test_the_wheel_holds_every_typed_package_and_the_demos_data(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    packages = {name.split("/")[0] for name in names if ".dist-info/" not in name}
    assert packages == {
        "ringfence",
        "ringfence_cases",
        "ringfence_console",
        "ringfence_core",
        "ringfence_schemas",
        "ringfence_trainer",
        "ringfence_worker",
    }
    assert {"ringfence/demo/ones.npz", *(f"{each}/py.typed" for each in packages)} <= set(names)


def test_a_new_install_from_git_runs_the_demo(repository, tmp_path):
    command = install(f"git+file://localhost{repository}", tmp_path, "fast")
    assert output_of(command, "--version") == f"ringfence {PROJECT['version']}\n"
    assert "of the 50 gold farmers" in output_of(command, "demo")


def test_the_base_install_trains_and_serves_with_kafka_python(base, one_stream, players, bots):
    stream, flags = one_stream, one_stream.flags(kafka_client="auto")
    stream.publish(events(players))
    log = Path("worker.log")
    with log.open("w") as err, subprocess.Popen([base, "worker", *flags], stderr=err) as worker:
        try:
            output_of(base, "train", *flags)
            stream.publish(events(bots, "bot"))
            until(lambda: len(stream.results()) == len(players) + len(bots))
        finally:
            worker.terminate()
    assert worker.returncode == 0 and '"client": "kafka-python"' in log.read_text()
    assert any(alert.id.startswith("bot") for alert in stream.alerts())


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["demo"], "fast"),
        (["console"], "console"),
        (["models", "--store=s3://models"], "s3"),
        (["evaluate", "labelled.csv", "--baselines"], "baselines"),
    ],
)
def test_a_missing_extra_is_named(base, detector, players, bots, arguments, extra):
    detector.save("models")
    rows = np.c_[np.r_[players, bots], np.r_[[0] * len(players), [1] * len(bots)]]
    np.savetxt("labelled.csv", rows, "%g", ",", header=",".join([*FEATURES, "label"]), comments="")
    # Should the extra be there after all, the store is still nobody's.
    nowhere = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_ports(1)[0]}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    done = subprocess.run([base, *arguments], capture_output=True, text=True, env=nowhere)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "pip install" in done.stderr and f"[{extra}]" in done.stderr
    assert extra in PROJECT["optional-dependencies"]
