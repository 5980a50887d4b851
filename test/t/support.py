"""Sessions and throwaway clusters, inside the scratch directory of scripts/server.sh."""

import json
import os
import pathlib
import pwd
import re
import shutil
import subprocess
import tempfile
import time

import psycopg2
import psycopg2.extras

PROJECT = pathlib.Path(__file__).resolve().parents[2]


def shared_file(name):
    """A public test file from ../shared. The test is skipped when it is absent."""
    import pytest

    path = PROJECT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def server_user():
    """Arguments for subprocess. Servers refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}


def scratch_directory():
    """A new directory that the server's user owns, removed with the scratch directory."""
    path = pathlib.Path(tempfile.mkdtemp(dir=os.environ["INCQL_SCRATCH"]))
    if os.geteuid() == 0:
        shutil.chown(path, "nobody")
    return path


class Session:
    """A connection in autocommit mode. With no arguments it goes to the shared server."""

    def __init__(self, **connection):
        self.options = connection
        self.connection = psycopg2.connect(client_encoding="UTF8", **connection)
        self.connection.autocommit = True
        self.dbname = self.connection.info.dbname

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.connection.close()

    def another(self, **overrides):
        return Session(**{**self.options, **overrides})

    def run(self, sql, *arguments):
        """The rows as named tuples, if the statement has any."""
        with self.connection.cursor(cursor_factory=psycopg2.extras.NamedTupleCursor) as cursor:
            cursor.execute(sql, arguments or None)
            return cursor.fetchall() if cursor.description else None

    def row(self, sql, *arguments):
        (only,) = self.run(sql, *arguments)
        return only

    def value(self, sql, *arguments):
        return self.row(sql, *arguments)[0]

    def column(self, sql, *arguments):
        return [row[0] for row in self.run(sql, *arguments)]

    def output_of(self, *command):
        """What a client program prints, run against this database of the shared server."""
        env = {**os.environ, "PGDATABASE": self.dbname, "PGCLIENTENCODING": "UTF8"}
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8",
                              env=env).stdout


class Cluster:
    """A server on a private socket. With standby_of, it streams from that cluster."""

    def __init__(self, *settings, standby_of=None, bindir=None):
        self.bindir = pathlib.Path(bindir or os.environ["INCQL_BINDIR"])
        self.directory = scratch_directory()
        self.data = self.directory / "data"
        self.log = self.directory / "server.log"
        if standby_of:
            self.program("pg_basebackup", "-h", standby_of.directory, "-U", "postgres",
                         "-D", self.data, "-R", "-c", "fast", "--no-sync")
        else:
            self.program("initdb", "-D", self.data, "-U", "postgres", "-A", "trust",
                         "-E", "UTF8", "--no-locale", "--no-sync")
        self.configure("listen_addresses = ''", f"unix_socket_directories = '{self.directory}'",
                       "port = 5432", "fsync = off", "timezone = 'UTC'", *settings)

    def program(self, name, *arguments, check=True):
        command = [self.bindir / name, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **server_user())
        assert not check or done.returncode == 0, done.stdout + done.stderr + self.log_text()
        return done.stdout

    def log_text(self):
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def configure(self, *settings):
        with open(self.data / "postgresql.conf", "a") as file:
            file.writelines(setting + "\n" for setting in settings)

    def start(self):
        self.program("pg_ctl", "start", "-w", "-D", self.data, "-l", self.log)

    def stop(self, mode="fast"):
        self.program("pg_ctl", "stop", "-w", "-m", mode, "-D", self.data)

    def destroy(self):
        self.program("pg_ctl", "stop", "-w", "-m", "immediate", "-D", self.data, check=False)
        shutil.rmtree(self.directory)

    def connect(self, dbname="postgres", user="postgres"):
        return Session(host=str(self.directory), dbname=dbname, user=user)


def release_bindir(version):
    """The programs of a server that has a released version, built from that version's commit."""
    import pytest

    done = subprocess.run([PROJECT / "scripts/stage-release", version], capture_output=True,
                          text=True, env={**os.environ, "LD_PRELOAD": ""})
    if done.returncode == 3:
        pytest.skip(f"the history of this checkout lacks release {version}")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def old_server_bindir():
    """The programs of PostgreSQL 13, from conda-forge unless it is installed."""
    import pytest

    done = subprocess.run([PROJECT / "scripts/stage-old-server"], capture_output=True, text=True,
                          env={**os.environ, "LD_PRELOAD": ""})
    if done.returncode == 3:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def comparable_answers(answers, earlier=None):
    """Lines of released/answers.sql, less what a later version adds, and the rule's version."""
    columns = {answer["from"]: answer["row"].keys() - {"rule_version"}
               for answer in earlier or answers}
    return sorted(re.sub(r"projection_rule_\d+", "projection_rule", json.dumps(
        [answer["from"], {column: answer["row"][column] for column in columns[answer["from"]]}],
        sort_keys=True)) for answer in answers if answer["from"] in columns)
