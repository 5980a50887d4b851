"""Rows that are read over a connection of our own give what the same rows give locally: the same
verdicts, counts, digests and fingerprints, wherever they are hashed."""

import json

import pytest

from source_servers import last_verdicts, link, new_source, source_server, verify_database
from support import Session, old_server_bindir, shared_file
from test_equality_cases import EQUAL, SETTLED

TYPES = r"""
    CREATE SCHEMA types;
    CREATE EXTENSION citext SCHEMA types; CREATE EXTENSION hstore SCHEMA types;
    CREATE TYPE types.mood AS ENUM ('sad', 'NULL', 'a, "b"', 'OK ');
    CREATE DOMAIN types.code AS varchar(5); CREATE DOMAIN types.codes AS types.code[];
    CREATE TYPE types.span AS RANGE (subtype = text);
    CREATE TYPE types.inner AS (gone int, m types.mood, at timestamptz, f real, c char(3));
    ALTER TYPE types.inner DROP ATTRIBUTE gone;
    CREATE TYPE types.outer AS (s text, i types.inner[], j jsonb, b bytea, x box[], r types.span);
    CREATE TYPE types.nothing AS ()"""

INNER = """ROW('a, "b"', '2026-01-01 10:00:00.123456+05', 0.1, 'x')::types.inner"""

# For each type, values that are all different.
VALUES = {
    "bool": ["true", "false"],
    "int2": ["-32768", "7"],
    "int8": ["-9223372036854775807", "4294967296"],
    "numeric": ["'NaN'", "1.50", "-1e-30"],
    "real": ["0.1", "'-Infinity'"],
    "float8": ["0.1", "0.30000000000000004", "'NaN'"],
    "text": ["''", "'é🚀'", "repeat('long ', 400)", "repeat('x', 126)", "repeat('x', 127)"],
    "char(4)": ["'a'", "' a'"],
    "name": ["'é'", "''"],
    '"char"': ["'a'", "'b'"],
    "bytea": [r"'\x00ff'", "''"],
    "uuid": ["md5('1')", "md5('2')"],
    "date": ["'infinity'", "'0044-03-15 BC'"],
    "time": ["'24:00'", "'00:00:00.000001'"],
    "timetz": ["'10:00+05:45'", "'04:15+00'"],
    "timestamp": ["'-infinity'", "'2026-01-01 10:00:00.5'"],
    "timestamptz": ["'1900-01-01 10:00+05'", "'2026-01-01'"],
    "interval": ["'1 mon'", "'30 days'", "'-1 us'"],
    "json": ["""'{"a": 1, "a": "é"}'""", "'null'"],
    "jsonb": ["'[1.0]'", """'"1"'"""],
    "inet": ["'10.0.0.1'", "'10.0.0.1/8'"],
    "money": ["1.5", "-2"],
    "varbit": ["'1'", "'10'"],
    "tsvector": ["'a:1 b'", "'a'"],
    "regclass": ["'pg_class'", "'types.outer'"],
    "regtype[]": ["'{int4,types.mood}'", "'{}'"],
    "int[]": ["'[0:1]={1,NULL}'", "'{1,NULL}'", "'{{1},{2}}'"],
    "tstzrange": ["'empty'", "'[2026-01-01,)'"],
    "types.citext": ["'A'", "'a'"],
    "types.hstore": ["'a=>1'", "'a=>NULL'"],
    "types.hstore[]": ["""ARRAY['a=>"1,}"']""", "'{NULL}'"],
    "types.mood": ["'sad'", "'NULL'", "'OK '"],
    "types.mood[]": ["'{NULL}'", """'{"NULL"}'""", "'{}'", "'[-2:-1][3:3]={{sad},{sad}}'"],
    "types.code": ["'ab '", "'ab'"],
    "types.codes[]": ["ARRAY['{a,b}'::types.codes, NULL]", "ARRAY['{}'::types.codes]"],
    "types.span": ["'empty'", """'["",)'""", "'(,)'", r"""types.span('a"\', 'b,)', '(]')"""],
    "types.inner": [INNER, "ROW(NULL, NULL, NULL, NULL)"],
    "types.outer": [
        rf"""ROW('a\"b', ARRAY[{INNER}, NULL], '{{"k": ")"}}', '\x5c22',
                 '{{(1,1),(0,0);(2,2),(0,0)}}', '[a,b)')""",
        "ROW('', '{}', NULL, NULL, NULL, NULL)", "ROW(NULL, '{}', NULL, NULL, NULL, NULL)"],
    "types.nothing": ["ROW()"],
}
MULTIRANGES = {"types.span_multirange": ["'{}'", """'{[a,b),["c d",)}'"""]}

