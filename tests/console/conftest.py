import os
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.console.support import Site, fill
from tests.harness import Stream, until

NODE_MODULES = Path.home() / ".cache/ringfence/tools/node_modules"


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory, detector):
    """A console with a ranked queue and a worker's alerts, shared by the tests of one file."""
    with Stream(broker, tmp_path_factory.mktemp("site"), "confluent") as stream:
        count = fill(stream, detector, np.random.default_rng(0))
        with Site(stream) as site:
            stream.work(count)
            until(lambda: site.ranked().get("/api/account", entity="cheat")["alerts"])
            yield site


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=arguments)


@pytest.fixture(scope="session")
def node_module():
    """Finds a package from npm. Without it a test is skipped, or fails under CI=true."""

    def find(path):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        found = NODE_MODULES / path
        return found if found.exists() else give_up(f"{path} is missing: .ci/run installs it")

    return find
