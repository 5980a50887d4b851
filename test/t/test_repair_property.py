"""Random tables of every type, with keys and triggers, are damaged and then repaired."""

import collections
import random

from histories import seeds
from repairing import ODD_SETTINGS, link, run_script, statements

TYPES = """CREATE EXTENSION citext; CREATE EXTENSION hstore;
    CREATE TYPE mood AS ENUM ('sad', 'it''s "ok"'); CREATE TYPE pair AS (n int, s text);
    CREATE DOMAIN code AS varchar(4) CHECK (VALUE <> 'bad');
    CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS
        $$BEGIN RAISE WARNING 'a trigger fired'; RETURN NULL; END$$"""

# No two values of a type are equal, so that their text can serve as the oracle.
TEXTS = ["", " ", "it's", "a\\b\\", "NULL", "$repair$ $$", "'); DROP TABLE t0; --", "%s %", "é😀",
         "\r\n\t\x01f", ":x", "x" * 3000, "x" * 2999 + "y"]
VALUES = {
    "bool": ["t", "f"], "int2": ["-32768", "0"], "int4": ["1", "2"], "int8": [str(-2**63), "1"],
    "numeric": ["NaN", "-Infinity", "1e-30", "1.10"], "numeric(5,2)": ["1.25", "-999.99"],
    "real": ["NaN", "1e-45", "0.1", "0.10000001"], "money": ["1234.56", "-0.01"],
    "float8": ["Infinity", "-0", "0.1", "0.10000000000000002", "5e-324"],
    "text": TEXTS, "varchar(3000)": TEXTS, "char(3)": ["a", " a", ""], "name": ["a", "A"],
    '"char"': ["a", "\\"], "public.citext": ["a", "A"], "public.code": ["a", "ab'"],
    "bytea": ["", "\\x00ff5c27", "\\x" + "ab" * 3000], "bit(3)": ["101", "000"],
    "varbit": ["", "10"], "uuid": ["0" * 32, "f" * 32], "oid": ["0", "4294967295"],
    "date": ["2031-02-03", "0044-03-15 BC", "infinity"], "time": ["24:00", "01:02:03.000004"],
    "timetz": ["01:00+02", "00:00+01"], "timestamp(3)": ["2031-02-03 04:05:06.789", "-infinity"],
    "timestamptz": ["2031-02-03 04:05:06.000007+08", "1800-01-01 00:00Z"],
    "interval": ["-1 day +2 hours", "-1 day -2 hours", "1 mon", "30 days", "-1 year 3 days"],
    "json": ["null", '{"a":  1, "a": 2}', '"\\u0000"'], "xml": ["<a b='c'/>", "d<e/>"],
    "jsonb": ["null", '{"a\\\\": [1.50]}', '"' + "j" * 900 + '"'], "jsonpath": ["$.a", '$."b c"'],
    "inet": ["10.0.0.1/8", "::1"], "cidr": ["10.0.0.0/8"], "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"], "pg_lsn": ["0/1", "FF/0"],
    "point": ["(0.1,NaN)", "(1e-9,0)", "(2e-9,0)"], "box": ["(0,0),(1,2)", "(0,0),(2,1)"],
    "circle": ["<(0,0),1>", "<(1,1),1>"], "line": ["{1,2,3}"], "lseg": ["[(0,0),(1,1)]"],
    "path": ["[(0,0),(1,1)]", "((0,0),(1,1))"], "polygon": ["((0,0),(1,1),(1,0))"],
    "tsvector": ["'a''b':1A", ""], "tsquery": ["a & !b"], "regclass": ["pg_class", "public.pair"],
    "int[]": ["{}", "{NULL}", "{1,2}", "[0:1]={1,2}", "{{1},{2}}"],
    "text[]": ['{"NULL"}', "{NULL}", '{"a,\\"\\\\"}'],
    "float8[]": ["{0.30000000000000004}", "{0.3}"],
    "int4range": ["empty", "[1,)", "(,)"], "tstzrange": ['["2031-02-03 04:05Z",infinity]'],
    "nummultirange": ["{}", "{[1,2),(3,4]}"], "public.mood": ["sad", 'it\'s "ok"'],
    "public.pair": ["(,)", '(1,"")', "(1,)"], "public.pair[]": ['{"(,)"}', "{NULL}"],
    "public.hstore": ["a=>NULL", 'a=>"NULL"', ""],
}
ACTIONS = ["", "", "DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED", "ON DELETE RESTRICT",
           "ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE SET NULL ON UPDATE SET NULL"]

