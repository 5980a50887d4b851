"""Importing: files as people save them, delivery order, secrets, broken documents and limits."""

import json
import random

import psycopg2
import pytest

from support import PROJECT

HEAD = "kind: DataContract\napiVersion: v3.1.0\nid: c\n"


def fixture(name):
    return (PROJECT / "test/fixtures" / name).read_text()


def load(db, document, visibility="public"):
    return db.row("SELECT * FROM incql.import_artifact(%s, visibility => %s)", document, visibility)


def edges(db):
    return db.run("""SELECT source_name, edge_kind, target_name, layer, assurance, outcome, status,
                            source_artifact, event_time
                     FROM incql_internal.stated_edges(NULL) ORDER BY edge_id""")


def triples(db):
    return {edge[:3] for edge in edges(db)}


def event(kind, second, **members):
    return {"eventType": kind, "eventTime": f"2026-06-19T01:00:{second:02}Z", "producer": "p",
            "run": {"runId": "r"}, "job": {"namespace": "n", "name": "j"}, **members}


def writing(facets):
    return [{"namespace": "n", "name": "out", "facets": facets}]


def lineage_from(field):
    return {"fields": {"x": {"inputFields": [{"namespace": "n", "name": "in", "field": field}]}}}


def test_files_as_people_save_them(db):
    db.run("SET timezone = 'Asia/Tokyo'; SET datestyle = 'SQL, DMY'")
    contract, lines = fixture("orders.odcs.yaml"), fixture("events.jsonl")
    events = [json.loads(line) for line in lines.splitlines()]
    assert [load(db, text).status for text in (contract, lines)] == ["imported"] * 2
    spelled_out = contract.replace("<<: *key", "logicalType: integer\n        required: True\n"
                                               "        primaryKey: true")
    variants = [spelled_out, contract.replace("1.10", '"1.10"'), f"---\n{contract}...\n---\n",
                json.dumps(events, indent=2, sort_keys=True),
                "".join(json.dumps(e, indent=1) for e in events)]
    for text in (contract, lines):
        variants += ["\ufeff" + text, text.replace("\n", "\r\n"), text.replace("\n", "\n\n"),
                     text.strip()]
    variants += [lines.replace("2026-06-19T01:00:00Z", time) for time in (
        "2026-06-19 01:00:00", "2026-06-19T03:00:00+02:00", "2026-06-18t20:00:00,000000000-0500",
        "20260619T010000Z", "Fri, 19 Jun 2026 01:00:00 GMT",
        "2026-06-19T03:00+02:00[Europe/Paris]")]
    for text in variants:
        assert load(db, text).status == "unchanged", text
    assert db.value("SELECT attributes ->> 'version' FROM incql.graph_nodes "
                    "WHERE node_kind = 'contract_artifact'") == "1.10"


def test_a_mapping_merged_where_it_is_anchored(db):
    load(db, HEAD + "schema: [{name: t, properties: [{<<: &base {logicalType: string}, name: a, "
                    "required: true}, {<<: *base, name: b}]}]")
    assert db.column("SELECT clause FROM incql.contract_clauses ORDER BY 1") == [
        "a.column", "a.non_null", "b.column"]


