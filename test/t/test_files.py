"""Files as a side of a check, through file_fdw, and wrappers that the extension does not know."""

import hashlib
import json
import os
import re

import psycopg2
import pytest

import recipes
from comparing import codes, diff, verify
from support import scratch_directory

BERLIN = {"DateStyle": "ISO, DMY", "TimeZone": "Europe/Berlin"}
COLUMNS = "id int, day date, at timestamptz, note text"
LINES = "1,03/04/2024,2024-01-01 00:30,a\n2,04/03/2024,2024-07-01 12:00,b\n"
ROWS = "(1, '2024-04-03', '2023-12-31 23:30Z', 'a'), (2, '2024-03-04', '2024-07-01 10:00Z', 'b')"


@pytest.fixture
def path(db):
    """Of the file behind src, which equals tgt under BERLIN."""
    path = scratch_directory() / "rows.csv"
    path.write_text(LINES)
    path.chmod(0o666)
    db.run(f"""CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
               CREATE FOREIGN TABLE src ({COLUMNS}) SERVER files
                   OPTIONS (filename '{path}', format 'csv');
               CREATE TABLE tgt ({COLUMNS}); INSERT INTO tgt VALUES {ROWS}""")
    return path


def diagnostic(row, code):
    return next(each for each in row.diagnostics if each["code"] == code)


def test_the_manual_s_recipe(db):
    directory = scratch_directory()
    place = {"/data/": f"{directory}/"}
    (directory / "payments.csv").write_text(recipes.blocks("files.md", "csv")[0])
    (directory / "payments.csv").chmod(0o644)
    printed = recipes.run_in_psql(db, "".join(recipes.blocks("files.md", "sql", place)), directory)
    assert printed == recipes.cells(recipes.blocks("files.md", "text", place)[0])


def test_settings_apply_to_the_file_alone(db, path):
    db.run("CREATE VIEW above AS TABLE src")
    assert verify(db, ["id"], {"source_settings": BERLIN}, source="above").outcome == "passed"
    assert db.value("SELECT options FROM incql.profiles ORDER BY id DESC LIMIT 1") == {
        "source_settings": BERLIN}
    assert verify(db, ["id"], {"target_settings": BERLIN}, source="tgt", target="src",
                  name="back").outcome == "passed"
    changed = diff(db, ["id"], {"source_settings": {"DateStyle": "MDY"}})
    assert [row.columns for row in changed] == [["at", "day"]] * 2

    # In Berlin, the first row is of 2024 too.
    of_2023 = "extract(year FROM at) = 2023"
    root = verify(db, ["id"], {"source_settings": BERLIN, "source_filter": of_2023,
                               "target_filter": of_2023}, ["at::date AS d"], name="filtered")
    assert (root.outcome, root.total) == ("passed", 1)

    db.run("SELECT incql.declare_profile('berlin', %s)", json.dumps({"source_settings": BERLIN}))
    root = db.row("""SELECT * FROM incql.check_constraint('src', 'range_bound', '{day}',
                     '{"min": "2024-03-04", "max": "2024-04-03"}', profile => 'berlin')""")
    assert root.outcome == "passed" and "file_read" in codes(root)


@pytest.mark.parametrize("options, source, message", [
    ({"source_settings": {"search_path": "x"}}, "src", "unrecognized setting"),
    ({"source_settings": {"TimeZone": "Nowhere"}}, "src", "invalid value"),
    ({"target_settings": BERLIN}, "src", "has no effect"),
])
def test_wrong_settings(db, path, options, source, message):
    with pytest.raises(psycopg2.errors.InvalidParameterValue, match=message):
        verify(db, ["id"], options, source=source)


def test_the_evidence_identifies_the_file(db, path):
    root = verify(db, ["id"], {"source_settings": BERLIN}, ["id"])
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    noted = diagnostic(root, "file_read")
    assert (noted["path"], noted["size"], noted["sha256"]) == (str(path), len(LINES), digest)
    assert db.run("""SELECT DISTINCT s.authority, s.version FROM incql.observations o
                     JOIN incql.snapshots s ON s.name = o.source_snapshot""") == [
        (f"file:{path}", f"sha256:{digest}")]
    assert digest in db.value("SELECT incql.report('t')")


@pytest.mark.parametrize("last, place, hint", [
    (b"3,12/31/2024,,secret\n", "line 3, column day: there is no such date or time", "DateStyle"),
    (b"3;secret\n", "line 3, column id: the column's type does not take the value", "delimiter"),
    (b"3,,,secret,more\n", "line 3: it has too many fields", "delimiter"),
    (b"\n", "line 3: it has too few fields, or is empty", "empty lines"),
    (b"3,,,secret\r\n", "line 3: it ends otherwise than the first line", "alike"),
    (b"3,,,secret \xe9\n", "line 3: it has a NUL, or is in another encoding", "WIN1252"),
])
def test_a_bad_line_is_named_but_not_quoted(db, path, last, place, hint):
    path.write_bytes(LINES.encode() + last)
    root = verify(db, ["id"], {"source_settings": BERLIN})
    error = diagnostic(root, "execution_error")
    assert root.outcome == "errored" and "secret" not in json.dumps(root.diagnostics)
    assert error["message"] == f"The file of public.src cannot be read at {place}."
    assert hint in error["hint"]


def test_lines_that_a_scan_would_skip_never_pass(db, path):
    path.write_text(LINES + "\\.\n3,,,lost\n")
    assert verify(db, ["id"], {"source_settings": BERLIN}).outcome == "errored"
    if db.connection.server_version >= 180000:
        path.write_text(LINES + "x,,,lost\n")
        db.run("ALTER FOREIGN TABLE src OPTIONS (on_error 'ignore')")
        assert "on_error" in str(verify(db, ["id"], {"source_settings": BERLIN}).diagnostics)


