"""digest_agg, verify, submit and diff on 8 mixed columns, with SHA instructions and without."""

import json
import os

import psycopg2

from harness import best_times, figure, heading, peak_private_megabytes, ratio, scaled, server

COLUMNS = ["id", "day", "customer", "amount", "weight", "note", "updated_at", "paid"]
ROWS = """
    SELECT n::bigint AS id, date '2025-01-01' + (n * 7 % 400) AS day,
        (n::bigint * 7919 % 100003)::int AS customer,
           round(n % 99991 / 7.0, 2) AS amount, n / 3.0::float8 AS weight,
           'order ' || left(md5(n::text), 8 + n % 12) AS note,
           timestamptz '2025-01-01Z' + n * interval '1.234567 s' AS updated_at, n % 3 = 0 AS paid
    FROM generate_series(1, {rows}) n"""

# What today's diff tools send: the sum of the first 60 bits of md5 over the joined text.
JOINED = " || '|' || ".join(f"coalesce({column}::text, '<null>')" for column in COLUMNS)
MD5_SUM = f"SELECT count(*), sum(('x' || left(md5({JOINED}), 15))::bit(60)::bigint) FROM src"

# A bare scan reads every column of every row, and does nothing with them.
COUNTS = ", ".join(f"count({column}) AS {column}_count" for column in COLUMNS)

CHANGED = " OR ".join(f"s.{column} IS DISTINCT FROM t.{column}" for column in COLUMNS)
FULL_JOIN = f"""SELECT s.id AS source, t.id AS target
                FROM src s FULL JOIN tgt t ON s.id = t.id WHERE {CHANGED}"""
VERIFY = "SELECT outcome, leaves FROM incql.verify('bench', 'src', 'tgt', '{id}', '{day}')"
DIFF = "SELECT * FROM incql.diff('src', 'tgt', '{id}')"


def load(db, rows):
    db.run(
        f"""CREATE UNLOGGED TABLE src AS {ROWS.format(rows=rows)}; CREATE UNLOGGED TABLE tgt
                   AS TABLE src;
               ALTER TABLE src ADD PRIMARY KEY (id); ALTER TABLE tgt ADD PRIMARY KEY (id)"""
    )
    db.run("VACUUM (FREEZE, ANALYZE) src, tgt")
    prewarm(db)


def prewarm(db):
    db.run(
        "CREATE EXTENSION IF NOT EXISTS pg_prewarm; SELECT pg_prewarm('src') + pg_prewarm('tgt')"
    )


def times(db, *queries):
    return best_times(*(lambda query=query: db.run(query) for query in queries))


def digests(db, target):
    db.run("SET max_parallel_workers_per_gather = 0")
    scan, digest, md5 = times(
        db,
        f"SELECT {COUNTS} FROM src",
        f"SELECT incql.digest_agg({', '.join(COLUMNS)}) FROM src",
        MD5_SUM,
    )
    db.run("RESET max_parallel_workers_per_gather")
    figure("bare scan, one core", scan)
    figure("digest_agg, one core", digest)
    figure("sum of md5 over joined text, one core", md5)
    ratio("digest_agg is faster than the md5 sum by", md5 / digest, at_least=target)


def submit_and_wait(db, partition_by="day"):
    run = db.value("SELECT incql.submit('bench', 'src', 'tgt', '{id}', %s)", [partition_by])
    assert db.value("SELECT incql.wait(%s) AND incql.passes('bench')", run)


def verifying(db):
    assert db.row(VERIFY) == ("passed", 400)
    scans, verify, submit = best_times(
        lambda: db.run(f"""SELECT day, {COUNTS} FROM src GROUP BY 1;
                           SELECT day, {COUNTS} FROM tgt GROUP BY 1"""),
        lambda: db.run(VERIFY), lambda: submit_and_wait(db))
    figure("grouped bare scan of both tables", scans)
    figure("verify, equal tables, 400 partitions", verify)
    ratio("verify over the grouped scans", verify / scans, at_most=2)
    figure("submit and wait, with no index on the partitions", submit)
    ratio("that over verify", submit / verify, at_most=1.3)
    return verify


def change_rows(db, rows, by):
    db.run(f"UPDATE tgt SET amount = amount + {by} WHERE id % {rows // 100} = 0")
    db.run("VACUUM ANALYZE tgt")


def diffing(db, rows):
    change_rows(db, rows, 1)
    assert len(db.run(DIFF)) == len(db.run(FULL_JOIN)) == 100
    join, diff = times(db, FULL_JOIN, DIFF)
    figure("FULL JOIN on the primary key, column by column", join)
    figure("diff, 100 changed rows", diff)
    ratio("diff is faster than the FULL JOIN by", join / diff, at_least=2)
    return diff


def memory(db):
    with db.another() as fresh:
        fresh.run(f"SET search_path = {db.value('SHOW search_path')}")
        return peak_private_megabytes(fresh, lambda: fresh.run(f"{VERIFY}; {DIFF}"))