ORDERS = """
    CREATE TABLE {0}.orders (id int, code text, day date, mood types.mood, amount numeric,
                             at timestamp, note types.inner);
    INSERT INTO {0}.orders
    SELECT n, 'K' || md5(n::text), date '2026-01-01' + n % 3,
           (enum_range(NULL::types.mood))[1 + n % 4], n / 8.0,
           timestamp '2026-01-01' + n * interval '1 min', ROW('sad', NULL, n, 'a')::types.inner
    FROM generate_series(-20, 1500) n"""
FAULTS = """
    DELETE FROM orders WHERE id IN (8, 1499);
    UPDATE orders SET amount = amount + 0.004 WHERE id = 9;
    UPDATE orders SET code = lower(code), note.c = 'A' WHERE id = 10;
    UPDATE orders SET day = '2027-01-01' WHERE id = 11;
    INSERT INTO orders SELECT * FROM orders WHERE id = 12; INSERT INTO orders (id) VALUES (NULL)"""

OPTIONS = [
    {"key": ["id"]},
    {"key": ["id"], "buckets": 5, "partition_by": ["mood"], "salt": "s"},
    {"key": ["code", "note"], "partition_by": ["date_trunc('day', at) AS d"], "buckets": 2},
    {"key": [], "buckets": 3},
    {"key": ["code"], "case_insensitive": True, "tolerance": 0.005},
    {"key": [], "comparison": "set", "case_insensitive": True},
    {"key": ["id"], "comparison": "keyed"},
    {"key": ["mood"], "comparison": "latest", "order_by": ["day"]},
    {"key": ["id"], "comparison": "latest", "order_by": ["at"], "watermark_column": "id",
     "watermark": 1400},
    {"comparison": "ordered", "order_by": ["mood", "day"], "source_filter": "id < 30",
     "target_filter": "id < 30"},
    {"comparison": "aggregate", "partition_by": ["day"]},
    {"key": ["id"], "sample": 0.5},
    {"key": ["code"], "watermark_column": "at", "watermark": "2026-01-01 20:00"},
    {"key": ["id"], "partition_by": ["day"], "strategy": "staged"},
    {"key": ["id"], "partition_by": ["mood"], "strategy": "row_count"},
    {"key": ["id"], "strategy": "full_materialization"},
    {"key": ["id"], "ignore_columns": ["note"],
     "columns": {"amount": {"source_expression": "amount * 2", "target_expression": "2 * amount"},
                 "id": {"target_cast": "bigint"}}},
]
STREAMED_ANYWAY = ("latest", "ordered", "aggregate", "keyed")


@pytest.fixture(scope="module", params=["same version", "13"])
def cluster(request):
    with source_server(bindir=old_server_bindir() if request.param == "13" else None) as server:
        yield server


@pytest.fixture
def old(cluster, db):
    with new_source(cluster) as session:
        link(db, "old", session)
        yield session


def is_old(session):
    return session.connection.server_version < 150000


def essentials(verdicts, with_digests=True):
    """The marks of differing keys are in no order."""
    return [(*row[:6], {name: sorted(value) if name == "key_marks" else value
                        for name, value in row.details.items()
                        if with_digests or not name.endswith("_digest")}) for row in verdicts]


def ways(verdicts):
    return {said["code"] for row in verdicts for said in row.diagnostics} & {
        "rows_fetched", "remote_digest"}


def local_verdicts(db, options):
    """Of the schema twin, which holds what the source does, against public."""
    db.run("SELECT incql.verify_schema('twin', 'public', 'l', %s)", json.dumps(options))
    return last_verdicts(db, "l")


