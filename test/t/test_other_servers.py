"""Comparing through foreign data wrappers, against a second PostgreSQL server."""

import collections
import contextlib
import re

import psycopg2
import pytest

from comparing import codes, diff, diff_counts, recorded_counts, verify
from support import Cluster

COLUMNS = "id int, day date, name text, amount numeric, at timestamptz"
ROWS = """SELECT n, date '2026-01-01' + n % 10, 'Näme ' || n, n / 8.0, to_timestamp(n)
          FROM generate_series(1, 20000) n"""
DIES_MIDWAY = """ALTER TABLE orders RENAME TO kept; CREATE VIEW orders AS SELECT * FROM kept
    WHERE CASE WHEN id = 15000 THEN pg_terminate_backend(pg_backend_pid()) ELSE true END"""
FAULTS = "UPDATE orders SET amount = 0 WHERE id = 7; DELETE FROM orders WHERE id = 8"


@pytest.fixture(scope="module")
def other():
    cluster = Cluster()
    cluster.start()
    yield cluster
    cluster.destroy()


@pytest.fixture
def link(db, other):
    """Makes a database over there with the table orders, and a foreign server of its name."""
    sessions = []
    db.run(f"CREATE EXTENSION postgres_fdw; CREATE TABLE src ({COLUMNS}); INSERT INTO src {ROWS}")

    def create(name, installed=True, declared=True):
        with other.connect() as admin:
            admin.run(f"CREATE DATABASE {db.dbname}_{name}")
        remote = other.connect(f"{db.dbname}_{name}")
        sessions.append(remote)
        remote.run(f"CREATE TABLE orders ({COLUMNS}); INSERT INTO orders {ROWS}")
        if installed:
            remote.run("CREATE EXTENSION pg_incql_evidence")
        db.run(
            f"""CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                       host '{other.directory}', dbname '{remote.dbname}'
                       {", extensions 'pg_incql_evidence'" if declared else ""});
                   CREATE USER MAPPING FOR CURRENT_USER SERVER {name} OPTIONS (user 'postgres')"""
        )
        return remote

    yield create
    for session in sessions:
        session.close()


def foreign_orders(db, server, columns=COLUMNS):
    db.run(f"CREATE FOREIGN TABLE tgt ({columns}) SERVER {server} OPTIONS (table_name 'orders')")


def foreign_scans(db, action):
    """The action's result, and the rows and remote SQL of each foreign scan that EXPLAIN shows."""
    db.run(
        """LOAD 'auto_explain'; SET auto_explain.log_nested_statements = on;
              SET auto_explain.log_analyze = on; SET auto_explain.log_verbose = on;
              SET auto_explain.log_level = notice; SET auto_explain.log_min_duration = 0"""
    )
    db.connection.notices = collections.deque()
    result = action()
    db.run("SET auto_explain.log_min_duration = -1")
    scans = re.findall(
        r"Foreign Scan.*?actual[^\n]*rows=(\d+)(.*?Remote SQL: [^\n]*)",
        "".join(db.connection.notices),
        re.S,
    )
    return result, [
        (int(rows) + sum(map(int, re.findall(r"Rows Removed by Filter: (\d+)", plan))), plan)
        for rows, plan in scans
    ]


def target_snapshot(db):
    return db.row(
        """SELECT s.* FROM incql.snapshots s JOIN incql.observations o ON o.target_snapshot = s.name
                     ORDER BY o.id DESC LIMIT 1"""
    )


@pytest.mark.parametrize(
    "key, options, counts, travelled",
    [
        (["id"], {}, (1, 0, 1), 1),
        (["name", "day"], {"case_insensitive": True, "salt": "s", "buckets": 2}, (1, 0, 1), 1),
        (None, {"comparison": "set"}, (2, 1, 0), 1),
        (["id"], {"watermark_column": "id", "watermark": 19998}, (1, 0, 1), 3),
    ],
)
def test_only_digests_and_differing_rows_travel(db, link, key, options, counts, travelled):
    remote = link("there")
    foreign_orders(db, "there")
    root, scans = foreign_scans(db, lambda: verify(db, key, options, ["day"]))
    assert (root.outcome, root.assurance) == ("passed", "verified")
    assert "remote_digest" in codes(root) and "rows_fetched" not in codes(root)
    assert scans[-1][0] == 1 and "Remote SQL: SELECT incql_internal.survey(" in scans[-1][1]

    remote.run(FAULTS)
    root, scans = foreign_scans(db, lambda: verify(db, key, options, ["day"]))
    assert (root.outcome, recorded_counts(db)) == ("mixed", counts)
    assert sum(rows for rows, _ in scans) == 1 + travelled


