"""current_state equals project(), however much of it is stored, on random histories."""

import collections

import psycopg2
import pytest

from histories import History, call, seeds
from stored import differences, report, root, start

STORED = "SELECT s::text FROM incql_internal.stored_scopes s WHERE assertion = %s ORDER BY scope"


def test_incremental_state_equals_a_full_reduction(db):
    met = collections.Counter()
    for seed in seeds(100):
        history = History(db, seed)
        name, whole = history.name, f"set{seed}"
        call(db, "declare_assertion_set", whole, [name])
        observe = history.observe

        def compare():
            assert differences(db, name) == [], history.describe()
            if history.chance(0.7):
                call(db, "refresh")
                assert differences(db, name) == [], history.describe()

        # So that states in the middle of a full run are stored too.
        def observe_and_compare(*arguments, **more):
            observation = observe(*arguments, **more)
            if history.chance(0.4):
                compare()
            return observation

        history.observe = observe_and_compare
        for _ in history.steps():
            compare()
            met.update(db.row("""SELECT count(*) FILTER (WHERE awaits_release) AS waiting,
                                        count(*) FILTER (WHERE released_by > 0) AS released,
                                        count(*) FILTER (WHERE NOT is_shown) AS gone
                                 FROM incql_internal.stored_scopes WHERE assertion = %s""",
                              name)._asdict())
        assert differences(db, whole) == [], history.describe()

        # What is kept for later reductions is the same too.
        call(db, "refresh")
        incremental = db.column(STORED, name)
        call(db, "rebuild", name)
        assert db.column(STORED, name) == incremental, history.describe()
    assert min(met["waiting"], met["released"], met["gone"]) > 20, f"too tame: {met}"


def test_the_cost_follows_the_scopes_that_changed(db):
    run = start(db)
    db.run("""SELECT incql.observe(%s, format('t/%%s/%%s', n / 100, n), 'complete', 'passed',
                                   'verified') FROM generate_series(0, 999) n""", run)
    call(db, "finish_run", run, True)
    assert call(db, "refresh") == 1011
    assert call(db, "refresh") == 0

    recheck = call(db, "start_run", "t", "s2", "t")
    report(db, recheck, ["t/3/300"], "failed")
    assert call(db, "refresh") == 3
    assert root(db) == "complete mixed verified:1000/1000"

    # A failure that is carried over does not make each step of the next full run a full one.
    rerun = call(db, "start_run", "t", "s3", "t")
    call(db, "observe", rerun, "t", "running", "undetermined", "unknown", "population",
         expected_children=10)
    call(db, "refresh")
    report(db, rerun, ["t/0/1"])
    assert call(db, "refresh") == 3


def test_one_observation_can_release_a_failure_elsewhere(db):
    run = start(db)
    report(db, run, ["t/old/x"], "failed")
    rerun = call(db, "start_run", "t", "s2", "t")
    call(db, "observe", rerun, "t", "running", "undetermined", "unknown", "population",
         expected_children=2)
    report(db, rerun, ["t/a"])
    call(db, "refresh")
    last = call(db, "observe", rerun, "t/b", "complete", "passed", "verified")
    assert root(db) == "complete passed verified:2/2"
    call(db, "refresh")
    call(db, "revoke", last, "a slip")
    assert root(db) == "running mixed verified:2/3, missing:1/3"


def test_a_new_revision_profile_or_kind_replaces_what_is_stored(db):
    report(db, start(db), ["t/a"])
    call(db, "declare_assertion", "other")
    for change in (lambda: call(db, "start_run", "t", "s", "t", "loose"),
                   lambda: report(db, start(db, intent="more"), ["t/b"]),
                   lambda: call(db, "declare_assertion_set", "t", ["other"]),
                   lambda: start(db)):
        call(db, "refresh")
        before = db.run("SELECT * FROM incql.current_state")
        change()
        assert differences(db, "t") == []
        assert db.run("SELECT * FROM incql.current_state") != before
        call(db, "refresh")
        assert differences(db, "t") == []


