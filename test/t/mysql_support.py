"""A throwaway MariaDB on loopback. With INCQL_MYSQLD set to a mysqld, it is that MySQL instead."""

import os
import shutil
import socket
import subprocess

from support import scratch_directory, server_user, wait_until

MYSQLD = os.environ.get("INCQL_MYSQLD")
SMALL = ("--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=0",
         "--innodb-doublewrite=0", "--max-allowed-packet=64M")


def daemon():
    return MYSQLD or shutil.which("mariadbd", path="/usr/sbin:/usr/bin")


class Mysql:
    """The user "checker", with the password "secret", may read all that create() makes."""

    def __init__(self, *settings):
        self.directory = scratch_directory()
        self.socket = self.directory / "socket"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.options = ["--no-defaults", f"--datadir={self.directory}/data",
                        f"--tmpdir={self.directory}", *SMALL]
        if MYSQLD:
            self.options += ["--skip-log-bin", "--mysqlx=OFF", "--secure-file-priv=NULL"]
            set_up = [MYSQLD, *self.options, "--initialize-insecure"]
        else:
            self.options += ["--innodb-log-file-size=16M"]
            set_up = ["mariadb-install-db", *self.options, "--skip-test-db",
                      "--auth-root-authentication-method=normal"]
        subprocess.run(set_up, check=True, capture_output=True, **self.as_server())
        self.options += settings
        self.start()
        self.run("CREATE USER checker@'%' IDENTIFIED BY 'secret'")

    @staticmethod
    def as_server():
        return {"env": {**os.environ, "LD_PRELOAD": ""}, **server_user()}

    def start(self):
        self.process = subprocess.Popen(
            [daemon(), *self.options, f"--socket={self.socket}", f"--port={self.port}",
             "--bind-address=127.0.0.1", "--skip-name-resolve"],
            stderr=subprocess.DEVNULL, **self.as_server())
        wait_until(self.socket.exists, "MySQL")

    def client(self, *arguments):
        return ["mariadb", "--no-defaults", f"--socket={self.socket}", "-uroot", "--batch",
                "--skip-column-names", "--default-character-set=utf8mb4", *arguments]

    def run(self, sql, database=None):
        """The rows, as lists of text."""
        done = subprocess.run(self.client(*filter(None, [database])), input=sql.encode(),
                              capture_output=True, env={**os.environ, "LD_PRELOAD": ""})
        assert done.returncode == 0, done.stderr.decode()
        return [line.split("\t") for line in done.stdout.decode().splitlines()]

    def create(self, database, sql):
        """Replaces the database. Its statements run under no sql_mode, as old schemas were made."""
        self.run(f"""DROP DATABASE IF EXISTS {database};
                     CREATE DATABASE {database} CHARACTER SET utf8mb4; USE {database};
                     GRANT SELECT ON {database}.* TO checker@'%';
                     SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'; {sql}""")

    def sessions(self):
        """What each connection of checker is doing."""
        return self.run("SELECT id, state, info FROM information_schema.processlist"
                        " WHERE user = 'checker'")

    def destroy(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.directory)


def numbers(count):
    """A FROM item with the column n, from 1 to count. It is the same in MySQL and MariaDB."""
    digit = "(" + " UNION ALL ".join(f"SELECT {n} AS d" for n in range(10)) + ")"
    places = range(len(str(count - 1)))
    return (f"(SELECT * FROM (SELECT 1 + {' + '.join(f'{10 ** p} * t{p}.d' for p in places)} AS n"
            f" FROM {', '.join(f'{digit} t{p}' for p in places)}) a WHERE n <= {count}) numbers")


def require_mysql_fdw(db):
    import pytest

    if not db.run("SELECT 1 FROM pg_available_extensions WHERE name = 'mysql_fdw'"):
        pytest.skip("mysql_fdw is absent for this server")
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("AddressSanitizer ends a process that uses RTLD_DEEPBIND, as mysql_fdw does")
