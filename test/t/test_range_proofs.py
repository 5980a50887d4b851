"""One database commits and proves. Another checks rows with no access to the first."""

import csv
import json
import random

import psycopg2
import psycopg2.extras
import pytest

from proof_support import Key, canonical, sha256, tree_hash
from support import shared_file

OWN_ROWS = [[f"field {n % 7}", f"1990-01-{n % 28 + 1:02}", str(n * n)] for n in range(300)]


def verify(db, proof, target="result", **options):
    named = "".join(f", {name} => %s" for name in options)
    return db.row("SELECT status, outcome, assurance, diagnostics, statement, observation_id,"
                  " authority, authority_status, authority_trusted"
                  f" FROM incql.verify_proof('a', %s, %s{named})", target, proof, *options.values())


def verdict(row):
    return row.status, row.outcome, row.assurance, row.diagnostics[0]["code"]


PROVEN = ("proven", "passed", "proven", "proof_verified")
DIFFERENT = ("failed", "failed", "verified", "proof_rows_differ")
INVALID = ("failed", "failed", "unknown", "proof_invalid")


def load(db, table, rows):
    columns = ", ".join(f"c{n} text" for n in range(len(rows[0]) - 1))
    db.run(f"CREATE TABLE {table} (n bigint, {columns})")
    psycopg2.extras.execute_values(db.connection.cursor(), f"INSERT INTO {table} VALUES %s", rows,
                                   page_size=5000)


def bird_strikes():
    with open(shared_file("data/birdstrikes.csv"), newline="") as file:
        return list(csv.reader(file))[1:]


@pytest.mark.parametrize("read_rows", [bird_strikes, lambda: OWN_ROWS], ids=["birdstrikes", "own"])
def test_two_databases(new_database, read_rows):
    rows = [(n, *row) for n, row in enumerate(read_rows(), 1)]
    owner, checker = new_database(), new_database()
    key = Key().install(owner)
    load(owner, "source", rows)
    commitment = owner.value("SELECT incql.commit_relation('source', '{n}')")
    proof = owner.value("SELECT incql.prove_range(%s, '{95}', '{205}')", commitment)
    assert key.has_signed(json.loads(commitment)) and len(proof) < 5000

    load(checker, "around", rows[90:210])
    checker.run("CREATE TABLE result AS SELECT * FROM around WHERE n BETWEEN 95 AND 205")
    changes = [f"DELETE FROM result WHERE n = {n}" for n in (95, 150, 205)]
    changes += [f"UPDATE result SET c1 = c1 || ' ' WHERE n = {n}" for n in (95, 150, 205)]
    changes += [f"INSERT INTO result SELECT * FROM around WHERE n = {n}"
                for n in (94, 95, 205, 206)]
    changes += ["UPDATE result SET c0 = NULL WHERE n = 100", "INSERT INTO result VALUES (NULL)",
                "TRUNCATE result"]
    for change in changes:
        checker.run(f"BEGIN; {change}")
        assert verdict(verify(checker, proof)) == DIFFERENT, change
        assert "proven" not in checker.column("SELECT assurance FROM incql.observations")
        checker.run("ROLLBACK")

    untrusted = verify(checker, proof, commitment=commitment)
    assert verdict(untrusted) == PROVEN and untrusted.authority_status == "untrusted"
    assert "commitment_authority_untrusted" in [item["code"] for item in untrusted.diagnostics]

    assert checker.value("SELECT incql.passes('a')"), "a verifier named the commitment"
    assert verdict(verify(checker, proof)) == PROVEN
    assert not checker.value("SELECT incql.passes('a')"), "only the prover did"

    checker.run("SELECT incql.trust_key(%s, 'the owner')", key.public)
    result = verify(checker, proof)
    assert verdict(result) == PROVEN and (result.authority, result.authority_trusted) == (
        "the owner", True)
    assert checker.value("SELECT incql.passes('a', '{proven}')")

    observation = checker.row("SELECT * FROM incql.observations WHERE id = %s",
                              result.observation_id)
    statement = checker.value("SELECT to_jsonb(s) - '{id,recorded_at,recorded_by,name}'::text[]"
                              " FROM incql.verifier_statements s")
    assert observation.origin == "engine"
    assert observation.source_commitment == "sha256:" + sha256(commitment.encode()).hex()
    assert observation.target_commitment == observation.details["result_commitment"]
    assert observation.details.items() >= {
        "verifier": "incql-merkle-range-1", "commitment_authority": "the owner",
        "proof_system": "sorted Merkle tree (RFC 9162, SHA-256)", "target_rows": 111,
        "commitment_basis": "external_artifact", "excluded_scope": {"rows": "outside_range"},
        "statement": "sha256:" + sha256(canonical(statement)).hex()}.items()

    checker.run("SELECT incql.retire_key(%s, 'lost')", key.public)
    assert checker.run("SELECT DISTINCT authority_status, authority_trusted"
                       " FROM incql.proof_results") == [("retired", False)]
    assert checker.column("SELECT authority_status FROM incql.proof_checks ORDER BY id") == [
        "untrusted", "untrusted", "trusted"]
    assert verdict(verify(checker, proof, commitment=commitment)) == PROVEN
    assert not checker.value("SELECT incql.passes('a')"), "no one vouches for a retired key"

    forged = json.loads(proof)
    forged["commitment"]["committed_by"] = "another"
    assert verdict(verify(checker, json.dumps(forged)))[::3] == (
        "failed", "commitment_signature_invalid")


