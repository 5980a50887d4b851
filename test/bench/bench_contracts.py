"""A contract of 40 column clauses, against one query that counts the same violations."""

import json

from harness import best_times, figure, heading, ratio, scaled, server

ROWS = scaled(1_000_000)
NULL_SHARE = {"quality": [{"metric": "nullValues", "unit": "percent", "mustBeLessThan": 50}]}

# A column's type, a good value and a bad one, its four clauses, and what violates each of them.
COLUMNS = [
    ("integer", "n % 1000", "-1", {"required": True, "minimum": 0, "maximum": 999, "multipleOf": 1},
     ["{} IS NULL", "{} < 0", "{} > 999", "{} % 1 <> 0"]),
    ("numeric(9,2)", "n % 5000 / 7.0", "1e6", {
        "required": True, "minimum": 0, "exclusiveMaximum": 1000, "quality": [
            {"metric": "missingValues", "arguments": {"missingValues": [-1]}, "mustBe": 0}]},
     ["{} IS NULL", "{0} < 0 OR {0} = 'NaN'", "{} >= 1000", "{0} IS NULL OR {0} = -1"]),
    ("text", "(ARRAY['open', 'paid', 'void'])[n % 3 + 1]", "'unknown'",
     {"required": True, "enum": ["open", "paid", "void"], "maxLength": 4, **NULL_SHARE},
     ["{} IS NULL", "{} NOT IN ('open', 'paid', 'void')", "length({}) > 4", "{} IS NULL"]),
    ("text", "'AB-' || 100000 + n % 900000", "'?'",
     {"required": True, "pattern": "^[A-Z]{2}-[0-9]{6}$", "minLength": 9, **NULL_SHARE},
     ["{} IS NULL", "{} !~ '^[A-Z]{{2}}-[0-9]{{6}}$'", "length({}) < 9", "{} IS NULL"]),
    ("date", "date '2024-01-01' + n % 700", "'1900-01-01'",
     {"required": True, "minimum": "2020-01-01", "maximum": "2030-01-01", **NULL_SHARE},
     ["{} IS NULL", "{} < '2020-01-01'", "{} > '2030-01-01'", "{} IS NULL"]),
]

# The server's own patterns are slow, which flatters us. Without them only our overhead is left.
TRIALS = [("kept", "no row violates it", COLUMNS * 2, ROWS + 1),
          ("broken", "1% of rows violate it", COLUMNS * 2, 100),
          ("plain", "the same with no patterns",
           (COLUMNS[:3] + COLUMNS[4:] + COLUMNS[:1]) * 2, 100)]


def prepare(db, name, kinds, bad_every):
    """Returns the hand-written query."""
    columns = {f"c{number}": column for number, column in enumerate(kinds)}
    values = ", ".join(f"(CASE WHEN n % {bad_every} = 0 THEN {bad} ELSE {good} END)::{kind} AS {c}"
                       for c, (kind, good, bad, _, _) in columns.items())
    db.run(f"CREATE TABLE {name} AS SELECT {values} FROM generate_series(1, {ROWS}) n")
    db.run(f"VACUUM ANALYZE {name}")
    db.run("SELECT incql.import_artifact(%s), incql.declare_binding(%s, 't', %s)", json.dumps({
        "dataContractSpecification": "1.1.0", "id": name,
        "models": {"t": {"fields": {c: column[3] for c, column in columns.items()}}}}),
        "contract:" + name, "public." + name)
    return "SELECT ARRAY[{}] FROM {}".format(", ".join(
        f"count(*) FILTER (WHERE {test.format(c)})"
        for c, column in columns.items() for test in column[4]), name)


def main():
    heading(f"A contract of 40 column clauses on {ROWS:,} rows")
    with server() as (_, db):
        for name, title, kinds, bad_every in TRIALS:
            query = prepare(db, name, kinds, bad_every)
            by_hand, checked = best_times(
                lambda: db.run(query), lambda: db.run("SELECT incql.verify_contract(%s)", name))
            counts = db.column("""
                SELECT coalesce(details ->> 'violations', details ->> 'rows_counted')::bigint
                FROM incql.observations o JOIN incql.contract_clauses c USING (scope)
                WHERE c.contract = %s AND c.kind <> 'column' ORDER BY o.id DESC LIMIT 40""", name)
            assert sorted(counts) == sorted(db.value(query))
            figure(f"one hand-written query, {title}", by_hand)
            figure("verify_contract()", checked)
            ratio("verify_contract() / the query", checked / by_hand, at_most=1.5)


if __name__ == "__main__":
    main()
