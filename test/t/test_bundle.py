"""Bundles between databases: the same projection, and no more trust than was earned."""

import collections
import copy
import json

import psycopg2
import pytest

from export_support import SECRETS, become, every_state, migration
from histories import History, call, seeds
from support import PROJECT
from test_dump_and_restore import populate

REPLAYED = """SELECT s::text FROM incql.bundles b, incql.replay_bundle(b.content::text, %s) s
              ORDER BY s.scope"""
PROJECTED = """SELECT s::text FROM incql.assertions a, incql.project(a.name, %s) s
               WHERE a.revision = 1 AND a.kind <> 'set' ORDER BY s.scope"""
RESTATED = """SELECT regexp_replace(scope, '@[^/]*', ''), lifecycle, leaves, missing_leaves,
                     sampled_leaves, unknown_leaves, outcome
              FROM incql.current_state ORDER BY 1"""


def bring(db, bundle, **named):
    text = bundle if isinstance(bundle, str) else json.dumps(bundle)
    return db.row("SELECT * FROM incql.import_artifact(%s, %s, visibility => %s)", text,
                  named.get("format"), named.get("visibility", "public"))


def refusal(db, bundle, **named):
    with pytest.raises(psycopg2.Error) as raised:
        bring(db, bundle, **named)
    assert raised.value.diag.message_detail and raised.value.diag.message_hint
    return raised.value.pgcode


def test_random_histories_round_trip(db, new_database):
    names = [History(db, seed).grow().name for seed in seeds(80)]
    there = new_database()
    become(there, "incql_writer")
    assert bring(there, call(db, "export", "bundle")).status == "imported"

    past = db.value("SELECT recorded_at FROM incql.observations ORDER BY id OFFSET 200 LIMIT 1")
    for as_of in None, past, db.value("SELECT now() + interval '2 hours'"):
        assert there.column(REPLAYED, as_of) == db.column(PROJECTED, as_of)
    # A waiver of a weak pass is no pass there, nor is anything above it.
    excused = db.column("SELECT scope || '/' FROM incql.waivers "
                        "WHERE status = 'applies' AND outcome = 'passed'")
    for restated, row in zip(there.run(RESTATED), db.run(RESTATED), strict=True):
        if any(scope.startswith(row[0] + "/") for scope in excused):
            assert restated[:-1] == row[:-1] and restated.outcome != "passed"
        else:
            assert restated == row
    assert set(there.column("SELECT assurance::text FROM incql.observations")) == {
        "attested", "sampled", "unknown"}

    store, met = db.value("SELECT incql.store_id()"), collections.Counter()
    for name in names:
        opens = call(there, "passes", f"{name}@{store}", "{attested}")
        assert not opens or call(db, "passes", name, "{attested,verified}"), name
        assert not call(there, "passes", f"{name}@{store}", "{verified,proven,waived}")
        met[opens] += 1
    assert met[True] and met[False]


def test_a_migration_round_trips(db, new_database):
    migration(db)
    call(db, "declare_assertion_set", "all", ["orders"])
    first = call(db, "export", "bundle", "all")
    store = db.value("SELECT incql.store_id()")
    orders = f"orders@{store}"
    there = new_database()
    every_state(there, "orders")
    local = there.column("SELECT s::text FROM incql.project('orders') s")

    result = bring(there, "\ufeff" + json.dumps(json.loads(first), indent=1).replace("\n", "\r\n"))
    assert (result.status, result.format, result.format_version) == ("imported", "bundle", "1")
    assert result.coverage == "complete"
    assert {d["code"] for d in result.diagnostics} == {
        "claims_attested", "waived_elsewhere", "section_unavailable", "section_unsupported"}
    assert bring(there, first).status == "unchanged"
    assert there.column(REPLAYED, None) == db.column(PROJECTED, None)
    assert there.column("SELECT s::text FROM incql.project('orders') s") == local
    assert there.row("SELECT outcome, assurance_summary FROM incql.current_state WHERE scope = %s",
                     f"all@{store}") == ("mixed", "attested:3/3")
    assert there.row("SELECT origin, outcome, assurance, details #>> '{claim,assurance_summary}' "
                     "FROM incql.observations WHERE scope = %s", f"{orders}/day=1") == (
        "imported", "failed", "attested", "waived:1/1")
    assert set(there.run("SELECT layer, assurance, source_namespace FROM incql.graph_edges "
                         "WHERE basis = 'bundle' AND source_id > 0")) == {
        ("imported", "attested", f"incql://{store}")}

    # Only an approver here can accept the failure, and that outlasts the next bundle.
    assert not call(there, "passes", orders, "{attested,waived}")
    call(there, "waive", f"{orders}/day=1", "agreed", "TICKET-412")
    second = call(db, "export", "bundle", "orders")
    assert bring(there, call(db, "export", "bundle", "all")).status == "imported"
    assert call(there, "passes", orders, "{attested,waived}")
    assert not call(there, "passes", orders, "{attested,waived}", profile="exact")

    db.run("DELETE FROM dw.orders WHERE id = 2; SELECT incql.verify('orders')")
    bring(there, call(db, "export", "bundle", "all"))
    bring(there, second)
    assert not call(there, "passes", orders, "{attested,waived}"), "an old bundle came back"


