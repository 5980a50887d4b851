"""repair_sql(): what it writes for each option and obstacle, and what its guards refuse."""

import psycopg2
import pytest

from comparing import verify
from export_support import become
from repairing import ODD_SETTINGS, link, repair, run_script, statements


def refusal(db, script):
    with pytest.raises(psycopg2.Error) as caught:
        run_script(db, script)
    return caught.value.pgcode


def test_it_runs_nothing_and_needs_only_the_right_to_read(db):
    db.run("""CREATE TABLE src (id int PRIMARY KEY, v text, secret text);
              CREATE TABLE tgt (LIKE src INCLUDING ALL);
              INSERT INTO src VALUES (1, 'a', 'sesame'), (2, 'b', 'sesame');
              INSERT INTO tgt VALUES (1, 'x', 'sesame'), (3, 'c', 'sesame')""")
    verify(db, ["id"], {"ignore_columns": ["secret"]})
    become(db, "incql_reader")
    assert refusal(db, ["SELECT incql.repair_sql('t')"]) == "42501"
    db.run("RESET ROLE; GRANT SELECT (id, v) ON src, tgt TO PUBLIC")
    become(db, "incql_reader")
    db.run("SET default_transaction_read_only = on")
    script = statements(db)
    assert len(script) == 4 and "sesame" not in "".join(script)
    db.run("RESET ALL; RESET ROLE")
    run_script(db, script)
    assert db.column("SELECT tgt::text FROM tgt ORDER BY id") == ["(1,a,sesame)", "(2,b,)"]
    for options in '{"waived": true}', '{"include_waived": "yes"}', "[]":
        assert refusal(db, [f"SELECT incql.repair_sql('t', '{options}')"]) == "22023"


@pytest.mark.parametrize("constraint, key", [("PRIMARY KEY", ["id"]), ("", ["id"]), ("", None)])
def test_a_row_that_has_changed_since_stops_the_script(db, constraint, key):
    db.run(f"""CREATE TABLE src (id int {constraint}, v float8, body text);
               CREATE TABLE tgt (LIKE src INCLUDING ALL);
               INSERT INTO src VALUES (1, 1, repeat('x', 9000)), (2, 2, NULL);
               INSERT INTO tgt VALUES (1, 0.1, repeat('x', 9000)), (3, 3, NULL)""")
    verify(db, key)
    script = statements(db)
    db.run("SET extra_float_digits = -10")
    for meanwhile in ["UPDATE tgt SET v = 0.10000000000000002 WHERE id = 1",
                      "UPDATE tgt SET body = body || ' ' WHERE id = 1",
                      "UPDATE tgt SET body = '' WHERE id = 3", "DELETE FROM tgt WHERE id = 1",
                      f"INSERT INTO tgt VALUES (2, {7 if key else 2})"]:
        assert refusal(db, [meanwhile, *script]) == (
            "23505" if constraint and "INSERT" in meanwhile else "40001"), meanwhile
    assert refusal(db, script + script) == "40001"
    repair(db)


def test_columns_are_mapped_cast_and_ignored_as_recorded(db):
    db.run("""CREATE TABLE src ("CODE" text, active char(1), amount numeric, ratio real,
                  pad char(4), at timestamp, due timestamptz, mail text, id int,
                  note text, part int);
              CREATE TABLE tgt (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, code text UNIQUE,
                  is_active bool, amount int, ratio float8, pad text, at timestamptz, due timestamp,
                  mail text, note text NOT NULL, loaded date DEFAULT '2031-01-01', part int);
              INSERT INTO src SELECT code, 'Y', 5.00, 0.1, 'a', '2031-07-01 12:00',
                  '2031-07-01 12:00Z', 'A@x', 1, 'theirs', 1 FROM unnest('{a,b}'::text[]) code;
              INSERT INTO tgt (code, note, loaded, part) VALUES ('a', 'ours', NULL, 2)""")
    verify(db, ["code"], {
        "fold_names": True, "column_map": {"active": "is_active"},
        "assume_time_zone": "Europe/Paris", "ignore_columns": ["id", "note", "loaded"],
        "columns": {"active": {"source_expression": "active = 'Y'"},
                    "mail": {"source_expression": "lower(mail)",
                             "target_expression": "lower(mail)"}}}, ["part"])
    script = statements(db)
    run_script(db, ["UPDATE tgt SET note = 'ours, later'", *script])
    assert repair(db) == ""
    assert db.column("SELECT (id, code, mail, note, loaded)::text FROM tgt ORDER BY 1") == [
        '(1,a,A@x,"ours, later",)', "(2,b,A@x,theirs,2031-01-01)"]


