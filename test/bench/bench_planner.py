"""Each strategy's estimate beside its cost, the planner's pick, and checks of constraints."""

import json

from harness import best_times, figure, heading, ratio, scaled, server

ROWS = scaled(1_000_000)
SOUND = ["partition_digest", "staged", "keyed_digest", "full_materialization"]
WEAKER = ["row_count", "aggregate", "sample"]
CHECKS = [{"kind": "non_null", "columns": ["id"]},
          {"kind": "range_bound", "columns": ["amount"], "params": {"min": 0}},
          {"kind": "range_bound", "columns": ["day"], "params": {"max": "2030-01-01"}},
          {"kind": "row_count_bound", "params": {"min": 1}}]


def verifying(db, target, options):
    return lambda: db.run("SELECT incql.verify(%s, 'source', %s, '{id}', '{day}', %s)",
                          f"{target} {options}", target, json.dumps(options))


def estimate(db, options):
    return float(db.value("SELECT sum(estimated_seconds) FROM incql.plan_verification("
                          "'estimate', NULL, 'source', 'target', '{id}', '{day}', %s)",
                          json.dumps(options)))


def picked(db, target, options):
    """A pick runs just as it does when it is named, so it is not timed a second time."""
    return db.value("SELECT min(strategy) FROM incql.plan_verification("
                    "'pick', NULL, 'source', %s, '{id}', '{day}', %s)", target, json.dumps(options))


def timed(db, target, names):
    times = best_times(*(verifying(db, target, {"strategy": name}) for name in names))
    return dict(zip(names, times))


def strategies(db):
    heading(f"Strategies over two equal tables of {ROWS:,} rows")
    db.run("SELECT incql.verify_proof('proof', 'target',"
           " incql.prove_range(incql.commit_relation('source', '{id}')))")
    names = SOUND + WEAKER + ["proof_verification"]
    taken = timed(db, "target", names)
    for name in names:
        figure(f"{name}: estimated", estimate(db, {"strategy": name}))
        figure(f"{name}: taken", taken[name])
    for coverage, sound in (("rows", SOUND), ("aggregates", SOUND + ["aggregate"]),
                            ("counts", SOUND + ["aggregate", "row_count"])):
        pick = picked(db, "target", {"coverage": coverage})
        ratio(f"the pick for {coverage}, {pick} / the fastest sound one",
              taken[pick] / min(taken[name] for name in sound), at_most=1.25)
    (planning,) = best_times(lambda: estimate(db, {}), rounds=5)
    ratio("declaring and planning / the default verify", planning / taken["partition_digest"])


def differing(db):
    heading("The same with one row in 10,000 changed")
    db.run("CREATE TABLE changed AS TABLE source; ALTER TABLE changed ADD PRIMARY KEY (id);"
           "UPDATE changed SET amount = -1 WHERE id % 10000 = 1")
    db.run("VACUUM ANALYZE changed")
    taken = timed(db, "changed", SOUND)
    pick = picked(db, "changed", {})
    ratio(f"the pick, {pick} / the fastest sound one",
          taken[pick] / min(taken.values()), at_most=1.25)


def constraints(db):
    heading("Constraints")

    def check(claims):
        db.run("SELECT incql.check_constraints('source', %s)", json.dumps(claims))

    shared, apart, unique, by_hand = best_times(
        lambda: check(CHECKS), lambda: [check([claim]) for claim in CHECKS],
        lambda: check([{"kind": "unique_key", "columns": ["id"]}]),
        lambda: db.run("SELECT count(*) FROM"
                       " (SELECT FROM source GROUP BY id HAVING count(*) > 1) d"))
    ratio("four checks in one scan / one by one", shared / apart)
    ratio("unique_key / GROUP BY ... HAVING", unique / by_hand)


with server() as (_, session):
    session.run(f"""CREATE TABLE source AS
                    SELECT n::bigint AS id, date '2026-01-01' + n % 50 AS day, n % 9973 AS customer,
                           (n % 100000 / 100.0)::numeric(12, 2) AS amount, md5(n::text) AS note,
                           timestamptz '2026-01-01' + n * interval '1 s' AS at
                    FROM generate_series(1, {ROWS}) n;
                    CREATE TABLE target AS TABLE source;
                    ALTER TABLE source ADD PRIMARY KEY (id);
                    ALTER TABLE target ADD PRIMARY KEY (id)""")
    session.run("VACUUM ANALYZE")
    strategies(session)
    differing(session)
    constraints(session)