def test_every_kind_of_record_round_trips(db, new_database):
    populate(db)
    there = new_database()
    bring(there, call(db, "export", "bundle"))
    assert there.column(REPLAYED, None) == db.column(PROJECTED, None)
    assert set(there.column("SELECT assurance::text FROM incql.observations")) == {
        "attested", "unknown"}

    lines = call(db, "export", "openlineage")
    assert bring(there, lines).documents == lines.count("\n")
    document = json.loads(call(db, "export", "prov"))
    nodes = {**document["entity"], **document["activity"]}
    assert {value for section in document.values() for record in section.values()
            if isinstance(record, dict) for value in record.values()
            if str(value).startswith("store:node_")} <= set(nodes)


def test_sections_and_restricted_content(db, new_database):
    migration(db)
    sections = json.loads(call(db, "export", "bundle", "orders"))["sections"]
    assert sections["attestations"] == {"state": "optional", "rows": []}
    assert sections["restricted_details"] == {"state": "unavailable", "reason": "redacted"}
    assert sections["checkpoint"]["state"] == "unavailable"
    assert [plan["status"] for plan in sections["plans"]["rows"]] == ["ready"]
    assert sections["graph_query_results"]["state"] == "unsupported"
    assert sections["graph_manifest"]["rows"][0]["status"] == "complete"

    checkpoint = json.loads(call(db, "seal"))
    whole = call(db, "export", "bundle", include_restricted=True)
    assert json.loads(whole)["sections"]["checkpoint"]["rows"][0]["root"] == checkpoint["root"]
    there = new_database()
    bring(there, whole)
    kept = there.value("SELECT content::text FROM incql.restricted_details")
    assert all(secret in kept for secret in SECRETS)
    become(there, "incql_reader")
    seen = there.value("SELECT concat((SELECT json_agg(b) FROM incql.bundles b), "
                       "incql.export('bundle'), incql.export('cypher'))")
    assert [secret for secret in SECRETS if secret in seen] == []
    assert there.column(REPLAYED, None) == db.column(PROJECTED, None)


def test_version_1_stays_readable(db):
    bring(db, (PROJECT / "test" / "fixtures" / "bundle-1.json").read_text())
    assert db.run("SELECT s.scope, s.outcome, s.assurance_summary FROM incql.bundles b, "
                  "incql.replay_bundle(b.content::text) s WHERE s.assertion = 'reported'") == [
        ("reported", "mixed", "verified:1/2, waived:1/2"),
        ("reported/day=1", "passed", "verified:1/1"), ("reported/day=2", "failed", "waived:1/1")]


def changed(bundle, path, value):
    bundle = place = copy.deepcopy(bundle)
    *parents, last = [int(key) if key.lstrip("-").isdigit() else key for key in path.split(".")]
    for key in parents:
        place = place[key]
    place[last] = value
    return bundle


