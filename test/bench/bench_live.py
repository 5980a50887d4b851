"""How long a live check holds apply, and what changed_since() costs beside a check."""

import statistics

from harness import best_times, figure, heading, ratio, scaled, server
from replicating import Pair, diagnostic, not_passed

RUNS = 15
VERIFY = "SELECT incql.verify('bench', 'src', 'tgt', '{id}')"


def load(db, rows):
    db.run(f"""CREATE UNLOGGED TABLE src AS
               SELECT n::bigint AS id, date '2025-01-01' + n % 400 AS day, n % 100003 AS customer,
                      round(n % 99991 / 7.0, 2) AS amount, n / 3.0::float8 AS weight,
                      'order ' || left(md5(n::text), 8 + n % 12) AS note,
                      timestamptz '2025-01-01Z' + n * interval '1.2 s' AS updated_at,
                      n % 3 = 0 AS paid
               FROM generate_series(1, {rows}) n;
               CREATE UNLOGGED TABLE tgt AS TABLE src;
               ALTER TABLE src ADD PRIMARY KEY (id); ALTER TABLE tgt ADD PRIMARY KEY (id)""")
    db.run("VACUUM (FREEZE, ANALYZE) src, tgt")


def holds(accounts):
    with Pair(accounts) as pair, pair.load(rate=200):
        times = []
        for _ in range(RUNS):
            members = pair.verify()
            assert not not_passed(members)
            times.append(diagnostic(members["notes"], "live_aligned")["held_milliseconds"])
    figure(f"{accounts:,} rows: median", statistics.median(times), "ms")
    figure(f"{accounts:,} rows: worst", max(times), "ms")
    return statistics.median(times)


def changed_since_beside(db, assertion, verify, where):
    def ask():
        assert db.column("SELECT DISTINCT status FROM incql.changed_since(%s)",
                         assertion) == ["unchanged"]

    check, question = best_times(lambda: db.run(verify), ask)
    figure(f"verify, {where}", check)
    figure(f"changed_since, {where}", question)
    ratio(f"changed_since / verify, {where}", question / check, at_most=0.4)


def main():
    heading(f"The time for which apply is held, in {RUNS} checks under 200 transactions a second")
    small, large = holds(scaled(20_000)), holds(scaled(2_000_000))
    ratio("median with 100 times the rows / median", large / small, at_most=2)

    rows = scaled(5_000_000)
    heading(f"changed_since, {rows:,} rows a side")
    with server() as (_, db), server() as (other, there):
        load(db, rows)
        changed_since_beside(db, "bench", VERIFY, "both here")
        load(there, rows)
        db.run(f"""CREATE EXTENSION postgres_fdw;
                   CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw
                       OPTIONS (host '{other.directory}', dbname 'postgres');
                   CREATE USER MAPPING FOR CURRENT_USER SERVER other OPTIONS (user 'postgres')""")
        changed_since_beside(db, "far", """SELECT incql.verify_database('far', 'other',
                                 options => '{"include": ["public.src"], "objects": false}')""",
                             "the source on another server")


main()