def test_a_waiver_expires_without_a_refresh_and_a_cursor_is_not_torn_by_it(db):
    run = start(db)
    report(db, run, ["t/a", "t/b"], "failed")
    call(db, "finish_run", run, True)
    # One statement's time judges the waiver, so it is stored as applying however slow this is.
    db.run("""SELECT incql.waive('t/b', 'known', 'T-1', expires_at => clock_timestamp() + '2s');
              SELECT incql.refresh()""")
    with db.another() as reader:
        reader.run("BEGIN; DECLARE c CURSOR FOR SELECT scope FROM incql.current_state")
        scopes = reader.column("FETCH 1 FROM c")
        db.run("SELECT pg_sleep_until(max(expires_at) + '10 ms') FROM incql.observations")
        assert sorted(scopes + reader.column("FETCH ALL FROM c")) == ["t", "t/a", "t/b"]
    assert root(db) == "complete failed verified:2/2"
    assert call(db, "refresh") == 2


def test_a_transaction_sees_its_own_writes_and_rollbacks(db):
    run = start(db)
    db.run("BEGIN")
    report(db, run, [f"t/{n}" for n in range(5)])
    call(db, "refresh")
    report(db, run, ["t/after_refresh"])
    assert root(db) == "running undetermined verified:6/6"
    call(db, "refresh")
    db.run("SAVEPOINT s")
    report(db, run, [f"t/undone{n}" for n in range(5)])
    db.run("ROLLBACK TO s")
    report(db, run, ["t/after_rollback"])
    db.run("COMMIT")
    assert root(db) == "running undetermined verified:7/7"


def test_more_changes_than_fit_in_memory_make_a_full_reduction(db):
    run = start(db)
    report(db, run, ["t/untouched"])
    call(db, "refresh")
    db.run("""SELECT incql.observe(%s, 't/' || n, 'complete', 'passed', 'verified')
              FROM generate_series(1, 4000) n""", run)
    db.run("SET maintenance_work_mem = '1MB'")
    assert differences(db, "t") == []
    assert call(db, "refresh") == 4002


def test_one_scope_s_history_is_bounded(db):
    run = start(db)
    db.run("""SELECT incql.observe(%s, 't/a', 'complete', 'passed', 'verified')
              FROM generate_series(1, 1000)""", run)
    db.run("SET incql.max_scope_memory = '64kB'")
    with pytest.raises(psycopg2.errors.ConfigurationLimitExceeded, match='"t/a" has too many'):
        db.run("SELECT * FROM incql.project('t')")


def test_rows_come_in_the_order_of_their_scopes(db):
    report(db, start(db), ["t/b/1", "t/a-1", "t/a/x", "t/b-1", "t/a", "t/a.x/y", "t/a0"])
    scopes = db.column("SELECT scope FROM incql.project('t')")
    assert scopes == sorted(scopes) and len(scopes) == 10


def test_rows_beyond_work_mem_come_out_whole_and_in_order(db):
    db.run("""SELECT incql.observe(%s, format('t/%%s/%%s', n %% 700, repeat('x', n %% 9) || n),
                  'complete', 'passed', 'verified', diagnostics => CASE WHEN n %% 5 = 0 THEN
                  jsonb_build_array(jsonb_build_object('code', repeat('c', 1 + n %% 300))) END)
              FROM generate_series(1, 3000) n""", start(db))
    db.run("SET work_mem = '64kB'")
    assert differences(db, "t") == []
    scopes = db.column("SELECT scope FROM incql.project('t')")
    assert scopes == sorted(scopes) and len(scopes) == 3701


def test_damage_is_found_and_rebuilt(db):
    report(db, start(db), ["t/a", "t/b"])
    call(db, "refresh")
    check = "SELECT scope FROM incql.check_stored_state() ORDER BY 1"
    assert db.column(check) == []
    db.run("""UPDATE incql_internal.stored_scopes SET outcome = 'failed' WHERE scope = 't/a';
              DELETE FROM incql_internal.stored_scopes WHERE scope = 't/b'""")
    assert db.column(check) == ["t/a", "t/b"]
    assert call(db, "rebuild") == 3
    assert db.column(check) == []


@pytest.mark.parametrize("condition", ["assertion = 't'", "scope = 't/1'", "scope LIKE 't/1%'"])
def test_filters_use_an_index(db, condition):
    report(db, start(db), ["t/1"])
    db.run("""SELECT incql.observe(%s, 'big/' || n, 'complete', 'passed', 'verified')
              FROM generate_series(1, 1000) n""", start(db, "big"))
    db.run("SELECT incql.refresh(); ANALYZE incql_internal.stored_scopes")
    plan = "\n".join(db.column(f"EXPLAIN SELECT * FROM incql.current_state WHERE {condition}"))
    assert "stored_scopes_" in plan and "Seq Scan on stored_scopes" not in plan, plan
