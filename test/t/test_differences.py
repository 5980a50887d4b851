"""differences(), and what it and diff() show of values that are awkward to show."""

import json
import random

import psycopg2
import pytest

from comparing import codes, diff, verify
from export_support import become


def differences(db, name="t", max_rows=None):
    return db.run("SELECT * FROM incql.differences(%s, %s)", name, max_rows)


def refusal(action, *arguments, **options):
    with pytest.raises(psycopg2.Error) as caught:
        action(*arguments, **options)
    return caught.value


def one_value_each(db, types, values):
    db.run("DROP TABLE IF EXISTS src, tgt")
    for table, type, value in zip(("src", "tgt"), types, values):
        db.run(f"CREATE TABLE {table} (id int, v {type}); INSERT INTO {table} VALUES (1, %s)",
               value)


def test_it_goes_by_the_recorded_key_and_options(db):
    db.run("""CREATE TABLE src AS SELECT n AS id, n % 2 AS part, 'a' AS name, 1.5 AS price,
                  0 AS seen FROM generate_series(1, 4) n;
              CREATE TABLE tgt AS SELECT id, part, 'A' AS label, price, 1 AS seen FROM src""")
    verify(db, ["id"], {"column_map": {"name": "label"}, "case_insensitive": True,
                        "ignore_columns": ["seen"]}, ["part"])
    assert differences(db) == []
    db.run("UPDATE tgt SET price = NULL WHERE id = 1; UPDATE tgt SET id = 6 WHERE id = 2")
    before = db.value("SELECT count(*) FROM incql.runs")
    become(db, "incql_reader")
    assert refusal(differences, db).pgcode == "42501"
    db.run("RESET ROLE; GRANT SELECT ON src, tgt TO PUBLIC")
    become(db, "incql_reader")
    assert [tuple(row) for row in differences(db)] == [
        ("t", "t/part=0", "missing", {"id": 2}, None,
         {"id": "2", "part": "0", "name": "a", "price": "1.5"}, None, False),
        ("t", "t/part=0", "extra", {"id": 6}, None,
         None, {"id": "6", "part": "0", "name": "A", "price": "1.5"}, False),
        ("t", "t/part=1", "changed", {"id": 1}, ["price"],
         {"price": "1.5"}, {"price": None}, False)]
    assert [row.truncated for row in differences(db, max_rows=2)] == [True, True]
    assert [row.truncated for row in differences(db, max_rows=3)] == [False] * 3
    assert db.value("SELECT count(*) FROM incql.runs") == before


def test_a_set_names_the_tables_that_it_cannot_list(db):
    db.run("""CREATE SCHEMA old; CREATE SCHEMA new;
              CREATE TABLE old.rows (id serial PRIMARY KEY); CREATE TABLE new.rows (LIKE old.rows);
              INSERT INTO old.rows VALUES (1);
              CREATE TABLE old.gone (); CREATE TABLE new.added ();
              CREATE TABLE old.unlike (a int); CREATE TABLE new.unlike (a text);
              CREATE TABLE old.hidden (a int); CREATE TABLE new.hidden (a int);
              SELECT incql.verify_schema('old', 'new');
              GRANT USAGE ON SCHEMA old, new TO PUBLIC;
              GRANT SELECT ON old.rows, new.rows, old.unlike, new.unlike TO PUBLIC""")
    become(db, "incql_reader")
    assert [(row.scope, row.kind, row.columns) for row in differences(db, "new")] == [
        ("new.added", "table_extra", None), ("new.gone", "table_missing", None),
        ("new.hidden", "errored", None), ("new.rows", "missing", None),
        ("new.unlike", "unsupported", ["a"])]
    assert len(differences(db, "new", 2)) == 2
    assert refusal(differences, db, "new.unlike").pgcode == "42804"
    assert refusal(differences, db, "new.hidden").pgcode == "42501"
    assert refusal(differences, db, "nothing").pgcode == "42704"
    assert refusal(differences, db, "new", 0).pgcode == "22023"


def test_it_neither_runs_nor_shows_another_roles_sql(db):
    db.run("""CREATE TABLE src AS SELECT 1 AS id; CREATE TABLE tgt AS TABLE src;
              GRANT SELECT ON src, tgt TO PUBLIC""")
    verify(db, options={"source_filter": "4711 / id > 0"}, name="roots")
    become(db, "incql_writer")
    verify(db, options={"source_filter": "id > 0"})
    db.run("RESET ROLE; UPDATE src SET id = 0")
    for function in "differences", "repair_sql":
        assert "another role's SQL" in str(refusal(db.run, f"SELECT incql.{function}('t')"))
    become(db, "incql_reader")
    error = refusal(differences, db, "roots")
    assert error.pgcode == "22012" and "4711" not in str(error)


