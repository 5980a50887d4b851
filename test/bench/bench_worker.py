"""Ingest, projection and the worker, at one size and again at ten times that."""

import io
import random
import select
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness import (best_times, figure, heading, peak_private_megabytes, ratio, scaled, seconds,
                     server)
from support import scratch_directory, wait_until

RUNS = 10
SINGLE_ROWS = scaled(20_000)
PROBES = 300
WRITER_SECONDS = 8

SCOPE = "format('big/day=%s/part=%s', n / 1000, n % 1000)"
OUTCOME = "(CASE WHEN (n + {run}) % 100 = 0 THEN 'failed' ELSE 'passed' END)::incql.outcome"
PLAIN_COLUMNS = """run_id, scope, lifecycle, outcome, assurance, covered, total, assertion_id,
    event_time, profile_version, finality, check_name, profile, source_snapshot, target_snapshot,
    origin, basis"""
PLAIN_REST = "1, now(), 1, 'final', 'default', 'exact', 's', 't', 'reported', 'reported'"
INTAKE = "incql.intake (run, scope, lifecycle, outcome, assurance, covered, total)"

# What one would write by hand: the latest row of each scope, and counts for each parent.
BY_HAND = """
    WITH latest AS (
        SELECT DISTINCT ON (scope, check_name) scope, outcome, assurance, covered, total
        FROM incql.observations WHERE assertion_id = 1
        ORDER BY scope, check_name, run_id DESC, id DESC)
    SELECT split_part(scope, '/', 2), outcome, assurance, count(*),
           sum(covered) AS covered, sum(total) AS total
    FROM latest GROUP BY 1, 2, 3"""
PROJECT = "SELECT count(*), max(assurance_summary) FROM incql.project('big')"
ROOT = "SELECT * FROM incql.current_state WHERE assertion = 'big' AND scope = 'big'"


def claim(run):
    return f"{run}, {SCOPE}, 'complete', {OUTCOME.format(run=run)}, 'verified', 10, 10"


def start_run(db):
    return db.value("SELECT incql.start_run('big', 's', 't')")


def set_workers(db, count):
    db.run(f"ALTER SYSTEM SET incql.max_workers = {count}")
    db.run("SELECT pg_reload_conf()")


def catch_up(db):
    wait_until(lambda: db.value("SELECT NOT EXISTS (SELECT FROM incql_internal.queue)"),
               "the worker", 600)


def copy_seconds(db, target, line, run, scopes):
    rows = io.StringIO("".join(f"{run}\tbig/day={n // 1000}/part={n % 1000}\t{line}\n"
                               for n in range(scopes)))
    return seconds(lambda: db.connection.cursor().copy_expert(f"COPY {target} FROM stdin", rows))


def side_by_side(db, *statements):
    """For what is not timed: each statement on a connection of its own."""
    def run(statement):
        with db.another() as session:
            session.run(statement)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, statements))


def loads(run, scopes):
    rows = f"FROM generate_series(0, {scopes - 1}) n"
    return (f"INSERT INTO plain ({PLAIN_COLUMNS}) SELECT {claim(run)}, {PLAIN_REST} {rows}",
            f"INSERT INTO {INTAKE} SELECT {claim(run)} {rows}")


def bulk_ingest(db, scopes):
    """Each run goes into both tables, so that their indexes grow alike. The last two are timed."""
    for _ in range(RUNS - 2):
        side_by_side(db, *loads(start_run(db), scopes))
    plain, guarded = (seconds(lambda: db.run(load)) for load in loads(start_run(db), scopes))
    figure("INSERT ... SELECT into an unguarded table, per row", plain / scopes * 1e6, "us")
    ratio("bulk ingest by INSERT, against the unguarded table", plain / guarded, at_least=0.5)

    run, line = start_run(db), "complete\tpassed\tverified\t10\t10"
    rest = "\t1\t2026-01-01\t1\tfinal\tdefault\texact\ts\tt\treported\treported"
    ratio("bulk ingest by COPY, against the unguarded table",
          copy_seconds(db, f"plain ({PLAIN_COLUMNS})", line + rest, run, scopes)
          / copy_seconds(db, INTAKE, line, run, scopes), at_least=0.5)


def pgbench(cluster, statement, scopes, *options):
    script = scratch_directory() / "script.sql"
    script.write_text(f"\\set n random(0, {scopes - 1})\n{statement};\n")
    return subprocess.Popen(["pgbench", "-n", "-M", "prepared", "-h", cluster.directory, "-U",
                             "postgres", "-f", script, *options, "postgres"],
                            stdout=subprocess.DEVNULL)


def finish(process):
    assert process.wait() == 0


def one_claim(run):
    return claim(run).replace("n /", ":n::int /").replace("n %", ":n::int %").replace(
        "(n +", "(:n::int +")


def observe_statement(run):
    return f"SELECT incql.observe({one_claim(run).replace('10, 10', 'covered=>10, total=>10')})"


