"""The traversal against a model, the order of arrival, cancelling, agents and drawings."""

import json
import random
import subprocess
import xml.etree.ElementTree

import jsonschema
import psycopg2
import pytest

STATE = """
    SELECT incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(%(name)s, 'catalog', 'test', %(name)s,
                                            is_restricted => %(hidden)s)], NULL,
        ARRAY(SELECT incql_internal.draft_edge(
                  %(name)s, incql_internal.node('relation', e ->> 0), e ->> 1,
                  incql_internal.node('relation', e ->> 2), e ->> 3, 'test',
                  is_summary => e ->> 1 = 'derives_from', event_time => %(at)s::timestamptz)
              FROM jsonb_array_elements(%(edges)s) e))"""
EDGE_COLUMNS = "edge_id, source_name, target_name, source_artifact, event_time, visibility"
ODD_NAME = 'a"];x->y [<b>&amp;\\N\n|#{é}%%`'


def random_artifacts(generator):
    names = [f"s.t{table}{field}" for table in range(7) for field in ("", ".a", ".b", ".c")]
    kinds = ["value_lineage"] * 4 + ["derives_from", "depends_on", "binds_to"]
    edges = [[generator.choice(names), generator.choice(kinds), generator.choice(names),
              generator.choice(["declared", "observed"])] for _ in range(22)]
    # Some edges are stated often enough for the scan to skip.
    return [{"name": f"artifact {number}", "hidden": generator.random() < 0.2,
             "at": generator.choice([None, *(f"2026-01-0{day}" for day in range(1, 6))]),
             "edges": json.dumps(edges[:3] + generator.sample(edges, 2))} for number in range(40)]


def deliver(db, artifacts):
    with db.connection.cursor() as cursor:
        for artifact in artifacts:
            cursor.execute(STATE, artifact)


def relation_of(name):
    return ".".join(name.split(".")[:2])


def model(edges, start, direction, max_depth):
    """Each edge's depth. A visit is a name, and whether it stands for all its fields."""
    depths = {}
    level = {(start, start == relation_of(start))}
    visited = set(level)
    for depth in range(1, max_depth + 1):
        found = []
        for name, whole in level:
            for edge in edges:
                ends = [(edge.source_name, edge.target_name), (edge.target_name, edge.source_name)]
                if edge.direction != "both" and direction != "both":
                    ends = [ends[(edge.direction == "forward") != (direction == "downstream")]]
                for near, far in ends:
                    shared = not whole and near == relation_of(name)
                    if shared and edge.edge_kind == "derives_from":
                        continue
                    if shared or near == name or whole and relation_of(near) == name:
                        depths.setdefault(edge.edge_id, depth)
                        found.append((far, far == relation_of(far)
                                      and not (shared and edge.direction == "both")))
        level = set(found) - visited
        visited |= level
    return depths


@pytest.mark.parametrize("seed", range(3))
def test_traversal_agrees_with_the_model_and_the_view(db, seed):
    generator = random.Random(seed)
    deliver(db, random_artifacts(generator))
    for artifact in db.column("SELECT id FROM incql.graph_artifacts WHERE id % 7 = 0"):
        db.run("SELECT incql.retract(%s, 'test')", artifact)
    if seed % 2:
        # More statements than the traversal lists for a relation, so that it scans instead.
        often = json.dumps([[f"s.t{n}.a", "value_lineage", f"s.t{n + 1}.b", "observed"]
                            for n in range(6)])
        deliver(db, [{"name": f"run {n}", "hidden": False, "at": f"{2000 + n}-01-01",
                      "edges": often} for n in range(260)])
    db.run("SELECT incql.restrict_node(unnest('{s.t0,s.t1.a}'::text[]))")

    for role in ("incql_auditor", "incql_reader"):
        db.run(f"SET ROLE {role}")
        edges = db.run("SELECT * FROM incql.graph_edges")
        listed = {row[0]: row for row in db.run(f"SELECT {EDGE_COLUMNS} FROM incql.graph_edges")}
        for start in sorted({edge.source_name for edge in edges}):
            for direction in ("downstream", "upstream", "both"):
                rows = db.run(f"SELECT depth, {EDGE_COLUMNS} FROM incql.traverse_graph(%s, %s)"
                              " WHERE result = 'found'", start, direction)
                assert sorted((row.edge_id, row.depth) for row in rows) == sorted(
                    model(edges, start, direction, 20).items())
                assert [row[1:] for row in rows] == [listed[row.edge_id] for row in rows]


