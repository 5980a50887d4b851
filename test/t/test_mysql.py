"""MySQL or MariaDB as a source: by its connection alone, and through mysql_fdw's tables."""

import contextlib
import json
import os
import pathlib
import shutil
import socket
import subprocess
import threading

import psycopg2
import pytest

import recipes
from comparing import codes, diff, verify
from mysql_support import MYSQLD, Mysql, daemon, numbers, require_mysql_fdw
from support import PROJECT, scratch_directory, wait_until

EVERY_TYPE = (PROJECT / "test/fixtures/every_mysql_type.sql").read_text()
PRESET = {"preset": "mysql"}


@pytest.fixture(scope="module")
def mysql():
    if not daemon():
        pytest.skip("MariaDB is absent")
    server = Mysql()
    yield server
    server.destroy()


def declare(db, mysql, options="dbname 'shop'"):
    db.run(f"""CREATE SERVER legacy FOREIGN DATA WRAPPER incql_mysql
                   OPTIONS (port '{mysql.port}', {options});
               CREATE USER MAPPING FOR CURRENT_USER SERVER legacy
                   OPTIONS (user 'checker', password 'secret')""")


@pytest.fixture
def shop(db, mysql):
    """Takes the statements that fill the database shop there, and the schema shop here."""
    declare(db, mysql)

    def fill(there, here):
        mysql.create("shop", there)
        db.run(f"CREATE SCHEMA shop; SET search_path = shop; {here}; RESET search_path")

    return fill


@pytest.fixture
def imported(db, mysql, shop):
    """The same, and then has the tables from there in the schema m."""
    require_mysql_fdw(db)

    def fill(there, here):
        shop(there, here)
        db.run(f"""CREATE EXTENSION mysql_fdw; CREATE SCHEMA m;
                   CREATE SERVER m FOREIGN DATA WRAPPER mysql_fdw
                       OPTIONS (host '127.0.0.1', port '{mysql.port}');
                   CREATE USER MAPPING FOR PUBLIC SERVER m
                       OPTIONS (username 'checker', password 'secret');
                   IMPORT FOREIGN SCHEMA shop FROM SERVER m INTO m""")

    return fill


def verify_database(db, options=None, server="legacy"):
    return db.row("SELECT * FROM incql.verify_database('c', %s, options => %s)", server,
                  json.dumps(options or {}))


def member(db, name):
    return db.row("SELECT * FROM incql.current_state WHERE scope = %s", name)


def differences(db):
    """By key: the changed columns with both values, or the kind of difference."""
    return {next(iter(row.row_key.values())):
            {name: (row.source_values[name], row.target_values[name]) for name in row.columns}
            if row.kind == "changed" else row.kind
            for row in db.run("SELECT * FROM incql.differences('c')")}


def repair(db):
    script = "\n".join(db.column("SELECT statement FROM incql.repair_sql('c') ORDER BY step"))
    db.run(f"{script}\n;SELECT 1")
    return script


def errors(db):
    return str(db.column("SELECT content FROM incql.restricted_details WHERE kind = 'error'"))


