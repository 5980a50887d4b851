"""Calling verify() and diff(), and reading their answers in one shape."""

import collections
import json


def verify(db, key=None, options=None, partition_by=None, source="src", target="tgt", name="t"):
    return db.row(
        "SELECT * FROM incql.verify(%s, %s, %s, %s::text[], %s::text[], %s)",
        name,
        source,
        target,
        key,
        partition_by,
        json.dumps(options or {}),
    )


def diff(db, key=None, options=None, source="src", target="tgt"):
    return db.run(
        "SELECT * FROM incql.diff(%s, %s, %s::text[], %s)",
        source,
        target,
        key,
        json.dumps(options or {}),
    )


def diff_counts(rows):
    kinds = collections.Counter(row.kind for row in rows)
    return kinds["missing"], kinds["extra"], kinds["changed"]


def recorded_counts(db):
    """Missing, extra and changed rows, according to the latest run."""
    return tuple(
        db.row(
            """
        SELECT sum((details -> 'missing')::int) AS missing, sum((details -> 'extra')::int) AS extra,
               sum((details -> 'changed')::int) AS changed
        FROM incql.observations WHERE run_id = (SELECT max(id) FROM incql.runs)"""
        )
    )


def codes(row):
    return {diagnostic["code"] for diagnostic in row.diagnostics}
