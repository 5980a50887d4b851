"""verify_schema() on many small tables, at the default lock settings."""

from harness import best_times, figure, heading, ratio, scaled, server

FEW, MANY = scaled(200), scaled(2000)


def with_tables(cluster, admin, count):
    """In a database of its own, so that the small case does not pay for the large one's catalog."""
    admin.run(f"CREATE DATABASE d{count}")
    db = cluster.connect(f"d{count}")
    db.run("CREATE EXTENSION pg_incql_evidence; CREATE SCHEMA old; CREATE SCHEMA new")
    for number in range(count):
        db.run("".join(f"""CREATE TABLE {schema}.t{number} (id serial PRIMARY KEY, note text);
                           INSERT INTO {schema}.t{number} (note) VALUES ('a'), ('b');"""
                       for schema in ("old", "new")))
    db.run("ANALYZE")
    return db


def verifying(db, call="verify_schema('old', 'new')"):
    def verify():
        assert db.value(f"SELECT outcome FROM incql.{call}") == "passed"
    return verify


def measure(which, actions, rounds):
    few, many = best_times(*actions, rounds=rounds)
    figure(f"{which}, each of {FEW:,} tables", 1000 * few / FEW, "ms")
    figure(f"{which}, each of {MANY:,} tables", 1000 * many / MANY, "ms")
    ratio(f"{which}, time for a table among many / among few", many / MANY / (few / FEW),
          at_most=1.3)


with server() as (cluster, admin):
    databases = [with_tables(cluster, admin, count) for count in (FEW, MANY)]
    heading("verify_schema() on tables of two rows, each with a key and a sequence")
    measure("first run", [verifying(db) for db in databases], 1)
    measure("later runs", [verifying(db) for db in databases], 2)
    for db in databases:
        verifying(db, """verify_schema('old', 'new', 'all', '{"objects": true}')""")()
    for member in "sequences", "objects":
        call = f"verify('all:{member}')"
        measure(f"{member} alone", [verifying(db, call) for db in databases], 2)