def test_the_remote_snapshot_is_recorded(db, link):
    remote = link("there")
    foreign_orders(db, "there")
    verify(db)
    snapshot = target_snapshot(db)
    system = remote.value("SELECT system_identifier FROM pg_control_system()")
    assert snapshot.capture_basis == "connector_attested"
    assert snapshot.authority == f"postgresql:{system}/{remote.dbname}"
    assert snapshot.version == remote.value("SELECT pg_current_snapshot()::text")


def test_an_old_remote_snapshot_clears_no_later_failure(db, link):
    remote = link("there")
    foreign_orders(db, "there")
    assert verify(db).outcome == "passed"
    db.run("BEGIN; SELECT count(*) FROM tgt")
    remote.run("DELETE FROM orders")
    with db.another() as later:
        assert verify(later).outcome == "failed"
    assert verify(db).outcome == "mixed"
    assert not db.value("SELECT incql.passes('t')")


def test_a_wide_table_is_hashed_there_too(db, link):
    remote = link("there")
    wide = ", ".join(f"ADD c{n} int DEFAULT {n}" for n in range(150))
    remote.run(
        f"DELETE FROM orders WHERE id > 50; ALTER TABLE orders {wide}; "
        "UPDATE orders SET c149 = 0 WHERE id = 1"
    )
    db.run(
        f"DELETE FROM src WHERE id > 50; ALTER TABLE src {wide}; IMPORT FOREIGN SCHEMA public "
        "FROM SERVER there INTO public"
    )
    found, scans = foreign_scans(db, lambda: diff(db, target="orders"))
    assert diff_counts(found) == (1, 1, 0)
    assert [rows for rows, _ in scans] == [1, 1]


@pytest.mark.parametrize("declared", [False, True], ids=["undeclared", "wrongly declared"])
def test_without_the_extension_rows_are_fetched(db, link, declared):
    link("there", installed=False, declared=declared).run(FAULTS)
    foreign_orders(db, "there")
    root = verify(db, ["name"], partition_by=["day"])
    assert (root.failed_leaves, recorded_counts(db)) == (2, (1, 0, 1))
    assert "rows_fetched" in codes(root)
    assert target_snapshot(db).capture_basis == ("unknown" if declared else "connector_attested")


def test_each_shard_is_hashed_where_it_lies(db, link):
    link("a").run("DELETE FROM orders WHERE id >= 5000;" + FAULTS)
    link("b").run("DELETE FROM orders WHERE id NOT BETWEEN 5000 AND 14999")
    db.run(f"CREATE TABLE tgt ({COLUMNS}) PARTITION BY RANGE (id)")
    for server, bounds in ("a", "(0) TO (5000)"), ("b", "(5000) TO (15000)"):
        db.run(
            f"""CREATE FOREIGN TABLE shard_{server} PARTITION OF tgt FOR VALUES FROM {bounds}
                   SERVER {server} OPTIONS (table_name 'orders')"""
        )
    db.run(
        "CREATE TABLE here PARTITION OF tgt DEFAULT; INSERT INTO here SELECT * FROM src "
        "WHERE id >= 15000"
    )
    options = {"target_filter": "tgt.id > 0"}
    root, scans = foreign_scans(db, lambda: verify(db, ["id"], options, ["day"]))
    assert (root.assurance_summary, recorded_counts(db)) == ("verified:10/10", (1, 0, 1))
    assert sum(rows for rows, _ in scans) == 3
    assert len(target_snapshot(db).version.split()) == 3


def test_columns_declared_with_other_types_than_they_have(db, link):
    link("there").run("ALTER TABLE orders ALTER amount TYPE text")
    foreign_orders(db, "there")
    assert verify(db, ["id"], partition_by=["day"]).outcome == "passed"


def hide_a_row(db, remote):
    """Maps the user to a role from which a policy hides the one row that src lacks."""
    role = f"tenant_{db.dbname}"
    remote.run(
        f"""CREATE ROLE {role} LOGIN; GRANT SELECT ON orders TO {role};
            INSERT INTO orders (id) VALUES (0); ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
            CREATE POLICY hides ON orders USING (id > 0)"""
    )
    db.run(f"ALTER USER MAPPING FOR CURRENT_USER SERVER there OPTIONS (SET user '{role}')")
    return role


