"""Exports, as the standards' own schemas and other people's parsers read them."""

import collections
import csv
import io
import json
import re

import jsonschema
import prov.model
import psycopg2
import pyld.jsonld
import pytest

from export_support import HOSTILE, SECRETS, become, every_state, migration
from histories import call
from support import shared_file, wait_until

FORMATS = ("openlineage", "prov", "dqv", "otlp", "nodes_csv", "edges_csv", "cypher", "bundle")
DQV = "http://www.w3.org/ns/dqv#"
INCQL = "urn:incql:evidence:1#"


@pytest.fixture
def store(db):
    migration(db)
    every_state(db)
    call(db, "declare_term", HOSTILE, ["dw.orders.id"])
    call(db, "declare_assertion_set", "both", ["orders", "mixed"])
    return db


def events(db, *arguments, **named):
    return [json.loads(line)
            for line in call(db, "export", "openlineage", *arguments, **named).split("\n")[:-1]]


def facets_in(value):
    if isinstance(value, dict):
        if "_schemaURL" in value:
            yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from facets_in(item)


def test_openlineage(store):
    folder = shared_file("data/formats/schemas/openlineage")
    schemas = [json.loads(path.read_text())
               for path in [folder / "OpenLineage.json", *folder.glob("facets/*.json")]]
    known = {schema["$id"]: schema for schema in schemas}

    def validate(value, url):
        assert url.split("#")[0] in known
        resolver = jsonschema.RefResolver("", {}, store=known)
        jsonschema.Draft202012Validator({"$ref": url}, resolver=resolver,
                                        format_checker=jsonschema.FormatChecker()).validate(value)

    found = events(store, namespace="postgres://etl:hunter2@db:5432")
    for event in found:
        validate(event, schemas[0]["$id"])
        validate(event, event["schemaURL"])
        for facet in facets_in(event):
            validate(facet, facet["_schemaURL"])
    with pytest.raises(jsonschema.ValidationError):
        validate({**found[0], "run": {"runId": "7"}}, schemas[0]["$id"])

    orders = [event for event in found if event["job"]["name"] == "verify.orders"]
    assert [event["eventType"] for event in orders] == ["START", "COMPLETE"]
    target, source = orders[-1]["inputs"]
    assert source == {"namespace": "postgres://db:5432", "name": f"{store.dbname}.ops.orders"}
    assert [(a["assertion"], a["success"], a["actual"])
            for a in target["inputFacets"]["dataQualityAssertions"]["assertions"]] == [
        ("orders", False, "mixed"), ("orders/day=1", False, "waived")]

    (view,) = [event["outputs"][0] for event in found if "run" not in event
               and event["outputs"][0]["name"] == f'{store.dbname}.dw.Daily "Count']
    assert {(field["field"], how.get("subtype", how["type"]))
            for field in view["facets"]["columnLineage"]["fields"]["n"]["inputFields"]
            for how in field["transformations"]} >= {("id", "DIRECT")}

    later = store.value("SELECT clock_timestamp()")
    assert [event["eventType"] for event in events(store, "orders", since=later)
            if "run" in event] == ["COMPLETE"]
    assert events(store, "orders")[0]["inputs"][0]["namespace"].startswith("incql://")
    call(store, "declare_binding", "postgres://dw:5432")
    assert events(store, "orders")[0]["inputs"][0]["namespace"] == "postgres://dw:5432"


def test_prov(store):
    schema = json.loads(shared_file("data/formats/schemas/prov/prov-json.schema.json").read_text())
    text = call(store, "export", "prov")
    document = json.loads(text)
    jsonschema.Draft4Validator(schema).validate(document)
    records = prov.model.ProvDocument.deserialize(content=text).get_records()

    become(store, "incql_reader")
    relations = [r for r in records if r.is_relation() and "edge_" in str(r.identifier)]
    assert len(relations) == store.value("SELECT count(*) FROM incql.graph_edges")
    label = {r.identifier: r.label for r in records if r.is_element()}
    said = {(type(r).__name__, *(label[end] for _, end in r.formal_attributes[:2]))
            for r in relations}
    assert said >= {("ProvUsage", "execution:load#1", "ops.orders"),
                    ("ProvGeneration", "dw.orders", "execution:load#1"),
                    ("ProvDerivation", 'dw."Daily ""Count".n', "dw.orders.id"),
                    ("ProvInfluence", HOSTILE, "dw.orders.id")}
    assert {(e["incql:outcome"], e["incql:assurance"]) for e in document["entity"].values()
            if e.get("incql:node_kind") == "waiver"} == {("failed", "waived")}


