"""verify_database() against a bare binary COPY of the source: time, bytes and memory."""

import socket
import subprocess
import threading

from harness import (SETTINGS, best_times, figure, heading, peak_private_megabytes, ratio, scaled,
                     server)
from source_servers import link, new_source, source_server, verify_database
from support import scratch_directory

CHANGED = 100
TABLE = """
    CREATE TABLE {name} AS
    SELECT n::bigint AS id, (n::bigint * 7919 % 100003)::int AS customer,
           date '2026-01-01' + n % 365 AS day,
           timestamptz '2026-01-01Z' + n * interval '1 s' AS placed_at,
           (n % 100000 / 100.0)::numeric(12, 2) AS amount, n % 3 = 0 AS is_paid,
           md5(n::text)::uuid AS token, 'order ' || md5((-n)::text) AS note
    FROM generate_series(1, {rows}) n;
    ALTER TABLE {name} ADD PRIMARY KEY (id)"""


class Meter:
    """Passes a server's socket on, and counts the bytes in both directions."""

    def __init__(self, cluster):
        self.bytes = 0
        self.cluster = cluster
        self.directory = scratch_directory()
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(f"{self.directory}/.s.PGSQL.5432")
        (self.directory / ".s.PGSQL.5432").chmod(0o777)
        self.listener.listen()
        self.lock = threading.Lock()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near = self.listener.accept()[0]
            far = socket.socket(socket.AF_UNIX)
            far.connect(f"{self.cluster.directory}/.s.PGSQL.5432")
            for pair in (near, far), (far, near):
                threading.Thread(target=self.relay, args=pair, daemon=True).start()

    def relay(self, source, target):
        while data := source.recv(1 << 20):
            with self.lock:
                self.bytes += len(data)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)

    def during(self, action):
        before = self.bytes
        action()
        return self.bytes - before


def bare_copy(cluster, host, dbname):
    subprocess.run([cluster.bindir / "psql", "-Xq", "-h", host, "-p", "5432", "-U", "postgres",
                    dbname, "-c", "COPY orders TO STDOUT (FORMAT binary)"],
                   stdout=subprocess.DEVNULL, check=True)


def check(db, place, table="orders", source="old", target=None):
    verify_database(db, {"hash_at": place, "include": [f"public.{table}"]}, source, target)
    assert db.value("""SELECT sum((details -> 'changed')::int) FROM incql.observations
                       WHERE run_id = (SELECT max(id) FROM incql.runs)""") == CHANGED


def check_foreign_table(db):
    root = db.row("SELECT * FROM incql.verify('f', 'ops.orders', 'orders', '{id}')")
    assert root.outcome in ("mixed", "failed")


def main():
    rows = scaled(5_000_000)
    with server("shared_buffers = '2GB'") as (here, db), \
            source_server(*SETTINGS, "shared_buffers = '2GB'") as there, new_source(there) as old:
        for name, size in ("orders", rows), ("tenth", rows // 10):
            for side in old, db:
                side.run(TABLE.format(name=name, rows=size))
            db.run(f"UPDATE {name} SET amount = amount + 1 WHERE id % {size // CHANGED} = 1")
            for side in old, db:
                side.run(f"VACUUM (FREEZE, ANALYZE) {name}")
        link(db, "old", old)
        db.run("CREATE SCHEMA ops; IMPORT FOREIGN SCHEMA public FROM SERVER old INTO ops")

        heading(f"A source without the extension: {rows:,} rows, {CHANGED} of them changed")
        copy, streamed, foreign, hashed = best_times(
            lambda: bare_copy(there, there.directory, old.dbname), lambda: check(db, "here"),
            lambda: check_foreign_table(db), lambda: check(db, "source"))
        figure("a bare binary COPY of the source", copy)
        ratio("hash_at: here, to that", streamed / copy, at_most=2)
        ratio("a foreign table, to that", foreign / copy)
        ratio("hash_at: source, to that", hashed / copy)

        meters = {"metered_old": Meter(there), "metered_new": Meter(here)}
        link(db, "metered_old", old)
        link(db, "metered_new", db, user="postgres")
        for name, meter in meters.items():
            db.run(f"ALTER SERVER {name} OPTIONS (SET host '{meter.directory}')")
        source, target = meters.values()
        copied = source.during(lambda: bare_copy(there, source.directory, old.dbname))
        figure("the bytes of that COPY", copied / 1e6, "MB")
        ratio("hash_at: source, in hundredths of those",
              100 * source.during(lambda: check(db, "source", source="metered_old")) / copied,
              at_most=1)
        ratio("the same from the target, when it is remote too",
              100 * target.during(lambda: check(db, "source", target="metered_new")) / copied,
              at_most=1)

        for place in "here", "source":
            peaks = []
            for table in "tenth", "orders":
                with db.another() as fresh:
                    peaks.append(peak_private_megabytes(fresh, lambda: check(fresh, place, table)))
            figure(f"peak memory under hash_at: {place}", peaks[1], "MB")
            ratio("to that for a tenth of the rows", peaks[1] / peaks[0], at_most=1.5)


if __name__ == "__main__":
    main()