def test_every_type_is_encoded_as_it_is_locally(db, old):
    values = {**VALUES, **({} if is_old(old) else MULTIRANGES)}
    columns = ", ".join(f"c{n} {name}" for n, name in enumerate(values))
    rows = [(n, f"({value})::{name}") for n, name in enumerate(values) for value in values[name]]

    def table(schema):
        return f"CREATE TABLE {schema}.t (id int PRIMARY KEY, {columns});" + ";".join(
            f"INSERT INTO {schema}.t (id, c{n}) VALUES ({place}, {value})"
            for place, (n, value) in enumerate(rows))

    old.run(f"{TYPES}; {table('public')}")
    db.run(f"{TYPES}; CREATE SCHEMA twin; {table('twin')}; {table('public')}")
    for rules in {}, {"case_insensitive": True, "trim_trailing_spaces": True,
                      "timestamp_precision": 1, "numeric_scale": 1}:
        expected = local_verdicts(db, rules)
        assert [row.outcome for row in expected] == ["passed"]
        for place, way in ("here", "rows_fetched"), ("source", "remote_digest"):
            verify_database(db, {**rules, "include": ["public.*"], "hash_at": place})
            found = last_verdicts(db, "d")
            assert (essentials(found), ways(found)) == (essentials(expected), {way})

    # Each row gets the next one's values, and the last is gone.
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET id = id - 1")
    db.run("DELETE FROM t WHERE id < 0")
    expected = local_verdicts(db, {})
    assert expected[0].details["changed"] == len(rows) - 1
    verify_database(db, {"include": ["public.*"]})
    assert essentials(last_verdicts(db, "d")) == essentials(expected)
    shown = "SELECT kind, row_key, columns, source_values, target_values FROM incql.differences(%s)"
    assert db.run(shown, "d") == db.run(shown, "l")


def test_every_option_works_as_it_does_locally(db, old):
    old.run(f"{TYPES}; {ORDERS.format('public')}")
    db.run(f"{TYPES}; CREATE SCHEMA twin; {ORDERS.format('twin')}; {ORDERS.format('public')}")
    db.run(FAULTS)
    link(db, "new", db, user=db.value("SELECT current_user"))
    for own in OPTIONS[:3] if is_old(old) else OPTIONS:
        expected = local_verdicts(db, {"tables": {"orders": own}})
        assert "failed" in {row.outcome for row in expected}, own
        hashes_there = own.get("comparison") not in STREAMED_ANYWAY and "strategy" not in own
        for place, target in ("here", None), ("source", None), ("source", "new"), ("here", "new"):
            verify_database(db, {"include": ["public.*"], "tables": {"public.orders": own},
                                 "hash_at": place}, target=target)
            found = last_verdicts(db, "d")
            has_digests = place == "here" or not target
            assert essentials(found, has_digests) == essentials(expected, has_digests), (own, place)
            assert ("remote_digest" in ways(found)) == (place == "source" and hashes_there), own


def test_keys_that_travel_as_bits_are_counted_in_their_buckets(db, old):
    table = """CREATE TABLE {0}.t (id {1} PRIMARY KEY, part int);
               INSERT INTO {0}.t SELECT n, n % 2 FROM generate_series(-200, 900) n
               WHERE n % 7 <> 0"""
    old.run(table.format("public", "bigint"))
    db.run(f"""CREATE SCHEMA twin; {table.format("twin", "bigint")};
               {table.format("public", "smallint")}; DELETE FROM t WHERE id IN (-64, -1, 64)""")
    link(db, "new", db, user=db.value("SELECT current_user"))
    for own in {"buckets": 3, "partition_by": ["part"]}, {"sample": 0.7}:
        expected = local_verdicts(db, {"tables": {"t": own}})
        verify_database(db, {"include": ["public.*"], "tables": {"public.t": own},
                             "hash_at": "source"}, target="new")
        assert essentials(last_verdicts(db, "d")) == essentials(expected, with_digests=False)


@pytest.mark.parametrize("place", ["here", "source"])
def test_the_equality_cases(db, old, place):
    if is_old(old) and place == "here":
        pytest.skip("the test of every type covers it")
    cases = json.loads(shared_file("data/equality-cases.json").read_text())
    for session, kept, dropped in (old, "src", "tgt"), (db, "tgt", "src"):
        session.run(";".join(
            f"""CREATE SCHEMA c{n}; SET search_path = c{n}, public; {case["setup"]};
                DROP TABLE {dropped} CASCADE; ALTER TABLE {kept} RENAME TO t{n}; RESET ALL"""
            for n, case in enumerate(cases)))

    def found(chosen, name):
        verify_database(db, {
            "hash_at": place, "include": [f"*.t{n}" for n in chosen],
            "tables": {f"c{n}.t{n}": {"key": cases[n]["key"] or [], **options}
                       for n, options in chosen.items()}}, name=name)
        return {cases[int(row.scope[1:])]["name"]:
                (row.outcome, row.details and tuple(
                    row.details[kind] for kind in ("missing", "extra", "changed")))
                for row in last_verdicts(db, name)}

    def verdict(counts):
        return "passed" if counts == EQUAL else "failed", counts

    assert found({n: {} for n in range(len(cases))}, "exact") == {
        case["name"]: ("unsupported", None) if case["verdict"] == "cannot-compare"
        else verdict((case["missing"], case["extra"], case["changed"])) for case in cases}
    for turn in range(2):
        settled = {n: SETTLED[case["name"]][turn] for n, case in enumerate(cases)
                   if len(SETTLED.get(case["name"], [])) > turn}
        assert found({n: options for n, (options, _) in settled.items()}, f"turn{turn}") == {
            cases[n]["name"]: verdict(counts) for n, (_, counts) in settled.items()}