def test_filters_sets_and_latest_rows(db):
    db.run("""CREATE TABLE src AS SELECT * FROM (VALUES (1, 'old', 1), (1, 'new', 2), (2, 'b', 1))
                  rows (id, v, version);
              CREATE TABLE tgt (id int, v text, tenant int DEFAULT 1)""")
    load = "TRUNCATE tgt; INSERT INTO tgt VALUES (1, 'x', 2), (1, 'x', 1), (1, 'x', 1), (2, 'b', 1)"
    ignored = {"ignore_columns": ["version", "tenant"]}
    for key, options, left in [
            (None, {"comparison": "set"}, "(1,new,1) (1,old,1) (2,b,1)"),
            (["id"], {"target_filter": "tenant = 1"}, "(1,new,1) (1,old,1) (1,x,2) (2,b,1)"),
            (["id"], {"comparison": "latest", "order_by": ["version"]}, "(1,new,1) (2,b,1)")]:
        db.run(load)
        verify(db, key, ignored | options)
        if key:
            repair(db)
        else:
            (warning,) = run_script(db, statements(db))
            assert warning.endswith('ignored column "tenant"') and statements(db) == []
        assert " ".join(db.column("SELECT tgt::text FROM tgt ORDER BY 1")) == left


def test_a_row_that_has_left_the_source_s_filter_is_not_deleted(db):
    db.run("""CREATE TABLE src (id int, changed int); INSERT INTO src VALUES (1, 9);
              CREATE TABLE tgt (LIKE src); INSERT INTO tgt VALUES (1, 1), (2, 1)""")
    verify(db, ["id"], {"source_filter": "changed < 5", "target_filter": "changed < 5"})
    (warning,) = run_script(db, statements(db))
    assert "2 rows are not repaired" in warning and "outside its filter" in warning
    assert db.column("SELECT id FROM tgt ORDER BY 1") == [1, 2]

    verify(db, ["id"], {"source_filter": "id > 0", "target_filter": "id > 0"})
    repair(db)
    assert db.run("TABLE tgt") == [(1, 9)]


def test_a_cascade_does_not_reach_rows_that_a_policy_hides(db):
    db.run("""CREATE TABLE src (id int); CREATE TABLE tgt (id int PRIMARY KEY);
              CREATE TABLE hidden (id int REFERENCES tgt ON DELETE CASCADE);
              INSERT INTO tgt VALUES (1); INSERT INTO hidden VALUES (1);
              ALTER TABLE hidden ENABLE ROW LEVEL SECURITY; GRANT ALL ON tgt, hidden TO PUBLIC""")
    verify(db, ["id"])
    assert refusal(db, ["SET LOCAL ROLE pg_monitor", *statements(db)]) == "42501"
    assert db.column("TABLE hidden") == [1]


@pytest.mark.parametrize("sparing", [
    "incql.verify_schema('old', 'new'), incql.waive('new.child', 'meant', 'T-1')",
    """incql.verify_schema('old', 'new', options => '{"exclude": ["*.child"]}')"""])
def test_a_child_that_is_spared_is_not_repaired_through_its_parent(db, sparing):
    for schema in "old", "new":
        db.run(f"""CREATE SCHEMA {schema}; CREATE TABLE {schema}.parent (a int);
                   CREATE TABLE {schema}.child () INHERITS ({schema}.parent)""")
    db.run(f"INSERT INTO new.child VALUES (1); SELECT {sparing}")
    (warning,) = run_script(db, statements(db, "new"))
    assert warning.startswith("new.parent: not repaired, since it has the rows of new.child")
    assert db.column("TABLE new.child") == [1]


