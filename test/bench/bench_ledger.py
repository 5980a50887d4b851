"""What sealing costs the writers, how the audit scales, and what a range proof costs."""

import contextlib

from harness import (best_times, figure, heading, peak_private_megabytes, ratio, scaled, seconds,
                     server)
from support import wait_until

UNSEALED = """SELECT (SELECT max(id) FROM incql.observations) >=
                     (SELECT first_id + leaf_count FROM incql_internal.ledger
                      WHERE records = 'incql.observations' ORDER BY first_id DESC LIMIT 1)"""


def new_run(db, name):
    db.run("SELECT incql.declare_assertion(%s)", name)
    return db.value("SELECT incql.start_run(%s)", name)


def one_per_transaction(db, run, name, count):
    for n in range(count):
        db.run("SELECT incql.observe(%s, %s, 'complete', 'passed', 'attested')", run,
               f"{name}/n={n % 1000}")


def in_batches(db, run, name, count):
    for _ in range(0, count, 1000):
        db.run("SELECT count(incql.observe(%s, %s || '/n=' || n, 'complete', 'passed', 'attested'))"
               " FROM generate_series(1, 1000) n", run, name)


def in_bulk(db, run, name, count):
    for _ in range(0, count, 10_000):
        db.run("INSERT INTO incql.intake (run, scope, lifecycle, outcome, assurance)"
               " SELECT %s, %s || '/n=' || n, 'complete', 'passed', 'attested'"
               " FROM generate_series(1, 10000) n", run, name)


@contextlib.contextmanager
def sealing_off(db):
    """An open seal() keeps the worker's sealer out. The projector goes on."""
    db.run("ALTER TABLE incql.observations DISABLE TRIGGER to_be_sealed")
    with db.another() as holder:
        holder.run("BEGIN; SELECT incql.seal()")
        yield
    db.run("ALTER TABLE incql.observations ENABLE TRIGGER to_be_sealed")


def ingest(db, write, count):
    heading(f"Ingest of {count:,} observations, {write.__name__.replace('_', ' ')}")
    times = {True: [], False: []}
    lags = []
    for attempt, seals in enumerate((False, True, True, False, False, True)):
        name = f"{write.__name__}_{attempt}"
        run = new_run(db, name)
        db.run("SELECT incql.refresh(), incql.seal()")
        db.run("CHECKPOINT")
        with contextlib.nullcontext() if seals else sealing_off(db):
            times[seals].append(seconds(lambda: write(db, run, name, count)))
        if seals:
            lags.append(seconds(lambda: wait_until(lambda: db.value(UNSEALED) is False, "sealing")))
    figure("without sealing", min(times[False]))
    figure("with the worker sealing", min(times[True]))
    figure("from the last commit until all is sealed, at worst", max(lags))
    ratio("rate with sealing, to the rate without", min(times[False]) / min(times[True]),
          at_least=0.8)


def audit(db, step):
    """Ids that are a step apart make one span for each record, which is the worst case."""
    run = new_run(db, "a")
    db.run(f"ALTER TABLE incql.observations ALTER id SET INCREMENT BY {step}")
    db.run("SELECT incql.observe(%s, 'a', 'complete', 'passed', 'attested')", run)
    columns = db.value("SELECT string_agg(attname, ', ') FROM pg_attribute"
                       " WHERE attrelid = 'incql.observations'::regclass AND attnum > 2")
    results = []
    for size in (scaled(100_000), scaled(1_000_000)):
        heading(f"Audit of {size:,} records, {'in long spans' if step == 1 else 'a span each'}")
        added = size - db.value("SELECT count(*) FROM incql.observations")
        db.run(f"INSERT INTO incql.observations ({columns}) SELECT {columns}"
               " FROM incql.observations, generate_series(1, %s) WHERE id = 1", added)
        db.run("VACUUM incql.observations")
        figure("seal(), per record", 1e6 * seconds(lambda: db.run("SELECT incql.seal()")) / added,
               "us")
        checkpoint = db.value("SELECT incql.seal()")
        db.run("VACUUM ANALYZE incql_internal.ledger")

        with db.another() as fresh:
            def check():
                assert fresh.run("SELECT * FROM incql.audit(%s)", checkpoint) == []

            memory = peak_private_megabytes(fresh, check)
            time, baseline = best_times(check, lambda: db.run(
                "SET max_parallel_workers_per_gather = 0;"
                " SELECT count(sha256(textsend(o::text))) FROM incql.observations o"), rounds=2)
        figure("audit()", time)
        figure("its peak private memory", memory, "MB")
        figure("the ledger's size, per record",
               db.value("SELECT pg_total_relation_size('incql_internal.ledger')") / size, "bytes")
        ratio("time, to that of hashing each row's text in SQL", time / baseline)
        results.append((time / size, memory))
    ratio("time per record, to that at a tenth of the size", results[1][0] / results[0][0],
          at_most=1.25)
    ratio("memory, to that at a tenth of the size", results[1][1] / results[0][1], at_most=1.25)


def range_proof(db):
    size = scaled(1_000_000)
    heading(f"A range of 1,000 rows in {size:,}")
    db.run("CREATE TABLE source AS SELECT n AS id, md5(n::text) AS label, n * 0.25 AS amount"
           " FROM generate_series(1, %s) n", size)
    db.run("CREATE TABLE result AS SELECT * FROM source WHERE id BETWEEN 5001 AND 6000")
    db.run("VACUUM ANALYZE source")
    commit = "SELECT incql.commit_relation('source', '{id}')"
    prove = ("SELECT incql.prove_range(%s, '{5001}', '{6000}')", db.value(commit))
    proof = db.value(*prove)
    committing, proving, checking, baseline = best_times(
        lambda: db.run(commit), lambda: db.run(*prove),
        lambda: db.run("SELECT incql.verify_proof('r', 'result', %s)", proof),
        lambda: db.run("SELECT count(hash) FROM (SELECT sha256(textsend(s::text)) AS hash"
                       " FROM source s ORDER BY id) sorted"), rounds=2)
    assert db.value("SELECT incql.passes('r')")
    ratio("commit_relation(), to hashing and sorting the rows in SQL", committing / baseline)
    ratio("prove_range(), to the same", proving / baseline)
    figure("verify_proof()", 1000 * checking, "ms")
    figure("the proof's size", len(proof), "bytes")


with server("shared_preload_libraries = 'pg_incql_evidence'") as (_, session):
    ingest(session, one_per_transaction, scaled(25_000))
    ingest(session, in_batches, scaled(70_000))
    ingest(session, in_bulk, scaled(300_000))
for id_step in (1, 2):
    with server() as (_, session):
        audit(session, id_step)
with server() as (_, session):
    range_proof(session)
