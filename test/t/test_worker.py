"""The launcher and the workers, on servers that preload the library."""

import os
import select
import signal
import threading

import psycopg2
import pytest

from histories import History, call
from stored import differences, report, root, start
from support import Cluster, wait_until

PRELOAD = "shared_preload_libraries = 'pg_incql_evidence'"


@pytest.fixture(scope="module")
def cluster():
    # Autovacuum would warn in the database that has a role among its settings.
    server = Cluster(PRELOAD, "max_prepared_transactions = 2", "wal_level = logical",
                     "max_worker_processes = 12", "autovacuum = off")
    server.start()
    yield server
    log = server.log_text()
    server.destroy()
    assert "terminated by signal" not in log and "WARNING" not in log, log


def install(server, name, options="", extension=True):
    with server.connect() as admin:
        admin.run(f"CREATE DATABASE {name} {options}")
    session = server.connect(name)
    if extension:
        session.run("CREATE EXTENSION pg_incql_evidence")
    return session


@pytest.fixture
def served(cluster, request):
    with install(cluster, f"d{abs(hash(request.node.name))}") as session:
        yield session


def status(db):
    return db.row("SELECT * FROM incql.worker_status")


def catch_up(db):
    wait_until(lambda: status(db).backlog == 0, "an empty backlog")


def stored(db, scope="t"):
    """The summary in the stored row itself, which only the worker can have put there."""
    return db.value("SELECT max(assurance_summary) FROM incql_internal.stored_scopes"
                    " WHERE scope = %s", scope)


def await_stored(db, summary, scope="t"):
    wait_until(lambda: stored(db, scope) == summary, f"{summary} at {scope}")


def test_without_preloading_the_status_says_what_to_do(db):
    report(db, start(db), ["t/a", "t/b", "t/c"])
    before = status(db)
    assert (before.state, before.backlog, before.outdated_assertions) == ("off", 3, 1)
    assert "shared_preload_libraries" in before.hint and before.lag.total_seconds() > 0
    call(db, "refresh")
    assert (status(db).backlog, status(db).lag.total_seconds()) == (0, 0)


def test_a_new_database_is_served_and_can_be_copied_and_dropped(cluster):
    with install(cluster, "original") as db:
        run = start(db)
        report(db, run, ["t/a"])
        await_stored(db, "verified:1/1")
        wait_until(lambda: report(db, run, ["t/a"]) or status(db).state == "running", "the status")
        db.run("DELETE FROM incql_internal.stored_assertions;"
               "DELETE FROM incql_internal.stored_scopes")
    with install(cluster, "copy", "TEMPLATE original", extension=False) as copy:
        copy.run("DROP DATABASE original")
        await_stored(copy, "verified:1/1")


def test_late_commits_rollbacks_and_prepared_transactions_are_not_skipped(served):
    run = start(served)
    with served.another() as slow, served.another() as undone, served.another() as prepared:
        for session, scope in (slow, "t/slow"), (undone, "t/undone"), (prepared, "t/prepared"):
            session.run("BEGIN")
            report(session, run, [scope])
        prepared.run("PREPARE TRANSACTION 'p'")

        # Those three stall neither a later writer nor the worker.
        report(served, run, ["t/quick"])
        await_stored(served, "verified:1/1")
        undone.run("ROLLBACK")
        slow.run("COMMIT")
        await_stored(served, "verified:2/2")
    wait_until(lambda: status(served).state == "idle", "the worker to leave")
    served.run("COMMIT PREPARED 'p'")
    await_stored(served, "verified:3/3")
    assert differences(served, "t") == []


def test_it_acts_when_a_waiver_expires_after_it_has_left(served):
    report(served, start(served), ["t/a"], "failed")
    # One statement's time judges the waiver, so it is stored as applying however slow this is.
    served.run("""BEGIN;
                  SELECT incql.waive('t/a', 'known', 'T-1', expires_at => clock_timestamp() + '3s');
                  SELECT incql.refresh()""")
    assert stored(served) == "waived:1/1"
    served.run("COMMIT")
    await_stored(served, "verified:1/1")


def test_one_bad_or_busy_assertion_does_not_block_the_others(served):
    runs = {name: start(served, name) for name in ("bad", "busy", "good")}
    catch_up(served)
    served.run("ALTER TABLE incql_internal.stored_scopes ADD CONSTRAINT broken"
               " CHECK (scope <> 'bad/a')")
    with served.another() as holder:
        holder.run("BEGIN; SELECT incql.refresh('busy')")
        for name, run in runs.items():
            report(served, run, [f"{name}/a"])
        await_stored(served, "verified:1/1", "good")
        failure = wait_until(lambda: status(served).last_error and status(served), "the error")
        assert (failure.last_error_subject, failure.last_error_code) == ("bad", "23514")
        assert failure.outdated_assertions == 2
        assert root(served, "bad") == root(served, "busy") == root(served, "good")
    served.run("ALTER TABLE incql_internal.stored_scopes DROP CONSTRAINT broken")
    catch_up(served)


def test_a_change_of_root_state_is_announced_for_the_assertion_and_its_set(served):
    def announced():
        select.select([listener.connection], [], [], 0.1)
        listener.connection.poll()
        return sorted(int(notice.payload) for notice in listener.connection.notifies)

    run = start(served)
    call(served, "declare_assertion_set", "s", ["t"])
    ids = served.column("SELECT id FROM incql.assertions ORDER BY id")
    catch_up(served)
    with served.another() as listener:
        listener.run("LISTEN incql_state")
        report(served, run, ["t/a"])
        wait_until(lambda: announced() == ids, "both notifications")

        # The same verdict again changes nothing.
        report(served, run, ["t/a"])
        catch_up(served)
        assert announced() == ids


