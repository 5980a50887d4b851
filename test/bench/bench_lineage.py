"""What incql.track_lineage costs, and what a night costs a question and the store.

pgbench's rate is taken from one client with commits unsynchronized, so that only processor time
counts. Short rounds take turns, and each figure is the median of the rounds' ratios.
"""

import json
import re
import statistics

import dbt_project as project
from harness import best_times, figure, heading, ratio, scaled, server

from support import scratch_directory

ROUNDS = max(5, scaled(41))
NIGHTS = max(2, scaled(30))
FROM_A_TABLE = """\\set aid random(1, 100000)
    INSERT INTO pgbench_history (aid, delta) SELECT aid, abalance FROM pgbench_accounts
    WHERE aid = :aid;"""


def rate(cluster, role, *arguments):
    printed = cluster.program("pgbench", "-h", cluster.directory, "-U", role, "-n", "-t",
                              str(max(100, scaled(2000))), *arguments, "postgres")
    return float(re.search(r"^tps = ([\d.]+)", printed, re.M)[1])


def against(cluster, role, baseline, *arguments):
    def pair(number):
        rates = {name: rate(cluster, name, *arguments)
                 for name in ((role, baseline) if number % 2 else (baseline, role))}
        return rates[role] / rates[baseline]
    return statistics.median(map(pair, range(ROUNDS)))


def tracking():
    with server("synchronous_commit = off", "autovacuum = off") as (cluster, db):
        cluster.program("pgbench", "-h", cluster.directory, "-U", "postgres", "-i", "-q",
                        "postgres")
        for role in ("unloaded", "untracked", "tracked"):
            db.run(f"CREATE ROLE {role} LOGIN SUPERUSER")
        for role in ("untracked", "tracked"):
            db.run(f"ALTER ROLE {role} SET session_preload_libraries = pg_incql_evidence")
        db.run("ALTER ROLE tracked SET incql.track_lineage = on")
        script = scratch_directory() / "from_a_table.sql"
        script.write_text(FROM_A_TABLE)

        heading("pgbench's rate")
        ratio("with tracking off, against a session without the library",
              against(cluster, "untracked", "unloaded"), at_least=0.99)
        for mode in ("simple", "prepared"):
            ratio(f"with tracking on, against off ({mode})",
                  against(cluster, "tracked", "untracked", "-M", mode), at_least=0.97)
        for mode in ("simple", "prepared"):
            ratio(f"the same for a lone one-row INSERT ... SELECT ({mode})",
                  against(cluster, "tracked", "untracked", "-M", mode, "-f", script))
        assert db.value("SELECT incql.flush_lineage()") > 0


def one_night(db, night):
    """A dbt build, a job that sends events, one that reports itself, and a check."""
    table = {"namespace": "dbt://shop", "name": "prod.raw.payments"}
    project.load(db, project.manifest("prod", night))
    project.load(db, project.results(night, {project.NOT_NULL: "fail"}))
    project.load(db, {"eventType": "COMPLETE", "producer": "p", "run": {"runId": str(night)},
                      "eventTime": project.metadata("", night, "")["generated_at"],
                      "job": {"namespace": "etl", "name": "extract"}, "outputs": [table]})
    db.run("SELECT incql.record_execution('send', 'succeeded', inputs => '{an.revenue}'),"
           " incql.verify('copy', 'public.payments', 'raw.payments', '{order_id}')")


def ageing():
    questions = ["where_does_field_come_from('an.revenue.total')",
                 "what_depends_on('raw.payments')", "which_outputs_depend_on(outcome => 'failed')"]
    with server() as (cluster, young):
        young.run("CREATE DATABASE old")
        with cluster.connect("old") as old:
            old.run("CREATE EXTENSION pg_incql_evidence")
            for db, nights in (young, NIGHTS), (old, 10 * NIGHTS):
                db.run(project.SOURCES + "; CREATE TABLE payments AS TABLE raw.payments")
                project.build(db, 0)
                db.run("SELECT incql.declare_binding('dbt://shop', prefix => 'prod.')")
                for night in range(nights):
                    one_night(db, night)
                db.run("SELECT incql.refresh()")
                db.run("VACUUM ANALYZE")

            heading(f"A question after {10 * NIGHTS} nights, against {NIGHTS}")
            for question in questions:
                query = f"SELECT count(*) FROM incql.{question}"
                assert young.value(query) == old.value(query)
                early, late = best_times(lambda: young.run(query), lambda: old.run(query),
                                         rounds=30)
                ratio(question, late / early, at_most=1.5)
                figure(f"  {young.value(query)} hops, after {NIGHTS} nights", early * 1000, "ms")

            size = ("SELECT sum(pg_total_relation_size(oid))::float8 FROM pg_class"
                    " WHERE relkind = 'r' AND relnamespace::regnamespace::text LIKE 'incql%'")
            before = old.value(size)
            for night in range(10 * NIGHTS, 10 * NIGHTS + 200):
                project.load(old, project.manifest("prod", night))
            figure(f"storing an unchanged manifest of {len(json.dumps(project.manifest('', 0)))}"
                   " bytes again", (old.value(size) - before) / 200 / 1000, "kB")


ageing()
tracking()
