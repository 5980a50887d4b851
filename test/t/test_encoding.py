"""The extension's digests are those of docs/encoding.md."""

import collections
import datetime as dt
import random
import sys
import unicodedata
import uuid
from decimal import Decimal

import pytest

from encoding_model import (
    Array,
    Composite,
    Interval,
    Json,
    Multirange,
    Other,
    Range,
    digest,
    key_hash,
)

EAST = dt.timezone(dt.timedelta(hours=5, minutes=30))
DOCUMENT = {"b": [1, None, True, Decimal("2.5")], "aa": {}, "é": "x", "z": []}
DOCUMENT_SQL = """'{"é": "x", "b": 0, "z": [], "aa": {}, "b": [1.0, null, true, 2.50]}'"""

VALUES = [
    ("NULL::int", None),
    ("true", True),
    ("false", False),
    ("0::int2", 0),
    ("127", 127),
    ("128", 128),
    ("-128", -128),
    ("-129", -129),
    ("-1::int8", -1),
    ("9223372036854775807", 2**63 - 1),
    ("'-9223372036854775808'::int8", -(2**63)),
    ("-9223372036854775808.0", -(2**63)),
    ("9223372036854775808", 2**63),
    ("0.000", 0),
    ("300.00", 300),
    ("12.5", Decimal("12.5")),
    ("1e-300", Decimal("1e-300")),
    ("-1e300", -(10**300)),
    ("'NaN'::numeric", Decimal("NaN")),
    ("'Infinity'::numeric", Decimal("Infinity")),
    ("'-Infinity'::numeric", Decimal("-Infinity")),
    ("0.1::float8", 0.1),
    ("0.1::float4", 0.10000000149011612),
    ("'-0'::float8", 0.0),
    ("-'NaN'::float8", float("nan")),
    ("'-Infinity'::float4", float("-inf")),
    ("''::text", ""),
    ("'déjà'::varchar", "déjà"),
    ("'a '::text", "a "),
    ("' a'::char(5)", " a"),
    ("'n'::name", "n"),
    ("repeat('é', 70000)", "é" * 70000),
    ("'sad'::mood", "sad"),
    ("5::positive", 5),
    (r"'\x00ff'::bytea", b"\0\xff"),
    ("'0a1b2c3d-4e5f-4071-8293-a4b5c6d7e8f9'::uuid", uuid.UUID("0a1b2c3d4e5f40718293a4b5c6d7e8f9")),
    ("date '1999-12-31'", dt.date(1999, 12, 31)),
    ("time '23:59:59.5'", dt.time(23, 59, 59, 500000)),
    ("timetz '01:02:03+05:30'", dt.time(1, 2, 3, tzinfo=EAST)),
    ("timestamp '2031-03-04 05:06:07.000008'", dt.datetime(2031, 3, 4, 5, 6, 7, 8)),
    ("timestamptz '1970-01-01 00:00+05:30'", dt.datetime(1970, 1, 1, tzinfo=EAST)),
    ("make_interval(1, 2, 0, -3, 0, 0, 4.5)", Interval(14, -3, 4500000)),
    (DOCUMENT_SQL + "::json", Json(DOCUMENT)),
    (DOCUMENT_SQL + "::jsonb", Json(DOCUMENT)),
    ("'null'::jsonb", Json(None)),
    ("'\"s\"'::json", Json("s")),
    ("'{}'::int[]", Array([], [])),
    ("'{a,NULL}'::text[]", Array([(1, 2)], ["a", None])),
    ("'[0:1][-1:-1]={{1},{2}}'::int[]", Array([(0, 2), (-1, 1)], [1, 2])),
    ("ARRAY[repeat('x', 200)]", Array([(1, 1)], ["x" * 200])),
    ("'empty'::int4range", Range(1, None, None)),
    ("'(1,3]'::int4range", Range(2, 2, 4)),
    ("'(,2.50]'::numrange", Range(4, None, Decimal("2.5"))),
    ("'{[1,2),[5,)}'::int8multirange", Multirange([Range(2, 1, 2), Range(2, 5, None)])),
    ("ROW(1, ROW(NULL::text, 'x'::text))", Composite([1, Composite([None, "x"])])),
    ("point(0.1::float8 + 0.2, 2)", Other("(0.30000000000000004,2)")),
    ("'pg_class'::regclass", Other("pg_class")),
    ("'mood'::regtype", Other("public.mood")),
]
TYPES = "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN positive AS int CHECK (VALUE > 0)"
ODD_SETTINGS = (
    "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Tokyo'; SET bytea_output = escape;"
    "SET extra_float_digits = -3; SET IntervalStyle = iso_8601;"
    "SET quote_all_identifiers = on"
)


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_every_type_under_odd_settings(new_database, encoding):
    db = new_database(f"ENCODING '{encoding}' LOCALE 'C'")
    db.run(TYPES)
    db.run(ODD_SETTINGS)
    for sql, value in VALUES:
        assert db.value(f"SELECT incql.digest_agg(0, {sql})") == digest([[0, value]]), sql[:80]


