"""What the current state costs to read and to renew, after ten times the runs."""

from harness import best_times, figure, heading, ratio, scaled, server

PARTITIONS = 400
REPEATS = 5

TABLES = f"""
    CREATE TABLE src AS SELECT n AS id, n % {PARTITIONS} AS part, n AS amount
        FROM generate_series(1, {10 * PARTITIONS}) n;
    CREATE TABLE tgt AS TABLE src;
    CREATE VIEW totals AS SELECT part, sum(amount) AS amount FROM tgt GROUP BY 1;
    SELECT incql.capture_lineage('public')"""
VERIFY = "SELECT incql.verify('t', 'src', 'tgt', '{id}', '{part}')"

STEPS = {
    "the gate": "SELECT incql.gate('t', '{verified,waived}')",
    "project()": "SELECT count(*) FROM incql.project('t')",
    "the report": "SELECT length(incql.report('t'))",
    "a graph question": """SELECT count(*)
                           FROM incql.where_does_field_come_from('public.totals.amount')""",
    "a rerun": f"BEGIN; {VERIFY}; ROLLBACK",
}


def run_history(db, runs):
    """Every partition fails at first. Later one fails now and then, and the next run passes."""
    db.run(f"{TABLES}; UPDATE tgt SET amount = -amount; {VERIFY}; UPDATE tgt SET amount = id")
    for number in range(1, runs):
        if number % 10 == 5:
            db.run(f"UPDATE tgt SET amount = 0 WHERE id = {number}")
        db.run(f"{VERIFY}; UPDATE tgt SET amount = id WHERE amount = 0")
    db.run("VACUUM ANALYZE")


def repeated(db, sql):
    return lambda: [db.run(sql) for _ in range(REPEATS)]


def compare(young, old):
    for name, sql in STEPS.items():
        before, after = best_times(repeated(young, sql), repeated(old, sql), rounds=5)
        figure(name, 1000 * after / REPEATS, "ms")
        ratio("  over that after a tenth of the runs", after / before, at_most=1.5)


def main():
    runs = max(scaled(200), 100)
    with server() as (cluster, young):
        young.run("CREATE DATABASE old")
        with cluster.connect("old") as old:
            old.run("CREATE EXTENSION pg_incql_evidence")
            run_history(young, runs // 10)
            run_history(old, runs)
            heading(f"After {runs} runs over {PARTITIONS} partitions, with no worker")
            compare(young, old)
            for db in young, old:
                db.run("SELECT incql.refresh()")
            heading("The same with stored state, as the worker keeps it")
            compare(young, old)


main()
