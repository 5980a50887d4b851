"""The views for BI tools, read through the JDBC driver by a role that can only read."""

import secrets
import socket
import subprocess

import pytest

from histories import call
from stored import report, start
from support import PROJECT

DRIVER = "/usr/share/java/postgresql.jar"
VIEWS = "assertion_status", "failing_scopes", "open_waivers", "daily_history"
PLAIN_TYPES = {"VARCHAR", "INTEGER", "BIGINT", "NUMERIC", "BIT", "DATE", "TIMESTAMP"}

ANSWERS = {
    "SELECT assertion, lifecycle, outcome, assurance_summary, failed_leaves, checked_leaves,"
    " last_run_status FROM incql.assertion_status WHERE outcome = ? AND leaves > ? ORDER BY 1"
    "|string:mixed|long:1":
        ["all|running|mixed|verified:3/6, waived:2/6, missing:1/6|3|3|null",
         "orders|complete|mixed|verified:3/5, waived:2/5|3|3|complete"],
    "SELECT revision, evidence, last_run_id FROM incql.assertion_status WHERE assertion = ?"
    "|string:unchecked":
        ["2|missing|null"],
    "SELECT scope, parent_scope, is_waived, failing_checks, diagnostic_codes"
    " FROM incql.failing_scopes WHERE scope LIKE ? AND outcome IN (?, ?) ORDER BY scope"
    "|string:%/%|string:failed|string:errored":
        ["orders/c|orders|true|default|late", "orders/d|orders|true|default|late",
         "orders/e|orders|false|default|late"],
    "SELECT scope, status, reason, round(days_left) FROM incql.open_waivers"
    " WHERE is_expiring = ? AND expires_at > ?|boolean:true|timestamp:2020-01-01 00:00:00":
        ["orders/c|applies|soon|2"],
    "SELECT scope, days_left FROM incql.open_waivers WHERE is_expiring = ?|boolean:false":
        ["orders/d|null"],
    "SELECT outcome, assurance, sum(observations) FROM incql.daily_history"
    " WHERE assertion = ? AND day >= ? GROUP BY 1, 2 ORDER BY 1, 2|string:orders|date:2020-01-01":
        ["failed|verified|3", "failed|waived|3", "passed|verified|2"],
    "SELECT scope FROM incql.current_state WHERE assertion = ? AND outcome = ? ORDER BY 1"
    "|string:orders|string:passed":
        ["orders/a", "orders/b"],
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ask(url, statements):
    done = subprocess.run(["java", "-cp", DRIVER, PROJECT / "test/jdbc/Query.java", url,
                           *statements], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [answer.splitlines() for answer in done.stdout.strip().split("\n\n")]


def populate(db):
    run = start(db, "orders")
    report(db, run, ["orders/a", "orders/b"])
    report(db, run, ["orders/c", "orders/d", "orders/e"], "failed",
           diagnostics='[{"code": "late"}]')
    call(db, "finish_run", run, True)
    call(db, "refresh")

    # These are not stored, so the views draw on both halves of current_state.
    db.run("SELECT incql.waive('orders/c', 'soon', 'T-1', expires_at => now() + '2 days')")
    call(db, "waive", "orders/d", "for good", "T-2", expires_at="infinity")
    call(db, "revoke", call(db, "waive", "orders/e", "a slip", "T-3"), "withdrawn")
    call(db, "declare_assertion", "unchecked")
    call(db, "declare_assertion", "unchecked", "a second thought")
    call(db, "declare_assertion_set", "all", ["orders", "unchecked"])


def test_bound_parameters_and_plain_types(new_cluster):
    port, password = free_port(), secrets.token_hex(16)
    server = new_cluster()
    with server.connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence")
        db.run("CREATE ROLE dashboard LOGIN PASSWORD %s IN ROLE incql_reader", password)
        populate(db)
    server.stop()
    (server.data / "pg_hba.conf").write_text("host all dashboard 127.0.0.1/32 scram-sha-256\n")
    server.configure("listen_addresses = '127.0.0.1'", f"port = {port}")
    server.start()

    url = f"jdbc:postgresql://127.0.0.1:{port}/postgres?user=dashboard&password={password}"
    answers = ask(url, [*ANSWERS, *(f"SELECT * FROM incql.{view} LIMIT 0" for view in VIEWS)])
    assert [answer[1:] for answer in answers[:len(ANSWERS)]] == list(ANSWERS.values())
    for (types,) in answers[len(ANSWERS):]:
        assert set(types.split("|")) <= PLAIN_TYPES


@pytest.mark.parametrize("view", VIEWS)
def test_every_column_has_a_comment(db, view):
    assert db.column("""SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass
                        AND col_description(attrelid, attnum) IS NULL""", f"incql.{view}") == []