EVERY_TYPE_HERE = rf"""
CREATE TABLE "EveryType" (
    "Id" bigserial PRIMARY KEY, flag int, tiny int, utiny int, small int, usmall int, medium int,
    umedium int, plain int, uplain bigint, big bigint, ubig numeric, exact numeric, single real,
    wide float8, one_bit bit(1), some_bits bit(16), all_bits bit(64), day date, wall timestamp,
    instant timestamptz, span interval, yr int, fixed char(5), name text, short text, body text,
    more text, most text, western text, japanese text, wide_text text, fixed_bytes bytea,
    some_bytes bytea, short_bytes bytea, bytes bytea, more_bytes bytea, most_bytes bytea, size text,
    tags text, doc {"jsonb" if MYSQLD else "text"}, place bytea, route bytea);
INSERT INTO "EveryType" VALUES (DEFAULT);
INSERT INTO "EveryType" VALUES (
    DEFAULT, 0, -128, 0, -32768, 0, -8388608, 0, -2 ^ 31, 0, -9223372036854775808, 0,
    -99999999999999999999999999999999999.999999999999999999999999999999, -3.14,
    -1.7976931348623157e308, '0', x'0000', x'0000000000000000', '1000-01-01', '1000-01-01',
    '1970-01-01 00:00:01Z', '0', 1901, '', '', '', '', '', '', '', '', '', '\x00000000', '\x00',
    '\x00', '\x00', '\x00', '\x00', 'small', 'a', '[]', '\x0101000000{"00" * 16}',
    '\x010200000002000000{"00" * 16}{"000000000000f03f" * 2}'
), (
    DEFAULT, 1, 127, 255, 32767, 65535, 8388607, 16777215, 2147483647, 4294967295,
    9223372036854775807, 18446744073709551615, 1e-30, 0.5, 0.1, '1', x'0a01', x'ffffffffffffffff',
    '9999-12-31', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.999999Z', '23:59:59.999999',
    2155, 'ab', 'thanks 😀 ', 'back\slash', E'line\nbreak\ttab', repeat('é', 70000),
    repeat('😀x', 100000), 'Größe €', '日本語', 'wide 😀', '\xff000000', '\x00ff5c', '\x27',
    decode(repeat('00', 300), 'hex'), decode(repeat('fe', 70000), 'hex'),
    decode(repeat('0001', 200000), 'hex'), 'it''s', 'a,c', '{{"a": [1, 2.5, null], "é": "😀"}}',
    '\x0101000000000000000000f83f00000000000002c0',
    '\x010200000003000000{"00" * 16}000000000000f83f0000000000000040'
    '00000000000008400000000000001040')"""


def test_every_value_arrives_whole(db, mysql, shop):
    shop(EVERY_TYPE + """INSERT INTO EveryType (Id, single, span, yr, place) VALUES
             (4, 1234567, '838:59:59', 0, ST_GeomFromText('POINT(0 0)', 4326));
             INSERT INTO EveryType (Id, span, day, most_bytes) VALUES
             (5, '-100:00:00.5', '0000-01-01', repeat('x', 17000000))""",
         EVERY_TYPE_HERE + rf""";
             INSERT INTO "EveryType" (single, span, yr, place)
             VALUES (1234567, '838:59:59', 0, '\x0101000020e6100000{"00" * 16}');
             INSERT INTO "EveryType" (span, day, most_bytes)
             VALUES ('-100:00:00.5', '0001-01-01 BC', repeat('x', 17000000)::bytea)""")

    # None of the server's own defaults may change what is read.
    mysql.run("""SET GLOBAL time_zone = '+05:00', GLOBAL sql_select_limit = 2,
                 GLOBAL sql_mode = 'ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES'""")
    try:
        root = verify_database(db)
    finally:
        mysql.run("""SET GLOBAL time_zone = DEFAULT, GLOBAL sql_select_limit = DEFAULT,
                     GLOBAL sql_mode = DEFAULT""")
    assert (root.outcome, member(db, "c.shop.EveryType").total) == ("passed", 5), differences(db)
    assert db.value("SELECT incql.passes('c')")
    assert db.run("""SELECT DISTINCT capture_basis::text, authority ~ '^(mariadb|mysql):'
                     FROM incql.snapshots WHERE location LIKE '%@legacy'""") == [
        ("connector_attested", True)]

    db.run("""TRUNCATE shop."EveryType" RESTART IDENTITY""")
    mysql.run("DELETE FROM shop.EveryType WHERE Id = 5")
    verify_database(db)
    assert set(differences(db).values()) == {"missing"}
    repair(db)
    assert verify_database(db).outcome == "passed"


def pgloader(db, mysql):
    """Runs the manual's command."""
    if MYSQLD:
        pytest.skip("pgloader cannot log in to MySQL 8 and later")
    if not shutil.which("pgloader"):
        pytest.skip("pgloader is absent")
    info = db.connection.info
    here = f"postgresql://{info.user}@unix:{info.host}:{info.port}/{db.dbname}"
    command = recipes.blocks("mysql.md", "sh")[0].replace(
        "legacy.example.com:3306", f"127.0.0.1:{mysql.port}").replace("postgresql:///shop", here)
    program, *addresses = command.split()
    done = subprocess.run([program, "--root-dir", scratch_directory(), *addresses], text=True,
                          capture_output=True, env={**os.environ, "LD_PRELOAD": "", "TZ": "UTC"})
    assert done.returncode == 0 and "ERROR" not in done.stdout, done.stdout + done.stderr


def test_what_pgloader_changes_is_found(db, new_database, mysql):
    mysql.create("shop", EVERY_TYPE + """
        ALTER TABLE EveryType DROP japanese;  -- pgloader does not know its character set
        UPDATE EveryType SET western = replace(western, '€', '');
        CREATE TABLE Damaged LIKE EveryType;
        ALTER TABLE Damaged ALTER day SET DEFAULT 0;  -- or pgloader stops at a zero date
        INSERT INTO Damaged (Id, flag) VALUES (1, 2);
        INSERT INTO Damaged (Id, single) VALUES (2, 1234567);
        INSERT INTO Damaged (Id, name) VALUES (3, concat('a', char(0), 'b'));
        INSERT INTO Damaged (Id, western, bytes) VALUES (4, '€', '');
        INSERT INTO Damaged (Id, day, wall, instant, tags) VALUES (5, 0, 0, 0, '');
        INSERT INTO Damaged (Id, place) VALUES (6, ST_GeomFromText('POINT(0 0)', 4326))""")
    pgloader(db, mysql)
    declare(db, mysql)
    verify_database(db, PRESET)
    assert member(db, "c.shop.EveryType").outcome == "passed", str(differences(db))[:2000]
    assert member(db, "c:sequences").outcome == "passed"
    assert differences(db) == {
        1: {"flag": ("2", "1")},
        2: {"single": ("1.234567e+06", "1234570")},
        3: {"name": ("<not valid text> a\\x00b", "ab")},
        4: {"western": ("€", "\x80")},
        6: {"place": ("0101000020e6100000" + "00" * 16, "(0,0)")}}

    # The same from a third database, as the incql command does it.
    third = new_database()
    declare(third, mysql)
    third.run(f"""CREATE EXTENSION postgres_fdw;
                  CREATE SERVER copy FOREIGN DATA WRAPPER postgres_fdw
                      OPTIONS (host '{db.connection.info.host}', dbname '{db.dbname}');
                  CREATE USER MAPPING FOR CURRENT_USER SERVER copy OPTIONS (user 'postgres')""")
    third.run("SELECT incql.verify_database('c', 'legacy', 'copy', %s)", json.dumps(PRESET))
    assert differences(third) == differences(db)

    # The repair writes what the columns can hold, through each of the preset's conversions.
    db.run("TRUNCATE shop.everytype")
    script = repair(db)
    assert "not valid text" not in script
    verify_database(db, {**PRESET, "remove_nul_characters": True})
    assert differences(db).keys() == {1, 6}


def test_the_manual_s_recipe(db, mysql):
    mysql.create("shop", """
        CREATE TABLE Readings (Id int AUTO_INCREMENT PRIMARY KEY, Level float, Checked tinyint(1));
        INSERT INTO Readings VALUES (1, 3.14, 1), (2, 1234567, 0), (3, 0, 2)""")
    pgloader(db, mysql)
    sql = recipes.blocks("mysql.md", "sql", {"legacy.example.com": "127.0.0.1", "3306": mysql.port})
    printed = recipes.run_in_psql(db, sql[0], scratch_directory())
    assert sorted(printed) == sorted(recipes.cells(recipes.blocks("mysql.md", "text")[0]))


def test_a_value_that_cannot_be_held_is_a_difference_in_its_row(db, mysql, shop):
    shop("""CREATE TABLE t (id int PRIMARY KEY, d date, at datetime(6), s text,
                            g text CHARACTER SET greek);
            INSERT INTO t VALUES (1, '2020-01-01', NULL, 'fine?', 'α?'), (2, 0, 0, NULL, NULL),
                (3, '2020-02-31', '2020-00-15 10:00:00.5', NULL, NULL),
                (4, '2021-04-31', '9999-12-00', NULL, NULL),
                (5, NULL, NULL, concat('kept', char(0), '\\\\lost'), NULL),
                (6, NULL, NULL, NULL, _greek x'61ff')""",
         """CREATE TABLE t (id int PRIMARY KEY, d date, at timestamp, s text, g text);
            INSERT INTO t (id) SELECT generate_series(2, 4);
            INSERT INTO t VALUES (1, '2020-01-01', NULL, 'fine?', 'α?'),
                (5, NULL, NULL, 'kept\\lost', NULL), (6, NULL, NULL, NULL, 'a?')""")
    assert verify_database(db, {"tables": {"shop.t": {"partition_by": ["d"]}}}).failed_leaves == 4
    assert db.row("""SELECT * FROM incql.verify('c', options => '{"recheck_failed": true}')"""
                  ).failed_leaves == 4
    assert verify_database(db).outcome == "failed"
    assert "values_not_representable" in codes(member(db, "c.shop.t"))
    assert differences(db) == {
        2: {"d": ("0000-00-00", None), "at": ("0000-00-00 00:00:00", None)},
        3: {"d": ("2020-02-31", None), "at": ("2020-00-15 10:00:00.5", None)},
        4: {"d": ("2021-04-31", None), "at": ("9999-12-00 00:00:00", None)},
        5: {"s": ("<not valid text> kept\\x00\\x5clost", "kept\\lost")},
        6: {"g": ("<not valid text> \\xffa\\xff", "a?")}}
    assert "UPDATE" not in repair(db)

    verify_database(db, {"zero_dates_as_null": True, "remove_nul_characters": True})
    assert differences(db).keys() == {3, 4, 6}
    assert {"zero_dates_as_null", "nul_characters_removed"} <= codes(member(db, "c.shop.t"))

    mysql.run("DELETE FROM shop.t WHERE id <> 2")
    db.run("""DELETE FROM shop.t WHERE id <> 2;
              UPDATE shop.t SET d = '4701-01-01 BC', at = '4701-01-01 BC'""")
    assert verify_database(db).outcome != "passed"
    assert "holds a stand-in" in errors(db)


def test_a_character_that_the_database_lacks(new_database, mysql):
    db = new_database("ENCODING 'LATIN1' LOCALE 'C'")
    declare(db, mysql)
    mysql.create("shop", """CREATE TABLE größe (id int PRIMARY KEY, ä text);
                            INSERT INTO größe VALUES (1, 'Größe'), (2, 'a€')""")
    db.run("""CREATE SCHEMA shop; CREATE TABLE shop.größe (id int, ä text);
              INSERT INTO shop.größe VALUES (1, 'Größe'), (2, 'a?')""")
    assert verify_database(db).outcome == "failed"
    assert differences(db) == {2: {"ä": ("<not valid text> a\\xe2\\x82\\xac", "a?")}}


def test_each_run_reads_the_catalog(db, mysql, shop):
    long_name = "c" * 64
    shop(f"""CREATE TABLE `a``'\\b` (`x``'\\?` int NOT NULL, y int, {long_name} int,
                                    UNIQUE (y), UNIQUE (`x``'\\?`)) ENGINE MyISAM;
             INSERT INTO `a``'\\b` VALUES (1, 2, 3);
             CREATE TABLE counted (id int AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT 100;
             CREATE VIEW v AS SELECT 1 AS one""",
         f"""CREATE TABLE "a`'\\b" AS SELECT 1 AS "x`'\\?", 2 AS y, 3 AS {long_name};
             CREATE TABLE counted (id serial); SELECT setval('counted_id_seq', 99)""")
    root = verify_database(db)
    assert root.outcome == "passed" and "views_not_compared" in codes(root)
    odd = db.row("""SELECT s.diagnostics, a.definition FROM incql.current_state s
                    JOIN incql.assertions a ON a.name = s.scope WHERE s.scope LIKE 'c.shop.a%'""")
    assert "no_snapshot" in codes(odd) and odd.definition["key"] == ["x`'\\?"]
    assert "no_snapshot" not in codes(member(db, "c.shop.counted"))

    mysql.run("""INSERT INTO shop.counted VALUES (NULL); DELETE FROM shop.counted;
                 CREATE TABLE shop.added (id int)""")
    db.run("CREATE TABLE shop.extra (id int); SELECT incql.verify('c')")
    assert "table_missing" in codes(member(db, "c.shop.added"))
    assert "table_extra" in codes(member(db, "c.shop.extra"))
    assert member(db, "c:sequences").outcome == "failed"
    repair(db)
    assert db.value("SELECT nextval('shop.counted_id_seq')") == 101


def test_names_in_another_case_and_suggestions(db, mysql):
    mysql.create("Sales", """
        CREATE TABLE Orders (OrderId int AUTO_INCREMENT PRIMARY KEY, Token char(36));
        INSERT INTO Orders VALUES (1, '00000000-0000-0000-0000-00000000000a')""")
    declare(db, mysql, "dbname 'Sales'")
    db.run("""CREATE SCHEMA sales;
              CREATE TABLE sales.orders (orderid serial, token uuid, loaded date);
              INSERT INTO sales.orders (token) VALUES ('00000000-0000-0000-0000-00000000000a')""")
    try:
        verify_database(db, PRESET)
        assert member(db, "c.Sales.Orders").outcome == "unsupported"
        suggested = db.value("SELECT incql.suggest_options('c')")
        assert verify_database(db, suggested).outcome == "passed"
    finally:
        mysql.run("DROP DATABASE Sales")


def test_filters_mean_what_they_mean_here(db, mysql, shop):
    shop(f"""CREATE TABLE t (id int unsigned PRIMARY KEY, d date, at timestamp NULL, s text);
             INSERT INTO t SELECT n, date '2024-01-01' + INTERVAL n DAY,
                 timestamp '2024-01-01 00:00:00' + INTERVAL n HOUR, elt(n % 3 + 1, 'a', 'A', 'a ')
             FROM {numbers(30)}""",
         """CREATE TABLE t AS SELECT n AS id, date '2024-01-01' + n AS d,
                timestamptz '2024-01-01Z' + n * interval '1h' AS at,
                (ARRAY['a', 'A', 'a '])[n % 3 + 1] s
            FROM generate_series(1, 30) n""")
    for condition in ["s = 'a'", "id > -1 AND id <= 7", "id IN (1, 2, NULL) OR s <> 'a'",
                      "d >= '2024-01-10' OR id IS NULL", "d IN ('2024-01-03', '0044-03-15 BC')",
                      "at < '2024-01-01 12:00+02' AND at > '1900-01-01Z'", "t.d < 'infinity'"]:
        root = verify_database(db, {"source_filter": condition, "target_filter": condition})
        assert (root.outcome, root.total) == (
            "passed", db.value(f"SELECT count(*) FROM shop.t WHERE {condition}")), condition


@pytest.mark.parametrize("options", [
    {"strategy": "keyed_digest"}, {"strategy": "full_materialization"}, {"hash_at": "source"},
    {"sample": 0.9}, {"watermark_column": "id", "watermark": 150}, {"comparison": "aggregate"},
    {"comparison": "ordered", "order_by": ["s"]}, {"comparison": "latest", "order_by": ["v"]},
    {"tables": {"shop.t": {"key": ["s"]}}},
], ids=str)
def test_ways_to_compare(db, mysql, shop, options):
    shop(f"""CREATE TABLE t (id int PRIMARY KEY)
             SELECT n AS id, concat('n', n) AS s, n AS v FROM {numbers(200)}""",
         "CREATE TABLE t AS SELECT n AS id, 'n' || n AS s, n AS v FROM generate_series(1, 200) n")
    assert verify_database(db, options).outcome == "passed", errors(db)
    db.run("UPDATE shop.t SET v = 0 WHERE id < 20")
    assert verify_database(db, options).outcome == "failed", errors(db)


def test_what_is_not_known_of_mysql(db, mysql, shop):
    shop("CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE t (id int)")
    assert "objects_not_compared" in codes(verify_database(db))
    status = db.value("SELECT status FROM incql.changed_since('c') WHERE side = 'source'")
    assert status == "unknown"


@pytest.mark.skipif(MYSQLD is not None, reason="only MariaDB has system versioning")
def test_a_table_s_history_is_said_to_be_left_out(db, mysql, shop):
    shop("CREATE TABLE t (id int) WITH SYSTEM VERSIONING; INSERT INTO t VALUES (1); DELETE FROM t",
         "CREATE TABLE t (id int)")
    assert verify_database(db).outcome == "passed"
    assert "history_not_read" in codes(member(db, "c.shop.t"))


@pytest.mark.skipif(MYSQLD is None, reason="Debian's MariaDB has no vectors")
def test_a_vector_is_read_as_its_bytes(db, mysql, shop):
    shop("""CREATE TABLE t (id int PRIMARY KEY, v vector(1));
            INSERT INTO t VALUES (1, string_to_vector('[1]')), (2, string_to_vector('[2]'))""",
         r"""CREATE TABLE t (id int, v bytea);
             INSERT INTO t VALUES (1, '\x0000803f'), (2, '\x0000803f')""")
    verify_database(db)
    assert list(differences(db)) == [2], errors(db)


@contextlib.contextmanager
def waiting_check(db, table):
    """Holds a check up at the table's first row. The list has its result afterwards."""
    roots = []
    waits = {"tables": {table: {"source_filter": "pg_advisory_lock_shared(1) IS NOT NULL"}}}
    thread = threading.Thread(target=lambda: roots.append(verify_database(db, waits)))
    with db.another() as holder:
        holder.run("SELECT pg_advisory_lock(1)")
        thread.start()
        wait_until(lambda: holder.run("SELECT 1 FROM pg_locks WHERE NOT granted AND pid = %s",
                                      db.connection.info.backend_pid), "the check")
        yield roots
    thread.join()


def test_all_tables_are_read_under_one_snapshot(db, mysql, shop):
    shop("CREATE TABLE a (id int); CREATE TABLE b (id int); INSERT INTO a VALUES (1)",
         "CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b (id int)")
    with waiting_check(db, "shop.a") as roots:
        mysql.run("INSERT INTO shop.b VALUES (1)")
    assert roots[0].outcome == "passed"
    assert verify_database(db).failed_leaves == 1
    wait_until(lambda: not mysql.sessions(), "the connections to close")


def test_an_error_in_one_table_leaves_the_others(db, mysql, shop):
    shop(f"""CREATE TABLE a AS SELECT n FROM {numbers(1000)}; CREATE TABLE b (id int)""",
         "CREATE TABLE a (n int); CREATE TABLE b (id int)")
    verify_database(db, {"tables": {"shop.a": {"source_filter": "1 / (n - 5) < 9"}}})
    assert (member(db, "c.shop.a").outcome, member(db, "c.shop.b").outcome) == ("errored", "passed")


@pytest.mark.parametrize("ending", ["cancel", "KILL QUERY", "KILL"])
def test_a_read_that_is_ended_never_passes(db, mysql, shop, ending):
    shop(f"""CREATE VIEW t AS SELECT n FROM {numbers(10)} WHERE n < 2 OR sleep(0.5) = 0""",
         "CREATE TABLE t AS SELECT 1 AS n")

    def end():
        (session,) = wait_until(
            lambda: [each for each in mysql.sessions() if "sleep" in each[1].lower()], "the scan")
        if ending == "cancel":
            db.connection.cancel()
        else:
            mysql.run(f"{ending} {session[0]}")

    thread = threading.Thread(target=end)
    thread.start()
    if ending == "cancel":
        with pytest.raises(psycopg2.errors.QueryCanceled):
            verify_database(db)
    else:
        assert verify_database(db).outcome == "errored"
    thread.join()
    wait_until(lambda: not mysql.sessions(), "the connection to close")


def test_a_server_that_never_answers(db, mysql):
    descriptors = pathlib.Path(f"/proc/{db.connection.info.backend_pid}/fd")

    def sockets():
        return sum("socket" in os.readlink(each) for each in descriptors.iterdir())

    with socket.create_server(("127.0.0.1", 0)) as silent:
        declare(db, mysql, "connect_timeout '1'")
        db.run(f"ALTER SERVER legacy OPTIONS (SET port '{silent.getsockname()[1]}')")
        before = sockets()
        with pytest.raises(psycopg2.OperationalError, match="connect_timeout"):
            verify_database(db)
        assert sockets() == before


def test_who_may_connect(db, mysql, shop):
    shop("CREATE TABLE t (id int, hidden int); CREATE TABLE unseen (id int)",
         "CREATE TABLE t (id int, hidden int); CREATE TABLE unseen (id int)")
    role = f"{db.dbname}_writer"
    db.run(f"""CREATE ROLE {role} IN ROLE incql_writer, pg_read_all_data;
               GRANT USAGE ON FOREIGN DATA WRAPPER incql_mysql TO {role};
               CREATE USER MAPPING FOR {role} SERVER legacy OPTIONS (user 'root');
               SET ROLE {role}""")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="foreign server"):
        verify_database(db)
    db.run(f"RESET ROLE; GRANT USAGE ON FOREIGN SERVER legacy TO {role}; SET ROLE {role}")
    with pytest.raises(psycopg2.Error, match="password is required"):
        verify_database(db)
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="only a superuser"):
        db.run(f"""CREATE SERVER own FOREIGN DATA WRAPPER incql_mysql
                   OPTIONS (socket '{mysql.socket}')""")
    with pytest.raises(psycopg2.Error, match="invalid option"):
        db.run("CREATE SERVER own FOREIGN DATA WRAPPER incql_mysql OPTIONS (password 'x')")

    # root has no password, and so must not be reached with a made-up one.
    db.run("ALTER USER MAPPING FOR CURRENT_USER SERVER legacy OPTIONS (password 'madeup')")
    with pytest.raises(psycopg2.Error, match="Access denied") as refusal:
        verify_database(db)
    assert "madeup" not in str(refusal.value)
    db.run("""ALTER USER MAPPING FOR CURRENT_USER SERVER legacy
              OPTIONS (SET user 'checker', SET password 'secret')""")
    assert verify_database(db).outcome == "passed"

    mysql.run("""REVOKE SELECT ON shop.* FROM checker@'%';
                 GRANT SELECT (id) ON shop.t TO checker@'%'""")
    try:
        db.run(f"""RESET ROLE; DROP TABLE shop.unseen; ALTER TABLE shop.t DROP hidden;
                   SET ROLE {role}""")
        assert verify_database(db).outcome == "errored"
        db.run("RESET ROLE")
        assert "may hide tables" in errors(db)
    finally:
        mysql.run("REVOKE SELECT (id) ON shop.t FROM checker@'%'")


def test_a_server_that_has_gone_shuts_the_gate(db, mysql, shop):
    shop("CREATE TABLE t (id int)", "CREATE TABLE t (id int)")
    assert verify_database(db).outcome == "passed"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        db.run(f"ALTER SERVER legacy OPTIONS (SET port '{closed.getsockname()[1]}')")
        assert db.value("SELECT outcome FROM incql.verify('c')") == "errored"
    assert not db.value("SELECT incql.passes('c')")


def test_a_database_is_not_compared_with_itself(db, mysql, shop):
    shop("CREATE TABLE t (id int)", "SELECT 1")
    db.run(f"""CREATE SERVER whole FOREIGN DATA WRAPPER incql_mysql OPTIONS (port '{mysql.port}');
               CREATE USER MAPPING FOR CURRENT_USER SERVER whole
                   OPTIONS (user 'checker', password 'secret')""")
    with pytest.raises(psycopg2.Error, match="same database"):
        db.run("SELECT incql.verify_database('c', 'legacy', 'legacy')")
    root = db.row("SELECT * FROM incql.verify_database('c', 'legacy', 'whole')")
    assert root.outcome == "errored" and "same database" in errors(db)


def test_tls_can_be_required(db, mysql, shop):
    shop("CREATE TABLE t (id int)", "CREATE TABLE t (id int)")
    db.run("ALTER SERVER legacy OPTIONS (sslmode 'require')")
    if MYSQLD:
        assert verify_database(db).outcome == "passed"
    else:
        with pytest.raises(psycopg2.Error, match="TLS|SSL"):
            verify_database(db)


def test_a_submitted_run(db, mysql, shop):
    shop(f"CREATE TABLE t (id int PRIMARY KEY) SELECT n AS id FROM {numbers(100)}",
         "CREATE TABLE t AS SELECT generate_series(2, 100) AS id")
    run = db.value("""SELECT incql.submit_database('c', 'legacy', options => '{"buckets": 4}')""")
    db.run("SELECT incql.wait(%s)", run)
    assert member(db, "c.shop.t").failed_leaves == 1
    assert differences(db) == {1: "missing"}


