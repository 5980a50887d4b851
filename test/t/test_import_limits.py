"""A name that is too long is refused wherever it stands, and nothing is stored."""

import json
import random

import psycopg2
import pytest

from test_import import HEAD, event, fixture, lineage_from, load, writing


def refusal(db, expression, *arguments):
    with pytest.raises(psycopg2.Error) as caught:
        db.run(f"SELECT incql.import_artifact({expression})", *arguments)
    assert db.value("SELECT count(*) FROM incql.graph_artifacts") == 0
    return caught.value.pgcode, caught.value.diag.message_detail


def name_of(size):
    """It does not compress, so it takes its whole size in an index."""
    return "".join(random.Random(size).choices("abcdefghijklmnopqrstuvwxyz0123456789", k=size))


def legacy(**models):
    return json.dumps({"dataContractSpecification": "1.2.1", "id": "c", "models": models})


NAMED = {
    "dataset": lambda name: json.dumps(
        event("START", 0, inputs=[{"namespace": name, "name": name}])),
    "run": lambda name: json.dumps(
        event("START", 0, run={"runId": name}, job={"namespace": name, "name": name})),
    "lineage key": lambda name: json.dumps(event("START", 0, outputs=writing(
        {"columnLineage": {"fields": {name: lineage_from("a")["fields"]["x"]}}}))),
    "property": lambda name: HEAD + f"schema: [{{name: {name}, properties: [{{name: {name}}}]}}]",
    "model key": lambda name: legacy(**{name: {}}),
    "field key": lambda name: legacy(t={"fields": {name: {}}}),
    "dbt key": lambda name: fixture("manifest.json").replace("test.shop.unique_paid_id", name),
}


@pytest.mark.parametrize("call, state", [("passes(%s)", "42704"),
                                         ("verify_schema('public', 'incql', %s)", "54000")])
def test_a_long_name_is_not_looked_for_or_repeated(db, call, state):
    with pytest.raises(psycopg2.Error) as refusal:
        db.run(f"SELECT incql.{call}", "x" * 100_000)
    assert refusal.value.pgcode == state and len(str(refusal.value)) < 2000


def test_what_is_packed_comes_out_as_it_went_in(db):
    """Containers on both sides of the sizes at which their items are stored in another way."""
    generator = random.Random(1)

    def value(depth):
        size = generator.choice([0, 1, 2, 5, 84, 86, 130] if depth == 1 else [0, 1, 3, 6])
        if depth == 0 or generator.random() < 0.2:
            return generator.choice([None, True, 0, -1.5, "", "é", "x" * generator.randrange(300)])
        if generator.random() < 0.5:
            return [value(depth - 1) for _ in range(size)]
        return {f"k{generator.randrange(999)}": value(depth - 1) for _ in range(size)}

    extra = [value(4) for _ in range(12)] + [[0] * n for n in (84, 85, 86, 5000)]
    document = {"kind": "DataContract", "id": "c", "x": extra, "y": [[{"password": "hunter2"}]]}
    first = load(db, json.dumps(document, indent=1))
    assert "credentials_removed" in str(first.diagnostics)
    stored = db.value("SELECT string_agg(d::text, '') FROM incql.restricted_details d")
    assert "hunter2" not in stored and "k" in stored

    # YAML is never packed, and JSON is YAML once it does not begin like JSON.
    again = load(db, "---\n" + json.dumps(document, ensure_ascii=False))
    assert (again.status, again.fingerprint, again.total_fields) == (
        "unchanged", first.fingerprint, first.total_fields)


@pytest.mark.parametrize("place", NAMED)
def test_names(db, place):
    code, detail = refusal(db, "%s", NAMED[place](name_of(1501)))
    assert code == "IQ092" and "longer than 1500 bytes" in detail
    if place in ("run", "property"):
        assert refusal(db, "%s", NAMED[place](name_of(1500)))[0] == "42622"
    else:
        assert load(db, NAMED[place](name_of(1500))).status == "imported"
