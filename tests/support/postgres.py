"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

_MEMORY = Path("/dev/shm")
HOW_TO_GET = (
    "PostgreSQL is not installed: `apt-get install postgresql` or `brew install postgresql`"
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def programs_folder():
    # Debian keeps the server's programs off the PATH.
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).resolve().parent


class Postgres:
    """Starts when it is created. `remove`, or the end of a `with` block, stops and deletes it."""

    def __init__(self, fsync=False, standby_of=None):
        self.port = free_port()
        self.fsync = fsync
        in_memory = not fsync and _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > 2**31
        self.folder = Path(
            tempfile.mkdtemp("", "slotwise-postgres-", _MEMORY if in_memory else None)
        )
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        if standby_of:
            source = standby_of.url("postgres")
            self._run("pg_basebackup", "-d", source, "-R", "-c", "fast", "--no-sync")
        else:
            self._run("initdb", "-U", "slotwise", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def start(self):
        settings = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if self.fsync else 'off'}"
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", settings)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def promote(self):
        self._run("pg_ctl", "promote", "-w")

    def remove(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def new_database(self, template="template1", encoding=None):
        name = f"test_{uuid.uuid4().hex}"
        how = f"template0 ENCODING '{encoding}' LOCALE 'C'" if encoding else template
        # Version 15 made a slower way the default, and added the option to choose.
        version = int((self.folder / "data" / "PG_VERSION").read_text())
        strategy = "STRATEGY FILE_COPY" if version >= 15 else ""
        self.execute(f"CREATE DATABASE {name} TEMPLATE {how} {strategy}")
        return self.url(name)

    def new_role(self):
        """Create a role that may only connect, and return its name."""
        self.execute(f"CREATE ROLE {(name := f'role_{uuid.uuid4().hex}')} LOGIN")
        return name

    def drop_database(self, name):
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def url(self, name):
        return f"postgresql://slotwise@127.0.0.1:{self.port}/{name}"

    def execute(self, statement, url=None):
        """Run a statement as the superuser, and return its rows if it has any."""
        with psycopg.connect(url or self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        subprocess.run(
            [programs_folder() / program, "-D", self.folder / "data", *arguments],
            user=self.user,
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )
