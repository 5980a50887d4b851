"""The incql command, between two databases that do not have the extension."""

import json
import os
import pathlib
import pty
import select
import signal
import stat
import subprocess

import junitparser
import pytest

from mysql_support import Mysql, daemon
from replicating import PUBLISHER
from support import Cluster, scratch_directory, wait_until

PASSWORD = r"s3cret:\*x"
IN_URI = "s3cret%3A%5C%2Ax"
WAITS = "pg_advisory_xact_lock_shared(1)::text = ''"
SHOP = """CREATE TABLE orders (id serial PRIMARY KEY, note text);
          CREATE TABLE "odd\033[2J" (n int);
          INSERT INTO orders (note) VALUES ('a'), ('O''Neill'), ('é');
          CREATE INDEX ON orders (note);
          GRANT pg_read_all_data TO checker"""


@pytest.fixture(scope="module")
def server():
    cluster = Cluster(*PUBLISHER)
    hba = cluster.data / "pg_hba.conf"
    hba.write_text("local all checker scram-sha-256\n" + hba.read_text())
    cluster.start()
    with cluster.connect() as admin:
        admin.run("CREATE ROLE checker LOGIN PASSWORD %s", PASSWORD)
    yield cluster
    cluster.destroy()


@pytest.fixture(scope="module")
def store():
    return scratch_directory() / "store"


class Pair:
    """Two equal databases of a test's own, and the command over them."""

    def __init__(self, server, store, name):
        self.server, self.store, self.name, self.work = server, store, name, scratch_directory()
        with server.connect() as admin:
            for database in name + "_old", name:
                admin.run(f"CREATE DATABASE {database}")
        self.old, self.new = server.connect(name + "_old"), server.connect(name)
        self.old.run(SHOP)
        self.new.run(SHOP)

    def uris(self, login=f"checker:{IN_URI}"):
        return [f"postgresql://{login}@/{db.dbname}?host={self.server.directory}"
                for db in (self.old, self.new)]

    def start(self, *arguments, env={}, **options):
        return subprocess.Popen(
            ["incql", *arguments], cwd=self.work, text=True, stdin=subprocess.DEVNULL,
            env={**os.environ, "INCQL_STORE": str(self.store), **env},
            **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options})

    def run(self, code, *arguments, **options):
        process = self.start(*arguments, **options)
        printed = process.communicate(timeout=120)[0]
        assert process.returncode == code, printed
        assert "s3cret" not in printed and "\033" not in printed and not self.is_serving()
        return printed

    def compare(self, code, *arguments):
        return self.run(code, "compare", *self.uris(), *arguments)

    def is_serving(self):
        return (self.store / "data/postmaster.pid").exists()


@pytest.fixture
def pair(server, store, request):
    made = Pair(server, store, f"d{abs(hash(request.node.name))}")
    yield made
    made.old.close()
    made.new.close()


def test_a_cut_over_from_the_first_difference_to_the_report(pair):
    pair.new.run("""UPDATE orders SET note = 'x' WHERE id = 2; DELETE FROM orders WHERE id = 3;
                    DROP INDEX orders_note_idx; INSERT INTO "odd\033[2J" VALUES (1)""")
    printed = pair.compare(1, "--junit=results.xml", "--json=results.json")
    assert "1 missing, 1 changed" in printed and "Not accepted. Tables: 2 failed." in printed
    assert junitparser.JUnitXml.fromfile(str(pair.work / "results.xml")).failures == 3
    results = json.loads((pair.work / "results.json").read_text())
    odd, index = (next(row["scope"] for row in results["results"] if word in row["scope"]
                       and row["result"] == "failed") for word in ("odd", "index="))
    assert not results["accepted"] and odd in printed and index in printed

    pair.run(0, "waive", odd, "--reason=a probe", "--evidence=T-1")
    assert "nothing to waive" in pair.run(2, "waive", odd, "--reason=again", "--evidence=T-1")
    pair.compare(1, "--repair=repair.sql")
    assert stat.S_IMODE((pair.work / "repair.sql").stat().st_mode) == 0o600
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", pair.work / "repair.sql",
                    pair.uris("postgres")[1]], check=True, capture_output=True)
    assert "Accepted. Tables: 1 passed, 1 waived." in pair.compare(0, "--report=page.html")
    assert "a probe" in (pair.work / "page.html").read_text()
    pair.compare(1, "--accept=verified", "--report=page.md")
    assert "<html" not in (pair.work / "page.md").read_text()
    assert sorted(os.listdir(pair.work)) == [
        "page.html", "page.md", "repair.sql", "results.json", "results.xml"]


def test_the_rows_and_definitions_that_differ_are_listed(pair):
    pair.new.run("""UPDATE orders SET note = 'x' WHERE id = 2; DELETE FROM orders WHERE id = 3;
                    ALTER TABLE orders ALTER note SET NOT NULL; CREATE TABLE more ();
                    INSERT INTO "odd\033[2J" VALUES (1)""")
    assert "public.more in the source does not exist" in pair.compare(1, "--differences=found")
    assert stat.S_IMODE((pair.work / "found").stat().st_mode) == 0o600
    found = (pair.work / "found").read_text().replace(pair.name, "d")
    for lines in [
        'd.public.orders  changed  {"id": 2}\n'
        '    source  {"note": "O\'Neill"}\n    target  {"note": "x"}\n',
        'd.public.orders  missing  {"id": 3}\n    source  {"id": "3", "note": "é"}\nd',
        '    target  {"n": "1"}\n',
        'd:objects/column=public.orders.note  changed\n'
        '    source  {"nullability": "NULL"}\n    target  {"nullability": "NOT NULL"}\n',
        "d:objects/table=public.more  extra\n",
    ]:
        assert lines in found
    assert "\033" not in found


def test_options_come_from_a_file_as_it_is_saved_and_flags_override_them(pair):
    pair.new.run("""UPDATE orders SET note = upper(note) WHERE id = 1; DROP TABLE "odd\033[2J" """)
    text = '{\r\n  "exclude": ["*.odd*"],\r\n  "case_insensitive": true\r\n}\r\n'
    (pair.work / "options.json").write_bytes(text.encode("utf-8-sig"))
    assert "odd" in pair.compare(0, "--options=options.json"), "what is left out is said"
    pair.compare(1, "--option=case_insensitive=false", "--options=options.json")
    pair.compare(0, "--include=public.orders", '--option=ignore_columns=["note"]', "--no-objects",
                 "--hash-at=source")
    for content, words in [(text.encode("utf-16"), "not in UTF-8"), (b"[]", "no JSON object"),
                           (b'{\n"exclude": ["a",]}', "in line 2"), (b" " * 2 ** 21, "larger than"),
                           (b'{"exclde": []}', "exclde")]:
        (pair.work / "options.json").write_bytes(content)
        assert words in pair.compare(2, "--options=options.json")


