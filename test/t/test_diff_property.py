"""diff() and verify() against a naive query, on seeded random tables."""

import collections
import json
import random

import pytest

from comparing import diff, diff_counts, recorded_counts, verify

COLUMNS = {
    "i": ("int8", "numeric", [0, 1, 2, 3, -1, 2**63 - 1, -(2**63), 2**63 - 59]),
    "j": ("int2", "int4", [0, 1, 2]),
    "k": (
        "int8",
        "int8",
        [0, 5, 2**63 - 1, 2**63 - 59, 2**63 - 60, -(2**63), 58 - 2**63],
    ),
    "s": ("text", "varchar", ["", "a", "A", "a ", "a/b", "NULL", "x" * 300]),
    "d": ("date", "date", ["2031-01-01", "1999-12-31", "infinity"]),
}

# EXCEPT ALL cancels identical rows. What is left pairs up within a key.
NAIVE = """
    WITH s AS (SELECT {columns} FROM src), t AS (SELECT {columns} FROM tgt),
    leftover AS (SELECT *, 1 AS in_source, 0 AS in_target FROM (TABLE s EXCEPT {bag} TABLE t) a
                 UNION ALL SELECT *, 0, 1 FROM (TABLE t EXCEPT {bag} TABLE s) b)
    SELECT {key} AS key, sum(in_source) AS s, sum(in_target) AS t FROM leftover GROUP BY {group}"""


def fill(db, rng):
    def random_row():
        return [rng.choice([*values, None]) for _, _, values in COLUMNS.values()]

    source = [random_row() for _ in range(rng.choice([0, 1, 5, 40]))]
    source += rng.choices(source, k=len(source) // 3)
    target = [row for row in source if rng.random() > 0.1] + rng.choices(source, k=len(source) // 9)
    target = [
        [rng.choice([old, old, new]) for old, new in zip(row, random_row())]
        if rng.random() < 0.15
        else row
        for row in target
    ]
    if rng.random() < 0.2:
        target = source[::-1]
    for side, (table, rows) in enumerate([("src", source), ("tgt", target)]):
        columns = ", ".join(f"{name} {types[side]}" for name, types in COLUMNS.items())
        db.run(f"CREATE TABLE {table} ({columns})")
        db.run(
            f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)",
            json.dumps([dict(zip(COLUMNS, row)) for row in rows]),
        )


def naive(db, key, is_set, partition_by=()):
    """How many rows of each kind each key has."""
    members = ", ".join(f"'{name}', {name}" for name in key)
    query = NAIVE.format(
        columns=", ".join(COLUMNS),
        bag="" if is_set else "ALL",
        key=f"jsonb_build_object({members})",
        group=", ".join(["1", *partition_by]),
    )
    counts = collections.Counter()
    for row in db.run(query):
        paired = min(row.s, row.t) if key else 0
        spelled = json.dumps(row.key or None, sort_keys=True)
        counts.update(
            {
                (spelled, "changed"): paired,
                (spelled, "missing"): row.s - paired,
                (spelled, "extra"): row.t - paired,
            }
        )
    return +counts


@pytest.mark.parametrize("seed", range(3))
def test_random_tables(db, seed):
    rng = random.Random(seed)
    for _ in range(40):
        db.run("BEGIN")
        fill(db, rng)
        key = rng.sample(list(COLUMNS), rng.choice([0, 1, 1, 2, 5]))
        partition_by = rng.sample(list(COLUMNS), rng.choice([0, 1, 2]))
        is_set = rng.random() < 0.25
        options = {"comparison": "set"} if is_set else {}

        found = diff(db, key, options)
        assert collections.Counter(
            (json.dumps(row.row_key, sort_keys=True), row.kind) for row in found
        ) == naive(db, key, is_set)
        for row in found:
            if row.kind == "changed":
                assert row.columns == sorted(
                    c for c in COLUMNS if row.source_row[c] != row.target_row[c]
                )

        root = verify(db, key, options, partition_by)
        expected = naive(db, key, is_set, partition_by)
        assert (root.outcome == "passed") == (not expected)
        assert recorded_counts(db) == tuple(
            sum(n for (_, kind), n in expected.items() if kind == wanted)
            for wanted in ("missing", "extra", "changed")
        )
        if (
            verify(db, key, {**options, "recheck_failed": True}, partition_by).outcome
            != root.outcome
        ):
            pytest.fail("a recheck of unchanged tables changed the outcome")
        db.run("ROLLBACK")


def rows_read(db, table):
    return db.value(
        """SELECT seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_xact_user_tables
                       WHERE relname = %s""",
        table,
    )


@pytest.mark.parametrize(
    "key, indexed, passes",
    [(["id"], True, 1), (["id"], False, 2), (["id", "v"], False, 2), (None, False, 2)],
)
def test_few_differences_cost_at_most_two_passes(db, key, indexed, passes):
    db.run(
        """CREATE TABLE src AS SELECT n AS id, 'v' || n AS v, n AS w FROM generate_series(1,
            50000) n;
              CREATE TABLE tgt AS TABLE src; UPDATE tgt SET w = 0 WHERE id % 1000 = 0"""
    )
    if indexed:
        db.run("CREATE INDEX ON src (id); CREATE INDEX ON tgt (id); ANALYZE")
    db.run(
        "BEGIN; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL temp_file_limit = 0;"
        "SET LOCAL work_mem = '2MB'"
    )
    before = rows_read(db, "src")
    assert diff_counts(diff(db, key)) == ((0, 0, 50) if key else (50, 50, 0))
    assert passes * 50000 <= rows_read(db, "src") - before <= passes * 50000 + 60


@pytest.mark.parametrize("key", [["id"], ["constant"], None])
def test_when_every_row_differs_it_spills(db, key):
    db.run(
        """CREATE TABLE src AS SELECT n AS id, 1 AS constant, n AS v FROM generate_series(1,
            30000) n;
              CREATE TABLE tgt AS SELECT id, constant, -v AS v FROM src; SET work_mem = '64kB'"""
    )
    expected = (0, 0, 30000) if key else (30000, 30000, 0)
    assert verify(db, key).outcome == "failed"
    assert recorded_counts(db) == expected
    assert diff_counts(diff(db, key)) == expected

    # Too little for the rows, and enough for reading pg_locks while other tests hold many.
    db.run("SET work_mem = '2MB'; SET temp_file_limit = '100kB'")
    verify(db, key)
    assert (
        db.value(
            "SELECT count(*) FROM incql.history WHERE diagnostics @> %s",
            json.dumps([{"sqlstate": "53400"}]),
        )
        == 1
    )
