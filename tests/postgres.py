"""A real PostgreSQL on loopback, with its files in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from deploy.servers import free_port

PASSWORD = "pg/secret-4711"


def find_programs():
    """Debian keeps the server's programs off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))[::-1], shutil.which("initdb")][0]
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, programs):
        self.programs, self.port = programs, free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="salv-postgres-"))
        # It refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-U", "salv", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-sync")
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.port} -k ''")

    def stop(self):
        """As in a crash: no client is waited for."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        name, server = (
            f"salv_{uuid.uuid4().hex}",
            f"postgresql://salv:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{self.port}",
        )
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *words):
        command = [self.programs / program, "-D", "data", *words]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)
