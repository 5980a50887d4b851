"""The option live, on a real publisher and subscriber under pgbench.

LIVE_RUNS=200 makes a long trial of each method.
"""

import concurrent.futures
import contextlib
import os
import signal

import psycopg2
import pytest

from replicating import (COLD_FAULT, COLD_REPAIR, HOT_FAULT, HOT_REPAIR, Pair, diagnostic,
                         not_passed)
from support import wait_until

RUNS = int(os.environ.get("LIVE_RUNS", "4"))


@pytest.fixture(scope="module")
def pair():
    with Pair() as started:
        yield started
        assert started.subscriber.log_text().count("terminated by signal") <= 1


@contextlib.contextmanager
def undone(db, undoing):
    try:
        yield
    finally:
        db.run(undoing)


@contextlib.contextmanager
def own_table(pair, published="", options="enabled", waits=True, on_target=""):
    """A table with a subscription of its own. Yields the options that check it alone."""
    for db in pair.source, pair.db:
        db.run("CREATE TABLE own (id integer PRIMARY KEY, a numeric, b integer)")
    pair.source.run("INSERT INTO own SELECT n, n, n FROM generate_series(1, 10) n")
    pair.db.run(f"SELECT; {on_target}")
    pair.subscribe("own", f"own {published}", options, waits)
    try:
        yield {"include": ["public.own"]}
    finally:
        pair.db.run("DROP SUBSCRIPTION own")
        pair.db.run("DROP TABLE own")
        pair.source.run("DROP PUBLICATION own; DROP TABLE own")


def messages(db):
    return "".join(db.connection.notices)


def temporary_slots(pair):
    return pair.source.run("SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE temporary")


def test_aligned_snapshots_show_no_difference_on_a_healthy_replica(pair):
    with pair.load():
        for _ in range(RUNS):
            members = pair.verify()
            assert len(members) == 5 and not_passed(members) == {}, messages(pair.db)
            assert len({diagnostic(row, "live_aligned")["position"]
                        for row in members.values()}) == 1
            assert pair.db.value("SELECT incql.passes('aligning')") and not temporary_slots(pair)