def test_any_delivery_gives_the_same_graph(db):
    events = [event("START", 0, inputs=[{"namespace": "n", "name": "in"}], outputs=writing(
                  {"columnLineage": lineage_from("a"),
                   "symlinks": {"identifiers": [{"namespace": "n", "name": "alias"}]}})),
              event("RUNNING", 1, outputs=writing({"columnLineage": lineage_from("b")})),
              event("RUNNING", 2, outputs=writing({"columnLineage": lineage_from("a"),
                                                   "symlinks": {"_deleted": True}})),
              event("COMPLETE", 3), event("OTHER", 3)]
    texts = [*map(json.dumps, events), fixture("manifest.json"), fixture("run_results.json")]
    chance = random.Random(8)
    graphs = []
    for _ in range(6):
        deliveries = texts + chance.sample(texts, 3)
        chance.shuffle(deliveries)
        cut = chance.randrange(len(deliveries))
        db.run("BEGIN")
        for text in deliveries[:cut] + ["\n".join(deliveries[cut:])]:
            load(db, text)
        graphs.append(edges(db))
        assert db.value("SELECT status FROM incql.graph_nodes WHERE name = 'j#r'") == "COMPLETE"
        db.run("ROLLBACK")
    assert all(graph == graphs[0] for graph in graphs)
    assert {edge.assurance for edge in graphs[0]} == {"attested"}
    assert {e[:3] for e in graphs[0] if e.edge_kind not in ("imports_from", "depends_on")} == {
        ("j#r", "reads", "in"), ("j#r", "writes", "out"), ("in.a", "unknown_lineage", "out.x"),
        ("source.shop.dw.orders", "reads", "shop.dw.orders"),
        ("model.shop.paid", "reads", "shop.dw.orders"),
        ("model.shop.paid", "writes", "shop.dw.paid"),
        ("model.shop.paid#first", "reads", "shop.dw.orders"),
        ("model.shop.paid#first", "writes", "shop.dw.paid"),
        ("test.shop.unique_paid_id", "measures", "shop.dw.paid.id"),
        ("test.shop.unique_paid_id#first", "observes", "test.shop.unique_paid_id")}
    assert [e.outcome for e in graphs[0] if e.edge_kind == "observes"] == ["failed"]


def test_facets(db):
    result = load(db, fixture("events.jsonl"))
    assert (result.documents, result.coverage, result.unsupported_fields) == (2, "complete", [])
    newer = {"fields": {"x": {"inputs": [{"namespace": "n", "name": "in", "field": "new",
                                          "type": "DATASET"}]}}}
    bent = load(db, json.dumps(event("COMPLETE", 0, note="a\0b", outputs=writing(
        {"columnLineage": lineage_from("old"), "lineage": newer, "schema": {"fields": 7}}))))
    assert {d["code"] for d in bent.diagnostics} == {"facet_malformed", "member_missing",
                                                     "run_id_not_uuid"}
    assert bent.unsupported_fields == ["note", "outputs[].facets.columnLineage",
                                       "outputs[].facets.schema"]
    assert {t for t in triples(db) if t[1].endswith(("lineage", "binds_to", "measures"))} == {
        ("shop.dw.orders.total", "value_lineage", "revenue.amount"),
        ("shop.dw.orders.state", "control_lineage", "revenue"),
        ("revenue", "binds_to", "shop.dw.revenue"),
        ("shop.dw.orders.total/not_null", "measures", "shop.dw.orders.total"),
        ("in.new", "unknown_lineage", "out.x")}


def test_results_join_only_their_own_manifest(db):
    load(db, fixture("manifest.json"))
    result = load(db, fixture("run_results.json").replace("first", "second"))
    assert [d["code"] for d in result.diagnostics] == ["manifest_missing"]
    load(db, fixture("run_results.json").replace("build", "generate").replace("warn", "success"))
    assert not [e for e in edges(db) if e.layer == "observed" and e.edge_kind != "depends_on"]
    assert load(db, fixture("manifest.json").replace("06-19", "06-18")).status == "outdated"


def everything_readable(db, role):
    db.run(f"SET ROLE {role}")
    relations = db.column("""SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'v')
                             AND relnamespace::regnamespace::text LIKE 'incql%'
                             AND has_table_privilege(oid, 'SELECT') AND relname <> 'intake'""")
    text = str([db.run(f"SELECT t::text FROM {name} t") for name in relations])
    db.run("RESET ROLE")
    return text


