"""What must hold from one version of PostgreSQL to another."""

import os
import subprocess

import pytest

from source_servers import link, new_source, source_server
from support import server_user
from test_dump_and_restore import contents, populate

BINDIRS = dict(line.split("=", 1) for line in os.environ["INCQL_VERSIONS"].splitlines())

VALUES = [
    "n", "n::smallint", "n * 3000000000", "n / 7.0", "(n / 7.0)::real", "(n / 7.0)::float8",
    "'NaN'::numeric", "'-Infinity'::float8", "n % 2 = 0", "nullif(n, 3)", "'Straße İ 😀 ' || n",
    "n::text::char(6)", "int4send(n)", "md5(n::text)::uuid", "date '1999-12-20' + n",
    "'infinity'::date", "time '00:00' + n * interval '1.5 s'", "timetz '10:00+02'",
    "timestamp '1999-12-31' + n * interval '1 h'", "to_timestamp(n * 1e7)",
    "n * interval '1 month 2 days 3.5 s'", "jsonb_build_object('b', n, 'a', ARRAY[1.50, 2])",
    "json_build_object('b', n, 'a', 1)", "ARRAY[[n, NULL], [2, 3]]", "ROW(n, 'x')::pair",
    "'calm'::mood", "int4range(0, n)", "int4multirange(int4range(0, n))", "inet '10.0.0.0' + n",
    "n::bit(12)", "n::money",
]


def require(*majors):
    if absent := [major for major in majors if major not in BINDIRS]:
        pytest.skip(f"PostgreSQL {' and '.join(absent)} is absent; make test-all can get it")


def digests(db):
    columns = ", ".join(f"{value} AS c{i}" for i, value in enumerate(VALUES))
    db.run(f"""CREATE EXTENSION pg_incql_evidence;
               CREATE TYPE pair AS (a integer, b text);
               CREATE TYPE mood AS ENUM ('calm');
               CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 200) n""")
    found = {value: db.value(f"SELECT incql.digest_agg(c{i}) FROM t")
             for i, value in enumerate(VALUES)}
    assert all(digest.startswith("200:") for digest in found.values())
    found["rows"] = db.value("SELECT incql.digest_agg(t) FROM t")
    db.run("SELECT incql.commit_relation('t', '{c0}')")
    found["commitment"] = db.value("SELECT root::text FROM incql.commitments")
    return found


def test_digests_are_identical(new_cluster):
    if len(BINDIRS) < 2:
        pytest.skip("only one version is installed; make test-all can get the others")
    first, *others = (digests(new_cluster(bindir=bindir).connect()) for bindir in BINDIRS.values())
    for other in others:
        assert other == first


def test_a_column_that_the_wrapper_takes_for_a_function_does_not_pass(new_cluster):
    require("15", "18")
    with source_server(bindir=BINDIRS["18"]) as server, new_source(server) as source, \
            new_cluster(bindir=BINDIRS["15"]).connect() as db:
        source.run("""CREATE TABLE t AS SELECT 'a' AS "system_user" """)
        link(db, "source", source)
        db.run("""CREATE EXTENSION pg_incql_evidence;
                  IMPORT FOREIGN SCHEMA public FROM SERVER source INTO public;
                  CREATE TABLE copy AS TABLE t""")
        assert db.column("TABLE copy") != ["a"]
        root = db.row("""SELECT * FROM incql.verify('t', 't', 'copy',
                                                    options => '{"source_filter": "true"}')""")
        assert root.outcome == "unsupported" and "column_misread" in str(root.diagnostics)


def drop_unknown_column_versions(db, new):
    """15.20 gives every column the option pg_attver, which an earlier release of 18 refuses."""
    marked = "attoptions::text LIKE '{pg_attver=%'"
    with new.connect() as successor:
        if not successor.run(f"SELECT 1 FROM pg_attribute WHERE {marked}"):
            db.run(f"UPDATE pg_attribute SET attoptions = NULL WHERE {marked}")


def test_pg_upgrade_loses_nothing(new_cluster, monkeypatch):
    require("15", "18")
    preload = "shared_preload_libraries = 'pg_incql_evidence'"
    old = new_cluster(preload, bindir=BINDIRS["15"])
    new = new_cluster(preload, bindir=BINDIRS["18"])
    monkeypatch.setenv("PGHOST", str(old.directory))
    monkeypatch.setenv("PGUSER", "postgres")
    with old.connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence")
        populate(db)
        checkpoint = db.value("SELECT incql.seal()")
        before = contents(db)
        drop_unknown_column_versions(db, new)
    old.stop()
    new.stop()
    new.program("pg_checksums", "--disable", "--no-sync", "-D", new.data)  # as 15's initdb has it
    done = subprocess.run(
        [new.bindir / "pg_upgrade", "--no-sync", "-U", "postgres", "-b", old.bindir,
         "-d", old.data, "-D", new.data],
        capture_output=True, text=True, **{**server_user(), "cwd": new.directory})
    errors = [line for log in new.data.glob("pg_upgrade_output.d/*/log/*.log")
              for line in log.read_text().splitlines() if "ERROR" in line]
    assert done.returncode == 0, "\n".join([done.stdout, done.stderr, *errors])

    new.start()
    with new.connect() as db:
        assert db.connection.server_version // 10000 == 18
        assert contents(db) == before
        assert db.run("SELECT * FROM incql.audit(%s)", checkpoint) == []

        assert db.value("""SELECT outcome::text
                           FROM incql.verify('later', 'engine_source', 'engine_source', '{id}')
                        """) == "passed"
        assert db.value("SELECT incql.seal()::jsonb -> 'size' > %s::jsonb -> 'size'", checkpoint)
        assert db.run("SELECT * FROM incql.audit(%s, include_unsealed => true)", checkpoint) == []