@pytest.mark.parametrize("place", ["here", "source"])
def test_the_same_bytes_are_not_the_same_text(db, cluster, place):
    """The usual accident: UTF-8 that was loaded as if it were LATIN1."""
    table = "CREATE TABLE t AS SELECT n AS id, 'ü' AS word FROM generate_series(1, 200) n"
    parallel = "min_parallel_table_scan_size = 0", "parallel_setup_cost = 0", \
        "parallel_tuple_cost = 0", "parallel_leader_participation = off"
    with new_source(cluster, "ENCODING LATIN1") as old:
        link(db, "old", old)
        old.run(f"{table}; UPDATE t SET word = 'Ã¼' WHERE id = 1")
        for setting in parallel:
            old.run(f"ALTER DATABASE {old.dbname} SET {setting}")
    db.run(table)
    with Session(dbname=db.dbname) as client:
        client.connection.set_client_encoding("LATIN1")
        verify_database(client, {"hash_at": place})
    (verdict,) = last_verdicts(db, "d")
    assert (verdict.details["missing"], verdict.details["extra"]) == (1, 1)


def test_nor_are_they_in_a_database_that_converts_nothing(new_database, cluster):
    db = new_database("ENCODING SQL_ASCII")
    for name, encoding, word in ("old", "LATIN1", "Ã¼"), ("new", "UTF8", "ü"):
        with new_source(cluster, f"ENCODING {encoding}") as side:
            link(db, name, side)
            side.run("CREATE TABLE t AS SELECT %s::text AS word", word)
    root = verify_database(db, target="new")
    assert root.outcome == "unsupported"
    assert "encodings_differ" in {said["code"] for said in root.diagnostics}


@pytest.mark.parametrize("place", ["here", "source"])
def test_a_name_that_later_versions_reserve_is_quoted(db, old, place):
    """The filter hides the source's row from a query in which 16 would call system_user."""
    for side in old, db:
        side.run("""CREATE TABLE t ("system_user" text PRIMARY KEY); INSERT INTO t VALUES ('a')""")
    is_quoted = """current_query() !~ '[^"]system[_]user' """
    assert verify_database(db, {"hash_at": place, "source_filter": is_quoted}).outcome == "passed"


def test_the_same_text_is_not_the_same_value(db, old):
    for session, kind in (old, "real"), (db, "float8"):
        session.run(f"""CREATE TYPE pair AS (x {kind});
                        CREATE TABLE plain AS SELECT 0.1::{kind} AS x;
                        CREATE TABLE listed AS SELECT ARRAY[0.1::{kind}] AS x;
                        CREATE TABLE nested AS SELECT ROW(0.1)::pair AS x""")
    verify_database(db, {"hash_at": "source"})
    assert [row.outcome for row in last_verdicts(db, "d")] == ["failed"] * 3


def test_a_wider_type_is_still_hashed_there_and_the_plan_says_why_not(db, old):
    rows = "SELECT n, n, n, '2026-01-01' FROM generate_series(1, 300) n"
    old.run(f"""CREATE TABLE a (id int PRIMARY KEY, n int, s char(9), at timestamptz);
                CREATE TABLE b (id int, n int, s text, at timestamp);
                INSERT INTO a {rows}; INSERT INTO b {rows}""")
    db.run(f"""CREATE TABLE a (id bigint, n numeric, s text, at timestamptz);
               CREATE TABLE b (LIKE a);
               INSERT INTO a {rows}; INSERT INTO b {rows}""")

    def notes(options):
        assert verify_database(db, {"assume_time_zone": "UTC", **options}).outcome == "passed"
        return [(said["code"], said["message"]) for said in db.column(
            "SELECT diagnostics -> -1 FROM incql.plans ORDER BY id DESC LIMIT 2")][::-1]

    assert notes({"hash_at": "source"}) == [
        ("hash_at_source", "That is requested."),
        ("hash_at_here", '"at" is of type timestamp without time zone in the source and '
                         "timestamp with time zone in the target.")]
    assert [ways([row]) for row in last_verdicts(db, "d")] == [{"remote_digest"}, {"rows_fetched"}]
    assert all(code == "hash_at_here" and "small" in message for code, message in notes({}))