def test_a_foreign_table_is_read_exactly(db, mysql, imported):
    imported("""CREATE TABLE t (id int PRIMARY KEY, body mediumblob, note varchar(20),
                                f float, span time);
                INSERT INTO t VALUES (1, repeat('b', 70000), 'a', 0, 0), (2, '', '😀', 0, 0),
                    (3, '', 'A', 1234567, 0), (4, '', 'a ', 0, '25:00')""",
             """CREATE TABLE t (id int, body bytea, note text, f real, span time);
                INSERT INTO t VALUES (1, repeat('b', 70000)::bytea, 'a', 0, '00:00'),
                    (2, '', '?', 0, '00:00'), (3, '', 'A', 1234570, '00:00'),
                    (4, '', 'a ', 0, '01:00')""")
    db.run("CREATE VIEW above AS TABLE m.t")
    assert [(row.row_key["id"], row.columns) for row in sorted(
        diff(db, ["id"], source="above", target="shop.t"), key=lambda row: row.row_key["id"])] == [
        (2, ["note"]), (3, ["f"]), (4, ["span"])]
    root = verify(db, None, {"comparison": "aggregate", "aggregates": {"n": "max(id)"}}, ["note"],
                  "m.t", "shop.t")
    assert (root.leaves, root.failed_leaves) == (5, 2)
    assert db.value("SELECT outcome FROM incql.check_constraint('m.t', 'unique_key', '{note}')") \
        == "passed"
    root = db.row("SELECT * FROM incql.check_constraint('m.t', 'non_null', '{body}')")
    assert (root.outcome, root.total) == ("passed", 4)

    # A server of mysql_fdw also does for the whole database.
    verify_database(db, {**PRESET, "include": ["shop.t"]}, server="m")
    assert differences(db).keys() == {2, 3, 4}


def test_the_options_for_a_foreign_table_s_types(db, mysql, imported):
    imported("""CREATE TABLE t (id int, at datetime(6), paid tinyint, amount decimal(10, 3));
                INSERT INTO t VALUES (1, '2026-01-01 00:00:00.000001', 1, 0.125)""",
             """CREATE TABLE t AS SELECT 1 AS id, timestamptz '2026-01-01 00:00:00.000001Z' AS at,
                                         true AS paid, 0.125 AS amount""")
    options = {"assume_time_zone": "UTC", "columns": {"paid": {"source_cast": "boolean"}}}
    root = verify(db, ["id"], options, source="m.t", target="shop.t")
    assert root.outcome == "passed" and "rows_fetched" in codes(root)
    assert db.value("""SELECT outcome FROM incql.verify_schema('m', 'shop',
                           options => '{"preset": "mysql"}')""") == "passed"


def test_two_foreign_tables_share_a_connection(db, mysql, imported):
    imported(f"""CREATE TABLE parent AS SELECT n AS id FROM {numbers(9999)};
                 CREATE TABLE child AS SELECT n AS id FROM {numbers(10000)}""", "SELECT 1")
    db.run("SET work_mem = '64kB'")
    db.run("""SELECT incql.check_constraint('m.child', 'foreign_key_relationship', '{id}',
                                            '{"references": "m.parent"}')""")
    assert db.row("SELECT details -> 'violations' AS violations, total FROM incql.observations"
                  " WHERE details IS NOT NULL") == (1, 10000)


@pytest.mark.parametrize("there, value, declared", [
    ("int unsigned", "4294967295", "integer"), ("double", "0.1234567891", "real"),
    ("datetime", "'2024-01-01 10:00'", "date"), ("bigint", "9007199254740993", "float8"),
])
def test_a_declared_type_never_loses_a_value(db, mysql, imported, there, value, declared):
    imported(f"CREATE TABLE t (v {there}, left_out int); INSERT INTO t VALUES ({value}, 1)",
             "SELECT 1")
    db.run(f"ALTER FOREIGN TABLE m.t ALTER v TYPE {declared}, DROP left_out")
    root = db.row("""SELECT * FROM incql.check_constraint('m.t', 'row_count_bound', NULL,
                                                          '{"min": 1}')""")
    assert "columns_not_declared" in codes(root)
    db.run("CREATE TABLE tgt (LIKE m.t)")
    (error,) = [each for each in verify(db, source="m.t").diagnostics if "sqlstate" in each]
    db.run(error["hint"].removeprefix("Use ").rstrip("."))
    db.run(f"DROP TABLE tgt; CREATE TABLE tgt (LIKE m.t); INSERT INTO tgt VALUES ({value})")
    assert verify(db, source="m.t").outcome == "passed"
