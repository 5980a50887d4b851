"""The agents' tools, and incql mcp."""

import json
import os
import pathlib
import shutil
import subprocess

import pytest

from support import PROJECT

INCQL = pathlib.Path(os.environ["INCQL_BINDIR"]) / "incql"


@pytest.fixture
def reader(db):
    """A connection string for a reader of a small store."""
    db.run("""
        CREATE TABLE pay AS SELECT 1 AS id, 5 AS "Größe"; CREATE TABLE copy AS TABLE pay LIMIT 0;
        CREATE VIEW report AS SELECT "Größe" AS size FROM copy; CREATE VIEW report_hr AS TABLE pay;
        SELECT incql.capture_lineage('public'); SELECT incql.restrict_node('public.report_hr');
        SELECT incql.verify('pay', 'pay', 'copy', '{id}'), incql.verify('old', 'pay', 'copy');
        SELECT incql.declare_assertion_set('all', '{pay}'), incql.waive('old', 'known', 'T-1')""")
    return f"dbname={db.dbname} options='-c role=incql_reader'"


def official_client():
    """It is installed once, under build/."""
    directory = PROJECT / "build/mcp-client"
    shutil.copytree(PROJECT / "test/mcp", directory, dirs_exist_ok=True)
    if not (directory / "node_modules/@modelcontextprotocol").exists():
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--no-audit"],
                       cwd=directory, check=True)
    return directory / "client.mjs"


def test_with_the_official_client(db, reader):
    calls = [("search_names", {"words": "REPORT public"}),
             ("where_does_field_come_from", {"field": "public.report.size"}),
             ("read_gate", {"assertion": "all"}),
             ("read_gate", {"assertion": "old", "accept": ["verified", "waived"]}),
             ("list_failures", {"assertion": "all"}), ("list_failures", {"max_rows": 1}),
             ("list_waivers", {}), ("list_waivers", {"assertion": "pay"}),
             ("read_gate", {"assertion": "x'); --"}), ("search_names", {"word": 1}), ("waive", {})]
    seen = json.loads(subprocess.run(
        ["node", official_client(), INCQL, reader,
         json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls])],
        check=True, stdout=subprocess.PIPE).stdout)
    assert seen["server"]["name"] == "incql"
    assert seen["tools"] == db.value("SELECT incql.agent_tools()") and len(seen["tools"]) == 12

    *answered, missing, misspelt, unknown = seen["results"]
    assert all(json.loads(r["content"][0]["text"]) == r["structuredContent"] for r in answered)
    names, origin, closed, waived, failures, first, waivers, none = (
        result["structuredContent"] for result in answered)
    assert [entry["name"] for entry in names["names"]] == ["public.report", "public.report.size"]
    assert origin["hops"][0]["reached_name"] == 'public.copy."Größe"'
    assert (closed["result"], waived["result"], waived["reasons"]) == ("closed", "open", [])
    assert closed["reasons"][0].startswith("pay") and "failed" in closed["reasons"][0]
    assert [(f["assertion"], f["is_waived"]) for f in failures["failures"]] == [("pay", False)]
    assert (first["result"], len(first["failures"])) == ("truncated", 1)
    assert [(w["scope"], w["reason"]) for w in waivers["waivers"]] == [("old", "known")]
    assert (none["result"], none["waivers"]) == ("none", [])
    assert missing["isError"] and "does not exist" in missing["content"][0]["text"]
    assert misspelt["isError"] and unknown == {"code": -32602}


def test_bad_messages_and_a_lost_connection(db, reader):
    def request(number, method, **members):
        return {"jsonrpc": "2.0", "id": number, "method": method, **members}

    with subprocess.Popen([INCQL, "mcp", reader], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as server:
        def ask(message):
            line = message if isinstance(message, bytes) else json.dumps(message).encode()
            server.stdin.write(b'\r\n{"jsonrpc": "2.0", "method": "note"}\n' + line + b"\r\n")
            server.stdin.flush()
            return json.loads(server.stdout.readline())

        assert [ask(message)["error"]["code"] for message in (
            b"{", b'"\xff"', b"[" * 100000, b"[]", b"7", {"id": 1}, request(1, "resources/list"))
        ] == [-32700, -32700, -32700, -32600, -32600, -32600, -32601]
        for asked, spoken in ("2024-11-05", "2024-11-05"), ("1999", "2025-11-25"):
            assert ask(request(1, "initialize", params={"protocolVersion": asked}))[
                "result"]["protocolVersion"] == spoken
        assert db.column("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE"
                         " application_name = 'incql mcp' AND datname = current_database()")
        assert ask([request("a", "ping")]) == [{"jsonrpc": "2.0", "id": "a", "result": {}}]
        server.stdin.close()
        assert server.wait() == 0


def test_a_database_without_the_extension(new_database):
    done = subprocess.run([INCQL, "mcp", new_database(extension=False).dbname], input="",
                          capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and '"incql" does not exist' in done.stderr