def test_aligned_snapshots_find_a_cold_and_a_hot_fault(pair):
    with pair.load(), undone(pair.db, f"{COLD_REPAIR}; {HOT_REPAIR}"):
        pair.db.run(f"{COLD_FAULT}; {HOT_FAULT}")
        for _ in range(RUNS // 4):
            assert not_passed(pair.verify()) == {"pgbench_accounts": "failed",
                                                 "pgbench_branches": "failed"}
            assert pair.db.column("SELECT row_key FROM incql.differences('aligning')") == [
                {"aid": 0}, {"bid": 1}]


def test_rechecking_passes_a_healthy_replica(pair):
    with pair.load(rate=200):
        for _ in range(RUNS):
            members = pair.verify("plain")
            assert not_passed(members) == {}, messages(pair.db)
            assert "REPLICATION" in diagnostic(members["notes"], "live_rechecked")["hint"]


def test_rechecking_fails_a_cold_fault_and_never_passes_a_hot_one(pair):
    with pair.load(), undone(pair.db, f"{COLD_REPAIR}; {HOT_REPAIR}"):
        pair.db.run(f"{COLD_FAULT}; {HOT_FAULT}")
        for _ in range(RUNS // 4):
            members = pair.verify("plain", settle_seconds=3)
            assert not_passed(members) == {"pgbench_accounts": "failed",
                                           "pgbench_branches": "undetermined"}
            assert 'Keys: {"bid": 1}.' in messages(pair.db)
            assert diagnostic(members["pgbench_branches"], "keys_unsettled")
            assert pair.db.value("""SELECT details -> 'changed' FROM incql.observations
                                    WHERE outcome = 'failed' ORDER BY id DESC LIMIT 1""") == 1
        assert not pair.db.value("SELECT incql.passes('plain.public.pgbench_branches')")


def test_rechecking_does_not_fail_rows_that_a_stalled_subscriber_has_yet_to_apply(pair):
    """The filter stalls apply and writes on the source once the check has begun to read."""
    with own_table(pair) as only, pair.db.another() as blocker, pair.db.another() as checker, \
            concurrent.futures.ThreadPoolExecutor() as pool:
        for db in pair.source, pair.db:
            db.run("CREATE TABLE a_first (id integer PRIMARY KEY)")
        only["include"].append("public.a_first")
        pair.db.run("INSERT INTO a_first VALUES (1)")
        check = pool.submit(pair.verify, "plain", checker, settle_seconds=2, **only)
        wait_until(lambda: pair.source.run(
            """SELECT 1 FROM pg_stat_activity, pg_sleep(0.01) WHERE usename = 'plain'
               AND xact_start > backend_start + '0.6 s'"""), "the first table's recheck")
        blocker.run("BEGIN; LOCK own IN SHARE MODE")
        pair.source.run("UPDATE own SET a = 0 WHERE id = 1")
        found = not_passed(check.result())
        blocker.run("ROLLBACK")
        for db in pair.source, pair.db:
            db.run("DROP TABLE a_first")
    assert found == {"a_first": "failed", "own": "undetermined"}


def test_rechecking_without_a_subscription(pair):
    """Another tool copies the rows, a while after the check has seen them differ."""
    for db in pair.source, pair.db:
        db.run("""CREATE TABLE fed (id uuid PRIMARY KEY, v numeric); CREATE TABLE loose (v integer);
                  INSERT INTO fed SELECT md5(n::text)::uuid, n FROM generate_series(1, 9) n""")
    change = "UPDATE fed SET v = {} WHERE v = 1; DELETE FROM fed WHERE v = 2"
    pair.source.run(change.format(50))
    with undone(pair.source, "DROP TABLE fed, loose"), undone(pair.db, "DROP TABLE fed, loose"), \
            pair.db.another() as checker, concurrent.futures.ThreadPoolExecutor() as pool:
        def verify(table, then, **options):
            check = pool.submit(pair.verify, "plain", checker, include=[f"public.{table}"],
                                **options)
            wait_until(lambda: pair.source.run("""SELECT 1 FROM pg_stat_activity WHERE usename =
                'plain' AND xact_start > backend_start + '0.6 s'""") or check.done(), "a round")
            then()
            return check.result()[table].outcome

        assert verify("fed", lambda: pair.db.run(change.format(50.001)), tolerance=0.01) == "passed"
        assert verify("fed", lambda: None, settle_seconds=1) == "failed"

        # Without a key, a wrong row that has been updated to another wrong row is not mended.
        pair.source.run("INSERT INTO loose VALUES (1)")
        pair.db.run("INSERT INTO loose VALUES (-1)")
        assert verify("loose", lambda: [db.run("UPDATE loose SET v = 2 * v")
                                        for db in (pair.source, pair.db)],
                      settle_seconds=2) == "undetermined"


@pytest.mark.parametrize("server, method", [("aligning", "live_aligned"),
                                            ("plain", "live_rechecked")])
def test_foreign_tables(pair, server, method):
    pair.db.run(f"""CREATE SCHEMA {server};
                    IMPORT FOREIGN SCHEMA public FROM SERVER {server} INTO {server}""")
    one = f"""SELECT * FROM incql.verify('{server}_one', '{server}.pgbench_branches',
                  'pgbench_branches', '{{bid}}', options => '{{"live": true,
                  "source_filter": "bid > 0", "comparison": "keyed"}}')"""
    whole = f"""SELECT outcome FROM incql.verify_schema('{server}', 'public', '{server}_all',
                                                        '{{"live": true}}')"""
    with undone(pair.db, f"DROP SCHEMA {server} CASCADE"):
        with pair.load(rate=200):
            root = pair.db.row(one)
            assert root.outcome == "passed" and diagnostic(root, method), messages(pair.db)
            if server == "aligning":
                assert pair.db.value(whole) == "passed", messages(pair.db)
                assert pair.db.run("SELECT * FROM incql.differences('aligning_all')") == []
        wait_until(lambda: not pair.source.run(
            "SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"), "pgbench to end")
        pair.db.run(one)
        is_current = f"SELECT incql.passes('{server}_one', unchanged => true)"
        assert pair.db.value(is_current)
        pair.source.run("UPDATE pgbench_branches SET bid = bid")
        assert pair.db.value(f"""SELECT status FROM incql.changed_since('{server}_one')
                                 WHERE side = 'source'""") == "rows_changed"

        pair.db.run(f"CREATE VIEW {server}.wrapped AS TABLE {server}.notes")
        pair.db.run(f"""SELECT incql.verify('wrapped', '{server}.wrapped', 'notes',
                                            options => '{{"live": true}}')""")
        assert "cannot be checked live" in messages(pair.db)


def test_a_repair_without_aligned_snapshots_spares_the_tables_that_passed(pair):
    with undone(pair.db, COLD_REPAIR):
        pair.db.run(COLD_FAULT)
        assert not_passed(pair.verify("plain")) == {"pgbench_accounts": "failed"}
        assert pair.db.value("SELECT incql.suggest_options('plain')") == {}
        assert "on their way" not in messages(pair.db), "it reads no rows"
        with pair.db.another() as blocker:
            blocker.run("BEGIN; SELECT FROM pgbench_branches FOR UPDATE")
            pair.source.run("UPDATE pgbench_branches SET bbalance = bbalance + 1")
            script = "\n".join(pair.db.column(
                "SELECT statement FROM incql.repair_sql('plain') ORDER BY step"))
        assert "pgbench_branches" not in script and "left alone" in messages(pair.db)
        del pair.db.connection.notices[:]
        pair.db.run(script)
        assert "may undo changes" in messages(pair.db)
        assert not_passed(pair.verify("plain")) == {}


def test_options_of_a_set_are_not_for_a_run_by_name(pair):
    pair.verify("plain", live=False, include=["public.notes"])
    with pytest.raises(psycopg2.errors.InvalidParameterValue, match="verify_database"):
        pair.db.run("""SELECT incql.verify('plain', options => '{"tables": {}}')""")


def test_a_plain_check_hints_at_it(pair):
    with undone(pair.db, COLD_REPAIR):
        pair.db.run(COLD_FAULT)
        assert "live" in diagnostic(pair.verify(live=False)["pgbench_accounts"],
                                    "target_is_subscribed")["hint"]


def test_a_submitted_run_is_aligned_as_a_whole(pair):
    with pair.load():
        run = pair.db.value(pair.statement(call="submit_database"))
        assert pair.db.value("SELECT incql.wait(%s, '1 minute')", run)
    members = pair.members("aligning")
    assert not_passed(members) == {}
    assert len({diagnostic(row, "live_aligned")["position"] for row in members.values()}) == 1


def test_streamed_and_prepared_transactions(pair):
    def check():
        members = pair.verify(include=only["include"] + ["public.notes"])
        assert not_passed(members) == {} and diagnostic(members["own"], "live_aligned")
        return pair.source.value("""SELECT stream_txns > 0 FROM pg_stat_replication_slots
                                    WHERE slot_name = 'main'""")

    with own_table(pair, options="two_phase, streaming") as only:
        wait_until(lambda: pair.source.value(
            "SELECT two_phase FROM pg_replication_slots WHERE slot_name = 'own'"), "two_phase")
        with pair.load(rate=50, ending="""
                UPDATE own SET b = b + 1 WHERE id = 1;
                INSERT INTO notes SELECT 'bulk ' || n, '' FROM generate_series(1, 500) n
                WHERE :tid = 1;
                DELETE FROM notes WHERE name LIKE 'bulk %';
                PREPARE TRANSACTION 'g:client_id'; COMMIT PREPARED 'g:client_id';"""):
            for _ in range(RUNS):
                check()
            # Only one transaction in ten is large enough to be streamed.
            wait_until(check, "a streamed transaction")
        wait_until(lambda: not pair.source.run(
            "SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"), "pgbench to end")
        for name in pair.source.column("SELECT gid FROM pg_prepared_xacts"):
            pair.source.run("ROLLBACK PREPARED %s", name)
        pair.catch_up()


STEPS = ["catching up", "creating the slot", "reaching the position", "scanning"]


@contextlib.contextmanager
def stopped_at(pair, step, settings=""):
    """Yields a check's pid and future. It stays at the step until the block ends."""
    def waits(db, condition):
        return lambda: db.run(f"SELECT 1 FROM pg_stat_activity WHERE {condition}")

    def stall_apply(blocker, table):
        blocker.run(f"BEGIN; LOCK {table} IN SHARE MODE")
        pair.source.run(f"UPDATE {table} SET bid = bid")

    pair.catch_up()
    with concurrent.futures.ThreadPoolExecutor() as pool, pair.db.another() as checker, \
            pair.db.another() as first, pair.db.another() as second, \
            pair.source.another() as writer:
        pid = checker.value(f"{settings}; SELECT pg_backend_pid()")
        stall_apply(first, "pgbench_branches")
        check = pool.submit(pair.verify, db=checker)
        wait_until(waits(pair.source, "usename = 'aligning' AND query ~ 'flush_lsn'"), STEPS[0])
        if step != STEPS[0]:
            writer.run("BEGIN; SELECT txid_current()")
            first.run("ROLLBACK")
            wait_until(waits(pair.source, "usename = 'aligning' AND wait_event = 'transactionid'"),
                       STEPS[1])
        if step == STEPS[2]:
            stall_apply(second, "pgbench_tellers")
            writer.run("COMMIT")
            wait_until(lambda: any(slot[0] for slot in temporary_slots(pair)), step)
        if step == STEPS[3]:
            second.run("BEGIN; LOCK pgbench_tellers")
            writer.run("COMMIT")
            wait_until(waits(pair.db, f"pid = {pid} AND wait_event = 'relation'"), step)
        try:
            yield pid, check
        finally:
            for session in first, second, writer:
                session.run("ROLLBACK")
            concurrent.futures.wait([check])


def apply_goes_on(pair):
    value = pair.source.value(
        "UPDATE pgbench_accounts SET bid = bid + 1 WHERE aid = 1 RETURNING bid")
    wait_until(lambda: pair.db.value("SELECT bid FROM pgbench_accounts WHERE aid = 1") == value,
               "apply to go on", seconds=20)
    return True


@pytest.mark.parametrize("how", ["pg_cancel_backend", "pg_terminate_backend"])
@pytest.mark.parametrize("step", STEPS)
def test_ending_the_check_leaves_nothing_behind(pair, step, how):
    with stopped_at(pair, step, "SET incql.max_apply_hold = '10min'") as (pid, check):
        pair.db.run(f"SELECT {how}({pid})")
        assert isinstance(check.exception(), psycopg2.Error)
        wait_until(lambda: not temporary_slots(pair), "the slot to go", seconds=20)
        assert step not in (STEPS[1], STEPS[3]) or apply_goes_on(pair)
    assert apply_goes_on(pair)


def test_source_writers_go_on_while_apply_is_held_and_a_frozen_check_lets_go(pair):
    with stopped_at(pair, STEPS[1], "SET incql.max_apply_hold = '2s'") as (pid, check):
        os.kill(pid, signal.SIGSTOP)
        try:
            pair.source.run("UPDATE pgbench_accounts SET bid = 0 WHERE aid = 2")
            wait_until(lambda: pair.db.run(
                """SELECT 1 FROM pg_stat_activity JOIN pg_stat_subscription USING (pid)
                   WHERE wait_event = 'Extension'"""), "a hold")
            assert apply_goes_on(pair)
            wait_until(lambda: not temporary_slots(pair), "the slot to go")
        finally:
            os.kill(pid, signal.SIGCONT)
        assert set(not_passed(check.result()).values()) == {"errored"} and len(check.result()) == 5


def test_there_is_no_verdict_if_the_subscriber_does_not_arrive_in_time(pair):
    with stopped_at(pair, STEPS[2], "SET incql.max_apply_hold = '2s'") as (_, check):
        assert [row.outcome for row in check.result().values()] == ["errored"] * 5
    assert apply_goes_on(pair) and not temporary_slots(pair)


@pytest.mark.parametrize("reaches_target", [False, True])
def test_a_truncate_after_the_position_is_an_error_and_no_difference(pair, reaches_target):
    for db in pair.source, pair.db:
        db.run("CREATE TABLE zone AS SELECT 1 AS id")
    with undone(pair.source, "DROP TABLE zone"), undone(pair.db, "DROP TABLE zone"):
        with stopped_at(pair, STEPS[3]) as (_, check):
            for db in [pair.source, pair.db][:1 + reaches_target]:
                db.run("TRUNCATE zone")
        assert not_passed(check.result()) == {"zone": "errored"}


def refusal(pair, **options):
    assert not_passed(pair.verify(**options)) == {"own": "errored"}
    return messages(pair.db)


def test_a_subscription_that_is_not_following(pair):
    with own_table(pair) as only, pair.db.another() as blocker:
        blocker.run("BEGIN; LOCK own IN SHARE MODE")
        pair.source.run("DELETE FROM own WHERE id = 1")
        assert '"own" is too far behind' in refusal(pair, settle_seconds=1, **only)
        blocker.run("ROLLBACK")
        pair.db.run("ALTER SUBSCRIPTION own DISABLE")
        assert '"own" is disabled' in refusal(pair)


def test_an_initial_copy_that_is_under_way(pair):
    with own_table(pair, waits=False, on_target="""
            CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
            CREATE TRIGGER pause BEFORE INSERT ON own FOR EACH ROW EXECUTE FUNCTION pause();
            ALTER TABLE own ENABLE ALWAYS TRIGGER pause; SELECT pg_advisory_lock(1)""") as only:
        assert "has not finished its initial copy" in refusal(pair, **only)
        pair.db.run("SELECT pg_advisory_unlock(1)")
        pair.await_copies()
        assert not_passed(pair.verify(**only)) == {}


def test_row_filters_and_column_lists(pair):
    with own_table(pair, "(id, a) WHERE (id > 3)") as only:
        assert "the row filter (id > 3)" in refusal(pair, **only)
        assert "column list: b." in refusal(pair, source_filter="id > 3", **only)
        assert not_passed(pair.verify(source_filter="id > 3", ignore_columns=["b"], **only)) == {}


def obstacle(pair, **options):
    members = pair.verify(include=["public.notes"], **options)
    assert not_passed(members) == {}
    return diagnostic(members["notes"], "live_rechecked")["hint"]


def test_what_is_never_held(pair):
    pair.source.run("ALTER SYSTEM SET synchronous_standby_names = 'main'")
    with undone(pair.source, "SELECT pg_reload_conf()"), \
            undone(pair.source, "ALTER SYSTEM RESET synchronous_standby_names"):
        pair.source.run("SELECT pg_reload_conf()")
        wait_until(lambda: pair.source.value("SHOW synchronous_standby_names"), "the setting")
        assert "synchronous standby" in obstacle(pair)
    wait_until(lambda: not pair.source.value("SHOW synchronous_standby_names"), "the setting")

    with pair.source.another() as writer:
        writer.run("BEGIN; SELECT txid_current()")
        assert "stayed open" in obstacle(pair, settle_seconds=1)

    pair.db.run("""CREATE ROLE clerk IN ROLE incql_writer, pg_read_all_data;
                   GRANT USAGE ON FOREIGN SERVER aligning TO clerk; SET ROLE clerk""")
    with undone(pair.db, "RESET ROLE"):
        pair.db.run(pair.statement(include=["public.notes"]).replace("('aligning'", "('clerk'"))
    assert "Only the owner" in diagnostic(pair.members("clerk")["notes"], "live_rechecked")["hint"]


@pytest.mark.parametrize("before, options, code", [
    ("", {"watermark_column": "bid", "watermark": 1}, "22023"),
    ("", {"settle_seconds": 0}, "22023"),
    ("", {"live": False, "settle_seconds": 5}, "22023"),
    ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;", {}, "25000")])
def test_requests_that_are_refused(pair, before, options, code):
    with pytest.raises(psycopg2.Error) as error:
        pair.db.run(before + pair.statement(**options))
    assert error.value.pgcode == code


def test_a_crash_of_the_checker_leaves_nothing_behind(pair):
    """The whole subscriber restarts, so this comes last."""
    with contextlib.suppress(psycopg2.Error), \
            stopped_at(pair, STEPS[2], "SET incql.max_apply_hold = '10min'") as (pid, check):
        os.kill(pid, signal.SIGKILL)
        assert check.exception()
    wait_until(lambda: pair.subscriber.log_text().count("ready to accept") > 1, "the restart")
    pair.db = pair.subscriber.connect()
    assert apply_goes_on(pair) and not temporary_slots(pair)