def test_secrets_and_sql_stay_out(db):
    db.run("SET jit = off")
    secrets = ["postgres://u:hunter2@h/db", "jdbc:x://u:hun/hunter2@h",
               "x://u:a@hunter2@h y://u:hunter2@h",
               "database.password=hunter2", "host=h password = 'a hunter2' port=1",
               "Pwd={a;hunter2};x=1",
               "jdbc:oracle:thin:u/hunter2@h", "https://h/p?sv=1&sig=hunter2",
               '{"api_key": "hunter2"}',
               "https://hunter2@h/repo"]
    results = [load(db, json.dumps(event("COMPLETE", 0, config=secrets, inputs=[
        {"namespace": secret, "name": secret, "facets": {"sql": {"query": "select hidden_sql"}}}
        for secret in secrets])))]
    results += [load(db, text) for text in (fixture("manifest.json"), fixture("run_results.json"),
                                            HEAD + """
password: hunter2
servers: [{type: postgres, host: "u:hunter2@h", database: d}]
customProperties: [{property: dbPassword, value: hunter2}]
schema: [{name: t, quality: [{type: sql, query: select hidden_sql, mustBe: 0}]}]""")]
    load(db, fixture("revenue.odps.yaml").replace("revenue", "hidden_product"), "restricted")
    for_readers = str(results) + everything_readable(db, "incql_reader")
    for_auditors = everything_readable(db, "incql_auditor")
    assert "postgres://h/db" in for_readers and "hidden_" not in for_readers
    assert "hidden_sql" in for_auditors and "hidden_product" in for_auditors
    assert "hunter2" not in for_readers + for_auditors


def test_only_its_importer_replaces_a_document(db):
    load(db, HEAD)
    db.run("SET ROLE incql_writer")
    assert load(db, HEAD).status == "unchanged"
    for arguments in ((HEAD + "version: 2",), (HEAD, "restricted")):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            load(db, *arguments)


def test_broken_documents_store_nothing(db):
    good = json.dumps(event("START", 0)) + "\n"
    doubling = "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
    for text, code, line, cause in [
        (good + good[:40], "IQ090", 2, "invalid"),
        (good + '{"a": 1,\n}', "IQ090", 3, "Expected string"),
        (HEAD + "schema:\n\t- x", "IQ090", 5, "cannot start any token"),
        (HEAD + "id: d", "IQ090", 4, "given twice"),
        (HEAD + "a: *b", "IQ090", 4, "no anchor"),
        (HEAD + "a: &a [*a]", "IQ090", 4, "its own anchor"),
        (HEAD + "<<: 1", "IQ090", 4, "merge key"),
        (HEAD + "a: {{ x }}", "IQ090", 4, "placeholder"),
        ("orders.yaml", "IQ091", 1, "single value"),
        (good + '{"a": 1}', "IQ091", 2, "lacks the members"),
        (HEAD + "---\n" + HEAD + "schema: [{properties: []}]", "IQ092", 8, 'no "name"'),
        (HEAD + "schema: {a: b}", "IQ092", 4, "not a list"),
        (HEAD + "schema: [{name: t, properties: [{name: a, required: maybe}]}]", "IQ092", 4,
         "neither"),
        *[(good + good.replace("2026-06-19T01:00:00Z", time), "IQ092", 2, "not a time")
          for time in ("now", "01/02/2026", "2026-02-30T00:00:00Z", "infinity")],
        (HEAD + "a: " + "[" * 100000, "IQ093", 4, "nesting"),
        ('{"a":' * 100000, "IQ093", 1, "nesting"),
        ("a0: &a0 [x]\n" + doubling, "IQ093", 19, "aliases"),
    ]:
        with pytest.raises(psycopg2.Error) as caught:
            load(db, text)
        error = caught.value.diag
        assert error.sqlstate == code and error.message_primary.endswith(
            f"line {line}"), error.message_primary
        assert cause in error.message_detail and error.message_hint, error.message_detail
    assert db.value("SELECT count(*) FROM incql.graph_artifacts") == 0


def test_another_server_encoding(new_database):
    db = new_database("ENCODING 'LATIN1' LOCALE 'C'")
    assert load(db, HEAD.replace("id: c", "id: caf\u00e9")).artifact == "contract:caf\u00e9"


def test_a_space_pasted_from_a_web_page_is_named(db):
    with pytest.raises(psycopg2.Error, match="a plain space must follow a key's colon"):
        db.run("SELECT incql.import_artifact(%s)", "apiVersion:\u00a0v3.1.0\n")
