"""One worker and the launcher under a steady load of every task, and the memory that they hold."""

import itertools
import pathlib
import re
import sys
import time

from histories import call
from support import Cluster, wait_until

TICK_SECONDS = 0.1
TICKS_PER_CYCLE = 20
PERIODS = 10
EARLY, LATE = slice(2, 6), slice(6, 10)

# Cached plans come and go by up to 60 kB. In ten minutes this still catches 32 bytes a round.
ALLOWED_GROWTH_KB = {"allocated": 64, "resident": 512}

SET_UP = """
    CREATE EXTENSION pg_incql_evidence;
    CREATE TABLE source AS SELECT n AS id, n % 4 AS day FROM generate_series(1, 200) n;
    CREATE TABLE target AS TABLE source;
    ALTER TABLE incql_internal.stored_scopes ADD CONSTRAINT fails CHECK (scope <> 'erring/a')"""
RETRY_NOW = "UPDATE incql_internal.worker_errors SET retry_at = now() WHERE failures > 0"
REPORT = """
    INSERT INTO incql.intake (run, scope, lifecycle, outcome, assurance)
    SELECT %s, format('stream/%%s/%%s', n %% 3, n + %s), 'complete',
           CASE n WHEN 1 THEN 'failed' ELSE 'passed' END, 'verified'
    FROM generate_series(1, 10) n"""


def load(db, visited):
    """Yields after each tick. Each cycle has new revisions, so the work of a round stays alike."""
    for cycle in itertools.count():
        for name in "stream", "erring":
            call(db, "declare_assertion", name, subjects=[f"table{cycle}"])
        run = call(db, "start_run", "stream", f"s{cycle}", f"t{cycle}")
        call(db, "observe", call(db, "start_run", "erring"), "erring/a", "complete", "passed",
             "attested")
        db.run(RETRY_NOW)
        if cycle % 3 == 0:
            call(db, "submit", f"submitted{cycle}", "source", "target", ["id"], ["day"])
            # That database's worker has left by now, so the launcher starts another.
            call(visited, "start_run", "seldom")
        for tick in range(TICKS_PER_CYCLE):
            db.run(REPORT, run, tick)
            if tick == 0:
                db.run("""SELECT incql.waive('stream/1/1', 'known', 'T-1',
                                             expires_at => clock_timestamp() + '1s')""")
            yield
        call(db, "finish_run", run, True)


class Watched:
    """The least that a process held in each period, which leaves out a round's working memory."""

    def __init__(self, db, name, condition):
        self.name = name
        self.pid = wait_until(
            lambda: db.column(f"SELECT pid FROM pg_stat_activity WHERE {condition}"), name)[0]
        self.least = {measure: {} for measure in ALLOWED_GROWTH_KB}

    def note(self, measure, period, kilobytes):
        self.least[measure][period] = min(kilobytes, self.least[measure].get(period, kilobytes))

    def sample(self, db, period):
        if not db.value("SELECT pg_log_backend_memory_contexts(%s)", self.pid):
            sys.exit(f"The {self.name} has ended, so its memory says nothing.")
        status = pathlib.Path(f"/proc/{self.pid}/status").read_text()
        self.note("resident", period, int(re.search(r"RssAnon:\s*(\d+)", status)[1]))

    def read_log(self, log, began, period_seconds):
        totals = re.findall(rf"^([\d.]+) {self.pid} LOG: +Grand total: .* (\d+) used$", log, re.M)
        for logged_at, used in totals:
            period = min(int((float(logged_at) - began) / period_seconds), PERIODS - 1)
            self.note("allocated", period, int(used) // 1024)

    def report(self):
        """Prints each series, and returns whether all are flat."""
        is_flat = True
        for measure, allowed in ALLOWED_GROWTH_KB.items():
            series = [self.least[measure][period] for period in range(PERIODS)]
            growth = min(series[LATE]) - min(series[EARLY])
            is_flat &= growth <= allowed
            print(f"{self.name:9}{measure:10}", *(f"{kilobytes:5}" for kilobytes in series),
                  f" {growth:+} kB, {'flat' if growth <= allowed else 'GROWING'}")
        return is_flat


def soak(cluster, seconds):
    db = cluster.connect()
    db.run("CREATE DATABASE visited")
    visited = cluster.connect("visited")
    visited.run("CREATE EXTENSION pg_incql_evidence; SELECT incql.declare_assertion('seldom')")
    db.run(SET_UP)
    ticks = load(db, visited)
    next(ticks)
    watched = [Watched(db, "worker", "backend_type = 'incql worker' AND datname = 'postgres'"),
               Watched(db, "launcher", "backend_type = 'incql launcher'")]

    began = time.time()
    for tick, _ in enumerate(ticks):
        time.sleep(TICK_SECONDS)
        period = int((time.time() - began) / seconds * PERIODS)
        if period >= PERIODS:
            break
        if tick % 7 == 0:
            for process in watched:
                process.sample(db, period)

    # A worker that did nothing would be flat too.
    db.run("ALTER TABLE incql_internal.stored_scopes DROP CONSTRAINT fails")
    db.run(RETRY_NOW)
    call(db, "start_run", "stream")
    wait_until(lambda: db.value("SELECT backlog = 0 FROM incql.worker_status"), "the backlog", 120)
    wait_until(lambda: not db.run("SELECT 1 FROM incql.run_progress"), "the runs")
    wait_until(lambda: not db.run("SELECT 1 FROM incql.audit(include_unsealed => true)"), "sealing")
    assert db.run("SELECT * FROM incql.check_stored_state()") == []
    log = cluster.log_text()
    errors = log.count("failed at projection of erring")
    assert errors > 0 and call(db, "passes", "submitted0")

    print(f"{seconds} s: {db.value('SELECT count(*) FROM incql.observations')} observations,",
          f"{db.value('SELECT count(*) FROM incql.runs')} runs, {errors} planted errors.",
          f"The least kB in each of {PERIODS} periods, and the growth after warming up:")
    for process in watched:
        process.read_log(log, began, seconds / PERIODS)
    return all([process.report() for process in watched])


if __name__ == "__main__":
    server = Cluster("shared_preload_libraries = 'pg_incql_evidence'", "log_line_prefix = '%n %p '")
    server.start()
    try:
        sys.exit(0 if soak(server, int(sys.argv[1])) else 1)
    finally:
        server.destroy()