def test_a_row_in_the_wrong_table_of_a_family_is_not_dropped_in_silence(db):
    for schema, table in ("old", "parent"), ("new", "child"):
        db.run(f"""CREATE SCHEMA {schema}; CREATE TABLE {schema}.parent (a int);
                   CREATE TABLE {schema}.child () INHERITS ({schema}.parent);
                   INSERT INTO {schema}.{table} VALUES (1)""")
    db.run("SELECT incql.verify_schema('old', 'new')")
    (warning,) = run_script(db, statements(db, "new"))
    assert warning.endswith("ask for another repair after this one")
    repair(db, "new")


@pytest.mark.parametrize("referenced, action", [("doubled", "UPDATE"), ("v", "DELETE")])
def test_an_update_sets_off_no_cascade(db, referenced, action):
    """Before 15, a row that moves to another partition is deleted. So the script itself refuses."""
    db.run(f"""CREATE TABLE src AS SELECT 1 AS id, 5 AS v;
               CREATE TABLE tgt (id int PRIMARY KEY, v int UNIQUE,
                                 doubled int UNIQUE GENERATED ALWAYS AS (2 * v) STORED);
               CREATE TABLE other (n int REFERENCES tgt ({referenced}) ON {action} CASCADE);
               INSERT INTO tgt VALUES (1, 1); INSERT INTO other SELECT {referenced} FROM tgt""")
    verify(db, ["id"], {"ignore_columns": ["doubled"]})
    with pytest.raises(psycopg2.Error, match="would change rows of public.other"):
        run_script(db, statements(db))


def test_an_ignored_column_loses_nothing_in_silence(db):
    db.run("""CREATE TABLE src AS SELECT 1 AS a, 'long' AS code, timestamp '2026-01-01 09:00' AS at;
              CREATE TABLE tgt (a int, code varchar(2), at timestamptz, note text);
              INSERT INTO tgt (a, note) VALUES (2, 'ours')""")
    verify(db, None, {"ignore_columns": ["code", "at", "note"], "assume_time_zone": "Asia/Tokyo"})
    too_long, replaced = run_script(db, statements(db))
    assert 'column "code" cannot hold' in too_long and replaced.endswith('ignored column "note"')
    assert db.value("SELECT at = '2026-01-01 00:00Z' FROM tgt")


def test_a_name_that_later_versions_reserve_is_quoted(db):
    for schema in "old", "new":
        db.run(f'CREATE SCHEMA {schema}; CREATE TABLE {schema}.t ("system_user" text)')
    db.run("""INSERT INTO old.t VALUES ('a'); ALTER TABLE old.t ADD CONSTRAINT c
                  CHECK ("system_user" <> '');
              SELECT incql.verify_schema('old', 'new', options => '{"objects": true}')""")
    script = repair(db, "new")
    assert script.count("system_user") == script.count('"system_user"') > 1


def test_it_names_what_it_cannot_repair(db):
    db.run("""CREATE TABLE src (id int, name text, price numeric, twice int);
              CREATE TABLE tgt (id int, name text, price numeric(5, 2),
                                twice int GENERATED ALWAYS AS (2 * id) STORED);
              CREATE VIEW seen AS TABLE tgt;
              INSERT INTO src VALUES (1, 'A', 1, 2), (2, 'B', 1.005, 4),
                                     (3, 'C', 1, 0), (4, 'D', 1, 8);
              INSERT INTO tgt VALUES (1, 'x', 2), (2, 'B', 1.01), (3, 'C', 1)""")

    def warnings(key, options=None, **relations):
        verify(db, key, options, **relations)
        return run_script(db, statements(db))

    options = {"columns": {"name": {"target_expression": "upper(name)"}}}
    assert sorted(warnings(["id"], options)) == [
        't: 1 row is not repaired: column "price" cannot hold the source\'s value',
        't: 1 row is not repaired: column "twice" is generated',
        't: 2 rows are not repaired: column "name" is compared through an expression']
    assert db.value("SELECT price FROM tgt WHERE id = 1") == 1
    assert "the target is a view" in warnings(["id"], target="seen")[0]
    assert "only aggregates" in warnings(None, {"comparison": "aggregate"})[0]
    assert "they are extra, but may be" in warnings(None)[-1]
    assert db.value("SELECT price::text FROM tgt WHERE id = 2") == "1.01"