def test_the_database_s_own_settings_and_a_dropped_extension_do_not_stop_it(cluster):
    with install(cluster, "odd") as db:
        for setting in ("search_path = ''", "default_transaction_isolation = serializable",
                        "role = incql_reader"):
            db.run(f"ALTER DATABASE odd SET {setting}")
        for scopes in ["t/a"], ["t/a", "t/b"]:
            report(db, start(db), scopes)
            await_stored(db, f"verified:{len(scopes)}/{len(scopes)}")
            db.run("DROP EXTENSION pg_incql_evidence; CREATE EXTENSION pg_incql_evidence")


def test_a_parallel_restore_is_stored_as_it_loads(cluster, served):
    for seed in range(20):
        History(served, seed).grow()
    state = "SELECT s::text FROM incql.current_state s ORDER BY scope"
    archive, connect = cluster.directory / "archive", ("-h", cluster.directory, "-U", "postgres")
    cluster.program("pg_dump", *connect, "-Fc", "-f", archive, served.dbname)
    with install(cluster, "restored", extension=False) as copy:
        cluster.program("pg_restore", *connect, "--exit-on-error", "-j4", "-d", "restored", archive)
        catch_up(copy)
        assert copy.column(state) == served.column(state)


def test_a_logical_subscriber_stores_what_it_is_sent(cluster, served):
    served.run("CREATE PUBLICATION evidence FOR TABLES IN SCHEMA incql")
    served.run("SELECT pg_create_logical_replication_slot('evidence', 'pgoutput')")
    with install(cluster, "subscriber") as copy:
        copy.run("""CREATE SUBSCRIPTION evidence CONNECTION %s PUBLICATION evidence
                    WITH (create_slot = false, copy_data = false)""",
                 f"host={cluster.directory} dbname={served.dbname} user=postgres")
        run = start(served)
        for count in 1, 2:
            report(served, run, [f"t/{count}"])
            await_stored(copy, f"verified:{count}/{count}")
        copy.run("DROP SUBSCRIPTION evidence")


def test_databases_take_turns_at_a_single_slot_and_wait_when_there_is_none(new_cluster):
    server = new_cluster(PRELOAD, "incql.max_workers = 0")
    with install(server, "a") as a, install(server, "b") as b:
        runs = start(a), start(b)
        wait_until(lambda: status(a).state == "waiting", "the status")
        assert "incql.max_workers" in status(a).hint
        a.run("ALTER SYSTEM SET incql.max_workers = 1")
        a.run("SELECT pg_reload_conf()")
        report(b, runs[1], ["t/a"])
        wait_until(lambda: report(a, runs[0], ["t/a"]) or stored(b) == "verified:1/1", "b's turn")


def test_a_standby_reads_what_is_stored_and_what_is_not(new_cluster):
    primary = new_cluster(PRELOAD)
    with install(primary, "d") as db:
        run = start(db)
        report(db, run, ["t/a"])
        catch_up(db)
        standby = new_cluster(standby_of=primary)
        db.run("BEGIN; SELECT incql.refresh('t')")
        with db.another() as writer, standby.connect("d") as reader:
            report(writer, run, ["t/b"])
            wait_until(lambda: root(reader) == "running undetermined verified:2/2", "replay")
            assert (stored(reader), status(reader).state) == ("verified:1/1", "standby")
            standby.program("pg_ctl", "promote", "-w", "-D", standby.data)
            await_stored(reader, "verified:2/2")


def write_until_disconnected(server, run, number, committed):
    try:
        with server.connect("d") as db:
            for step in range(1000000):
                db.run("BEGIN")
                ids = db.column(
                    """SELECT incql.observe(%s, format('t/%%s/%%s', %s, (%s + n) %% 50), 'complete',
                              CASE WHEN %s %% 7 = 0 THEN 'failed' ELSE 'passed' END, 'verified')
                       FROM generate_series(0, %s) n""", run, number % 3, step, step, step % 4)
                db.run("ROLLBACK" if step % 5 == 4 else "COMMIT")
                committed += [] if step % 5 == 4 else ids
    except (psycopg2.OperationalError, psycopg2.InterfaceError, psycopg2.DatabaseError):
        pass


def reconnect(server):
    try:
        return server.connect("d")
    except psycopg2.OperationalError:
        return None


@pytest.mark.parametrize("crash", ["sigkill", "immediate shutdown"])
def test_nothing_is_lost_in_a_crash_under_eight_writers(new_cluster, crash):
    server, committed = new_cluster(PRELOAD), []
    with install(server, "d") as db:
        run = start(db)
        writers = [threading.Thread(target=write_until_disconnected,
                                    args=(server, run, number, committed)) for number in range(8)]
        for writer in writers:
            writer.start()
        wait_until(lambda: differences(db, "t") != [] or len(committed) > 1500, "the writers")
        assert differences(db, "t") == []
        wait_until(lambda: stored(db), "the worker")
        if crash == "sigkill":
            os.kill(wait_until(lambda: status(db).pid, "the worker"), signal.SIGKILL)
        else:
            server.stop("immediate")
    for writer in writers:
        writer.join()
    if crash != "sigkill":
        server.start()

    with wait_until(lambda: reconnect(server), "the restart") as db:
        assert set(committed) <= set(db.column("SELECT id FROM incql.observations"))
        assert differences(db, "t") == []
        catch_up(db)
        assert differences(db, "t") == []
        assert db.value("SELECT count(*) FROM incql_internal.queue") == 0
