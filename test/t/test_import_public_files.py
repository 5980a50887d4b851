"""Every public lineage, contract, product and dbt file, against the figures derived from them."""

import collections
import json

import pytest

from support import shared_file


@pytest.fixture
def db(new_database):
    """Planning the graph's views takes longer than reading one file's worth of them."""
    session = new_database()
    session.run("SET jit = off; PREPARE nodes AS TABLE incql.graph_nodes; "
                "PREPARE edges AS TABLE incql.graph_edges")
    return session


def expected(section):
    return json.loads(shared_file("data/formats/expected.json").read_text())[section]


def load(db, name):
    document = shared_file("data/formats/" + name).read_text()
    return db.row("SELECT * FROM incql.import_artifact(%s)", document)


def each_alone(db, section):
    """Imports each file into an empty graph."""
    assert expected(section)
    for name, figures in expected(section).items():
        db.run("BEGIN")
        yield name, load(db, name), figures
        db.run("ROLLBACK")


def nodes(db, kind):
    return [node for node in db.run("EXECUTE nodes") if node.node_kind == kind]


def edges(db, *kinds):
    return [edge for edge in db.run("EXECUTE edges") if edge.edge_kind.endswith(kinds)]


def lineage_figures(db):
    events = nodes(db, "runtime_lineage_event")
    run_ids = {run.name.rsplit("#", 1)[1] for run in nodes(db, "execution_run")}
    lineage = {(e.source_id, e.target_id, e.target_kind) for e in edges(db, "lineage")}
    return {
        "events": len(events),
        "event_kinds": collections.Counter(event.attributes["event_kind"] for event in events),
        "runs": sum(not run_id.startswith("sha256:") for run_id in run_ids),
        "job_dataset_edges": sorted(map(list, {
            (e.source_namespace, e.source_name.rsplit("#", 1)[0], e.edge_kind, e.target_namespace,
             e.target_name) for e in edges(db, "reads", "writes")})),
        "column_lineage_edges": sum(kind == "field" for _, _, kind in lineage),
        "dataset_level_column_edges": sum(kind == "relation" for _, _, kind in lineage),
    }


def test_openlineage_files(db):
    for name, result, figures in each_alone(db, "openlineage"):
        assert (result.format, result.documents) == ("openlineage", figures["events"]), name
        assert lineage_figures(db) == figures, name
        assert result.diagnostics or "/invalid/" not in name, name


def test_openlineage_folders(db):
    for folder, figures in expected("openlineage_folders").items():
        db.run("BEGIN")
        for name in reversed(expected("openlineage")):
            if name.rsplit("/", 1)[0] == folder:
                load(db, name)
        assert lineage_figures(db) == figures, folder
        db.run("ROLLBACK")


def contract_parts(db):
    datasets = [n.name for n in nodes(db, "relation") if n.namespace.startswith("contract:")]
    nested = [n.attributes["is_nested"] for n in nodes(db, "contract_clause")
              if n.attributes["kind"] == "column"]
    (contract,) = nodes(db, "contract_artifact")
    return contract.name, sorted(datasets), nested.count(False), len(nested)


def test_odcs_files(db):
    for name, result, figures in each_alone(db, "odcs"):
        assert (result.format, result.format_version) == ("odcs", figures["api_version"]), name
        assert contract_parts(db) == (figures["contract_id"], sorted(figures["schema_objects"]),
                                      figures["property_count"],
                                      figures["property_count_nested"]), name


def test_data_contract_files(db):
    for name, result, figures in each_alone(db, "datacontract"):
        assert result.format_version == figures["specification_version"], name
        assert contract_parts(db)[:3] == (figures["contract_id"] or "My Data Contract",
                                          sorted(figures["models"]),
                                          figures["top_level_field_count"]), name


def test_odps_files(db):
    def contracts(kind, direction):
        return sorted({e.target_name for e in edges(db, kind)
                       if e.target_kind == "contract_artifact" and direction in e.source_name})

    for name, result, figures in each_alone(db, "odps"):
        assert {"api_version": result.format_version,
                "product_id": nodes(db, "data_product")[0].name,
                "input_contract_ids": contracts("consumes", "/input/"),
                "output_contract_ids": contracts("depends_on", "/output/"),
                "output_input_contract_ids": contracts("consumes", "/output/")} == figures, name


def test_dbt_files(db):
    for name, result, figures in each_alone(db, "dbt"):
        assert figures["schema"].endswith(f"/{result.format_version}.json"), name
        assert db.column("SELECT details ->> 'invocation_id' FROM incql.graph_artifacts") == [
            figures["invocation_id"]], name
        attributes = [node.attributes for node in db.run("EXECUTE nodes") if node.attributes]
        if result.format == "dbt_manifest":
            types = collections.Counter(a.get("resource_type") for a in attributes)
            assert (types["model"], types["test"], types["unit_test"]) == (
                figures["model_count"], figures["test_count"], figures["unit_test_count"]), name
            parents = [[e.target_name, e.source_name] for e in edges(db, "depends_on")
                       if e.source_name.startswith("model.")]
            assert sorted(parents) == figures["model_parent_edges"], name
            continue
        assert collections.Counter(a["reported_status"] for a in attributes
                                   if "reported_status" in a) == figures["statuses"], name
        load(db, name.replace("run_results", "manifest"))
        joined = {e.source_name for e in edges(db, "depends_on", "observes")
                  if e.layer == "observed" and e.source_namespace == "dbt"}
        assert len(joined) == figures["result_count"] * figures["same_invocation_as_manifest"], name
        if "1.12" in name:
            assert not [e for e in edges(db, "writes", "observes") if e.layer == "observed"]
