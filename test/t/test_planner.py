"""The planner against a naive comparison, and its runs in the background and on other servers."""

import collections
import json
import random

import pytest

from support import wait_until

STRATEGIES = ["auto", "row_count", "aggregate", "keyed_digest", "keyed_digest", "partition_digest",
              "sample", "full_materialization", "staged", "proof_verification"]
KEYS = ["a", "A", "b", "B", "c", "d", "e", "f", None]


def random_rows(rng):
    count = rng.choice([0, 1, 4, 7])
    keys = rng.sample(KEYS, count) if rng.random() < 0.6 else rng.choices(KEYS, k=count)
    return [(key, rng.choice([1, 2, None]), rng.choice([1, 2, 3, None])) for key in keys]


def disturbed(rng, rows):
    """Most of these changes keep the counts and the sums."""
    rows = list(rows)
    change = rng.choice(["none", "none", "swap", "copy", "case", "move", "drop"])
    if len(rows) < 2:
        return rows if change == "none" else random_rows(rng)
    (key, part, value), other = rows[0], rows[1]
    if change == "swap":
        rows[0], rows[1] = (key, part, other[2]), (other[0], other[1], value)
    elif change == "copy":
        rows[0] = other
    elif change == "case":
        rows[0] = (key and key.swapcase(), part, value)
    elif change == "move":
        rows[0] = (key, 7, value)
    elif change == "drop":
        del rows[0]
    rng.shuffle(rows)
    return rows


def fill(db, table, rows):
    db.run(f"DELETE FROM {table}")
    for row in rows:
        db.run(f"INSERT INTO {table} VALUES (%s, %s, %s)", *row)


def mislead(db, rng, table):
    """Evidence that the key is unique, from before the table has its rows."""
    call = rng.choice([None, "declare_constraint", "check_constraint"])
    if call:
        fill(db, table, [])
        db.run(f"SELECT incql.{call}(%s, 'unique_key', '{{k}}')", table)


def random_options(rng):
    options = {"strategy": rng.choice(STRATEGIES), "comparison": rng.choice(["bag", "keyed"]),
               "weak_precondition": rng.choice(["check", "check", "avoid", "ask", "refuse"]),
               "coverage": rng.choice(["rows", "rows", "aggregates", "counts"]),
               "case_insensitive": rng.random() < 0.3}
    if rng.random() < 0.2:
        options.update(max_seconds=rng.choice([0, 10]), over_budget=rng.choice(["ask", "refuse"]))
    return options


def verify(db, name, partition_by, options, assurance):
    call = ("SELECT * FROM incql.verify(%s, 's', 't', '{k}', %s, %s, %s)",
            name, partition_by, json.dumps(options), assurance)
    if db.row(*call).lifecycle == "blocked":
        assert not db.value("SELECT incql.passes(%s)", name)
        db.run("SELECT incql.approve_run(run_id, 'go') FROM incql.pending_approvals")
        assert db.row(*call).lifecycle != "blocked"


@pytest.mark.parametrize("seed", range(2))
def test_no_verified_claim_disagrees_with_a_naive_comparison(db, seed):
    rng = random.Random(seed)
    seen = collections.Counter()
    db.run("CREATE TABLE s (k text, p int, v int); CREATE TABLE t (LIKE s)")
    for case in range(150):
        source = random_rows(rng)
        sides = {"s": source, "t": disturbed(rng, source)}
        for table, rows in sides.items():
            mislead(db, rng, table)
            fill(db, table, rows)
        options = random_options(rng)
        assurance = rng.choice([None, "verified"])
        name = f"case{case}"
        verify(db, name, rng.choice(["{}", "{p}"]), options, assurance)

        fold = str.lower if options["case_insensitive"] else str
        bags = [[(k and fold(k), p, v) for k, p, v in rows] for rows in sides.values()]
        plan = db.row("SELECT * FROM incql.plans ORDER BY id DESC LIMIT 1")
        story = (sides, options, plan.strategy)
        for found in db.run("SELECT * FROM incql.observations WHERE run_id = %s"
                            " AND check_name <> 'population'", plan.run_id):
            assert f"plan:{plan.id}" in found.evidence
            assert found.assurance in (plan.requested_assurance, "unknown"), story
            assert (found.outcome == "unsupported") == (plan.status == "unavailable"), story
            if found.assurance == "verified" and found.check_name == "rows":
                part = found.scope.partition("=")[2]
                left, right = (
                    collections.Counter(row for row in bag if part in ("", str(row[1] or "%NULL")))
                    for bag in bags)
                assert found.outcome == ("passed" if left == right else "failed"), story
                seen[found.basis, found.outcome] += 1
            if found.basis == "keyed_digest" and plan.status == "ready":
                assert all(len({row[0] for row in bag}) == len(bag) for bag in bags), story
        if db.value("SELECT incql.passes(%s)", name):
            assert collections.Counter(bags[0]) == collections.Counter(bags[1]), story

    for basis in ("partition_digest", "keyed_digest", "full_materialization"):
        assert seen[basis, "passed"] and seen[basis, "failed"], seen
    assert seen["row_count", "failed"] and not seen["row_count", "passed"], seen


