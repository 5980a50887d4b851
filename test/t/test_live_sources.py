"""The option live for sources that no subscription reads: another schema, and MySQL."""

import concurrent.futures
import json
import re

import pytest

from mysql_support import Mysql, daemon, require_mysql_fdw
from support import wait_until


def check_while(db, statement, catch_up):
    """The check's result, if the target catches up once the suspects are being read again."""
    pid = db.value("SELECT pg_backend_pid()")
    with concurrent.futures.ThreadPoolExecutor() as pool, db.another() as tool:
        check = pool.submit(db.row, statement)
        wait_until(lambda: check.done() or tool.run(
            """SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event = 'Extension'
               AND clock_timestamp() > query_start + '1 s'""", pid), "a round")
        catch_up(tool)
        return check.result()


def test_two_schemas_with_partitions_and_kept_rows(db):
    db.run("""CREATE SCHEMA old; CREATE SCHEMA new;
              CREATE TABLE old.t (id text PRIMARY KEY, part integer, v integer);
              CREATE TABLE new.t (LIKE old.t INCLUDING ALL);
              INSERT INTO old.t SELECT 'k' || n, n % 3, n FROM generate_series(1, 30) n;
              INSERT INTO new.t SELECT upper(id), part, v FROM old.t WHERE v > 3;
              INSERT INTO new.t VALUES ('gone', 0, 0)""")
    check_while(db, """SELECT * FROM incql.verify_schema('old', 'new', options => '{
                           "live": true, "settle_seconds": 4, "keep_rows": 9,
                           "case_insensitive": true,
                           "tables": {"t": {"partition_by": ["part"]}}}')""",
                lambda tool: tool.run("""DELETE FROM new.t WHERE id = 'gone';
                                         INSERT INTO new.t VALUES ('K1', 1, 1), ('k3', 0, 3)"""))
    assert db.column("SELECT outcome FROM incql.project('new.t') WHERE is_leaf ORDER BY scope") == [
        "passed", "passed", "failed"]
    assert db.value("SELECT content FROM incql.restricted_details WHERE kind = 'differing_rows'"
                    ) == [{"kind": "missing", "source_row": {"id": "k2", "part": 2, "v": 2}}]


def live(key, **options):
    options = json.dumps({"live": True, "settle_seconds": 2, **options})
    return f"SELECT * FROM incql.verify('t', 'src', 'tgt', {key}, options => '{options}')"


@pytest.mark.parametrize("source, target, change, outcome", [
    ("(1)", "(1), (1)", "DELETE FROM src; DELETE FROM tgt WHERE ctid = '(0,1)'", "undetermined"),
    ("(1), (1)", "(1)", "INSERT INTO src VALUES (1); INSERT INTO tgt VALUES (1)", "undetermined"),
    ("(1), (1)", "(1)", "INSERT INTO tgt VALUES (1)", "passed")])
def test_a_wrong_number_of_copies_is_not_taken_for_lag(db, source, target, change, outcome):
    db.run(f"CREATE TABLE src AS VALUES {source}; CREATE TABLE tgt AS VALUES {target}")
    # The change must come in the first half of the time, or more could be on its way.
    root = check_while(db, live("NULL", settle_seconds=5), lambda tool: tool.run(change))
    assert root.outcome == outcome


def test_a_lost_row_is_not_cleared_by_always_getting_another_key(db):
    db.run("CREATE TABLE src AS VALUES (1); CREATE TABLE tgt (LIKE src)")
    with concurrent.futures.ThreadPoolExecutor() as pool, db.another() as writer:
        check = pool.submit(db.row, live("'{column1}'"))
        while not check.done():
            writer.run("UPDATE src SET column1 = column1 + 1; SELECT pg_sleep(0.01)")
    assert check.result().outcome == "undetermined"