def test_waived_scopes_are_left_alone_unless_asked_for(db):
    db.run("""CREATE TABLE src AS SELECT n AS id, n % 2 AS part FROM generate_series(1, 4) n;
              CREATE TABLE tgt (LIKE src)""")
    verify(db, ["id"], partition_by=["part"])
    db.run("SELECT incql.waive('t/part=0', 'purged', 'T-1')")
    run_script(db, statements(db))
    assert db.column("SELECT id FROM tgt ORDER BY 1") == [1, 3]
    assert statements(db) == []
    verify(db, ["id"], name="whole")
    db.run("SELECT incql.waive('whole', 'purged', 'T-1')")
    assert statements(db, "whole") == []
    repair(db, include_waived=True)


def test_keys_stay_in_force_where_an_order_exists(db):
    db.run("""CREATE TABLE src (id int PRIMARY KEY, boss int, mail text);
              CREATE TABLE tgt (id int PRIMARY KEY, boss int REFERENCES tgt ON DELETE CASCADE,
                                mail text);
              CREATE UNIQUE INDEX ON tgt (lower(mail));
              INSERT INTO src VALUES (1, 2, 'B'), (2, 3, 'C'), (3, 4, 'D'),
                                     (4, 4, 'X'), (9, 4, 'A');
              INSERT INTO tgt VALUES (7, 7, 'd'), (6, 7, 'y'), (1, NULL, 'a'), (2, NULL, 'b');
              CREATE TABLE badges (id int REFERENCES tgt ON DELETE CASCADE);
              INSERT INTO badges VALUES (6);
              GRANT ALL ON src, tgt, badges TO PUBLIC""")
    become(db, "incql_writer")
    verify(db, ["id"])
    assert refusal(db, statements(db)) == "23503"
    db.run("DELETE FROM badges")
    assert "ALTER" not in repair(db)


def test_triggers_and_rules_are_off_unless_asked_for(db):
    db.run("""CREATE TABLE src AS SELECT 1 AS id; CREATE TABLE tgt (id int);
              CREATE TABLE log (id int);
              CREATE RULE logged AS ON INSERT TO tgt DO ALSO INSERT INTO log VALUES (NEW.id)""")
    verify(db)
    for logged, fire_triggers in enumerate([False, True]):
        repair(db, fire_triggers=fire_triggers)
        assert db.value("SELECT count(*) FROM log") == logged
        db.run("TRUNCATE tgt")


def test_a_set_repairs_what_it_can(db):
    db.run("""CREATE SCHEMA old; CREATE SCHEMA new; CREATE TABLE old.gone ();
              CREATE TABLE old.unlike (a int); CREATE TABLE new.unlike (a text);
              CREATE TABLE old.parent (a int); CREATE TABLE old.child () INHERITS (old.parent);
              CREATE TABLE new.parent (a int); CREATE TABLE new.child () INHERITS (new.parent);
              INSERT INTO old.parent VALUES (1); INSERT INTO old.child VALUES (2);
              SELECT incql.verify_schema('old', 'new')""")
    assert [warning.split(",")[0] for warning in run_script(db, statements(db, "new"))] == [
        "new.gone: not repaired", "new.parent: not repaired", "new.unlike: not repaired"]
    assert len(run_script(db, statements(db, "new"))) == 2
    assert db.column("SELECT (tableoid::regclass, a)::text FROM new.parent ORDER BY a") == [
        "(new.parent,1)", "(new.child,2)"]


