"""project() and passes() agree with a plain model of the rule, on random histories."""

import collections
import datetime

from histories import History, seeds
from reducer_model import Model

# The model says nothing of these diagnostics. test/pgtap/projection.sql holds them.
UNMODELLED = {"spans_contexts", "profile_not_exact", "population_shrank"}
GATES = [(["verified", "proven"], None), (["verified", "waived"], None),
         (["attested", "verified"], None),
         (["attested", "sampled", "unknown", "verified", "waived"], None),
         (["attested", "verified", "waived"], datetime.timedelta(hours=2))]


def assert_rows_agree(history, model, as_of):
    rows = {row.scope: row._asdict() for row in history.db.run(
        "SELECT * FROM incql.project(%s, %s)", history.name, as_of)}
    assert set(rows) == set(model.state), history.describe()
    for name, row in rows.items():
        row["codes"] = {d["code"] for d in row["diagnostics"] if "count" not in d} - UNMODELLED
        wanted = model.state[name].row()
        differences = {key: (row[key], wanted[key]) for key in wanted if row[key] != wanted[key]}
        assert not differences, f"{name} (C, model): {differences}\n{history.describe()}"


def model_of(history, as_of):
    return Model(history.name, history.required, history.runs(), history.observations(), as_of)


def test_the_reducer_agrees_with_the_model(db):
    met = collections.Counter()
    for seed in seeds(200):
        history, moments = History(db, seed), []
        for _ in history.steps():
            now = db.value("SELECT clock_timestamp()")
            model = model_of(history, now)
            moments.append((now, model))
            assert_rows_agree(history, model, None)
            for number, (accept, max_age) in enumerate(GATES):
                opens = db.value("SELECT incql.passes(%s, %s::incql.assurance[], %s)",
                                 history.name, accept, max_age)
                assert opens == model.passes(accept, max_age and now - max_age), (
                    f"{accept}, max_age {max_age}\n{history.describe()}")
                met[number, opens] += 1
            met.update(code for scope in model.state.values() for code in scope.codes)

        # What came later changes nothing of the past, and some waivers expire in two hours.
        for as_of, model in history.pick(*moments), (history.hours(2), None):
            model = model or model_of(history, as_of)
            assert_rows_agree(history, model, as_of)
            met.update(code for scope in model.state.values() for code in scope.codes)

    rare = ["check_missing", "newer_unknown", "population_grew", "recheck_revoked",
            "waiver_expired", "waiver_lapsed",
            *((n, opens) for n in range(len(GATES)) for opens in (True, False))]
    assert all(met[case] > 0 for case in rare), f"the histories have become too tame: {met}"
