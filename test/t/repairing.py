"""Asking for a repair, and running it."""

import json

# Each changes how some value is printed or read.
ODD_SETTINGS = """SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard;
    SET TimeZone = 'Asia/Kathmandu'; SET extra_float_digits = -5; SET bytea_output = escape;
    SET standard_conforming_strings = off; SET array_nulls = off; SET xmloption = document;
    SET search_path = ''; SET quote_all_identifiers = on"""


def statements(db, name="t", **options):
    rows = db.run("SELECT * FROM incql.repair_sql(%s, %s)", name, json.dumps(options))
    assert [row.step for row in rows] == list(range(1, len(rows) + 1))
    return [row.statement for row in rows]


def run_script(db, script):
    """In one transaction. Returns the warnings."""
    del db.connection.notices[:]
    db.run("BEGIN")
    try:
        for statement in script:
            db.run(statement)
    finally:
        db.run("COMMIT")
    return [notice.removeprefix("WARNING:  ").strip() for notice in db.connection.notices]


def repair(db, name="t", target=None, **options):
    """Checks that the repair works, and leaves nothing for a second one. Returns it as one text."""
    script = statements(db, name, **options)
    assert run_script(target or db, script) == []
    assert db.value("SELECT outcome FROM incql.verify(%s)", name) == "passed"
    assert statements(db, name, **options) == []
    return "\n".join(script)


def link(db, server, other):
    """Makes a foreign server for another session's database."""
    info = other.connection.info
    db.run(f"""CREATE EXTENSION IF NOT EXISTS postgres_fdw;
               CREATE SERVER {server} FOREIGN DATA WRAPPER postgres_fdw
                   OPTIONS (host %s, port %s, dbname %s);
               CREATE USER MAPPING FOR CURRENT_USER SERVER {server} OPTIONS (user %s)""",
           info.host, str(info.port), info.dbname, info.user)
