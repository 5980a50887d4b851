"""A library that is newer than the database's SQL objects refuses, and leaves every way out."""

import pathlib
import subprocess

import psycopg2
import pytest

from support import Session, wait_until

CALLS = ["SELECT incql.verify('again', 't', 't', '{id}')",
         "SELECT incql.declare_assertion('new')",
         "SELECT * FROM incql.current_state",
         "SELECT incql.gate('t')",
         "SELECT incql.seal()",
         "SELECT * FROM incql.audit()"]


@pytest.fixture(scope="module")
def version():
    """The current version. Meanwhile the server also offers "earlier", which updates to it."""
    with Session() as admin:
        current = admin.value("SELECT default_version FROM pg_available_extensions"
                              " WHERE name = 'pg_incql_evidence'")
        shared = admin.value("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'")
    folder = pathlib.Path(shared) / "extension"
    install = folder / "pg_incql_evidence--earlier.sql"
    update = folder / f"pg_incql_evidence--earlier--{current}.sql"
    install.write_text((folder / f"pg_incql_evidence--{current}.sql").read_text()
                       + "CREATE TABLE public.t AS SELECT 1 AS id;"
                         "ALTER EXTENSION pg_incql_evidence DROP TABLE public.t;"
                         "SELECT incql.verify('t', 'public.t', 'public.t', '{id}');")
    update.write_text("SELECT incql.declare_assertion('by_the_update');")
    for script in install, update:
        script.chmod(0o644)
    yield current
    for script in install, update:
        script.unlink()


@pytest.fixture
def outdated(new_database, version):
    db = new_database(extension=False)
    db.run("CREATE EXTENSION pg_incql_evidence VERSION earlier")
    return db


def test_calls_are_refused_until_the_update(outdated, version):
    for call in CALLS:
        with pytest.raises(psycopg2.Error) as refusal:
            outdated.run(call)
        assert refusal.value.pgcode == "IQ040", call
        assert refusal.value.diag.message_detail == (
            f"The loaded library is version {version}, and this database has version earlier.")

    outdated.run("ALTER EXTENSION pg_incql_evidence UPDATE")
    for call in CALLS:
        outdated.run(call)


def test_a_session_notices_an_update_that_is_rolled_back(outdated):
    outdated.run("BEGIN; ALTER EXTENSION pg_incql_evidence UPDATE")
    outdated.run(CALLS[0])
    outdated.run("ROLLBACK")
    with pytest.raises(psycopg2.Error) as refusal:
        outdated.run(CALLS[0])
    assert refusal.value.pgcode == "IQ040"


def test_the_records_can_be_dumped_and_the_extension_dropped(outdated, new_database):
    observations = "SELECT o::text FROM incql.observations o ORDER BY id"
    before = outdated.column(observations)
    dump = subprocess.run(["pg_dump", outdated.dbname], check=True, capture_output=True).stdout
    outdated.run("DROP EXTENSION pg_incql_evidence")

    copy = new_database(extension=False)
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null", copy.dbname],
                   input=dump, check=True)
    assert before and copy.column(observations) == before


def test_the_worker_waits_for_the_update(new_cluster, version):
    cluster = new_cluster("shared_preload_libraries = 'pg_incql_evidence'")
    with cluster.connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence VERSION earlier")
        wait_until(lambda: "differ in version" in cluster.log_text(), "the worker's complaint")
        sealed = "SELECT count(*) FROM incql_internal.ledger"
        assert db.value(sealed) == 0
        db.run("ALTER EXTENSION pg_incql_evidence UPDATE")
        wait_until(lambda: db.value(sealed), "the worker to seal")
