"""A year of nightly checks, and what is left of it after pruning."""

from harness import figure, heading, ratio, scaled, seconds, server

NIGHTS, KEPT, DAYS = scaled(365), scaled(30), 400
SIZE = """SELECT sum(pg_total_relation_size(oid))::float8 / 2 ^ 20 FROM pg_class
          WHERE relnamespace::regnamespace::text LIKE 'incql%' AND relkind = 'r'"""


def compact_megabytes(db):
    db.run("SELECT incql.refresh(), incql.seal()")
    db.run("VACUUM FULL")
    return db.value(SIZE)


with server() as (_, db):
    db.run(f"""CREATE TABLE source AS SELECT n AS id, n % {DAYS} AS day, 0 AS amount
               FROM generate_series(1, {10 * DAYS}) n; CREATE TABLE target AS TABLE source""")
    for night in range(NIGHTS):
        if night == NIGHTS - KEPT:
            before = db.value("SELECT clock_timestamp()")
        db.run("UPDATE target SET amount = %s WHERE id <= 3", int(night % 10 == 0))
        db.run("SELECT incql.verify('nightly', 'source', 'target', '{id}', '{day}'), incql.seal()")

    heading(f"{NIGHTS} nights of {DAYS} partitions, three of which fail every tenth night")
    whole = compact_megabytes(db)
    auditing = seconds(lambda: db.run("SELECT count(*) FROM incql.audit()"))
    pruning = seconds(lambda: db.run("SELECT * FROM incql.prune(%s)", before))
    pruned = compact_megabytes(db)
    assert db.run("SELECT * FROM incql.audit()") == []
    figure("the store, with its indexes and the ledger", whole, "MB")
    figure(f"the same, pruned to {KEPT} nights", pruned, "MB")
    ratio("pruned / whole", pruned / whole, at_most=0.2)
    ratio("prune() / audit() of the whole", pruning / auditing)