def test_dqv(store):
    triples = pyld.jsonld.to_rdf(json.loads(call(store, "export", "dqv", "both")))["@default"]
    about = collections.defaultdict(dict)
    for t in triples:
        about[t["subject"]["value"]][t["predicate"]["value"]] = t["object"]["value"]
    measured = {r[INCQL + "scope"]: r for r in about.values() if DQV + "value" in r}
    assert set(measured) == set(store.column("SELECT scope FROM incql.current_state"))
    assert {scope for scope, r in measured.items() if r[DQV + "value"] == "waived"} == {
        "orders/day=1", "mixed/waived"}
    assert measured["orders"][DQV + "value"] == "mixed"
    assert about[measured["orders"][DQV + "computedOn"]]["http://purl.org/dc/terms/title"] == (
        "dw.orders")
    assert all(DQV + "inDimension" in about[r[DQV + "isMeasurementOf"]] for r in measured.values())
    oa = "http://www.w3.org/ns/oa#"
    assert {about[r[oa + "hasTarget"]][INCQL + "scope"]: about[r[oa + "hasBody"]][
        "http://www.w3.org/1999/02/22-rdf-syntax-ns#value"] for r in about.values()
        if oa + "hasBody" in r} == {"orders/day=1": "test orders purged", "mixed/waived": HOSTILE}