@pytest.mark.parametrize("installed", [True, False], ids=["hashed there", "fetched"])
def test_row_security_there_hides_nothing_silently(db, link, installed):
    remote = link("there", installed, installed)
    role = hide_a_row(db, remote)
    remote.run(f"CREATE VIEW shown AS TABLE orders; ALTER VIEW shown OWNER TO {role}")
    foreign_orders(db, "there")
    db.run(
        f"""CREATE FOREIGN TABLE shown ({COLUMNS}) SERVER there;
            CREATE VIEW nested AS SELECT * FROM src WHERE id <= (SELECT count(*) FROM tgt);
            CREATE TABLE sharded ({COLUMNS}) PARTITION BY LIST (id);
            CREATE FOREIGN TABLE shard PARTITION OF sharded DEFAULT
                SERVER there OPTIONS (table_name 'orders', async_capable 'true');
            CREATE TABLE here PARTITION OF sharded FOR VALUES IN (-1)"""
    )
    for target in "tgt", "shown", "nested", "sharded":
        root = verify(db, target=target, name=target)
        assert (root.outcome, root.diagnostics[0]["sqlstate"]) == ("errored", "42501"), target
    for call in ("diff('src', 'tgt')", "check_constraint('sharded', 'non_null', '{day}')",
                 "commit_relation('tgt', '{id}')"):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="row-level security"):
            db.run(f"SELECT incql.{call}")


def test_a_check_leaves_row_security_there_as_it_was(db, link):
    remote = link("there", installed=False, declared=False)
    role = hide_a_row(db, remote)
    remote.run(f"CREATE TABLE open AS SELECT 1 AS id; GRANT SELECT ON open TO {role}")
    foreign_orders(db, "there")
    db.run("CREATE FOREIGN TABLE open (id int) SERVER there; BEGIN")
    assert verify(db, source="open", target="open").outcome == "passed"
    assert verify(db).outcome == "errored"
    assert db.value("SELECT count(*) FROM tgt") == 20000
    db.run("COMMIT")


def test_a_lost_connection_is_errored_and_keeps_earlier_evidence(db, link):
    remote = link("there")
    remote.run(FAULTS)
    foreign_orders(db, "there")
    verify(db, ["id"], partition_by=["day"])
    before = db.column("SELECT o::text FROM incql.observations o ORDER BY id")

    remote.run(DIES_MIDWAY)
    # Whether the call also raises depends on the minor release of postgres_fdw.
    with contextlib.suppress(psycopg2.errors.ConnectionFailure):
        db.run("SELECT incql.verify('t')")
    root = db.row("SELECT * FROM incql.current_state WHERE scope = 't'")
    assert "execution_error" in codes(root) and root.failed_leaves == 2
    assert db.value("SELECT status FROM incql.run_history ORDER BY id DESC LIMIT 1") == "errored"
    assert (
        db.column("SELECT o::text FROM incql.observations o ORDER BY id")[: len(before)] == before
    )

    remote.run(f"DROP VIEW orders; CREATE TABLE orders ({COLUMNS}); INSERT INTO orders {ROWS}")
    assert db.value("SELECT outcome FROM incql.verify('t')") == "passed"


def test_a_loader_s_lost_connection_is_recorded_without_waiting_for_it(db, link):
    remote = link("there")
    foreign_orders(db, "there")
    verify(db, ["id"])
    remote.run(DIES_MIDWAY)
    db.run("SET statement_timeout = '30s'; BEGIN; UPDATE src SET id = id WHERE id = 1")
    with contextlib.suppress(psycopg2.errors.ConnectionFailure):
        db.run("SELECT incql.verify('t')")
    db.run("COMMIT")
    assert db.value("SELECT status FROM incql.run_history ORDER BY id DESC LIMIT 1") == "errored"


def test_a_server_that_cannot_be_reached_is_errored(db, link):
    link("there")
    foreign_orders(db, "there")
    db.run("ALTER SERVER there OPTIONS (SET dbname 'gone')")
    root = verify(db)
    assert (root.outcome, root.diagnostics[0]["sqlstate"]) == ("errored", "08001")


def test_a_lost_connection_does_not_lose_foreign_writes_silently(db, link):
    link("there").run(DIES_MIDWAY)
    foreign_orders(db, "there")
    db.run("BEGIN; INSERT INTO tgt (id) VALUES (0)")
    assert verify(db).outcome == "errored"
    with pytest.raises(psycopg2.errors.ConnectionException):
        db.run("COMMIT")


def test_a_recheck_does_not_add_to_another_database_s_passes(db, link):
    link("first").run(FAULTS)
    second = link("second")
    second.run("DELETE FROM orders WHERE id = 1")
    foreign_orders(db, "first")
    assert verify(db, ["id"], partition_by=["day"]).failed_leaves == 2
    db.run("ALTER SERVER first OPTIONS (SET dbname %s)", second.dbname)
    assert verify(db, ["id"], {"recheck_failed": True}, ["day"]).failed_leaves == 1
