"""Pruning and erasing change no state, no gate and no audit."""

import hashlib
import json

import psycopg2
import pytest

import test_gate_black_box as on_tables
from histories import History, call, seeds
from test_dump_and_restore import restore_script
from test_reducer_model import GATES

STATE = """SELECT (to_jsonb(s) - 'observation_ids' - 'context' - 'assertion' - 'scope')::text
                  || substr(scope, length(assertion) + 1) FROM incql.project(%s) s"""
ANSWERS = ["SELECT s::text FROM incql.current_state s ORDER BY scope",
           "SELECT r::text FROM incql.run_results r ORDER BY run_id",
           "SELECT g::text FROM incql.gate_status g ORDER BY assertion",
           "SELECT w::text FROM incql.waivers w ORDER BY id",
           """SELECT id FROM incql.observations WHERE outcome NOT IN ('passed', 'undetermined')
              OR diagnostics @> '[{"code": "failure_rechecked"}]' ORDER BY id"""]


def answers(db):
    return [db.column(query) for query in ANSWERS]


def prune(db, before=None, assertion=None):
    return db.value("""SELECT coalesce(sum(observations), 0)
                       FROM incql.prune(coalesce(%s, clock_timestamp()), %s)""", before, assertion)


def assert_sound(db, checkpoints):
    for checkpoint in checkpoints:
        assert db.run("SELECT * FROM incql.audit(%s)", checkpoint) == []
    assert db.run("SELECT * FROM incql.check_stored_state()") == []


def test_a_pruned_history_goes_on_as_its_unpruned_twin_does(db, new_database):
    whole = new_database(extension=False, template="store_template")
    checkpoints, removed = [], 0
    for seed in seeds(40):
        pruned, twin = History(db, seed), History(whole, seed)
        twin.start = pruned.start
        for step in range(30):
            for history in pruned, twin:
                # What has been pruned cannot be corrected any more.
                history.reported = [row for row in history.reported if db.value(
                    "SELECT count(*) FROM incql.observations WHERE id = %s", row[0])]
                history.full_run() if step % 3 == 0 else history.step()
            if step % 6 == 5:
                removed += prune(db, assertion=pruned.name)
            if step % 4 == 0:
                call(db, "refresh", pruned.name)
            assert db.column(STATE, pruned.name) == whole.column(STATE, twin.name), twin.describe()
        for accept, _ in GATES:
            assert len({each.value("SELECT incql.passes(%s, %s::incql.assurance[])", twin.name,
                                   accept)
                        for each in (db, whole)}) == 1
        if seed % 20 == 0:
            checkpoints.append(call(db, "seal"))
    assert removed > 300
    assert_sound(db, checkpoints)


def test_checks_of_real_tables_are_pruned_erased_dumped_and_restored(db, new_database):
    checkpoints, removed, erased = [], 0, 0
    for seed in seeds(4):
        history = on_tables.History(db, seed)
        for step in range(40):
            history.step()
            if step % 8 == 3:
                history.comparison.run({"keep_rows": 3})
                earlier = db.value("SELECT clock_timestamp()")
            if step % 8 == 7:
                checkpoints = checkpoints[:2] + [call(db, "seal")]
                before = answers(db), db.column(STATE, history.comparison.name)
                removed += prune(db, history.pick(earlier, None))
                erased += len(db.run("""SELECT incql.erase(id, 'on request') FROM (
                    SELECT id FROM incql.restricted_details ORDER BY id LIMIT 1) first"""))
                assert (answers(db), db.column(STATE, history.comparison.name)) == before
            for check in history.comparison, history.constraint:
                check.hold_to_oracle({"known difference": 0, "open by a waiver": 0})
        history.end_well()
    assert removed > 200 and erased > 5
    assert_sound(db, checkpoints)

    copy = new_database(extension=False)
    restore_script(db.dbname, copy.dbname)
    assert answers(copy) == answers(db)
    assert_sound(copy, checkpoints)