def test_changed_values_never_look_alike(db):
    # As PostGIS's, this cast drops a part of some values, and refuses others.
    db.run("""CREATE TYPE shape AS ENUM ('point', 'point m', 'curve');
              CREATE FUNCTION drawn(shape) RETURNS json LANGUAGE sql
                  RETURN CASE WHEN $1 = 'curve' THEN $1::text::json ELSE '{"type": "Point"}' END;
              CREATE CAST (shape AS json) WITH FUNCTION drawn""")
    long = "x" * 5000
    for types, values in [
            (["jsonb"] * 2, ["null", None]), (["json[]"] * 2, ['{"null"}', "{NULL}"]),
            (["int[]"] * 2, ["[0:1]={1,2}", "{1,2}"]), (["real", "float8"], ["0.1", "0.1"]),
            (["real[]", "float8[]"], ["{0.1}", "{0.1}"]), (["char(2)", "text"], ["a ", "a "]),
            (["char(5001)", "text"], [long + " "] * 2), (["text"] * 2, [long + "a", long + "b"]),
            (["shape"] * 2, ["point", "point m"]), (["shape[]"] * 2, ["{curve}", "{point}"]),
            (["json"] * 2, ['"\\u0000a"', '"\\u0000b"']), (["json"] * 2, ["1e999999", "2e999999"])]:
        one_value_each(db, types, values)
        verify(db, ["id"])
        (listed,), (whole,) = differences(db), diff(db, ["id"])
        assert listed.source_values.keys() == {"v"}
        assert listed.source_values != listed.target_values, types
        assert whole.source_row["v"] != whole.target_row["v"], types


def test_a_long_value_is_shown_only_where_it_is_asked_for(db):
    db.run("""CREATE TABLE src AS SELECT 1 AS id, 1 AS n, string_agg(md5(n::text), '') AS body,
                  repeat('ab', 50000)::bytea AS packed FROM generate_series(1, 3000) n;
              CREATE TABLE tgt AS SELECT id, 2 AS n, body, packed FROM src""")
    verify(db, ["id"])
    assert [(row.source_values, row.target_values) for row in differences(db)] == [
        ({"n": "1"}, {"n": "2"})]
    assert diff(db, ["id"])[0].target_row == db.value("SELECT to_jsonb(tgt) FROM tgt")


def random_json(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind == 0:
        return rng.choice(["null", "true", "false", "-0", "1.50", "12E+2", "1e-16383", "9e131071",
                           "0.001e131074", "0e200000"])
    if kind < 4:
        return json.dumps("".join(rng.choices('a"\\/\n\té€😀', k=rng.randrange(3))),
                          ensure_ascii=rng.random() < 0.5)
    parts = [random_json(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 4:
        return "[ " + " ,\n".join(parts) + "]"
    keys = ['"a"', '"b"', '"aa"', '""', '"\\u0061"', '"é"']
    return "{" + ",".join(f"{rng.choice(keys)} : {part}" for part in parts) + " }"


def test_json_is_encoded_as_jsonb_is(db):
    rng = random.Random(1)
    assert db.run("""SELECT j FROM unnest(%s) j GROUP BY j
                     HAVING incql.digest_agg(j::json)::text <> incql.digest_agg(j::jsonb)::text""",
                  [random_json(rng) for _ in range(500)]) == []


def test_json_that_jsonb_cannot_hold_is_compared_by_value(db):
    for values, outcome in [
            (['{"a": "\\u0000", "b": 1}', '{"b":1.0,"a":"\\u0000"}'], "passed"),
            (['{"\\ud800": 1e131072}', '{"\\uD800":1e131072}'], "passed"),
            (["1e-16384", "1e-16385"], "failed"), (['"\\u0000"', '""'], "failed"),
            (['"\\u0000"', '"\\\\u0000"'], "failed"), (['"\\ud800"', '"\\ud801"'], "failed"),
            (['{"a\\u0000b": 1}', '{"a\\u0000c": 1}'], "failed")]:
        one_value_each(db, ["json"] * 2, values)
        assert verify(db, ["id"]).outcome == outcome, values


def test_an_option_must_apply_to_the_column_that_it_names(db):
    db.run("""CREATE TYPE pair AS (n int, at timestamp);
              CREATE TABLE src (id int, price money, tags text[], nums int[], p pair,
                                at timestamptz);
              CREATE TABLE tgt (LIKE src)""")
    for column, option in [("price", {"tolerance": 1}), ("id", {"tolerance": 1}),
                           ("nums", {"relative_tolerance": 1}), ("id", {"case_insensitive": True}),
                           ("tags", {"numeric_scale": 1}), ("p", {"justify_interval": True}),
                           ("at", {"assume_time_zone": "UTC"})]:
        error = refusal(verify, db, ["id"], {"columns": {column: option}})
        assert (error.pgcode, error.diag.message_primary) == (
            "22023", f'option "{min(option)}" cannot apply to column "{column}"')
    assert verify(db, ["id"], {"tolerance": 1, "case_insensitive": True, "columns": {
        "tags": {"unicode_nfc": True}, "p": {"timestamp_precision": 0}, "id": {"numeric_scale": 0},
        "price": {"case_insensitive": False, "source_cast": "numeric", "target_cast": "numeric",
                  "tolerance": 2}}}).outcome == "passed"


def test_a_diagnostic_goes_once_its_cause_has_gone(db):
    db.run("""CREATE TABLE src AS SELECT n AS id, n % 2 AS part FROM generate_series(1, 40) n;
              CREATE TABLE tgt AS SELECT * FROM src WHERE id > 38""")
    mark = {"watermark_column": "id", "watermark": 30}
    assert "rows_sampled" in codes(verify(db, ["id"], {"sample": 0.5}, ["part"]))
    db.run("INSERT INTO tgt SELECT * FROM src WHERE id <= 38")
    assert "rows_sampled" not in codes(verify(db, ["id"], {"recheck_failed": True}, ["part"]))
    assert "past_watermark" in codes(verify(db, ["id"], mark, ["part"]))
    later = verify(db, ["id"], mark | {"watermark": 35, "incremental": True}, ["part"])
    assert "past_watermark" in codes(later)
    later = verify(db, ["id"], mark | {"watermark": 40, "incremental": True}, ["part"])
    assert "past_watermark" not in codes(later)
