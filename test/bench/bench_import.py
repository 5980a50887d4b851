"""Whether import time is linear: a tenth of the input, and the whole, each into an empty store."""

import contextlib
import json
import os
import pathlib
import uuid

import psycopg2

from harness import figure, heading, peak_private_megabytes, ratio, scaled, server


def events(count):
    def dataset(number):
        return [{"namespace": "postgres://dw:5432", "name": f"shop.dw.table_{number % 1000}"}]

    return "\n".join(json.dumps({
        "eventType": "COMPLETE" if n % 2 else "START",
        "eventTime": f"2026-06-19T01:00:0{n % 2}.{n:06}Z",
        "producer": "https://example.com/scheduler",
        "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json",
        "run": {"runId": str(uuid.UUID(int=n // 2))},
        "job": {"namespace": "nightly", "name": f"job_{n // 2 % 1000}",
                "facets": {"sql": {"query": "insert into t select * from s"}}},
        "outputs" if n % 2 else "inputs": dataset(n // 2 + n % 2)}) for n in range(count))


def manifest(size):
    nodes = {}
    for n in range(max(1, size // 10_000)):
        nodes[f"model.shop.m{n}"] = {
            "resource_type": "model", "database": "shop", "schema": "dw", "alias": f"m{n}",
            "raw_code": "select a, b from t\n" * 200, "compiled_code": "select a, b from t\n" * 200,
            "columns": {f"c{c}": {"name": f"c{c}", "description": "words " * 18}
                        for c in range(10)},
            "depends_on": {"nodes": [f"model.shop.m{parent}" for parent in (n // 2, n // 3) if n]}}
        for test in ("unique", "not_null"):
            nodes[f"test.shop.{test}_m{n}"] = {
                "resource_type": "test", "column_name": "c0", "test_metadata": {"name": test},
                "depends_on": {"nodes": [f"model.shop.m{n}"]}}
    return json.dumps({"nodes": nodes, "macros": {}, "metadata": {
        "dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json",
        "generated_at": "2026-06-19T02:00:00Z", "invocation_id": "i", "project_name": "shop"}})


def cpu_seconds(db, document):
    """The backend's own time, which a busy machine disturbs less than the clock."""
    stat = pathlib.Path(f"/proc/{db.value('SELECT pg_backend_pid()')}/stat")

    def used():
        return sum(map(int, stat.read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    before = used()
    db.run("SELECT status FROM incql.import_artifact(%s)", document)
    return used() - before


def import_time(db, document):
    db.run("DROP EXTENSION pg_incql_evidence; CREATE EXTENSION pg_incql_evidence")
    return cpu_seconds(db, document)


def memory_for(db, document):
    """The document comes from a table, since the server's parser copies a literal several times."""
    def attempt():
        with contextlib.suppress(psycopg2.Error):
            outcomes.append(fresh.value("SELECT status FROM given, incql.import_artifact(body)"))

    outcomes = []
    db.run("DROP TABLE IF EXISTS given; CREATE TABLE given AS SELECT %s::text AS body", document)
    with db.another() as fresh:
        megabytes = peak_private_megabytes(fresh, attempt)
    ratio(f"{len(document) / 1e6:.0f} MB, {outcomes[0] if outcomes else 'refused'}",
          megabytes * 2**20 / len(document))


with server() as (_, db):
    heading("Peak private memory over the size, for a document of nothing but small numbers")
    for count in scaled(9_000_000), 11_000_000:
        memory_for(db, '{"kind": "DataContract", "id": "c", "a": [' + "0," * count + "0]}")
    heading("The same for a dbt manifest")
    memory_for(db, manifest(scaled(18_000_000)))
    for title, make, size in (("events", events, scaled(100_000)),
                              ("bytes of dbt manifest", manifest, scaled(50_000_000))):
        heading(f"Importing {size:,} {title}, in CPU time")
        small, large = make(size // 10), make(size)
        tenth = min(import_time(db, small) for _ in range(2))
        whole = import_time(db, large)
        figure(f"a tenth ({len(small) / 1e6:.1f} MB)", tenth)
        figure(f"the whole ({len(large) / 1e6:.1f} MB)", whole)
        ratio("time per byte, the whole against a tenth", whole / len(large) / (tenth / len(small)),
              at_most=1.5)
        again = cpu_seconds(db, large)
        ratio("delivering it again, against the first time", again / whole)