def test_a_lost_row_is_not_cleared_by_getting_another_key(db):
    db.run("CREATE TABLE src AS SELECT 1 AS id UNION SELECT 2; CREATE TABLE tgt AS SELECT 1 AS id")
    root = check_while(db, live("'{id}'"),
                       lambda tool: tool.run("UPDATE src SET id = 3 WHERE id = 2"))
    assert root.outcome == "failed"


def test_unsettled_keys_are_listed_however_many_others_have_cleared(db):
    db.run("""CREATE TABLE src AS SELECT n AS id, 0 AS v FROM generate_series(1, 3000) n;
              CREATE TABLE tgt (LIKE src)""")
    check_while(db, live("'{id}'", keep_rows=50), lambda tool: tool.run(
        "INSERT INTO tgt SELECT id, (id % 100 = 0)::integer FROM src"))
    wanted = list(range(100, 3001, 100))
    assert sorted(map(int, re.findall(r'"id": (\d+)', db.connection.notices[-1]))) == wanted
    kept = db.value("SELECT content FROM incql.restricted_details WHERE kind = 'differing_rows'")
    assert sorted(row["source_row"]["id"] for row in kept if row["unsettled"]) == wanted


def test_a_backlog_that_is_still_draining_fails_nothing(db):
    db.run("""CREATE TABLE src AS SELECT generate_series(1, 900) AS id;
              CREATE TABLE tgt (id integer)""")
    with concurrent.futures.ThreadPoolExecutor() as pool, db.another() as tool:
        check = pool.submit(db.row, """SELECT * FROM incql.verify('t', 'src', 'tgt', '{id}',
                                           options => '{"live": true, "settle_seconds": 2}')""")
        while not check.done():
            tool.run("INSERT INTO tgt SELECT count(*) + 1 FROM tgt; SELECT pg_sleep(0.1)")
    assert check.result().outcome == "undetermined"
    assert not db.value("SELECT incql.passes('t', '{verified,unknown}')")


def test_a_row_that_an_index_has_lost_is_not_taken_for_deleted(db):
    db.run("""CREATE TABLE src AS SELECT n::text AS id, n AS v FROM generate_series(1, 5000) n;
              CREATE TABLE tgt AS TABLE src; DELETE FROM src WHERE id = '7';
              CREATE INDEX lossy ON tgt (id) WHERE id <> '7'; ANALYZE tgt;
              UPDATE pg_index SET indpred = NULL WHERE indexrelid = 'lossy'::regclass""")
    with db.another() as fresh:
        assert fresh.run("SELECT * FROM tgt WHERE id = '7'") == []
        assert fresh.value("""SELECT outcome FROM incql.verify('t', 'src', 'tgt', '{id}',
                                  options => '{"live": true, "settle_seconds": 1}')""") == "failed"


@pytest.mark.skipif(not daemon(), reason="there is no MariaDB")
def test_mysql(db):
    require_mysql_fdw(db)
    mysql = Mysql()
    try:
        mysql.create("shop", """CREATE TABLE t (id int PRIMARY KEY, v int);
                                INSERT INTO t VALUES (1, 1), (2, 2)""")
        db.run(f"""CREATE EXTENSION mysql_fdw;
                   CREATE SERVER old FOREIGN DATA WRAPPER mysql_fdw
                       OPTIONS (host '127.0.0.1', port '{mysql.port}');
                   CREATE USER MAPPING FOR CURRENT_USER SERVER old
                       OPTIONS (username 'checker', password 'secret');
                   CREATE SCHEMA shop; CREATE TABLE shop.t (id integer PRIMARY KEY, v integer);
                   INSERT INTO shop.t VALUES (1, 1), (2, 3)""")
        root = check_while(db, """SELECT * FROM incql.verify_database('t', 'old', options =>
                                      '{"live": true, "include": ["shop.*"]}')""",
                           lambda _: mysql.run("UPDATE t SET v = 3 WHERE id = 2", "shop"))
        assert root.outcome == "passed"
    finally:
        mysql.destroy()