@pytest.mark.parametrize("declared, whole, rounded", [
    ("numeric(6, 2)", "19.990", "19.994"), ("numeric(6, 2)[]", "{1.5}", "{1.505}"),
    ("timestamp(0)", "2024-01-01 10:00:00.0", "2024-01-01 10:00:00.4"),
    ("interval day", "1 day", "1 day 3 hours"), ("varchar(2)", "ab", "ab  "),
    ("date", "2024-01-01 00:00", "2024-01-01 10:00"),
    ("date[]", "{20240101}", "{2024-01-01T10:00}"),
    ("timestamp", "2024-01-01T10:00Z", "2024-01-01T10:00+02"), ("time", "10:00", "10:00+02"),
    ("real", "0.100000001", "16777217"), ("float8", "1.0000000000000001E-1", "9007199254740993"),
    ("name", "a" * 63, "a" * 64)])
def test_a_value_that_its_declared_type_would_round(db, path, declared, whole, rounded):
    db.run(f"""CREATE TABLE loaded (id integer, gone text, v {declared});
               CREATE FOREIGN TABLE file (id integer, gone text, v {declared}) SERVER files
                   OPTIONS (filename '{path}', format 'csv', header 'match', null 'NA');
               ALTER TABLE loaded DROP gone; ALTER TABLE file DROP gone;
               ALTER TABLE file ALTER v OPTIONS (force_null 'true')""")
    for value, outcome in (whole, "passed"), (rounded, "errored"):
        path.write_text(f'id,v\n1,NA\n2,"NA"\n3,{value}\n')
        db.run(f"""TRUNCATE loaded;
                   COPY loaded FROM '{path}' (FORMAT csv, HEADER, NULL 'NA', FORCE_NULL (v))""")
        root = verify(db, ["id"], source="file", target="loaded")
        assert root.outcome == outcome
    error = diagnostic(root, "execution_error")
    assert "line 4, column v" in error["message"]
    db.run(error["hint"].removeprefix("Use ").partition(",")[0])
    assert verify(db, ["id"], source="file", target="loaded").outcome == (
        "unsupported" if re.match(r"date|time(stamp)?$|real|float8", declared) else "failed")


def test_a_file_that_changes_while_it_is_read(db, path):
    db.run(f"""CREATE FOREIGN TABLE toucher (a text) SERVER files OPTIONS (program 'touch {path}');
               CREATE FUNCTION touch() RETURNS boolean LANGUAGE plpgsql
                   AS 'BEGIN RETURN count(*) = 0 FROM public.toucher; END'""")
    root = verify(db, ["id"], {"source_settings": BERLIN, "source_filter": "public.touch()"})
    assert "changed while it was read" in diagnostic(root, "execution_error")["message"]


@pytest.fixture
def unknown(db):
    """Declares src on a wrapper that is postgres_fdw under another name, over the view "there"."""
    db.run(f"""CREATE FUNCTION other_handler() RETURNS fdw_handler LANGUAGE c
                   AS 'postgres_fdw', 'postgres_fdw_handler';
               CREATE FOREIGN DATA WRAPPER other_fdw HANDLER other_handler;
               CREATE SERVER other FOREIGN DATA WRAPPER other_fdw
                   OPTIONS (host '{os.environ["PGHOST"]}', dbname '{db.dbname}');
               CREATE USER MAPPING FOR CURRENT_USER SERVER other OPTIONS (user 'postgres');
               CREATE FOREIGN TABLE src (id int, v numeric) SERVER other
                   OPTIONS (table_name 'there');
               CREATE TABLE tgt AS SELECT id, id % 3 * 1.0 AS v FROM generate_series(1, 9) id""")


def test_another_wrapper_s_values_are_said_to_be_as_delivered(db, unknown):
    db.run("CREATE VIEW there AS TABLE tgt")
    root = verify(db, ["id"], {"source_filter": "id > 4", "target_filter": "id > 4"})
    assert (root.outcome, root.total) == ("passed", 5)
    assert "as other_fdw delivered them" in diagnostic(root, "values_as_delivered")["message"]
    for form in "html", "markdown", "junit":
        assert "delivered them" in db.value("SELECT incql.report('t', format => %s)", form)
    assert "values_as_delivered" in codes(
        db.row("SELECT * FROM incql.check_constraint('src', 'unique_key', '{id}')"))


@pytest.mark.parametrize("options", [{}, {"source_filter": "id > 0"}, {"comparison": "aggregate"}])
def test_a_scan_that_loses_rows_is_an_error(db, unknown, options):
    """The last row is there only for a query that counts."""
    db.run("""CREATE VIEW there AS TABLE tgt UNION ALL
              SELECT 10, 0 WHERE EXISTS (SELECT FROM pg_cursors WHERE statement ~ 'count')""")
    root = verify(db, ["id"], options)
    assert root.outcome == "errored"
    assert "gave 9 rows of public.src, and then counted 10" in str(root.diagnostics)


def test_another_wrapper_neither_groups_nor_sorts(db, unknown):
    db.run("""CREATE VIEW there AS SELECT * FROM tgt WHERE NOT EXISTS (
                  SELECT FROM pg_cursors WHERE statement ~* 'GROUP BY|ORDER BY|JOIN|sum');
              CREATE VIEW joined AS SELECT a.* FROM src a JOIN src b USING (id)""")
    assert db.run("SELECT v, count(*) FROM src GROUP BY 1") == []
    assert verify(db, None, {"comparison": "aggregate"}, ["v"]).outcome == "passed"
    ordered = {"comparison": "ordered", "order_by": ["id"]}
    assert verify(db, None, ordered, name="o").outcome == "passed"
    assert verify(db, ["id"], source="joined", name="j").outcome == "passed"