def report(db, outcome, scope="t/a", **context):
    run = call(db, "start_run", "t", context.pop("snapshot", "s"), "t", **context)
    observation = call(db, "observe", run, scope, "complete", outcome, "verified")
    call(db, "finish_run", run, True)
    return observation


@pytest.fixture
def nights(db):
    """The ids of a job's verdicts. The third lifts the failure, and the last one stands."""
    call(db, "declare_assertion", "t", subjects=["public.orders"])
    return [report(db, outcome, snapshot=f"s{night}")
            for night, outcome in enumerate(["passed", "failed", "passed", "passed", "passed"])]


def verdicts(db):
    return db.column("SELECT id FROM incql.history WHERE check_name <> 'population' ORDER BY 1")


def test_a_failure_stays_with_what_lifted_it_however_often_it_is_pruned(db, nights):
    assert db.value("SELECT observations FROM incql.prune(now(), dry_run => true)") == 6
    assert verdicts(db) == nights
    assert prune(db) == 6 and verdicts(db) == [nights[1], nights[2], nights[4]]
    under_another_profile = report(db, "passed", profile="loose")
    call(db, "declare_assertion", "t", "something else")
    prune(db)
    assert verdicts(db) == nights[1:3] and under_another_profile not in verdicts(db)


def test_a_run_that_lifted_a_failure_by_no_longer_having_its_scope_stays_whole(db, nights):
    failure = report(db, "failed", "t/gone")
    lifter, _, last = (report(db, "passed") for _ in range(3))
    prune(db)
    assert verdicts(db)[-3:] == [failure, lifter, last] and call(db, "passes", "t")


def test_a_stored_scope_goes_although_its_observations_went_first(db, nights):
    report(db, "passed", "t/gone")
    call(db, "refresh")
    report(db, "passed")
    prune(db)
    call(db, "refresh")
    assert db.column("SELECT scope FROM incql.current_state ORDER BY 1") == ["t", "t/a"]


def test_a_late_pass_stays_if_the_newer_one_had_been_revoked(db, nights):
    slow, quick = (call(db, "start_run", "t", "s", "t") for _ in range(2))
    call(db, "revoke", call(db, "observe", quick, "t/a", "complete", "passed", "verified"), "slip")
    late = call(db, "observe", slow, "t/a", "complete", "passed", "verified")
    db.run("SELECT incql.finish_run(%s); SELECT incql.finish_run(%s)", slow, quick)
    assert prune(db) > 0 and late in verdicts(db) and call(db, "passes", "t")


def test_a_dropped_relation_is_still_shown_when_the_last_pass_is_pruned(db):
    db.run("""CREATE SCHEMA a CREATE TABLE t (id int); CREATE SCHEMA b CREATE TABLE t (id int);
              SELECT incql.verify_schema('a', 'b'); DROP TABLE b.t; SELECT incql.verify('b')""")
    shown = "SELECT relation_change FROM incql.assertion_status WHERE assertion = 'b.t'"
    assert db.value(shown) == "dropped"
    assert prune(db) > 0 and db.value(shown) == "dropped"


def test_a_run_s_result_is_not_passed_over_a_failure_that_it_left_standing(db):
    call(db, "declare_assertion", "t")
    failure = {"outcome": "failed", "stream_position": 2}
    for reports, wanted in [
        ([failure, {"stream_position": 1}], "failed"),
        ([failure, {"assurance": "attested"}], "failed"),
        ([failure, {"event_time": "2001-01-01"}], "failed"), ([failure, {}], "passed"),
        ([{"stream_position": 3}, failure], "passed"), ([{"lifecycle": "running"}], "undetermined"),
    ]:
        run = call(db, "start_run", "t", "s", "t")
        for said in reports:
            call(db, "observe", run, "t", **{"lifecycle": "complete", "outcome": "passed",
                                             "assurance": "verified", **said})
        call(db, "finish_run", run)
        assert db.value("SELECT outcome FROM incql.run_results WHERE run_id = %s",
                        run) == wanted, reports


