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


@pytest.mark.parametrize("place", NAMED)
def test_names(db, place):
    code, detail = refusal(db, "%s", NAMED[place](name_of(1501)))
    assert code == "IQ092" and "longer than 1500 bytes" in detail
    if place in ("run", "property"):
        assert refusal(db, "%s", NAMED[place](name_of(1500)))[0] == "42622"
    else:
        assert load(db, NAMED[place](name_of(1500))).status == "imported"