def has_method(db, method):
    with db.another() as probe:
        probe.run("LOAD 'pg_incql_evidence'")
        try:
            return probe.value("SELECT set_config('incql.hash_method', %s, false)", method)
        except psycopg2.errors.InvalidParameterValue:
            return None


def hot_loop(db, rows, target):
    digests(db, target)
    results = verifying(db), diffing(db, rows), memory(db)
    change_rows(db, rows, -1)
    return results


def without_sha(cluster, method):
    """OpenSSL reads the variable when it is loaded. Our own code goes by the setting."""
    cluster.stop()
    cluster.configure(f"incql.hash_method = {method}")
    os.environ["OPENSSL_ia32cap"] = ":~0x20000000"
    cluster.start()
    del os.environ["OPENSSL_ia32cap"]
    db = cluster.connect()
    prewarm(db)
    return db


def past_a_watermark(db, rows):
    late = min(300_000, rows // 3)
    mark = db.value("SELECT updated_at::text FROM src WHERE id = %s", rows - late)
    options = json.dumps({"watermark_column": "updated_at", "watermark": mark})
    plain, bounded = times(
        db, VERIFY, f"SELECT incql.verify('late', 'src', 'tgt', '{{id}}', '{{day}}', '{options}')")
    ratio(f"verify with {late:,} keys past a watermark, over that with none", bounded / plain)


def in_batches(db):
    """Each partition's rows lie together, as a day's do in a log."""
    db.run("""CREATE INDEX src_part ON src ((id / 50000));
              CREATE INDEX tgt_part ON tgt ((id / 50000)); ANALYZE src, tgt""")
    part = "id / 50000 AS part"
    verify, submit = best_times(
        lambda: db.run("SELECT incql.verify('bench', 'src', 'tgt', '{id}', %s)", [part]),
        lambda: submit_and_wait(db, part))
    assert "spans_contexts" in db.value(
        "SELECT diagnostics::text FROM incql.project('bench') WHERE depth = 0")
    ratio("submit in batches, by an index, over verify", submit / verify, at_most=1.3)
    db.run("DROP INDEX src_part, tgt_part")


def narrow_partitions(db, rows):
    for kind in "int4", "int8":
        db.run(f"""CREATE TABLE a_{kind} AS SELECT n AS id, (n % 5000)::{kind} AS part, 0 AS amount
                       FROM generate_series(1, {rows}) n;
                   CREATE TABLE b_{kind} AS SELECT id, part, 1 AS amount FROM a_{kind};
                   ANALYZE a_{kind}, b_{kind}""")
    narrow, wide = times(db, *(
        f"SELECT incql.verify('{kind}', 'a_{kind}', 'b_{kind}', '{{id}}', '{{part}}')"
        for kind in ("int4", "int8")))
    ratio("5,000 differing partitions of integer, over those of bigint", narrow / wide, at_most=1.2)


def small_tables(db, count):
    db.run("CREATE SCHEMA a; CREATE SCHEMA b" + "".join(
        f"; CREATE UNLOGGED TABLE {schema}.t{n} AS SELECT * FROM src LIMIT 70000"
        for n in range(count) for schema in "ab"))
    db.run("VACUUM ANALYZE")
    alone, shared = times(db, *(
        f"SET max_parallel_workers_per_gather = {workers}; SELECT incql.verify_schema('a', 'b')"
        for workers in (0, 2)))
    ratio(f"{count} pairs of tables of 7 MB are faster with workers by", alone / shared)


def main():
    rows = scaled(5_000_000)
    with server() as (cluster, db):
        load(db, rows)
        has_sha = has_method(db, "sha")
        others = [method for method in ("avx512", "avx2", "openssl_blocks", "openssl")
                  if has_method(db, method)]
        heading(f"The engine, {rows:,} rows, on a processor "
                f"{'with' if has_sha else 'without'} SHA instructions ({others[0]} is there)")
        large = hot_loop(db, rows, 12 if has_sha else 8)

        heading("Work that need not be repeated")
        past_a_watermark(db, rows)
        in_batches(db)
        narrow_partitions(db, rows // 25)
        small_tables(db, max(scaled(64), 8))

        heading("Against a tenth of the rows")
        db.run("CREATE SCHEMA tenth; SET search_path = tenth, public")
        load(db, rows // 10)
        (verify,) = times(db, VERIFY)
        change_rows(db, rows // 10, 1)
        small = verify, *times(db, DIFF), memory(db)
        ratio("verify: time over that at a tenth of the rows", large[0] / small[0], at_most=11)
        ratio("diff: time over that at a tenth of the rows", large[1] / small[1], at_most=11)
        figure("peak private memory of verify and diff", large[2], "MB")
        ratio("the same, over that at a tenth of the rows", large[2] / small[2], at_most=1.25)

        # Wide lanes are the choice even beside SHA instructions, so AVX2 gets a turn of its own.
        for method in [name for name in others[:2] if name == others[0] or name == "avx2"]:
            if has_sha or method != others[0]:
                heading(f"The engine with SHA instructions hidden, by {method}")
                with without_sha(cluster, method) as hidden:
                    hot_loop(hidden, rows, 8)


main()
