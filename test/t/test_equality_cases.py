"""The table pairs of ../shared/data/equality-cases.json, and the real birdstrikes.csv."""

import json

import psycopg2.errors
import pytest

from comparing import codes, diff, diff_counts, recorded_counts, verify
from support import shared_file

EQUAL = (0, 0, 0)

# The options that the cases' notes name, and the missing, extra and changed rows that are left.
SETTLED = {
    "null_vs_empty_string": [({"empty_string_as_null": True}, EQUAL)],
    "null_vs_sentinel_text": [
        ({"empty_string_as_null": True, "case_insensitive": True}, (0, 0, 4))
    ],
    "duplicate_multiplicity": [({"comparison": "set"}, EQUAL)],
    "unconstrained_numeric_fraction": [
        ({"numeric_scale": 0}, EQUAL),
        ({"numeric_scale": 1}, (0, 0, 1)),
    ],
    "float_last_bit": [({"tolerance": 1e-9}, EQUAL), ({"tolerance": 1e-20}, (0, 0, 1))],
    "timestamp_microseconds_lost": [({"timestamp_precision": 0}, EQUAL)],
    "timestamp_round_vs_truncate": [
        ({"timestamp_precision": 3, "timestamp_rounding": "truncate"}, EQUAL),
        ({"timestamp_precision": 3, "timestamp_rounding": "round"}, (0, 0, 1)),
    ],
    "varchar_padding_leaked": [({"trim_trailing_spaces": True}, EQUAL)],
    "case_changed": [({"case_insensitive": True}, EQUAL)],
    "four_byte_char_mangled": [({"unicode_nfc": True}, (0, 0, 1))],
    "interval_month_vs_30_days": [({"justify_interval": True}, EQUAL)],
    "extra_rows_outside_source_range": [({"sample": 0.9999}, (0, 2, 0))],
    "replica_lag": [
        ({"watermark_column": "updated_at", "watermark": "2031-01-02 00:00+00"}, EQUAL),
        (
            {
                "source_filter": "updated_at < '2031-01-02'",
                "target_filter": "updated_at < '2031-01-02'",
            },
            (0, 1, 0),
        ),
    ],
    "boolean_vs_flag_columns": [
        (
            {
                "columns": {
                    "a": {"source_expression": "a <> 0"},
                    "b": {"source_expression": "b = 'Y'"},
                }
            },
            EQUAL,
        )
    ],
    "raw16_vs_uuid": [
        (
            {"columns": {"id": {"source_expression": "encode(id, 'hex')", "source_cast": "uuid"}}},
            EQUAL,
        )
    ],
    "target_has_extra_column": [({"ignore_columns": ["loaded_at"]}, EQUAL)],
    "column_names_differ_in_case": [
        ({"fold_names": True}, EQUAL),
        ({"column_map": {"UNIT_COST": "unit_cost"}}, EQUAL),
    ],
}


def expect(db, case, options, counts):
    root = verify(db, case["key"], options, name=" ".join(["case", *options]))
    label = "sampled" if "sample" in options else "verified"
    outcome = "passed" if counts == EQUAL else "failed"
    assert (root.lifecycle, root.outcome, root.assurance) == ("complete", outcome, label), case[
        "name"
    ]
    assert recorded_counts(db) == counts, case["name"]
    assert diff_counts(diff(db, case["key"], options)) == counts, case["name"]


def expect_incomparable(db, case):
    root = verify(db, case["key"])
    assert (root.lifecycle, root.outcome, root.assurance) == ("complete", "unsupported", "unknown")
    obstacles = [d for d in root.diagnostics if d["code"] in ("type_mismatch", "column_unmatched")]
    assert obstacles and all(d["columns"] and "option" in d["hint"] for d in obstacles)
    db.run("SAVEPOINT refused")
    with pytest.raises(psycopg2.errors.DatatypeMismatch):
        diff(db, case["key"])
    db.run("ROLLBACK TO refused")


def test_every_case(db):
    cases = json.loads(shared_file("data/equality-cases.json").read_text())
    assert set(SETTLED) <= {case["name"] for case in cases}
    db.run("SET extra_float_digits = 0; SET TimeZone = 'America/Lima'; SET DateStyle = 'ISO, DMY'")
    for case in cases:
        db.run("BEGIN;" + case["setup"])
        if case["verdict"] == "cannot-compare":
            expect_incomparable(db, case)
        else:
            expect(db, case, {}, (case["missing"], case["extra"], case["changed"]))
        for options, counts in SETTLED.get(case["name"], []):
            expect(db, case, options, counts)
        db.run("ROLLBACK")


def test_birdstrikes(db):
    with open(shared_file("data/birdstrikes.csv")) as file:
        names = file.readline().strip().split(",")
        types = {"Flight Date": "date", **dict.fromkeys(names[-4:], "numeric")}
        columns = ", ".join(f'"{name}" {types.get(name, "text")}' for name in names)
        for table in ("src", "tgt"):
            db.run(f"CREATE TABLE {table} ({columns})")
            file.seek(0)
            db.connection.cursor().copy_expert(
                f"COPY {table} FROM STDIN (FORMAT csv, HEADER)", file
            )
    states = db.value('SELECT count(DISTINCT "Origin State") FROM src')

    root = verify(db, partition_by=["Origin State"])
    assert (root.outcome, root.assurance_summary) == ("passed", f"verified:{states}/{states}")
    assert (root.covered, root.total, codes(root)) == (10000, 10000, set())

    db.run(
        """UPDATE tgt SET "Cost Repair" = "Cost Repair" + 1
              WHERE ctid = (SELECT min(ctid) FROM tgt WHERE "Origin State" = 'New York')"""
    )
    db.run("SELECT incql.verify('t')")
    failed = db.column("SELECT scope FROM incql.current_state WHERE outcome = 'failed'")
    assert failed == ["t/Origin State=New York"]
    assert recorded_counts(db) == (1, 1, 0)