def test_a_question_about_a_pruned_time_says_so(db, nights):
    then = db.value("SELECT recorded_at FROM incql.observations WHERE id = %s", nights[0])
    prune(db)
    bundle = call(db, "export", "bundle", "t")
    for question, argument in [
        ("incql.project('t', %s)", then),
        ("incql.project('t', context => %s)", '{"source_snapshot": "s0"}'),
        ("incql.events(%s)", 1),
        ("incql.replay_bundle((SELECT incql.export('bundle', 't')), %s)", then),
        ("incql.traverse_graph('assertion:t@1', as_of => %s)", then),
    ]:
        with pytest.raises(psycopg2.Error, match="has been pruned") as refusal:
            db.run(f"SELECT * FROM {question}", argument)
        assert refusal.value.pgcode == "IQ002"
    assert db.value("""SELECT outcome FROM incql.project('t', now(), '{"source_snapshot": "s4"}')
                       WHERE depth = 0""") == "passed"
    assert db.value("SELECT outcome FROM incql.replay_bundle(%s) WHERE depth = 0",
                    bundle) == "passed"
    assert db.value("SELECT every(is_pruned) FROM incql.daily_history")
    assert db.column("SELECT pruned_observations FROM incql.run_history ORDER BY id") == [2, 1, 1,
                                                                                          2, 0]
    loss = db.value("SELECT mapping_loss FROM incql.export_with_loss('otlp')")
    assert "history_pruned" in str(loss)


def test_an_answer_of_the_graph_says_when_it_may_lack_pruned_passes(db, nights):
    db.run("CREATE TABLE a (n int); CREATE VIEW b AS TABLE a")
    call(db, "capture_lineage", "public")
    then = db.value("SELECT clock_timestamp()")
    prune(db)

    def is_warned(time):
        return "history_pruned" in db.value(
            "SELECT string_agg(diagnostics::text, '')"
            f" FROM incql.traverse_graph('public.b', {time})")

    assert is_warned(f"as_of => '{then}'") and is_warned(f"during => tstzrange('{then}', NULL)")
    assert not is_warned("as_of => now()") and not is_warned("during => tstzrange(now(), NULL)")


def test_every_other_deletion_is_refused_or_found(db, nights):
    checkpoint = call(db, "seal")
    prune(db)
    for statement in "DELETE FROM incql.observations", "DELETE FROM incql.removed_records":
        with pytest.raises(psycopg2.Error, match="append-only"):
            db.run(statement)
    db.run(f"""INSERT INTO incql.removed_records (removal_id, records, first_id, last_id)
               VALUES (1, 'incql.observations', {nights[1]}, {nights[1]});
               DELETE FROM incql.observations WHERE id = {nights[1]}""")
    assert db.run("SELECT kind, id FROM incql.audit(%s)", checkpoint) == [("removed", nights[1])]
    db.run(f"""ALTER TABLE incql.observations DISABLE TRIGGER ALL;
               DELETE FROM incql.observations WHERE id = {nights[4]}""")
    assert ("removed", nights[4]) in db.run("SELECT kind, id FROM incql.audit(%s)", checkpoint)


def test_an_archived_line_can_be_proved_after_its_record_is_gone(db, nights):
    middle = db.value("SELECT recorded_at FROM incql.observations WHERE id = %s", nights[2])
    period = "SELECT * FROM incql.export_history(%s, %s) WHERE records = 'incql.observations'"
    first = db.run(period, "-infinity", middle)
    call(db, "seal")
    rest = db.run(period, middle, "infinity")
    assert [row.id
            for row in first + rest] == db.column("SELECT id FROM incql.observations ORDER BY 1")
    prune(db)
    line = bytes(first[0].leaf)
    assert json.loads(line)["record"]["outcome"] == "passed"
    proof = db.row("""SELECT *, incql.verify_inclusion(leaf_hash, leaf_index, tree_size, path, root)
                      FROM incql.inclusion_proof('incql.observations', %s)""", first[0].id)
    assert (proof.leaf, bytes(proof.leaf_hash), proof.verify_inclusion) == (
        None, hashlib.sha256(b"\0" + line).digest(), True)