def test_every_range_of_small_trees(db):
    db.run("CREATE TABLE source (k int); CREATE TABLE result (k int)")
    for keys in ([], [2], [2, 2], [1, 3, 3, 5, 7], [0, 1, 2, 3, 4, 5, 6, 7], [1, 1, 1, 3, 5] * 3):
        db.run("TRUNCATE source; INSERT INTO source SELECT unnest(%s::int[])", keys)
        commitment = db.value("SELECT incql.commit_relation('source', '{k}')")
        for low, high in [(low, high) for low in range(8) for high in range(low, 8, 2)]:
            proof = db.value("SELECT incql.prove_range(%s, %s, %s)", commitment, [str(low)],
                             [str(high)])
            db.run("DELETE FROM result; INSERT INTO result SELECT * FROM source"
                   " WHERE k BETWEEN %s AND %s", low, high)
            asked = {"from_key": [str(low)], "to_key": [str(high)]}
            assert verdict(verify(db, proof, **asked)) == PROVEN, (keys, low, high)
            db.run("INSERT INTO result VALUES (%s)", high)
            assert verdict(verify(db, proof)) == DIFFERENT, (keys, low, high)


def test_a_prover_cannot_hide_or_add_rows(db):
    db.run("CREATE TABLE source AS SELECT k FROM generate_series(1, 100) k")
    commitment = db.value("SELECT incql.commit_relation('source', '{k}')")

    def proof_of(low, high):
        return json.loads(db.value("SELECT incql.prove_range(%s, %s, %s)", commitment, [str(low)],
                                   [str(high)]))

    honest = proof_of(20, 60)
    for low, high in ((21, 60), (20, 59), (19, 60), (20, 61), (1, 60), (20, 100), (200, 300)):
        db.run("CREATE OR REPLACE VIEW result AS SELECT * FROM source WHERE k BETWEEN %s AND %s",
               low, high)
        assert verdict(verify(db, json.dumps(
            {**honest, "evidence": proof_of(low, high)["evidence"]}))) == INVALID, (low, high)

    db.run("CREATE OR REPLACE VIEW result AS SELECT * FROM source WHERE k BETWEEN 20 AND 60")
    evidence = honest["evidence"]
    broken = [None, [], {}, "x"]
    for name in ("start", "count"):
        broken += [{**evidence, name: value} for value in (
            evidence[name] + 1, evidence[name] - 1, -1, 0, 1.5, 1e15, 1e300, "19", None)]
    for name in ("edges", "subtrees"):
        items = evidence[name]
        broken += [{**evidence, name: value} for value in (items[1:], items + items[:1], None)]
        broken += [{**evidence, name: items[:at] + [wrong] + items[at + 1:]}
                   for at in range(len(items)) for wrong in (items[at][:-2], "00" * 32, "", 7)]
    for wrong in broken:
        assert verdict(verify(db, json.dumps({**honest, "evidence": wrong}))) == INVALID, wrong

    # What the prover says of its own scope is not believed.
    statement = {**honest["statement"], "excluded_scope": {}, "claim": "everything"}
    assert (verify(db, json.dumps({**honest, "statement": statement})).statement
            == verify(db, json.dumps(honest)).statement)