def test_sequences_and_definitions_follow_the_rows(db):
    db.run("""CREATE SCHEMA old; CREATE SCHEMA new;
              CREATE TABLE old.t (id serial PRIMARY KEY, up int REFERENCES old.t,
                                  path text NOT NULL DEFAULT 'c:\\' CHECK (path <> ''));
              CREATE INDEX ON old.t (path); CREATE VIEW old.v AS SELECT 1 AS one;
              CREATE TABLE new.t (id serial, up int, path text);
              INSERT INTO old.t (up) VALUES (NULL), (1); INSERT INTO new.t VALUES (1, 7), (1, 8);
              SELECT incql.verify_schema('old', 'new', options => '{"objects": true}')""")
    script = statements(db, "new")
    db.run(ODD_SETTINGS)
    assert run_script(db, script) == ["new:objects: view v is not repaired"]
    db.run("RESET ALL; SELECT incql.verify('new')")
    db.run("SELECT incql.waive('new:objects/view=v', 'not needed', 'T-1')")
    assert db.value("SELECT incql.passes('new', '{verified,waived}')")
    assert statements(db, "new") == []
    assert db.row("INSERT INTO new.t DEFAULT VALUES RETURNING id, path") == (3, "c:\\")


@pytest.mark.parametrize("remote", ["source", "target"])
def test_a_database_with_one_side_on_another_server(db, new_database, remote):
    other = new_database(extension=False)
    source, target = (other, db) if remote == "source" else (db, other)
    for session in source, target:
        session.run("""CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (n int, m mood);
                       CREATE TABLE t (id int PRIMARY KEY, m mood, p pair, seen text);
                       CREATE TABLE log (ms mood[], seen text)""")
    source.run("""INSERT INTO t VALUES (1, 'ok', '(1,ok)', 'theirs'), (2, 'sad', '(,)', 'theirs');
                  INSERT INTO log VALUES ('{ok}', 'theirs'), ('{ok}', 'theirs');
                  CREATE TABLE "Late" ()""")
    target.run("""INSERT INTO t VALUES (1, 'ok', '(1,sad)', 'ours');
                  INSERT INTO log VALUES ('{ok}', 'ours'), ('{sad}', 'ours');
                  CREATE TABLE late ()""")
    link(db, "other", other)
    db.run("SELECT incql.verify_database('d', %s, %s, %s)",
           *(["other", None] if remote == "source" else [None, "other"]),
           '{"ignore_columns": ["seen"], "objects": false}')

    assert db.run("""SELECT substr(assertion, 10) AS name, kind, source_values - 'id' AS source
                     FROM incql.differences('d') ORDER BY assertion COLLATE "C", 2""") == [
        ("Late", "table_missing", None), ("late", "table_extra", None), ("log", "extra", None),
        ("log", "missing", {"ms": "{ok}"}), ("t", "changed", {"p": "(1,ok)"}),
        ("t", "missing", {"m": "sad", "p": "(,)"})]
    text = db.value("SELECT incql.report('d', 'markdown')").replace("\\", "")
    assert f'{remote.title()}: database "{other.dbname}" on server "other"' in text
    assert f'database "{db.dbname}" on this server' in text
    assert "4 tables: 4 failed." in text and text.count("with the option fold_names") == 2

    assert len(run_script(target, statements(db, "d"))) == 2
    source.run('DROP TABLE "Late"')
    target.run("DROP TABLE late")
    db.run("SELECT incql.verify('d')")
    assert repair(db, "d", target) == ""
    assert target.column("SELECT seen FROM t ORDER BY id") == ["ours", "theirs"]


def test_a_table_alone_leaves_its_sequence_ready(db):
    db.run("""CREATE TABLE src AS SELECT generate_series(1, 3) AS id;
              CREATE TABLE tgt (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)""")
    verify(db, ["id"])
    for next_value in 4, 5:
        repair(db)
        assert db.value("INSERT INTO tgt DEFAULT VALUES RETURNING id") == next_value


def test_a_foreign_table_is_repaired_through_its_wrapper(db, new_database):
    other = new_database(extension=False)
    other.run("CREATE TABLE tgt AS SELECT unnest('{1,1,1,3}'::int[]) AS id, 'old' AS v")
    link(db, "other", other)
    db.run("""CREATE TABLE src AS SELECT unnest('{1,1,2}'::int[]) AS id, 'new' AS v;
              IMPORT FOREIGN SCHEMA public FROM SERVER other INTO public""")
    verify(db, ["id"])
    (warning,) = run_script(db, statements(db))
    assert "the other server's keys and triggers" in warning
    assert repair(db) == ""