def test_a_crash_in_the_middle_loses_nothing(new_cluster):
    cluster = new_cluster()
    with cluster.connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence; SELECT incql.declare_assertion('t')")
        kept = [report(db, "passed") for _ in range(3)]
        checkpoint = call(db, "seal")
        db.run("BEGIN")
        assert prune(db) == 4
        db.run("CHECKPOINT")
        cluster.stop("immediate")
    cluster.start()
    with cluster.connect() as db:
        assert verdicts(db) == kept and prune(db) == 4
        assert_sound(db, [checkpoint])


def test_only_an_archivist_removes_and_only_the_past(db, nights):
    for role, statement, code in [
        ("an_approver", "incql.prune(now())", "42501"), ("an_auditor", "incql.erase(1, 'why')",
                                                         "42501"),
        ("an_archivist", "incql.prune('infinity')", "22023"),
        ("an_archivist", "incql.prune(now(), 'absent')", "42704"),
        ("an_archivist", "incql.erase(1, ' ')", "22023"), ("an_archivist",
                                                           "incql.erase(99, 'why')", "42704"),
        ("a_writer", "incql.retire('t', 'not mine')", "42501"),
    ]:
        with pytest.raises(psycopg2.Error) as refusal:
            db.run(f"SET LOCAL ROLE {role}; SELECT {statement}")
        assert refusal.value.pgcode == code, statement
    db.run("SET ROLE an_archivist")
    prune(db)
    assert db.run("SELECT kind, recorded_by FROM incql.removals") == [("prune", "an_archivist")]


def test_a_check_whose_sql_was_erased_is_refused_until_it_is_given_again(db):
    given = ("t", "a", "b"), {"options": json.dumps({"source_filter": "mail <> 'ada@example.com'"})}
    db.run("CREATE TABLE a AS SELECT 'x' AS mail; CREATE TABLE b AS TABLE a")
    call(db, "verify", *given[0], **given[1])
    db.run("SELECT incql.erase(id, 'on request') FROM incql.restricted_details")
    with pytest.raises(psycopg2.Error, match="detail 1 has already been erased"):
        db.run("SELECT incql.erase(1, 'asked twice')")
    with pytest.raises(psycopg2.Error, match="have been erased"):
        call(db, "verify", "t")
    call(db, "verify", *given[0], **given[1])
    assert db.value("SELECT outcome FROM incql.verify('t')") == "passed"


def test_a_retired_set_leaves_the_dashboards_with_its_tables_and_shuts_its_gate(db):
    db.run("""CREATE SCHEMA a CREATE TABLE t (id int); CREATE SCHEMA b CREATE TABLE t (id int);
              SELECT incql.verify_schema('a', 'b'), incql.declare_assertion_set('mine', '{b.t}')""")
    call(db, "retire", "b", "switched off")
    assert db.column("SELECT assertion FROM incql.assertion_status") == ["mine"]
    assert db.run("SELECT * FROM incql.gate_status") == [("mine", False, False, 1,
                                                          "b.t: it is retired")]
    assert not call(db, "passes", "b") and db.value("SELECT count(*) FROM incql.run_results") == 2
    call(db, "reinstate", "b", "by mistake")
    assert db.column("SELECT passes FROM incql.gate_status") == [True] * 3


def test_a_failure_that_grows_or_shrinks_is_announced(db):
    db.run("""CREATE TABLE a AS SELECT n AS id, n % 3 AS day FROM generate_series(1, 9) n;
              CREATE TABLE b AS SELECT * FROM a WHERE id > 1;
              SELECT incql.verify('t', 'a', 'b', '{id}', '{day}'), incql.refresh()""")
    db.run("LISTEN incql_state")
    for change, announced in [("SELECT 1", 0), ("DELETE FROM b WHERE id = 2", 1),
                              ("DELETE FROM b WHERE id = 5", 1), ("INSERT INTO b VALUES (5, 2)",
                                                                  1)]:
        db.connection.notifies.clear()
        db.run(f"{change}; SELECT incql.verify('t'); SELECT incql.refresh()")
        assert len(db.connection.notifies) == announced, change