def shape(value, path=""):
    """Every path in a document, with the type of what is there."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in shape(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for item in value for found in shape(item, path + "[]")}
    return {(path, type(value))}


def test_otlp(store):
    example = json.loads(shared_file("data/formats/schemas/otlp_examples/trace.json").read_text())
    document = json.loads(call(store, "export", "otlp"))
    span = ".resourceSpans[].scopeSpans[].spans[]."
    assert shape(document) - shape(example) == {
        (span + "status.code", int), (span + "status.message", str),
        (span + "links[].traceId", str), (span + "links[].spanId", str),
        (span + "attributes[].value.intValue", str)}

    spans = {s["spanId"]: s for s in document["resourceSpans"][0]["scopeSpans"][0]["spans"]}
    assert len(spans) == store.value("SELECT (SELECT count(*) FROM incql.runs) + count(*) "
                                     "FROM incql.observations")
    statuses = collections.defaultdict(set)
    for s in spans.values():
        assert re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{s['traceId']} {s['spanId']}")
        parent = spans[s.get("parentSpanId", s["spanId"])]
        assert parent["traceId"] == s["traceId"]
        assert (int(parent["startTimeUnixNano"]) <= int(s["startTimeUnixNano"])
                <= int(s["endTimeUnixNano"]) <= int(parent["endTimeUnixNano"]))
        said = {a["key"]: a["value"].get("stringValue") for a in s["attributes"]}
        statuses[s["status"]["code"]].add((said.get("incql.outcome"), said.get("incql.assurance")))
        if said.get("incql.assurance") == "waived":
            assert [spans[link["spanId"]]["status"]["code"] for link in s["links"]] == [2]
    assert statuses[1] == {("passed", "verified")}
    assert statuses[0] >= {("failed", "waived"), ("passed", "sampled"), ("passed", "attested")}
    run = events(store)[0]["run"]["runId"]
    assert run.replace("-", "") in {s["traceId"] for s in spans.values()}


@pytest.mark.parametrize("assertion", [None, "orders"])
def test_the_property_graph(store, assertion):
    nodes, edges = (list(csv.DictReader(io.StringIO(call(store, "export", format, assertion),
                                                    newline=""), strict=True))
                    for format in ("nodes_csv", "edges_csv"))
    names = {node["id:ID"]: node["name"] for node in nodes}
    assert len(names) == len(nodes) and len({edge["id"] for edge in edges}) == len(edges)
    assert all(id.startswith(str(store.value("SELECT incql.store_id()"))) for id in names)
    assert "'" + HOSTILE in names.values()
    assert ("assertion:mixed@1" in names.values()) == (assertion is None)
    stated = {(names[e[":START_ID"]], e[":TYPE"], names[e[":END_ID"]]) for e in edges}
    assert ("assertion:orders@1", "waives", "dw.orders") in stated
    assert {"code": "formulas_defused"}.items() <= store.value(
        "SELECT mapping_loss FROM incql.export_with_loss('nodes_csv')")[-1].items()

    string = r'"(?:[^"\\]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
    properties = r"\{\w+: S(, \w+: S)*\}"
    comment, *statements, end = call(store, "export", "cypher", assertion).split("\n")
    assert comment.startswith("// mapping loss: ") and end == ""
    assert len(statements) == len(nodes) + len(edges)
    for statement in statements:
        assert re.fullmatch(
            rf"MERGE \(n:incql \{{id: S\}}\) SET n = {properties}, n:`\w+`;"
            rf"|MATCH \(a:incql \{{id: S\}}\), \(b:incql \{{id: S\}}\) "
            rf"MERGE \(a\)-\[e:`\w+` \{{id: S\}}\]->\(b\) SET e = {properties};",
            re.sub(string, "S", statement))
    assert HOSTILE in map(json.loads, re.findall(string, "".join(statements)))


def test_redaction_and_loss(store):
    whole = ""
    for format in FORMATS:
        made = store.row("SELECT * FROM incql.export_with_loss(%s)", format)
        assert [secret for secret in SECRETS if secret in made.document] == [], format
        assert made.mapping_loss[0]["code"] == "redacted"
        assert format.endswith("csv") or all(
            loss["code"] in made.document for loss in made.mapping_loss)
        whole += call(store, "export", format, include_restricted=True)
    assert all(secret in whole for secret in SECRETS)
    assert store.value("SHOW incql.hide_restricted") == "off"

    auditors = call(store, "export", "cypher")
    become(store, "incql_reader")
    assert call(store, "export", "cypher") == auditors
    store.run("SET incql.hide_restricted = off")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        call(store, "export", "prov", include_restricted=True)
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        call(store, "record_export", "s3://audit/x", "prov")


def test_a_restricted_subject_is_no_dataset(store):
    call(store, "restrict_node", "dw.orders")
    for format in set(FORMATS) - {"bundle"}:
        assert "dw.orders" not in call(store, "export", format, "orders"), format


def test_an_empty_store_and_bad_arguments(db):
    for format in FORMATS:
        text = call(db, "export", format)
        assert format in ("openlineage", "nodes_csv", "edges_csv", "cypher") or json.loads(text)
    for arguments, code in [(["pdf"], "22023"), ([None], "22023"), (["prov", "nothing"], "42704"),
                            (["bundle", None, "2026-01-01"], "22023")]:
        with pytest.raises(psycopg2.Error) as refusal:
            call(db, "export", *arguments)
        assert refusal.value.pgcode == code and refusal.value.diag.message_hint


def test_too_long_a_history_is_refused(db):
    call(db, "declare_assertion", "t")
    call(db, "observe", call(db, "start_run", "t"), "t", "complete", "passed", "attested")
    columns = ("run_id, assertion_id, event_time, profile_version, lifecycle, outcome, assurance, "
               "finality, scope, check_name, profile, origin, basis")
    db.run(f"INSERT INTO incql.observations ({columns}) "
           f"SELECT {columns} FROM incql.observations, generate_series(1, 100000)")
    for format in set(FORMATS) - {"openlineage", "dqv"}:
        with pytest.raises(psycopg2.errors.ProgramLimitExceeded):
            call(db, "export", format)


def test_a_recorded_export_is_in_the_graph(store):
    become(store, "incql_writer")
    for _ in range(2):
        document = call(store, "record_export", "s3://etl:hunter2@audit/orders", "dqv", "orders")
    edge = store.row("SELECT source_name, target_name, evidence[1] = 'sha256:' "
                     "|| encode(sha256(convert_to(%s, 'UTF8')), 'hex') AS is_of_document "
                     "FROM incql.graph_edges WHERE edge_kind = 'exports_to'", document)
    assert edge == ("evidence:orders", "s3://audit/orders", True)
    assert "s3://audit/orders" in store.column(
        "SELECT target_name FROM incql.what_depends_on('dw.orders')")


def test_a_reader_on_a_standby(new_cluster):
    primary = new_cluster()
    with primary.connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence")
        migration(db)
    with new_cluster(standby_of=primary).connect() as db:
        wait_until(lambda: db.value("SELECT count(*) FROM incql.waivers"), "the waiver")
        become(db, "incql_reader")
        for format in FORMATS:
            assert "waived" in call(db, "export", format), format
        for format in "html", "markdown", "junit":
            assert "test orders purged" in call(db, "report", "orders", format)
        assert len(db.run("SELECT 1 FROM incql.replay_bundle(incql.export('bundle'))")) == 4
