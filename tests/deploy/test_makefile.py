"""The real Makefile, on a stand-in project whose packages come from indexes in folders."""

import os
import shutil
import socket
import sys
import zipfile
from pathlib import Path

import pytest

from tests.deploy.support import ROOT, output_of

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = """
import pathlib, shutil

def build_editable(folder, *_, **__):
    [wheel] = pathlib.Path("built").glob("*/*.whl")
    shutil.copy(wheel, folder)
    return wheel.name
"""
DEMO = """
from importlib.metadata import distributions

def main():
    print(*(f"{each.name}=={each.version}" for each in distributions()))
"""


def publish(index, name, version, *needs, files=()):
    folder, info = Path(index, name), f"{name}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *needs]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", "\n".join(metadata))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
        for path, text in files:
            wheel.writestr(path.format(info=info), text)
    links = (f'<a href="{each.name}">{each.name}</a>' for each in folder.glob("*.whl"))
    (folder / "index.html").write_text("<!DOCTYPE html>" + "".join(links))


@pytest.fixture
def make(program, tmp_path):
    shutil.copy(ROOT / "Makefile", ".")
    Path("pyproject.toml").write_text(PYPROJECT)
    Path("backend.py").write_text(BACKEND)
    Path("constraints.txt").write_text("torch==1.0\n")
    needs = ["Requires-Dist: torch"]
    for extra, name in ("fast", "client"), ("dev", "linter"):
        needs += f"Provides-Extra: {extra}", f"Requires-Dist: {name}; extra == '{extra}'"
        publish("ordinary", name, "1.0")
    command = "{info}/entry_points.txt", "[console_scripts]\nringfence = demo:main"
    publish("built", "ringfence", "1.0", *needs, files=[("demo.py", DEMO), command])
    publish("ordinary", "cuda", "1.0")
    for version in "1.0", "2.0":
        publish("ordinary", "torch", version, "Requires-Dist: cuda")
        publish("cpu", "torch", f"{version}+cpu", "Requires-Dist: sympy")
    publish("ordinary", "sympy", "1.0")

    def run(target, gpu=False, index=None):
        Path("nvidia-smi").write_text(f"#!/bin/sh\nexit {0 if gpu else 9}\n")
        Path("nvidia-smi").chmod(0o755)
        variables = {
            "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
            "PYTHON": sys.executable,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_INDEX_URL": (tmp_path / "ordinary").as_uri(),
            "TORCH_CPU_INDEX": index or (tmp_path / "cpu").as_uri(),
        }
        return output_of(program("make"), target, env=variables)

    return run


def test_the_demo_installs_little_and_the_full_install_completes_it(make):
    small = set(make("demo").splitlines()[-1].split())
    assert {"torch==1.0+cpu", "sympy==1.0", "client==1.0"} <= small
    assert not {"cuda==1.0", "linter==1.0"} & small
    make("install")
    command, packages = make("demo").splitlines()
    assert command.strip() == ".venv/bin/ringfence demo"
    assert set(packages.split()) == small | {"linter==1.0"}
    make("pins")
    assert 'torch==1.0; python_version < "3.15"\n' in Path("constraints.txt").read_text()


def test_a_machine_with_a_gpu_gets_the_ordinary_torch(make):
    assert {"torch==1.0", "cuda==1.0"} <= set(make("demo", gpu=True).split())


def test_an_index_that_never_answers_is_tried_once_and_quietly(make):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        out = make("demo", index=f"http://{address}/cpu")
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert {"torch==1.0", "cuda==1.0"} <= set(out.split())
    assert address not in out