def test_errors_are_not_differences(pair):
    source, target = pair.uris()
    for arguments, words in [
        ([source], "give a source and a target"),
        ([source, target, "--frobnicate"], "unrecognized option"),
        ([source, target.replace(pair.name, "absent")], "could not connect to the target"),
        ([source.replace(IN_URI, "s3cret%zz"), target], "no valid URI"),
        ([source.replace(IN_URI, "x@s3cret"), target], "percent-encoded"),
        ([source.replace(IN_URI, "x/s3cret"), target], "percent-encoded"),
        ([source, target, "--report=absent/page.html"], "could not write"),
        ([source, source], "same database"),
    ]:
        assert words in pair.run(2, "compare", *arguments)
    pair.old.run("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    printed = pair.compare(2)
    assert "1 errored, 1 passed" in printed and "or as a role with BYPASSRLS" in printed
    assert "Usage" in pair.run(0, "compare", "--help") and "0." in pair.run(0, "--version")


def test_an_error_is_not_hidden_by_an_earlier_failure(pair):
    pair.new.run("DELETE FROM orders")
    pair.compare(1)
    pair.old.run("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    assert "Tables: 1 errored, 1 passed." in pair.compare(2)


def test_the_options_that_it_suggests_work_as_printed(pair):
    pair.old.run("""CREATE TABLE paid AS SELECT 1 AS "orderId", 1::smallint AS paid""")
    pair.new.run("CREATE TABLE paid AS SELECT 1 AS order_id, true AS paid; DELETE FROM orders")
    printed = pair.compare(1, "--no-objects", "--exclude=*.orders")
    assert "Only in the source" in printed and "Only in the target: order_id" in printed
    (pair.work / "options.json").write_text(printed.split("--options:\n")[1].splitlines()[0])
    assert "Accepted. Tables: 2 passed." in pair.compare(0, "--options=options.json")


def test_a_live_replica(pair):
    pair.old.run("CREATE PUBLICATION move FOR TABLE orders")
    pair.old.run("SELECT pg_create_logical_replication_slot('move', 'pgoutput')")
    pair.new.run(f"""CREATE SUBSCRIPTION move
        CONNECTION 'host={pair.server.directory} dbname={pair.old.dbname} user=postgres'
        PUBLICATION move WITH (create_slot = false, copy_data = false)""")
    try:
        # The lock on the row keeps the update on its way, until the live check has seen it differ.
        with pair.new.another() as blocker:
            blocker.run("BEGIN; SELECT FROM orders WHERE id = 1 FOR UPDATE")
            pair.old.run("UPDATE orders SET note = 'late' WHERE id = 1")
            printed = pair.compare(1, "--no-objects")
            assert "1 changed" in printed and "add --live" in printed
            pair.new.run(f"ALTER ROLE checker IN DATABASE {pair.name} SET log_statement = 'all'")
            process = pair.start("compare", *pair.uris(), "--no-objects", "--live")
            wait_until(lambda: "latest_end_lsn" in pair.server.log_text(), "the recheck")
            blocker.run("COMMIT")
        printed = process.communicate(timeout=120)[0]
        assert process.returncode == 0 and "at different instants" in printed, printed

        pair.new.run("DELETE FROM orders WHERE id = 2")
        printed = pair.compare(1, "--no-objects", "--live", "--json=results.json")
        assert "1 missing" in printed and "add --live" not in printed
        assert "were fetched" not in (pair.work / "results.json").read_text()
    finally:
        pair.new.run("DROP SUBSCRIPTION move")
        pair.old.run("DROP PUBLICATION move")


def test_passwords_come_as_libpq_takes_them_and_stay_out_of_the_store(pair):
    passfile = pair.work / "pgpass"
    passfile.write_text("*:*:*:checker:" + PASSWORD.replace("\\", "\\\\").replace(":", "\\:"))
    passfile.chmod(0o600)
    assert "no password supplied" in pair.run(2, "compare", *pair.uris("checker"))
    for env in {"PGPASSWORD": PASSWORD}, {"PGPASSFILE": str(passfile)}:
        pair.run(0, "compare", *pair.uris("checker"), env=env)
    pair.run(0, "compare", env=dict(zip(["INCQL_SOURCE", "INCQL_TARGET"], pair.uris())))
    assert subprocess.run(["grep", "-rq", "s3cret", pair.store]).returncode == 1


def family(pid):
    children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family(child))]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_server_stops_however_the_command_ends(pair, ending):
    terminal, screen = pty.openpty()
    readers = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'checker' "
    with pair.old.another() as blocker:
        blocker.run("SELECT pg_advisory_lock(1)")
        process = pair.start("compare", *pair.uris(), "--option=source_filter=" + WAITS,
                             stderr=screen)
        wait_until(lambda: pair.old.value(readers + "AND wait_event_type = 'Lock'"), "the reader")
        wait_until(lambda: select.select([terminal], [], [], 0)[0]
                   and b"done" in os.read(terminal, 9999), "progress")
        processes = family(process.pid)
        assert len(processes) > 3 and not [
            pid for pid in processes
            if b"s3cret" in pathlib.Path(f"/proc/{pid}/cmdline").read_bytes()]
        runtime = pathlib.Path((pair.store / "data/postmaster.pid").read_text().splitlines()[4])
        process.send_signal(ending)
        assert process.wait(60) == (2 if ending == signal.SIGINT else -ending)
        wait_until(lambda: not runtime.exists(), "the passwords to go")
        assert not pair.is_serving()
        wait_until(lambda: not pair.old.value(readers), "the source to be left alone")
    pair.compare(0)


@pytest.mark.skipif(not daemon(), reason="no MariaDB")
def test_a_mysql_source(pair):
    mysql = Mysql()
    try:
        mysql.run("ALTER USER checker@'%' IDENTIFIED BY 's3cret'")
        mysql.create("shop", """CREATE TABLE Flags (ID int PRIMARY KEY, is_set tinyint(1));
                                INSERT INTO Flags VALUES (1, 1)""")
        pair.new.run("""CREATE SCHEMA shop CREATE TABLE flags (id int PRIMARY KEY, is_set boolean);
                        INSERT INTO shop.flags VALUES (1, true)""")
        sides = f"mysql://checker:s3cret@127.0.0.1:{mysql.port}/shop", pair.uris()[1]
        assert "add --preset=mysql" in pair.run(1, "compare", *sides, "--include=shop.*")
        pair.run(0, "compare", sides[0].replace(":s3cret", ""), sides[1], "--preset=mysql",
                 "--include=shop.*", env={"MYSQL_PWD": "s3cret"})
        pair.new.run("UPDATE shop.flags SET is_set = false")
        assert "1 changed" in pair.run(1, "compare", *sides, "--preset=mysql", "--include=shop.*")
    finally:
        mysql.destroy()
