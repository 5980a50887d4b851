"""digest_agg, verify and diff, on 8 mixed columns."""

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
        f"""DROP TABLE IF EXISTS src, tgt;
               CREATE UNLOGGED TABLE src AS {ROWS.format(rows=rows)}; CREATE UNLOGGED TABLE tgt
                   AS TABLE src;
               ALTER TABLE src ADD PRIMARY KEY (id); ALTER TABLE tgt ADD PRIMARY KEY (id)"""
    )
    db.run("VACUUM (FREEZE, ANALYZE) src, tgt")
    db.run(
        "CREATE EXTENSION IF NOT EXISTS pg_prewarm; SELECT pg_prewarm('src') + pg_prewarm('tgt')"
    )


def times(db, *queries):
    return best_times(*(lambda query=query: db.run(query) for query in queries))


def digests(db):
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
    ratio("digest_agg is faster than the md5 sum by", md5 / digest, at_least=8)


def verifying(db):
    assert db.row(VERIFY) == ("passed", 400)
    scans, verify = times(
        db,
        f"SELECT day, {COUNTS} FROM src GROUP BY 1; SELECT day, {COUNTS} FROM tgt GROUP BY 1",
        VERIFY,
    )
    figure("grouped bare scan of both tables", scans)
    figure("verify, equal tables, 400 partitions", verify)
    ratio("verify over the grouped scans", verify / scans, at_most=3)
    return verify


def diffing(db, rows):
    db.run(f"UPDATE tgt SET amount = amount + 1 WHERE id % {rows // 100} = 0")
    db.run("VACUUM ANALYZE tgt")
    assert len(db.run(DIFF)) == len(db.run(FULL_JOIN)) == 100
    join, diff = times(db, FULL_JOIN, DIFF)
    figure("FULL JOIN on the primary key, column by column", join)
    figure("diff, 100 changed rows", diff)
    ratio("diff is faster than the FULL JOIN by", join / diff, at_least=1.5)
    return diff


def memory(db):
    with db.another() as fresh:
        return peak_private_megabytes(fresh, lambda: fresh.run(f"{VERIFY}; {DIFF}"))


def main():
    rows = scaled(5_000_000)
    with server() as (_, db):
        heading(f"The engine, {rows:,} rows")
        load(db, rows)
        digests(db)
        large = verifying(db), diffing(db, rows), memory(db)

        load(db, rows // 10)
        (verify,) = times(db, VERIFY)
        db.run(f"UPDATE tgt SET amount = amount + 1 WHERE id % {rows // 1000} = 0")
        small = verify, *times(db, DIFF), memory(db)
        ratio("verify: time over that at a tenth of the rows", large[0] / small[0], at_most=11)
        ratio("diff: time over that at a tenth of the rows", large[1] / small[1], at_most=11)
        figure("peak private memory of verify and diff", large[2], "MB")
        ratio("the same, over that at a tenth of the rows", large[2] / small[2], at_most=1.25)


main()
