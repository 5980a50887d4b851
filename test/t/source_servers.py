"""A second server, as a managed one is: no extension, and a role that logs in with a password and
can only SELECT."""

import contextlib
import itertools
import json

from support import Cluster

PASSWORD = "open sesame 4711"
numbers = itertools.count()


@contextlib.contextmanager
def source_server(*settings, bindir=None):
    cluster = Cluster(*settings, bindir=bindir)
    (cluster.data / "pg_hba.conf").write_text(
        "local all checker md5\nlocal all all trust\nlocal replication all trust\n")
    try:
        cluster.start()
        with cluster.connect() as admin:
            admin.run("""CREATE ROLE checker LOGIN PASSWORD %s;
                         ALTER ROLE checker SET default_transaction_read_only = on;
                         ALTER ROLE checker SET DateStyle = 'German';
                         ALTER ROLE checker SET TimeZone = 'Asia/Kathmandu';
                         ALTER ROLE checker SET extra_float_digits = -5""", PASSWORD)
        yield cluster
    finally:
        cluster.destroy()


def new_source(cluster, options=""):
    """A superuser's session in a new database, of which the role checker can read all."""
    name = f"source_{next(numbers)}"
    with cluster.connect() as admin:
        admin.run(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
    session = cluster.connect(name)
    session.run("""ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO checker;
                   ALTER DEFAULT PRIVILEGES GRANT SELECT ON SEQUENCES TO checker;
                   ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO checker""")
    return session


def link(db, name, session, user="checker"):
    """A foreign server for the database that the session is in."""
    db.run(f"""CREATE EXTENSION IF NOT EXISTS postgres_fdw;
               CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw
                   OPTIONS (host %s, port %s, dbname %s);
               CREATE USER MAPPING FOR CURRENT_USER SERVER {name} OPTIONS (user %s, password %s)""",
           session.connection.info.host, str(session.connection.info.port), session.dbname, user,
           PASSWORD)


def verify_database(db, options=None, source="old", target=None, name="d"):
    """Of the rows alone, unless the options say otherwise."""
    return db.row("SELECT * FROM incql.verify_database(%s, %s, %s, %s)", name, source, target,
                  json.dumps({"objects": False, **(options or {})}))


def outcomes(db, name="d"):
    """Of each table, by what follows the set's name."""
    return dict(db.run("""SELECT substr(scope, 2 * length(%s) + 3), outcome::text
                          FROM incql.project(%s) WHERE scope ~ %s""",
                       name, name, f"^{name}/{name}[.][^/]*$"))


def last_verdicts(db, name):
    """The observations of each table in the set's last run."""
    return db.run("""
        SELECT regexp_replace(o.scope, '^[^./]*[.]([^./]*[.])?', '') AS scope, o.outcome::text,
               o.assurance::text, o.covered, o.total, o.fingerprint, o.details, o.diagnostics
        FROM incql.observations o JOIN incql.runs r ON r.id = o.run_id
        WHERE o.check_name <> 'population' AND o.lifecycle = 'complete' AND o.scope LIKE %s
          AND r.set_run_id = (SELECT max(s.id) FROM incql.runs s
                              JOIN incql.assertions a ON a.id = s.assertion_id WHERE a.name = %s)
        ORDER BY 1""", name + ".%", name)


def our_backends(session):
    """What the extension's connections to the session's server are doing."""
    return session.run("""SELECT pid, state, query, wait_event FROM pg_stat_activity
                          WHERE application_name = 'pg_incql_evidence'""")
