"""The two promises, held against what scripts/freeze recorded of each release."""

import json

import pytest

from support import PROJECT, comparable_answers

RELEASES = sorted(path.parent for path in PROJECT.glob("test/released/*/dump.sql"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def run_script(db, path):
    return db.output_of("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-f", path).splitlines()


def broken_promises(db, release):
    """A promised list may have grown at its end."""
    kept, promised = (dict(line.split(":", 1) for line in text.splitlines())
                      for text in (db.output_of(PROJECT / "scripts/surface.py", "promises"),
                                   (release / "surface.txt").read_text()))
    return [head for head, items in promised.items()
            if head not in kept or items and not (kept[head] + ",").startswith(items + ",")]


def restored(new_database, release):
    db = new_database(extension=False)
    run_script(db, release / "dump.sql")
    return db, dict(db.run("TABLE handed_out"))


def test_a_release_is_recorded():
    assert "0.1.0" in [release.name for release in RELEASES]


@each_release
def test_nothing_has_left_the_public_surface(db, release):
    assert broken_promises(db, release) == []


@each_release
def test_it_still_speaks_its_protocol_to_other_servers(db, release):
    assert (run_script(db, PROJECT / "test/released/protocol.sql")
            == (release / "protocol.txt").read_text().splitlines())


def test_a_loss_would_be_noticed(db):
    db.run("""ALTER FUNCTION incql.wait RENAME TO await;
              ALTER VIEW incql.daily_history RENAME day TO date;
              REVOKE SELECT ON incql.history FROM incql_reader;
              ALTER TABLE incql.run_endings ADD remark text""")
    assert sorted(broken_promises(db, RELEASES[0])) == [
        "function incql.wait needs 1 of", "grant of incql.history to incql_reader",
        "grant of incql.wait to incql_reader", "result of incql.wait is boolean",
        "view incql.daily_history"]


@each_release
def test_its_dump_projects_identically_and_audits_clean(new_database, release):
    db, handed_out = restored(new_database, release)
    then = [json.loads(line) for line in (release / "answers.jsonl").read_text().splitlines()]
    for _ in ("reduced as it is read", "stored"):
        now = map(json.loads, run_script(db, PROJECT / "test/released/answers.sql"))
        assert comparable_answers(now, then) == comparable_answers(then)
        db.run("SELECT incql.refresh()")
    audit = "SELECT * FROM incql.audit(%s, %s, include_unsealed => true)"
    assert db.run(audit, handed_out["checkpoint"], handed_out["public key"]) == []


@each_release
def test_work_goes_on_after_its_dump(new_database, release):
    db, handed_out = restored(new_database, release)
    assert db.value("SELECT incql.digest_agg(t) FROM many_types t") == handed_out["digest"]
    assert db.row("SELECT assurance_summary, revision FROM incql.verify('typed')") == (
        "verified:2/3, waived:1/3", 1)
    assert db.value("""SELECT assurance_summary
                       FROM incql.check_constraint('many_types', 'non_null', '{gap}')
                    """) == "waived:1/1"
    assert db.value("SELECT status FROM incql.capture_lineage('public')") == "unchanged"

    db.run("SELECT incql.seal()")
    assert db.run("SELECT * FROM incql.audit(%s)", handed_out["checkpoint"]) == []


@each_release
def test_what_it_handed_out_opens_in_another_store(new_database, release):
    original, handed_out = restored(new_database, release)
    db, _ = restored(new_database, release)
    db.run("DROP EXTENSION pg_incql_evidence; CREATE EXTENSION pg_incql_evidence")
    db.run("SELECT incql.trust_key(%s, 'the old store')", handed_out["public key"])

    assert db.row("""SELECT outcome::text, assurance::text, authority_trusted
                     FROM incql.verify_proof('whole', 'many_types', %s)""",
                  handed_out["proof"]) == ("passed", "proven", True)
    assert db.value("SELECT status FROM incql.import_attestation(%s, 'whole')",
                    handed_out["attestation"]) == "trusted"
    state = "SELECT scope, outcome, assurance_summary FROM"
    assert (db.run(f"{state} incql.replay_bundle(%s)", handed_out["bundle"])
            == original.run(f"{state} incql.project('compared')"))
    assert db.value("SELECT status FROM incql.import_artifact(%s)",
                    handed_out["bundle"]) == "imported"