def test_a_bad_bundle_is_refused_whole(db, new_database):
    migration(db)
    bundle = json.loads(call(db, "export", "bundle"))
    there = new_database()
    observation = "sections.observations.rows.-1."
    for path, value, code in [
            ("version", 2, "IQ096"), ("sections.new", {"state": "required", "rows": []}, "IQ096"),
            ("version", None, "IQ095"), ("store", "x", "IQ095"), ("sections", [], "IQ095"),
            ("created_at", "now", "IQ095"), ("created_at", "2999-01-01T00:00:00Z", "IQ095"),
            ("sections.runs", {"state": "unavailable"}, "IQ095"),
            ("sections.plans", {"state": "unsupported", "rows": []}, "IQ095"),
            ("sections.runs.rows", [1], "IQ095"), ("sections.runs.rows", [], "IQ095"),
            ("sections.assertions.rows.0.name", "a/b", "IQ095"),
            ("sections.graph_edges.rows.0.event_time", "x", "IQ095"),
            (observation + "id", 1, "IQ095"), (observation + "scope", "other/day=1", "IQ095"),
            (observation + "assurance", "certain", "IQ095"), (observation + "total", -1, "IQ095"),
            (observation + "diagnostics", [{}], "IQ095"),
            (observation + "expected_children", 2 ** 62, "IQ095"),
            *[(observation + member, None, "IQ095") for member in (
                "id recorded_at run_id assertion_id event_time profile_version lifecycle outcome "
                "assurance finality scope check_name profile diagnostics".split())],
            (observation + "waived_observations", [], "IQ097"),
            ("sections.projections.rows.0.outcome", "passed", "IQ097"),
            ("sections.projections.rows", [], "IQ097")]:
        assert refusal(there, changed(bundle, path, value)) == code, (path, value)
    assert refusal(there, bundle, visibility="restricted") == "22023"
    assert refusal(there, json.dumps(bundle)[:-9], format="bundle") == "IQ095"
    assert refusal(there, json.dumps(bundle)[:-9]) == "IQ090"
    assert there.value("SELECT (SELECT count(*) FROM incql.graph_artifacts) + count(*) "
                       "FROM incql.assertions") == 0
    assert there.value("SELECT count(*) FROM incql.bundles") == 0


def test_only_its_importer_replaces_an_assertion_from_a_bundle(db, new_database):
    call(db, "declare_assertion", "one")
    name = f"one@{db.value('SELECT incql.store_id()')}"
    there = new_database()
    there.run("SET ROLE a_writer")
    bring(there, call(db, "export", "bundle"))
    with pytest.raises(psycopg2.errors.ReservedName):
        call(there, "declare_assertion", name, "mine")

    # With other assertions beside it, the bundle is another artifact.
    call(db, "declare_assertion", "two")
    there.run("SET ROLE another_writer")
    assert refusal(there, call(db, "export", "bundle")) == "42501"
    there.run("SET ROLE a_writer")
    assert bring(there, call(db, "export", "bundle")).status == "imported"
    call(db, "declare_assertion_set", "one", ["two"])
    assert refusal(there, call(db, "export", "bundle")) == "IQ098"


def test_a_forged_bundle_gains_nothing(db, new_database):
    migration(db)
    there = new_database()
    text = call(db, "export", "bundle").replace(
        str(db.value("SELECT incql.store_id()")), str(there.value("SELECT incql.store_id()")))
    bundle = json.loads(text.replace('"failed"', '"passed"').replace('"verified"', '"proven"'))
    bundle["sections"]["later"] = {"state": "optional", "rows": [{"new": 1}]}
    for row in bundle["sections"]["projections"]["rows"]:
        row["rule_version"] = 99
    for row in bundle["sections"]["graph_edges"]["rows"]:
        row.update(layer="semantic", assurance="verified")
    become(there, "incql_writer")
    result = bring(there, bundle)
    assert "rule_differs" in [d["code"] for d in result.diagnostics]
    assert (result.coverage, result.unsupported_fields) == ("partial", ["sections.later"])

    assert set(there.run("SELECT origin, assurance FROM incql.observations")) == {
        ("imported", "attested"), ("imported", "unknown")}
    assert set(there.column("SELECT DISTINCT assurance::text FROM incql.graph_edges")) == {
        "attested", "unknown"}
    assert there.value("SELECT count(*) FROM incql.graph_nodes WHERE node_id > 0 "
                       "AND node_kind IN ('relation', 'field') AND namespace IS NULL") == 0
    run, name = there.row("SELECT id, assertion FROM incql.run_history")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        call(there, "observe", run, name, "complete", "passed", "attested")


def test_an_imported_set_says_what_it_left_out(db, new_database):
    there = new_database()
    db.run("""CREATE SCHEMA a CREATE TABLE t (x int) CREATE VIEW v AS SELECT 1;
              CREATE SCHEMA b CREATE TABLE t (x int); SELECT incql.verify_schema('a', 'b')""")
    there.run("SELECT incql.import_artifact(%s)", db.value("SELECT incql.export('bundle', 'b')"))
    assert there.value("SELECT diagnostics -> 0 -> 'relations' FROM incql.current_state "
                       "WHERE assertion LIKE 'b@%' AND depth = 0") == ["a.v"]