DEFINITIONS = """SELECT (conrelid::regclass, conname, pg_get_constraintdef(oid),
                         obj_description(oid))::text FROM pg_constraint WHERE contype = 'f'
    UNION ALL SELECT (tgrelid, tgname, tgenabled)::text FROM pg_trigger WHERE NOT tgisinternal
    ORDER BY 1"""


class Table:
    def __init__(self, rng, name, types):
        self.name, self.types = name, types
        self.has_key = rng.random() < 0.8
        self.is_partitioned = rng.random() < 0.15
        self.identity = rng.choice(["", "GENERATED ALWAYS AS IDENTITY"])
        self.unique = None if self.is_partitioned or not self.has_key else rng.choice(
            [None, "label", "label", "lower(label)", "(label || '!')"])
        self.references = []
        self.rows = {}

    def create(self, schema):
        name = f"{schema}.{self.name}"
        columns = ["id int" + " PRIMARY KEY" * self.has_key, "label text",
                   f"serial int NOT NULL {'' if self.is_partitioned else self.identity}",
                   *(f'"V {i}" {type}' for i, type in enumerate(self.types)),
                   *(f"ref{i} {'int' if column == 'id' else 'text'}"
                     for i, (_, column, _) in enumerate(self.references)),
                   "twice int GENERATED ALWAYS AS (2 * serial) STORED"]
        yield (f"CREATE TABLE {name} ({', '.join(columns)})"
               + " PARTITION BY RANGE (id)" * self.is_partitioned)
        if self.is_partitioned:
            yield f"CREATE TABLE {name}_low PARTITION OF {name} FOR VALUES FROM (0) TO (4)"
            yield f"CREATE TABLE {name}_rest PARTITION OF {name} DEFAULT"
        if self.unique:
            yield f"CREATE UNIQUE INDEX ON {name} ({self.unique})"

    def constrain(self, schema, rng):
        name = f"{schema}.{self.name}"
        for i, (parent, column, action) in enumerate(self.references):
            yield (f"ALTER TABLE {name} ADD CONSTRAINT fk{i} FOREIGN KEY (ref{i}) "
                   f"REFERENCES {schema}.{parent.name} ({column}) {action}")
            yield f"COMMENT ON CONSTRAINT fk{i} ON {name} IS 'it''s kept'"
        if rng.random() < 0.5:
            yield (f"CREATE TRIGGER meddle {rng.choice(['BEFORE', 'AFTER'])} INSERT OR UPDATE OR "
                   f"DELETE ON {name} FOR EACH {rng.choice(['ROW', 'STATEMENT'])} "
                   "EXECUTE FUNCTION meddle()")
            yield f"ALTER TABLE {name} ENABLE {rng.choice(['', 'ALWAYS'])} TRIGGER meddle"

    def fill(self, rng, schema, damage):
        """A row keeps each of the source's values unless it is damaged, or the value is taken."""
        old = {row[0]: row for row in self.rows.get("old", [])}
        rows = self.rows[schema] = []
        for id in range(8):
            if rng.random() < (damage if id in old else 1 - damage if old else 0.3):
                continue
            row = [id, rng.choice("abcdefghij"), rng.randrange(3),
                   *(rng.choice([*VALUES[type], None]) for type in self.types),
                   *[None] * len(self.references)]
            row = [new if rng.random() < damage else kept
                   for kept, new in zip(old.get(id, row), row)]
            while self.unique and row[1] in [other[1] for other in rows]:
                row[1] = rng.choice("abcdefghij")
            rows += [row] * (1 if self.has_key else rng.choice([1, 1, 2, 3]))

    def refer(self, rng, schema, damage):
        for i, (parent, column, _) in enumerate(self.references, 3 + len(self.types)):
            values = [row[column == "label"] for row in parent.rows[schema]]
            for row in self.rows[schema]:
                if row[i] not in values or rng.random() < damage:
                    row[i] = rng.choice([*values, None])

    def load(self, db, schema):
        for row in self.rows[schema]:
            db.run(f"INSERT INTO {schema}.{self.name} OVERRIDING SYSTEM VALUE "
                   f"VALUES ({', '.join(['%s'] * len(row))})", *row)

    def contents(self, db, schema):
        return sorted(db.column(f"SELECT t::text FROM {schema}.{self.name} t"))


