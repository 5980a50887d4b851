"""Every way of computing SHA-256 that this machine has agrees with OpenSSL, which hashlib calls."""

import collections
import hashlib
import platform
import random

import psycopg2
import pytest

from comparing import verify
from encoding_model import digest, row
from support import Session, scratch_directory

# What each method needs of the processor, as Linux names it.
METHODS = {"auto": None, "avx512": "avx512f", "sha": "sha_ni", "avx2": "avx2",
           "openssl_blocks": None, "openssl": None}

# The server needs random numbers to accept a connection, so those are exempt.
FIPS_CONFIGURATION = """openssl_conf = init
[init]
alg_section = algorithms
random = random
[algorithms]
default_properties = fips=yes
[random]
properties = -fips
seed_properties = -fips
"""


def processor_has(flag):
    with open("/proc/cpuinfo") as file:
        return flag is None or (platform.machine() == "x86_64" and flag in file.read().split())


@pytest.fixture(scope="module")
def session():
    """One database serves every method, and nothing in it outlasts a test's transaction."""
    with Session() as admin:
        admin.run("CREATE DATABASE hash_methods TEMPLATE store_template")
        with Session(dbname="hash_methods") as db:
            db.run("LOAD 'pg_incql_evidence'")
            yield db
        admin.run("DROP DATABASE hash_methods WITH (FORCE)")


@pytest.fixture(params=[name for name, flag in METHODS.items() if processor_has(flag)])
def db(session, request):
    session.run(f"BEGIN; SET LOCAL incql.hash_method = {request.param}")
    yield session
    session.run("ROLLBACK")


@pytest.mark.parametrize("method", [name for name, flag in METHODS.items() if flag is not None])
def test_a_method_is_refused_where_the_processor_lacks_it(session, method):
    if not processor_has(METHODS[method]):
        with pytest.raises(psycopg2.errors.InvalidParameterValue, match="does not have it"):
            session.run(f"SET incql.hash_method = {method}")
        pytest.skip(f"this processor has no {METHODS[method]}, so its hashes were not tested")
    assert session.value("SELECT set_config('incql.hash_method', %s, true)", method) == method


def test_openssl_alone_hashes_in_fips_mode(new_cluster, monkeypatch):
    """Here OpenSSL wants a validated module and has none, so whatever obeys it cannot hash."""
    path = scratch_directory() / "openssl.cnf"
    path.write_text(FIPS_CONFIGURATION)
    path.chmod(0o644)
    with monkeypatch.context() as environment:
        environment.setenv("OPENSSL_CONF", str(path))
        cluster = new_cluster()
    with cluster.connect() as db:
        db.run("""CREATE FUNCTION step(internal, "any") RETURNS internal LANGUAGE c
                      AS 'pg_incql_evidence', 'incql_digest_step';
                  CREATE FUNCTION final(internal) RETURNS text LANGUAGE c
                      AS 'pg_incql_evidence', 'incql_digest_final';
                  CREATE AGGREGATE digest("any") (STYPE = internal, SFUNC = step, FINALFUNC = final)
               """)
        with pytest.raises(psycopg2.errors.InvalidParameterValue, match="In FIPS mode"):
            db.run("SET incql.hash_method = openssl_blocks")
        with pytest.raises(psycopg2.errors.InternalError, match="OpenSSL could not compute"):
            db.run("SELECT digest(n) FROM generate_series(1, 100) n")


def values_of_lengths(lengths, seed):
    """Byte strings whose rows have about these lengths. A field is never 1 or 130 bytes long."""
    generator = random.Random(seed)
    return [generator.randbytes(max(n - 2 if n < 130 else n - 3, 0)) for n in lengths]


def hashes(db, values):
    """Each row is a group, so a hash in the wrong lane shows. A hashed GROUP BY fills batches."""
    db.run("SET enable_sort = off")
    digests = db.column("""SELECT incql.digest_agg(value) FROM unnest(%s::bytea[]) WITH ORDINALITY
                           AS v (value, n) GROUP BY n ORDER BY n""", values)
    db.run("RESET enable_sort")
    return [text.removeprefix("1:") for text in digests]


def expected(values):
    return [hashlib.sha256(row([value])).hexdigest() for value in values]


def test_every_length_up_to_300(db):
    values = values_of_lengths([n for n in range(2, 301) for _ in range(3)], seed=1)
    assert {len(row([value])) for value in values} == set(range(2, 301)) - {130}
    assert hashes(db, values) == expected(values)
    of_nothing = hashlib.sha256().hexdigest()
    assert db.value("SELECT incql.digest_agg(NULL::pg_class)") == f"1:{of_nothing}"
    assert db.value("SELECT incql.digest_agg(%s, 0)", bytes(126)) == digest([[bytes(126), 0]])


def test_every_length_as_a_leaf(db):
    """A leaf is its prefix and any bytes, which gives the lengths that no row has."""
    leaves = [random.Random(n).randbytes(n) for n in range(300)]
    roots = db.column("SELECT incql.merkle_root(ARRAY[leaf]) FROM unnest(%s::bytea[]) leaf", leaves)
    assert [bytes(root) for root in roots] == [hashlib.sha256(b"\0" + x).digest() for x in leaves]


def test_long_rows(db):
    generator = random.Random(2)
    lengths = [generator.randrange(1000, 20_000) for _ in range(40)] + [131_000, 300_000, 5]
    values = values_of_lengths(lengths, seed=2)
    assert hashes(db, values) == expected(values)


@pytest.mark.parametrize("count", [1, 2, 3, 7, 9, 15, 17, 63, 64, 65, 500])
def test_mixed_lengths_in_one_batch(db, count):
    generator = random.Random(count)
    values = values_of_lengths([int(2 ** generator.uniform(1, 12)) for _ in range(count)], count)
    assert hashes(db, values) == expected(values)


def test_groups_that_end_or_are_dropped_with_rows_waiting(db):
    running = db.column("SELECT incql.digest_agg(n) OVER (ORDER BY n ROWS 70 PRECEDING)"
                        " FROM generate_series(1, 150) n")
    assert running == [digest([[n] for n in range(max(end - 70, 1), end + 1)])
                       for end in range(1, 151)]
    firsts = db.column("""SELECT d FROM generate_series(100, 103) size, LATERAL (
                              SELECT incql.digest_agg(n) AS d FROM generate_series(1, size) n
                              GROUP BY GROUPING SETS ((n / 1000), (n / 2000), ()) LIMIT 1) first""")
    assert firsts == [digest([[n] for n in range(1, size + 1)]) for size in range(100, 104)]


@pytest.mark.parametrize("key", [["id"], ["label"], None])
def test_the_batched_pass_agrees_with_the_one_that_fetches_rows(db, key):
    """More partitions and buckets than the first pass remembers, so that it must look again."""
    db.run("""CREATE TABLE src AS SELECT n AS id, nullif(n % 7, 0) * 4096 AS part,
                  n || repeat('x', n % 150) AS label FROM generate_series(1, 300) n;
              CREATE TABLE tgt AS SELECT * FROM src WHERE id % 100 <> 0""")
    verify(db, key, {"buckets": 4096}, ["part"])
    outcomes = collections.Counter(
        db.column("SELECT outcome::text FROM incql.project('t') WHERE is_leaf"))
    assert outcomes["failed"] == 3 and outcomes["passed"] > 280