def single_ingest(cluster, db, scopes):
    run = start_run(db)
    plain, guarded = best_times(*(
        lambda statement=statement: finish(pgbench(cluster, statement, scopes, f"-t{SINGLE_ROWS}"))
        for statement in (f"INSERT INTO plain ({PLAIN_COLUMNS}) VALUES ({one_claim(run)},"
                          f" {PLAIN_REST}) RETURNING id", observe_statement(run))), rounds=1)
    figure("one INSERT per transaction, unguarded", plain / SINGLE_ROWS * 1e6, "us")
    ratio("observe(), against that", plain / guarded, at_least=0.3)


def reading(cluster, db, rounds):
    serial = f"SET LOCAL max_parallel_workers_per_gather = 0; {BY_HAND}"
    by_hand, one_core, project = best_times(
        lambda: db.run(BY_HAND), lambda: db.run(serial), lambda: db.run(PROJECT), rounds=rounds)
    figure("DISTINCT ON and GROUP BY", by_hand)
    figure("project(), which uses one core", project)
    ratio("project(), against DISTINCT ON and GROUP BY", by_hand / project, at_least=2)
    ratio("project(), against the same without parallel query", one_core / project)
    with cluster.connect() as fresh:
        figure("project()'s backend at its peak, with work_mem = 4MB",
               peak_private_megabytes(fresh, lambda: fresh.run(PROJECT)), "MB")
    root = statistics.median(seconds(lambda: db.run(ROOT)) for _ in range(100))
    figure("the root row from current_state", root * 1000, "ms")
    ratio("the root row, against DISTINCT ON and GROUP BY", by_hand / root, at_least=100)


def latencies(db, scopes):
    """From sending an observation to the NOTIFY that comes with the commit of its stored row."""
    run, chance, times = start_run(db), random.Random(1), []
    catch_up(db)
    with db.another() as listener:
        listener.run("LISTEN incql_state")
        for n in chance.sample(range(scopes), PROBES):
            time.sleep(0.012)
            sent = time.perf_counter()
            # A second label at a leaf changes the root's summary.
            db.run(f"SELECT incql.observe({run}, {SCOPE}, 'complete', 'passed', 'attested',"
                   f" 'probe') FROM (SELECT {n} AS n) one")
            while not listener.connection.notifies:
                assert select.select([listener.connection], [], [], 60)[0]
                listener.connection.poll()
            times.append((time.perf_counter() - sent) * 1000)
            listener.connection.notifies.clear()
    result = statistics.median(times), statistics.quantiles(times, n=100)[98]
    figure("commit to stored projection, p50", result[0], "ms")
    figure("commit to stored projection, p99", result[1], "ms")
    return result


def two_writers(cluster, db, scopes):
    run, backlogs = start_run(db), []
    writers = pgbench(cluster, observe_statement(run), scopes, "-c2", "-j2", f"-T{WRITER_SECONDS}")
    while writers.poll() is None:
        time.sleep(0.1)
        backlogs.append(db.value("SELECT backlog FROM incql.worker_status"))
    finish(writers)
    written = db.value("SELECT count(*) FROM incql.observations WHERE run_id = %s", run)
    figure("two writers at full speed", written / WRITER_SECONDS, "rows/s")
    figure("largest backlog", max(backlogs), "rows")
    ratio(f"largest backlog in {WRITER_SECONDS} s, against one second's writing",
          max(backlogs) / (written / WRITER_SECONDS), at_most=1)


def measure(scopes, rounds):
    heading(f"{scopes * RUNS:,} observations over {scopes:,} scopes")
    with server("shared_preload_libraries = 'pg_incql_evidence'", "autovacuum = off",
                "checkpoint_timeout = 1h") as (cluster, db):
        db.run("CREATE TABLE plain (LIKE incql.observations INCLUDING ALL)")
        db.run("SELECT incql.declare_assertion('big')")
        set_workers(db, 0)
        wait_until(lambda: db.value("SELECT pid IS NULL FROM incql.worker_status"), "quiet")
        bulk_ingest(db, scopes)
        single_ingest(cluster, db, scopes)
        db.run("DROP TABLE plain")
        # Or the worker would be sealing the whole load while its latency is measured.
        side_by_side(db, "VACUUM ANALYZE incql.observations", "SELECT incql.seal()")
        figure("storing the projection from nothing",
               seconds(lambda: db.run("SELECT incql.refresh()")))
        reading(cluster, db, rounds)
        set_workers(db, 1)
        result = latencies(db, scopes)
        two_writers(cluster, db, scopes)
        return result


small, large = measure(scaled(100_000), 3), measure(scaled(1_000_000), 1)
heading("Commit to stored projection at ten times the history")
ratio("p50", large[0] / small[0], at_most=1.5)
ratio("p99", large[1] / small[1], at_most=1.5)
