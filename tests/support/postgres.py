"""A real PostgreSQL server of our own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

PASSWORD = "s3cret-word"


def find_programs():
    """Return the folder of the server's programs, which Debian leaves off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self):
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://platform:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        for path in (self._folder, self._folder / "password") if self._user else ():
            shutil.chown(path, self._user)
        self._run("initdb", "-U", "platform", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off -c timezone=America/Chicago"
        self._run("pg_ctl", "start", "--wait", "--timeout=300", "--log=log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--timeout=300", "--mode=fast")

    def connect(self, **options):
        return psycopg.connect(self.url, **options)

    def write(self, sql):
        with self.connect() as connection:
            connection.execute(sql)

    def _run(self, program, *arguments):
        command = [find_programs() / program, "-D", "data", *arguments]
        environment = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
        subprocess.run(command, user=self._user, cwd=self._folder, env=environment, check=True, capture_output=True)
