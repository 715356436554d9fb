"""A real PostgreSQL server on loopback, in a temporary folder, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

DEBIAN_FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
PASSWORD = "not-in-any-log"


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        self._run("initdb", "--no-sync", "-Uringfence", "-Ascram-sha-256", "--pwfile=password")

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder}"
        self._run("pg_ctl", "start", "--log=log", f"--options={options}")

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        """Create an empty database, and return its URL."""
        name = f"ringfence_{uuid.uuid4().hex}"
        server = f"postgresql://ringfence:{PASSWORD}@127.0.0.1:{self._port}"
        creation = [self._programs / "createdb", f"--maintenance-db={server}/postgres", name]
        subprocess.run(creation, check=True)
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "--pgdata=data"]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def local_postgres(programs):
    """`programs` is the folder that holds `initdb` and `pg_ctl`."""
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(programs, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.crash()