def test_order_of_arrival_changes_nothing(db, new_database):
    generator = random.Random(9)
    artifacts = random_artifacts(generator)
    other = new_database()
    deliver(db, artifacts)
    deliver(other, generator.sample(artifacts * 2, 80))
    start = json.loads(artifacts[0]["edges"])[0][0]
    for query in (f"SELECT {EDGE_COLUMNS} FROM incql.graph_edges ORDER BY 1",
                  "SELECT node_id, name, source_artifact FROM incql.graph_nodes ORDER BY 1",
                  f"SELECT {EDGE_COLUMNS}"
                  f" FROM incql.traverse_graph('{start}', 'both', max_rows => 7)"):
        assert len(db.run(query)) > 5
        assert db.run(query) == other.run(query)


def test_a_question_can_be_cancelled(db):
    deliver(db, [{"name": "hub", "hidden": False, "at": None, "edges": json.dumps(
        [["s.hub", "affects", f"s.t{number}", "declared"] for number in range(10000)])}])
    question = "SELECT count(*) FROM incql.what_depends_on('s.hub', max_rows => 99999)"
    assert db.value(question) == 10000
    db.run("SET statement_timeout = 3")
    with pytest.raises(psycopg2.errors.QueryCanceled):
        db.run(question)
    db.run("RESET statement_timeout")
    assert db.value(question) == 10000


def test_every_tool_answers_within_its_schema(db):
    db.run("SELECT incql.declare_term('T', '{s.t.a,s.u.a}'),"
           " incql.record_execution('j', 'succeeded', outputs => '{s.t}'),"
           " incql.declare_assertion('a', subjects => '{s.t}'),"
           " incql.declare_relationship('p', 'consumes', 'c', 'data_product', 'contract_artifact'),"
           " incql.observe(incql.start_run('a'), 'a', 'complete', 'failed', 'attested')")
    calls = {"where_does_field_come_from": {"field": "s.t.a"},
             "where_does_term_come_from": {"term": "T", "as_of": "2999-01-01T00:00:00Z"},
             "what_depends_on": {"target": "s.t", "max_rows": 20.0},
             "which_outputs_depend_on": {"outcome": "failed"},
             "which_products_consume_contract": {"contract": "c"},
             "which_runtime_jobs_wrote": {"target": "s.t"},
             "path_between": {"source": "s.t.a", "target": "T"},
             "traverse_graph": {"start": "T", "direction": "both", "layers": ["declared"]}}
    db.run("SET ROLE incql_reader; SET default_transaction_read_only = on")
    tools = db.value("SELECT incql.agent_tools()")
    assert {tool["name"] for tool in tools} - calls.keys() == {
        "list_failures", "list_waivers", "read_gate", "search_names"}
    for tool in (tool for tool in tools if tool["name"] in calls):
        jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])
        jsonschema.validate(calls[tool["name"]], tool["inputSchema"])
        answer = db.value("SELECT incql.agent_call(%s, %s)", tool["name"],
                          json.dumps(calls[tool["name"]]))
        assert (answer["result"], answer["diagnostics"]) == ("found", [])
        assert answer["matched"] and isinstance(answer["hops"][0]["edge_id"], str)
        assert {"basis", "source_artifact", "assurance", "coverage"} <= answer["hops"][0].keys()
    answer = db.value("SELECT incql.agent_call('what_depends_on', %s)", '{"target": "x\'); --"}')
    assert (answer["result"], answer["hops"]) == ("no_evidence", [])


def test_an_agents_answer_is_bounded_in_bytes(db):
    db.run("SELECT incql.declare_term('T', ARRAY(SELECT repeat('/', 490) || i"
           " FROM generate_series(1, 200) i))")
    answer = db.value("SELECT incql.agent_call('where_does_term_come_from',"
                      """ '{"term": "T", "max_rows": 200}')""")
    assert answer["result"] == "truncated"
    assert answer["diagnostics"][0]["code"] == "max_bytes_reached"
    assert 150000 < len(json.dumps(answer["hops"])) < 201000


def test_names_stay_text_in_drawings(db):
    db.run("SELECT incql.declare_term(%s, '{s.t.a}')", ODD_NAME)
    db.run("SET ROLE incql_reader")
    tree, dot, mermaid = db.row("SELECT incql.as_tree(a), incql.as_dot(a), incql.as_mermaid(a)"
                                " FROM incql.what_depends_on('s.t.a') a")
    shown = ODD_NAME.replace("\n", "\\x0a")
    assert tree.splitlines()[2:] == ["  " + shown]

    svg = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    picture = xml.etree.ElementTree.fromstring(svg.stdout)
    texts = [element.text for element in picture.findall(".//{*}text")]
    assert sorted(texts) == sorted(["s.t.a", shown, "derives_from", "declared: attested"])
    assert mermaid.splitlines()[2] == (
        '  n2[["a#34;#93;#59;x-#62;y #91;#60;b#62;#38;amp#59;#92;N#92;x0a#124;#35;#123;é#125;'
        '#37;#37;#96;"]]')