KEYS = {
    "numeric": ["-Infinity", "-1e30", "-10", "-9.5", "-9", "-0.05", "0", "0.001", "0.01", "1",
                "1.5", "9", "10", "9223372036854775807", "9223372036854775808", "Infinity",
                "NaN"],
    'text COLLATE "und-x-icu"': ["", " ", "A", "B", "a", "a b", "ab", "é", "ÿ", "€"],
    "bytea": ["\\x", "\\x00", "\\x0000", "\\x0001", "\\x00ff", "\\x01", "\\xff"],
    "date": ["-infinity", "0044-03-15 BC", "1999-12-31", "2000-01-02", "infinity"],
    "timestamp": ["-infinity", "0044-03-15 12:00 BC", "2026-01-02 03:04:05.678", "infinity"],
    "timestamptz": ["0044-03-15 12:00+00 BC", "2026-01-02 03:04+05", "2026-01-02 03:04+00"],
    "time": ["00:00", "12:00:00.000001", "24:00"],
    "boolean": ["false", "true"],
    "uuid": ["00" * 16, "00" * 15 + "01", "ff" * 16],
}


def test_keys_sort_by_value_under_any_settings(new_database):
    owner, checker = new_database("ENCODING 'WIN1252'"), new_database()
    owner.run("SET timezone = 'Asia/Tokyo'; SET datestyle = 'SQL, DMY'; SET bytea_output = escape")
    checker.run("SET timezone = 'America/Lima'; SET datestyle = 'German'")
    generator = random.Random(9162)
    has_icu = owner.run("SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'")
    for type_name, values in KEYS.items():
        type_name = type_name if has_icu else type_name.replace("und-x-icu", "default")
        values = [None] + values
        for db, table, columns in ((owner, "source", f"k {type_name}, n int"),
                                   (checker, "result", f"n numeric, k {type_name}")):
            db.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
            for value in generator.sample(values, len(values)):
                db.run(f"INSERT INTO {table} (k, n) VALUES (%s, 1), (%s, 2)", value, value)
        commitment = owner.value("SELECT incql.commit_relation('source', '{k,n}')")
        for position, value in enumerate(values):
            proof = owner.value("SELECT incql.prove_range(%s, %s::text[], %s::text[])", commitment,
                                [value, "2"], [value])
            evidence = json.loads(proof)["evidence"]
            assert (evidence["start"], evidence["count"]) == (2 * position + 1, 1), value
            assert verdict(verify(checker, proof, only_range=True)) == PROVEN, value


def test_leaves_are_as_documented(db):
    db.run("CREATE TABLE source AS VALUES (-12, 'b'), (7, 'a'), (NULL, NULL)")
    commitment = json.loads(db.value("SELECT incql.commit_relation('source', '{column1}')"))
    assert commitment["root"] == tree_hash([
        b"\0" + sha256(b"N\0N\0"),
        b"\3" + bytes(255 - byte for byte in b"\0\0\0\2" b"12\0") + sha256(b"i\1\xf4s\1b"),
        b"\5\0\0\0\1" b"7\0" + sha256(b"i\1\7s\1a")]).hex()


def test_a_table_that_an_old_snapshot_sees_as_empty(db):
    db.run("CREATE TABLE source (k int); CREATE TABLE result (k int)")
    proof = db.value("SELECT incql.prove_range(incql.commit_relation('source', '{k}'))")
    db.run("INSERT INTO result VALUES (1)")
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM source")
    with db.another() as other:
        other.run("TRUNCATE result; INSERT INTO result VALUES (2)")
    with pytest.raises(psycopg2.errors.SerializationFailure):
        verify(db, proof)