def test_random_numbers(db):
    rng = random.Random(42)
    numbers = [
        Decimal(f"{rng.randint(-10 ** (n := rng.randint(0, 24)), 10 ** n)}e{rng.randint(-30, 22)}")
        for _ in range(3000)
    ]
    rows = db.run(
        """SELECT incql.digest_agg(n), incql.child_scope('a', 'n', n), 'a/n=' || trim_scale(n)
                     AS spelled FROM unnest(%s::numeric[]) WITH ORDINALITY AS t (n, i)
                     GROUP BY i, n ORDER BY i""",
        numbers,
    )
    assert [row.digest_agg for row in rows] == [digest([[number]]) for number in numbers]
    assert [row.child_scope for row in rows] == [row.spelled for row in rows]


def test_every_row_length_is_padded_rightly(db):
    found = db.column(
        """SELECT incql.digest_agg(repeat('x', n)) FROM generate_series(0, 300) n
                         GROUP BY n ORDER BY n"""
    )
    assert found == [digest([["x" * n]]) for n in range(301)]


def test_parallel_and_whole_row(db):
    db.run(
        """CREATE TABLE t AS SELECT n, 0 AS gone, n || '' AS s FROM generate_series(1, 20000) n;
              ALTER TABLE t DROP gone; SET parallel_setup_cost = 0;
                  SET min_parallel_table_scan_size = 0"""
    )
    expected = digest([[n, str(n)] for n in range(1, 20001)])
    assert "Partial Aggregate" in " ".join(
        db.column("EXPLAIN SELECT incql.digest_agg(n, s) FROM t")
    )
    assert db.value("SELECT incql.digest_agg(n, s) FROM t") == expected
    assert db.value("SELECT incql.digest_agg(t) FROM t") == expected
    assert db.value("SELECT incql.digest_agg(t) FROM t WHERE n < 0") == digest([])


@pytest.mark.parametrize("width", [2, 250])
def test_verify_digests_buckets_and_samples(db, width):
    extras = [f"c{n:03}" for n in range(width)]
    db.run(
        f"""CREATE TABLE t AS SELECT n AS z,
            {', '.join(f'n + {i} AS {c}' for i, c in enumerate(extras))}
               FROM generate_series(1, 200) n"""
    )
    db.run(
        """SELECT incql.verify('t', 't', 't', '{z}',
                                  options => '{"salt": "pepper", "buckets": 3, "sample": 0.5}')"""
    )
    buckets = collections.defaultdict(list)
    for n in range(1, 201):
        if key_hash([n]) >> 32 < 2**31:
            buckets[f"t/bucket={key_hash([n]) % 3}"].append(["pepper", *range(n, n + width), n])
    found = db.run(
        "SELECT scope, details ->> 'source_digest' FROM incql.observations WHERE total > 0"
    )
    assert dict(found) == {scope: digest(rows) for scope, rows in buckets.items()}


def test_case_folding_is_unicode_14(db):
    if unicodedata.unidata_version != "14.0.0":
        pytest.skip("this Python has another version of Unicode")
    letters = [c for c in map(chr, range(1, sys.maxunicode)) if unicodedata.category(c) != "Cs"]
    folded = [next((f for f in (c.casefold(), c.lower()) if len(f) == 1), c) for c in letters]
    db.run("CREATE TABLE t AS SELECT %s AS s", "".join(letters))
    db.run("""SELECT incql.verify('t', 't', 't', options => '{"case_insensitive": true}')""")
    found = db.value("SELECT details ->> 'source_digest' FROM incql.observations WHERE total > 0")
    assert found == digest([["".join(folded)]])