def tables(db):
    db.run("CREATE TABLE s AS SELECT n AS id, n % 4 AS part FROM generate_series(1, 100) n;"
           "CREATE TABLE t AS TABLE s")


@pytest.mark.parametrize("strategy", ["row_count", "aggregate", "keyed_digest", "staged",
                                      "full_materialization"])
def test_submit_follows_the_plan_as_verify_does(db, strategy):
    tables(db)
    db.run("DELETE FROM t WHERE id = 1")
    arguments = ("'s', 't', '{id}', '{part}', %s", json.dumps({"strategy": strategy}))
    db.run(f"SELECT incql.verify('now', {arguments[0]})", arguments[1])
    run = db.value(f"SELECT incql.submit('later', {arguments[0]})", arguments[1])
    assert db.value("SELECT incql.wait(%s, '60 s')", run)
    now, later = (db.run("SELECT lifecycle, outcome, assurance_summary, evidence"
                         " FROM incql.project(%s) ORDER BY scope", name)
                  for name in ("now", "later"))
    assert now == later and [row.outcome for row in now[1:]].count("failed") == 1


@pytest.mark.parametrize("call", [
    "submit('a', 's', 't', '{id}', '{part}', %s)",
    "submit_schema('public', 'copy', 'a', %s)",
], ids=["table", "schema"])
@pytest.mark.parametrize("decision, ending", [("approve", "complete"), ("reject", "cancelled")])
def test_a_submitted_run_rests_until_an_approver_acts(db, call, decision, ending):
    tables(db)
    db.run("CREATE SCHEMA copy; CREATE TABLE copy.s AS TABLE s; CREATE TABLE copy.t AS TABLE t")
    run = db.value(f"SELECT incql.{call}", json.dumps({"max_seconds": 0, "over_budget": "ask"}))
    assert not db.value("SELECT incql.wait(%s, '0.5 s')", run)
    assert db.value("SELECT starts FROM incql_internal.submissions") <= 1
    assert db.value("SELECT lifecycle FROM incql.project('a') WHERE depth = 0") == "blocked"

    db.run(f"SELECT incql.{decision}_run(%s, 'tonight')", run)
    wait_until(lambda: not db.run("SELECT 1 FROM incql_internal.submissions"), "the run to end")
    assert db.value("SELECT status FROM incql.run_endings WHERE run_id = %s", run) == ending
    assert db.value("SELECT incql.passes('a')") == (decision == "approve")


@pytest.mark.parametrize("option, access", [(", extensions 'pg_incql_evidence'", "pushdown"),
                                            ("", "fetch_only")])
def test_strategies_over_a_foreign_table(new_database, option, access):
    here, there = new_database(), new_database()
    tables(here)
    tables(there)
    there.run("UPDATE t SET part = 9 WHERE id = 1")
    info = there.connection.info
    here.run(f"""CREATE EXTENSION postgres_fdw;
                 CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw
                     OPTIONS (host '{info.host}', port '{info.port}',
                              dbname '{info.dbname}'{option});
                 CREATE USER MAPPING FOR CURRENT_USER SERVER far OPTIONS (user '{info.user}');
                 CREATE FOREIGN TABLE f (id int, part int) SERVER far OPTIONS (table_name 't')""")
    for strategy in ("keyed_digest", "full_materialization", "staged", "aggregate"):
        assert here.value("SELECT outcome FROM incql.verify(%s, 's', 'f', '{id}', options => %s)",
                          strategy, json.dumps({"strategy": strategy})) == "failed"
    planned = here.column("SELECT adapter_requirements #>> '{1,access}' FROM incql.plans")
    assert set(planned) == {access}
    assert here.value("SELECT violations FROM"
                      " incql.check_constraint('f', 'range_bound', '{part}', %s)",
                      '{"max": 3}') == 1
