"""An outside checker for the ledger and proofs, written from the RFCs and the manual alone."""

import base64
import hashlib
import json
import os
import shutil
import subprocess

from support import scratch_directory


def sha256(data):
    return hashlib.sha256(data).digest()


def split_of(size):
    return 1 << (size - 1).bit_length() - 1


def tree_hash(leaves):
    if len(leaves) <= 1:
        return sha256(b"\0" + leaves[0]) if leaves else sha256(b"")
    split = split_of(len(leaves))
    return sha256(b"\1" + tree_hash(leaves[:split]) + tree_hash(leaves[split:]))


def inclusion_path(index, leaves):
    if len(leaves) == 1:
        return []
    split = split_of(len(leaves))
    if index < split:
        return inclusion_path(index, leaves[:split]) + [tree_hash(leaves[split:])]
    return inclusion_path(index - split, leaves[split:]) + [tree_hash(leaves[:split])]


def consistency_path(old_size, leaves, is_whole=True):
    if old_size == len(leaves):
        return [] if is_whole else [tree_hash(leaves)]
    split = split_of(len(leaves))
    if old_size <= split:
        return consistency_path(old_size, leaves[:split], is_whole) + [tree_hash(leaves[split:])]
    return consistency_path(old_size - split, leaves[split:], False) + [tree_hash(leaves[:split])]


def canonical(document):
    """RFC 8785, for documents with small integers and keys below U+10000."""
    return json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def signed_bytes(payload_type, payload):
    return b"DSSEv1 %d %s %d %s" % (len(payload_type), payload_type.encode(), len(payload), payload)


def openssl(*arguments, check=True):
    return subprocess.run(["openssl", *arguments], capture_output=True, check=check)


class Key:
    """A key that the server can read, used here only through the openssl command."""

    def __init__(self, algorithm="ed25519", *options):
        self.directory = scratch_directory()
        self.file = self.directory / "key.pem"
        openssl("genpkey", "-algorithm", algorithm, "-out", self.file, *options)
        self.file.chmod(0o600)
        if os.geteuid() == 0:
            shutil.chown(self.file, "nobody")

    @property
    def public(self):
        return openssl("pkey", "-in", self.file, "-pubout").stdout.decode()

    def install(self, db):
        db.run("SET incql.signing_key_file = %s", str(self.file))
        return self

    def write(self, name, content):
        (self.directory / name).write_bytes(content)
        return self.directory / name

    def sign(self, payload_type, payload):
        message = self.write("message", signed_bytes(payload_type, payload))
        return openssl("pkeyutl", "-sign", "-rawin", "-inkey", self.file, "-in", message).stdout

    def verifies(self, payload_type, payload, signature):
        return openssl("pkeyutl", "-verify", "-rawin", "-pubin",
                       "-inkey", self.write("public.pem", self.public.encode()),
                       "-in", self.write("message", signed_bytes(payload_type, payload)),
                       "-sigfile", self.write("signature", base64.b64decode(signature)),
                       check=False).returncode == 0

    def has_signed(self, document):
        content = {name: value for name, value in document.items() if name != "signature"}
        return self.verifies(document["type"], canonical(content), document["signature"]["sig"])


def findings(db, checkpoint=None):
    return sorted(tuple(row) for row in db.run(
        "SELECT kind, coalesce(records, '') AS records, coalesce(id, 0) AS id"
        " FROM incql.audit(%s)", checkpoint))


def observe_many(db, count, assertion="a"):
    db.run("SELECT incql.declare_assertion(%s)", assertion)
    run = db.value("SELECT incql.start_run(%s)", assertion)
    db.run("SELECT count(incql.observe(%s, %s || '/n=' || n, 'complete', 'passed', 'attested'))"
           " FROM generate_series(1, %s) n", run, assertion, count)
    return run
