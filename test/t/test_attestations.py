"""DSSE envelopes, with the openssl command as the other party."""

import base64
import json

import psycopg2
import pytest

from proof_support import Key

IN_TOTO = "application/vnd.in-toto+json"


def statement(result="PASSED", **members):
    return {"_type": "https://in-toto.io/Statement/v1", "note": "???>>>",
            "subject": [{"name": "orders", "digest": {"sha256": "ab" * 32}}],
            "predicateType": "https://in-toto.io/attestation/test-result/v0.1",
            "predicate": {"result": result}, **members}


def envelope(key, content, spell=base64.b64encode, **signature):
    payload = content if isinstance(content, bytes) else json.dumps(content).encode()
    signatures = [{"sig": spell(key.sign(IN_TOTO, payload)).decode(), **signature}]
    return {"payloadType": IN_TOTO, "payload": spell(payload).decode(), "signatures": signatures}


def receive(db, document):
    return db.row("SELECT * FROM incql.import_attestation(%s, 'a')", json.dumps(document))


def state(db):
    return db.row("SELECT outcome, assurance FROM incql.current_state WHERE scope = 'a'")


def test_verified_arrives_as_attested(new_database):
    sender, receiver = new_database(), new_database()
    sender.run("SELECT incql.declare_assertion('a')")
    sender.run("SELECT incql.observe(incql.start_run('a', 's', 't'), 'a', 'complete', 'passed',"
               " 'verified')")
    with pytest.raises(psycopg2.Error, match="no key to sign with"):
        sender.run("SELECT incql.attest('a')")
    key = Key().install(sender)
    sent = json.loads(sender.value("SELECT incql.attest('a')"))
    payload = base64.b64decode(sent["payload"])
    assert key.verifies(sent["payloadType"], payload, sent["signatures"][0]["sig"])
    assert json.loads(payload)["predicate"]["assurance_summary"] == "verified:1/1"

    assert receive(receiver, sent).status == "untrusted" and state(receiver) == (None, None)
    receiver.run("SELECT incql.trust_key(%s, 'sender')", key.public)
    assert receive(receiver, sent).status == "trusted" and state(receiver) == ("passed", "attested")
    assert not receiver.value("SELECT incql.passes('a')")


def test_only_a_trusted_signature_is_evidence(db):
    key, stranger = Key(), Key()
    key_id = db.value("SELECT incql.trust_key(%s, 'ci')", key.public)
    passed = envelope(key, statement(), keyid=key_id)
    for document, status in (
            (envelope(stranger, statement()), "untrusted"),
            (envelope(stranger, statement(), keyid=key_id), "invalid"),
            ({**passed, "payload": envelope(key, statement("FAILED"))["payload"]}, "invalid"),
            ({**passed, "payloadType": "application/vnd.in-toto.other+json"}, "invalid"),
            ({**passed, "signatures": [7, {"sig": "!"}, {"sig": ""}]}, "untrusted"),
            ({**passed, "signatures": []}, "unsigned")):
        row = receive(db, document)
        assert (row.status, row.key_id, row.observation_id) == (status, None, None)
    assert db.value("SELECT count(*) FROM incql.observations") == 0

    assert receive(db, passed).key_id == key_id and state(db) == ("passed", "attested")
    url_safe = envelope(key, statement("FAILED"), keyid="any",
                        spell=lambda data: base64.urlsafe_b64encode(data).rstrip(b"="))
    assert set("-_") & set(url_safe["payload"])
    assert receive(db, url_safe).status == "trusted" and state(db) == ("failed", "attested")
    receive(db, passed)
    assert state(db) == ("failed", "attested")

    receive(db, envelope(key, statement(predicateType="urn:other")))
    assert state(db) == ("failed", "attested"), "what gives no verdict lifts no failure"
    db.run("SELECT incql.retire_key(%s, 'rotated')", key_id)
    row = receive(db, envelope(key, statement("WARNED")))
    assert (row.status, row.observation_id) == ("retired", None)


def test_malformed_envelopes(db):
    key = Key()
    good = envelope(key, statement())
    contents = [statement(subject=subject) for subject in (
        [], None, [{"name": "x"}], [{"digest": {}}], [{"digest": "x"}], {"digest": {"a": "b"}},
        [7])]
    contents += [statement(_type="other"), statement(predicateType=7), [], b"\xff", b"{",
                 json.dumps(statement())[:-1].encode() + b', "predicate": {}}']
    for document in [envelope(key, content) for content in contents] + [
            [], {}, {**good, "payload": "*"}, {**good, "payloadType": "text/plain"},
            {**good, "signatures": {}}]:
        with pytest.raises(psycopg2.Error) as raised:
            receive(db, document)
        assert raised.value.pgcode == "IQ073", document
    with pytest.raises(psycopg2.errors.ProgramLimitExceeded):
        receive(db, {**good, "signatures": good["signatures"] * 17})
    assert db.value("SELECT count(*) FROM incql.attestations") == 0
