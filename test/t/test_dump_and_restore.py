"""Every record comes back unchanged from each kind of dump."""

import os
import subprocess

import pytest

from recipes import blocks
from support import PROJECT, scratch_directory

RECORD_TABLES = "SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname = 'append_only'"


def contents(db):
    tables = {table: db.column(f"SELECT t::text FROM {table} t ORDER BY id")
              for table in db.column(RECORD_TABLES)}
    state = db.column("SELECT s::text FROM incql.current_state s ORDER BY scope")
    state += db.column("SELECT e::text FROM incql.graph_edges e ORDER BY edge_id")
    state += db.column("SELECT n::text FROM incql.graph_nodes n ORDER BY node_id")
    return tables, state, db.value("SELECT incql.store_id()")


def populate(db):
    server = db.connection.info
    for script in sorted((PROJECT / "test" / "populate").glob("*.sql")):
        subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null",
                        "-h", server.host, "-U", server.user, "-d", db.dbname, "-f", script],
                       check=True)


def restore_script(original, copy, *options):
    dump = subprocess.run(["pg_dump", *options, original], check=True, capture_output=True)
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null", copy],
                   input=dump.stdout, check=True)


def restore_in_parallel(original, copy):
    archive = scratch_directory() / "archive"
    subprocess.run(["pg_dump", "-Fc", "-f", archive, original], check=True)
    subprocess.run(["pg_restore", "--exit-on-error", "-j4", "-d", copy, archive], check=True)


@pytest.mark.parametrize("restore", [
    restore_script,
    restore_in_parallel,
    lambda original, copy: restore_script(original, copy, "--inserts"),
], ids=["plain", "parallel", "inserts"])
def test_records_survive(db, new_database, restore):
    populate(db)
    checkpoint = db.value("SELECT incql.seal()")
    before = contents(db)
    assert [table for table, rows in before[0].items() if not rows] == []

    copy = new_database(extension=False)
    restore(db.dbname, copy.dbname)
    assert contents(copy) == before
    assert copy.run("SELECT * FROM incql.audit(%s, include_unsealed => true)", checkpoint) == []

    highest = db.value("SELECT max(id) FROM incql.runs")
    assert copy.value("SELECT incql.start_run('reported')") > highest


def test_an_auditor_takes_the_evidence_away_as_the_manual_says(db, new_database):
    db.run("""CREATE TABLE src AS SELECT 1 AS id; CREATE TABLE tgt AS SELECT 2 AS id;
              SELECT incql.verify('t', 'src', 'tgt', '{id}', options => '{"keep_rows": 5}')""")
    checkpoint = db.value("SELECT incql.seal()")
    (recipe,) = [block for block in blocks("audit.md", "sh") if "pg_dump" in block]
    work = scratch_directory()
    subprocess.run(["sh", "-c", recipe], cwd=work, check=True,
                   env={**os.environ, "PGDATABASE": db.dbname,
                        "PGOPTIONS": "-c role=incql_auditor"})

    copy = new_database(extension=False)
    copy.output_of("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", work / "evidence.sql")
    assert contents(copy)[0] == contents(db)[0]
    assert copy.run("SELECT * FROM incql.audit(%s)", checkpoint) == []
