"""The tree and canonical JSON, against public vectors and against models."""

import base64
import decimal
import json
import math
import random
import struct

import psycopg2
import pytest

from proof_support import consistency_path, inclusion_path, sha256, tree_hash
from support import shared_file

INCLUDES = "SELECT incql.verify_inclusion(%s, %s, %s, %s::bytea[], %s)"
EXTENDS = "SELECT incql.verify_consistency(%s, %s, %s, %s, %s::bytea[])"


def vectors(name):
    return json.loads(shared_file(f"data/formats/merkle/{name}.json").read_text())


def raw(spelled):
    return base64.b64decode(spelled or "")


def bigint(number):
    """The vectors' sizes are unsigned."""
    return number - 2**64 if number >= 2**63 else number


def canonical_json(db, text):
    return bytes(db.value("SELECT incql.canonical_json(%s)", text))


def test_public_merkle_vectors(db):
    tree = vectors("tree")
    leaves = [bytes.fromhex(leaf) for leaf in tree["leaf_inputs_hex"]]
    for size, root in enumerate(tree["root_hex_by_tree_size"]):
        assert db.value("SELECT incql.merkle_root(%s::bytea[])", leaves[:size]).hex() == root

    inclusion = vectors("inclusion") + vectors("invalid/inclusion")
    consistency = vectors("consistency") + vectors("invalid/consistency")
    assert (len(inclusion), len(consistency)) == (98, 98)
    for case in inclusion:
        assert db.value(INCLUDES, raw(case["leafHash"]), bigint(case["leafIdx"]),
                        bigint(case["treeSize"]), [raw(node) for node in case["proof"] or []],
                        raw(case["root"])) is not case["wantErr"], case["case"]
    for case in consistency:
        assert db.value(EXTENDS, bigint(case["size1"]), raw(case["root1"]), bigint(case["size2"]),
                        raw(case["root2"]), [raw(node) for node in case["proof"] or []]
                        ) is not case["wantErr"], case["case"]


def test_every_proof_of_small_trees(db):
    for size in range(1, 19):
        leaves = [bytes([n]) for n in range(size)]
        root = tree_hash(leaves)
        assert bytes(db.value("SELECT incql.merkle_root(%s)", leaves)) == root
        for index in range(size):
            leaf, path = sha256(b"\0" + leaves[index]), inclusion_path(index, leaves)
            assert db.value(INCLUDES, leaf, index, size, path, root)
            assert not db.value(INCLUDES, leaf, index ^ 1, size, path, root)
            assert not db.value(INCLUDES, leaf, index, size, path + [root], root)
            old_root, path = tree_hash(leaves[:index + 1]), consistency_path(index + 1, leaves)
            assert db.value(EXTENDS, index + 1, old_root, size, root, path)
            assert not db.value(EXTENDS, index + 1, sha256(b"other"), size, root, path)
    assert db.value(INCLUDES, None, 0, 1, [], root) is False
    assert db.value(EXTENDS, 1, root, 2, root, [None]) is False
    assert db.value(INCLUDES, root, 0, 2**63 - 1, [root] * 1000, root) is False


def test_public_jcs_vectors(db):
    folder = shared_file("data/formats/jcs")
    inputs = sorted((folder / "input").iterdir())
    assert len(inputs) == 6
    for file in inputs:
        assert canonical_json(db, file.read_text()) == (folder / "output" / file.name).read_bytes()
    for line in (folder / "numbers.csv").read_text().split():
        bits, expected = line.split(",")
        (number,) = struct.unpack(">d", bytes.fromhex(bits.zfill(16)))
        assert canonical_json(db, repr(number)).decode() == expected


def test_numbers_have_the_shortest_digits(db):
    generator = random.Random(8785)
    numbers = [2.0**power for power in range(-1074, 1024)] + [
        struct.unpack(">d", generator.randbytes(8))[0] for _ in range(3000)]
    numbers = [number for number in numbers if math.isfinite(number)]
    spelled = canonical_json(db, json.dumps(numbers)).decode()[1:-1].split(",")
    assert [decimal.Decimal(text) for text in spelled] == [
        decimal.Decimal(repr(number)) for number in numbers]
    assert canonical_json(db, "[1e15, 1e-7, -0.0, 1e23, 1e20, 1e21, 4.50, -1e-6, 1e-999]") == (
        b"[1000000000000000,1e-7,0,1e+23,100000000000000000000,1e+21,4.5,-0.000001,0]")


def test_strings_and_what_is_refused(new_database):
    db = new_database("ENCODING 'LATIN1'")
    assert canonical_json(db, r'{"\ufb33": "\u0000\/", "\ud83d\ude02": [ ], "é": null}') == (
        '{"é":null,"\U0001f602":[],"\ufb33":"\\u0000/"}'.encode())
    for text in (r'{"a": 1, "\u0061": 1}', "1e400", r'"\ud83d"', r'"\ude02"', r'"\ud83d\u0041"'):
        with pytest.raises(psycopg2.errors.InvalidTextRepresentation, match="no canonical form"):
            canonical_json(db, text)