def damaged_tables(db, target, rng, types):
    """Makes the schema old in the one database, and new in the other."""
    tables = [Table(rng, f"t{i}", [types.pop() for _ in range(3)]) for i in range(3)]
    keys = [(table, "id") for table in tables if table.has_key]
    keys += [(table, "label") for table in tables if table.unique == "label"]
    for table in tables:
        for _ in range(rng.randrange(3) if keys else 0):
            table.references.append((*rng.choice(keys), rng.choice(ACTIONS)))
    damage = rng.choice([0.05, 0.2, 0.5])
    for session, schema in (db, "old"), (target, "new"):
        session.run(f"DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}")
        for table in tables:
            session.run(";".join(table.create(schema)))
            table.fill(rng, schema, damage)
        for table in tables:
            table.refer(rng, schema, damage)
            table.load(session, schema)
    for table in tables:
        target.run(";".join(["SELECT", *table.constrain("new", rng)]))
    return tables


def check_repairs(db, source, target, count, check):
    """check(name) compares the schemas, and returns the outcome."""
    types, met = [], collections.Counter()
    for seed in seeds(count):
        rng = random.Random(seed)
        if len(types) < 9:
            types = rng.sample(sorted(VALUES), len(VALUES)) + types
        tables = damaged_tables(source, target, rng, types)
        name, definitions = f"seed{seed}", target.column(DEFINITIONS)
        check(name)

        db.run(ODD_SETTINGS if seed % 2 else "RESET ALL")
        script = statements(db, name)
        target.run(ODD_SETTINGS if seed % 3 else "RESET ALL")
        assert run_script(target, script) == [], seed
        for session in db, target:
            session.run("RESET ALL")

        for table in tables:
            assert table.contents(target, "new") == table.contents(source, "old"), seed
        assert target.column(DEFINITIONS) == definitions, seed
        assert check(name) == "passed", seed
        assert statements(db, name) == [], seed
        met.update(word for word in ("INSERT", "UPDATE", "DELETE", "DROP CONSTRAINT", "DEFERRED;",
                                     "DISABLE", "would change") if word in "".join(script))
    return met


def test_a_repair_makes_the_next_check_pass(db):
    def check(name):
        return db.value("SELECT outcome FROM incql.verify_schema('old', 'new', %s)", name)

    db.run(TYPES)
    met = check_repairs(db, db, db, 21, check)
    assert len(met) == 7, met


def test_so_it_does_between_other_servers(db, new_database):
    source, target = new_database(extension=False), new_database(extension=False)
    for session in source, target:
        session.run(TYPES)
    link(db, "source", source)
    link(db, "target", target)

    def check(name):
        return db.value("SELECT outcome FROM incql.verify_database(%s, 'source', 'target', %s)",
                        name, '{"schema_map": {"old": "new"}, "objects": false}')

    assert {"INSERT", "UPDATE", "DELETE", "DISABLE"} <= set(
        check_repairs(db, source, target, 8, check))
