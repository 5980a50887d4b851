"""Every clause that the manual calls checked, on data that keeps it and on data that breaks it."""

import json
import re
import typing

import pytest

from support import PROJECT, shared_file

ODCS, DCS = "ODCS", "DCS"
OLD, NEW = "now() - interval '2 years'", "now() - interval '1 hour'"


class Case(typing.NamedTuple):
    """A table t(v), with a value or a (type, value...) that passes, and one that fails."""

    standard: str
    keyword: str
    clause: str
    type: str
    members: dict
    good: typing.Union[str, tuple]
    bad: typing.Union[str, tuple]
    says: str = ""
    table: dict = {}
    top: dict = {}


def both(keyword, clause, column_type, good, bad, says="", logical=None, **options):
    """ODCS has under logicalTypeOptions what the other standard has in the field itself."""
    return [Case(ODCS, keyword, clause, column_type,
                 {"logicalType": logical, "logicalTypeOptions": options}, good, bad, says),
            Case(DCS, keyword, clause, column_type, {"type": logical, **options}, good, bad, says)]


def option(keyword, column_type, value, good, bad, says="", logical=None, clause=None, **more):
    return both(keyword, clause or "v." + keyword, column_type, good, bad, says, logical,
                **{keyword: value}, **more)


def rule(keyword, column_type, good, bad, says="", **members):
    return [Case(standard, keyword, "v.r", column_type, {"quality": [{"id": "r", **members}]},
                 good, bad, says) for standard in (ODCS, DCS)]


def threshold(keyword, limit, good, bad, says=""):
    return rule(keyword, "numeric", good, bad, says, type="sql",
                query="SELECT {column} FROM {table}", **{keyword: limit})


def logical(standard, word, good, bad):
    key = "logicalType" if standard == ODCS else "type"
    return Case(standard, key, "v.column", "", {key: word}, (good,), (bad,), "must be " + word)


def physical(name, good, bad):
    return Case(ODCS, "physicalType", "v.physicalType", "", {"physicalType": name}, (good,), (bad,))


def in_json(word, good, bad):
    return Case(DCS, "fields", "v.a.column", "jsonb", {"fields": {"a": {"type": word}}},
                f"""'{{"a": {good}}}'""", f"""'{{"a": {bad}}}'""", "not of the type " + word)


def sla(name, value, unit, good, bad, says="", column_type="timestamptz", element="t.v", **members):
    return Case(ODCS, name, "v." + name, column_type, members, good, bad, says, top={
        "slaProperties": [{"property": name, "value": value, "unit": unit, "element": element}]})


def level(name, good, bad, says="", **members):
    return Case(DCS, name, "v." + name, "timestamptz", {}, good, bad, says,
                top={"servicelevels": {name: members}})


def string_format(name, good, bad):
    return option("format", "text", name, "'" + good.replace("|", "'), ('") + "'", f"'{bad}'", name)


CASES = [
    Case(ODCS, "name", "v.column", "", {}, ("int",), ("",), "no column"),
    Case(ODCS, "physicalName", "v.column", "", {"physicalName": "w"}, ("int, w int",), ("int",)),
    *[logical(ODCS, *row) for row in [
        ("string", "varchar", "int"), ("integer", "numeric(9)", "numeric"),
        ("number", "real", "text"), ("date", "date", "timestamp"), ("time", "time", "date"),
        ("timestamp", "timestamp", "date"), ("boolean", "bool", "int"),
        ("array", "int[]", "int"), ("object", "pair", "text")]],
    *[logical(DCS, *row) for row in [
        ("int", "int", "bigint"), ("long", "bigint", "int"), ("float", "real", "float8"),
        ("double", "float8", "numeric"), ("timestamp", "timestamptz", "timestamp"),
        ("timestamp_ntz", "timestamp", "timestamptz"), ("date", "date", "timestamptz"),
        ("bytes", "bytea", "text"), ("variant", "json", "text"), ("bigint", "big", "int")]],
    Case(ODCS, "logicalType", "v.column", "json", {"logicalType": "object"}, "'{}'", "'[]'"),
    Case(DCS, "type", "v.column", "int", {"type": "null"}, "NULL", "1"),
    physical("BIGINT", "big", "int"), physical("varchar(5)", "varchar(5)", "varchar(6)"),
    physical("varchar", "varchar(5)", "text"), physical("serial", "int", "bigint"),
    physical("timestamp", "timestamp(3)", "timestamptz"), physical("text[]", "text[]", "text"),
    Case(DCS, "config.postgresType", "v.physicalType", "", {"config": {"postgresType": "int8"}},
         ("big",), ("int",), "The type is integer; must be int8."),
    *[Case(standard, "required", "v.non_null", "int", {"required": True}, "1", "1), (NULL",
           "1 of 2 rows are NULL; must be none.") for standard in (ODCS, DCS)],
    Case(ODCS, "isNullable", "v.non_null", "int", {"isNullable": False}, "1", "NULL"),
    *[Case(standard, "unique", "v.unique_key", "int", {"unique": True}, "NULL), (NULL", "1), (1")
      for standard in (ODCS, DCS)],
    *[Case(standard, "primaryKey", "primary_key_shape", "int", {"primaryKey": True}, "1", "NULL")
      for standard in (ODCS, DCS)],
    Case(DCS, "primaryKey", "primary_key_shape", "int", {}, "1", "1), (1",
         table={"primaryKey": ["v"]}),
    *[Case(ODCS, "relationships", "foreign_key_relationship", "int",
           {"relationships": [{"to": to}]}, "1", "2", 'exactly one row of "p"')
      for to in ("p.id", "schema/p_tbl/properties/id_pk", "#/schema/p_tbl/properties/id_pk",
                 "schema/p_tbl/properties/doc/properties/n")],
    Case(ODCS, "relationships", "foreign_key_relationship", "int", {"id": "v_col"}, "1", "2",
         table={"relationships": [{"from": ["schema/t/properties/v_col"], "to": ["p.id"]}]}),
    Case(DCS, "references", "foreign_key_relationship", "int", {"references": "p.id"}, "1", "2"),
    Case(DCS, "references", "foreign_key_relationship", "int[]", {"items": {"references": "p.id"}},
         "'{1,NULL}'", "'{1,2}'", "1 of 2 items"),
    Case(DCS, "additionalFields", "additionalFields", "", {}, ("int",), ("int, w int",), "w"),

    *option("enum", "numeric(6,2)", [-1, "0x10"], "-1), (16", "2", clause="v.accepted_values"),
    *option("enum", "int", [1.0, "1e1"], "1), (10), (NULL", "2", clause="v.accepted_values"),
    *option("enum", "int", [1, "n/a"], "1", "2", clause="v.accepted_values"),
    *option("enum", "jsonb", ["a", 1], """'"a"'), ('1.0'""", "'2'", clause="v.accepted_values"),
    Case(ODCS, "enum", "v.accepted_values", "text", {"enum": [{"value": "a"}]}, "'a'", "'A'"),
    *option("minimum", "float8", 0, "0), ('Infinity'", "'NaN'", "are not at least 0"),
    *option("minimum", "numeric", "+.5", "0.5", "0.49"),
    *option("minimum", "text", 2, "'10'", "'abc'"),
    *option("minimum", "int", "0o17", "15", "14"),
    *option("maximum", "varchar", 7, "'7.0'), ('-1e3'", "'10'"),
    *option("maximum", "int", "1e3", "1000", "1001"),
    *option("maximum", "jsonb", 7, "'7'", """'"1"'"""),
    *option("maximum", "numeric", ".inf", "1", "'NaN'"),
    *option("maximum", "text", "2026-01-01T00:00:00Z", "'2026-01-01T01:00:00+02:00'",
            "'2025-12-31T23:00:00-02:00'"),
    *option("exclusiveMinimum", "date", "2026-01-01", "'2026-01-02'", "'2026-01-01'"),
    *option("exclusiveMaximum", "int", 5, "4", "5", "are not under 5"),
    option("exclusiveMaximum", "int", True, "4", "5", clause="v.maximum", maximum=5)[0],
    option("defaultTimezone", "timestamptz", "Asia/Tokyo", "'2025-12-31 15:00Z'",
           "'2025-12-31 15:01Z'", clause="v.maximum", maximum="2026-01-01 00:00:00")[0],
    option("timezone", "", True, ("timestamptz",), ("timestamp",))[0],
    option("timezone", "text", False, "'08:00:00'", "'08:00:00-05:00'")[0],
    *option("minLength", "text", 2, "'éé'", "'é'", clause="v.length_bound"),
    *option("maxLength", "text", "0x2", "'éé'", "'abc'", "at most 2 characters",
            clause="v.length_bound"),
    *option("pattern", "text", r"^[\w-.]+\b$", "'a-b.c'", r"E'a\n'", "^[\\w-.]"),
    option("multipleOf", "float8", 0.1, "0.3", "0.35")[0],
    option("multipleOf", "bigint", "5.0", "-5), (NULL", "6")[0],
    option("multipleOf", "numeric", 5, "-5", "'NaN'")[0],
    option("precision", "numeric", 3, "-12.30), (0.123", "12.34")[1],
    option("scale", "numeric", 1, "1.50", "1.55")[1],
    option("minItems", "int[]", 1, "'{1}'", "'{}'")[0],
    option("maxItems", "jsonb", 1, "'[[1, 2]]'", "'[1, 2]'")[0],
    option("uniqueItems", "numeric[]", True, "'{1,2}'), ('{}'", "'{1,1.0}'")[0],
    option("minProperties", "jsonb", 1, """'{"a": []}'""", "'{}'")[0],
    option("maxProperties", "pair", 1, "'(1,)'", "'(1,x)'")[0],
    option("required", "jsonb", ["a"], """'{"a": null}'), (NULL""", """'["a"]'""")[0],

    *string_format("email", 'a.b+c@x-y.org|"a b"@[10.0.0.1]|a@b', "a..b@x.org"),
    *string_format("uuid", "0190C0DE-0000-7000-8000-00000000000a", "0190c0de00007000"),
    *string_format("uri", "https://u@[::1]:80/a%20b?q=/#f|urn:a:b|file:///a", "/a/b"),
    *string_format("uri", "a:", "http://a/%zz"),
    *string_format("uri-reference", "../a?b|//h/p|#f", "a b"),
    *string_format("hostname", "a-1.example", "-a.example"),
    *string_format("ipv4", "255.0.0.1", "01.2.3.4"),
    *string_format("ipv6", "::|1::|::ffff:1.2.3.4|1:2:3:4:5:6:7:8|1::3:4:5:6:7:8", "1::2::3"),
    *string_format("byte", "|YQ==|YWJj", "YQ="),
    *string_format("duration", "P1Y2DT3S|P2W", "PT"),
    *string_format("date", "2024-02-29|2000-02-29", "1900-02-29"),
    *string_format("time", "23:59:60Z", "23:59:59"),
    *string_format("date-time", "2026-01-31T00:00:00.5+01:00", "2026-04-31T00:00:00Z"),
    option("format", "inet", "ipv4", "'10.0.0.1'", "'::1'")[0],
    option("format", "int", "i8", "-128), (127", "128")[0],
    option("format", "numeric", "u64", "0), (18446744073709551615", "-1")[0],
    option("format", "float8", "f32", "0.1), (0), ('NaN'", "1e39")[0],
    option("format", "", "yyyy-MM-dd", ("date",), ("timestamp",), logical="date")[0],
    option("format", "text", "dd.MM.yyyy 'at' HH:mm:ss.SSSXXX", "'31.01.2026 at 08:00:00.123Z'",
           "'31.13.2026 at 08:00:00.123Z'", logical="timestamp")[0],

    in_json("int", "2147483647", "2147483648"), in_json("long", "1.0", "1.5"),
    in_json("string", "null", "1"), in_json("timestamp", '"2026-01-01T00:00:00Z"', '"2026-01-01"'),
    Case(ODCS, "properties", "v.a.non_null", "jsonb",
         {"properties": [{"name": "a", "required": True}]}, """'{"a": 0}'), (NULL""", "'{}'"),
    Case(ODCS, "properties", "v.n.non_null", "pair",
         {"properties": [{"name": "n", "required": True}]}, "'(1,)'), (NULL", "'(,)'"),
    Case(ODCS, "properties", "v.s.column", "", {"properties": [{"name": "s"}]}, ("pair",),
         ("int",), 'no field "s"'),
    Case(ODCS, "properties", "v.it's.unique_key", "json",
         {"properties": [{"name": "it's", "unique": True}]}, "'{}'), ('{}'",
         """'{"it''s": 1}'), ('{"it''s": 1.0}'"""),
    Case(ODCS, "items", "v.items.logicalType", "int[]", {"items": {"logicalType": "integer"}},
         "'{1}'", "'{{1}}'"),
    Case(ODCS, "items", "v.items.non_null", "int[]", {"items": {"required": True}}, "'{}'",
         "'{1,NULL}'", "1 of 2 items"),
    Case(ODCS, "items", "v.n.minimum", "pair[]",
         {"items": {"properties": [{"name": "n", "logicalTypeOptions": {"minimum": 1}}]}},
         """'{"(1,a)"}'""", """'{"(1,a)","(0,a)"}'"""),
    Case(DCS, "items", "v.items.a.items.pattern", "jsonb",
         {"items": {"fields": {"a": {"items": {"pattern": "^x"}}}}},
         """'[{"a": ["x"]}, {}]'""", """'[{"a": ["x"]}, {"a": ["y"]}]'"""),
    Case(DCS, "keys", "v.keys.length_bound", "jsonb", {"keys": {"maxLength": 1}},
         """'{"a": 1}'""", """'{"ab": 1}'"""),
    Case(DCS, "values", "v.values.maximum", "jsonb", {"values": {"maximum": 1}},
         """'{"a": 1}'""", """'{"a": 1, "b": 2}'"""),
    Case(ODCS, "map", "v.values.column", "jsonb", {"map": {"value": {"logicalType": "string"}}},
         """'{"a": "x"}'""", """'{"a": 1}'"""),
    Case(DCS, "$ref", "v.maximum", "int", {"$ref": "#/definitions/d"}, "1", "2",
         top={"definitions": {"d": {"maximum": 1}}}),

    *rule("unit", "int", "1", "NULL), (1), (2", "33.3% are NULL; must be under 10%.",
          metric="nullValues", unit="percent", mustBeLessThan=10),
    *rule("unit", "int", "1", "NULL), (1), (2", "33.33% are NULL; must be at most 33.3%.",
          metric="nullValues", unit="percent", mustBeLessOrEqualTo=33.3),
    *rule("nullValues", "int", "NULL", "NULL), (NULL", "2 of 2 rows are NULL; must be 1.",
          metric="nullValues", mustBe=1),
    *rule("missingValues", "numeric(6,2)", "1", "-1", metric="missingValues", mustBe=0,
          arguments={"missingValues": [None, "", "N/A", -1]}),
    *rule("missingValues", "date", "'2026-01-01'", "'1970-01-01'", metric="missingValues", mustBe=0,
          arguments={"missingValues": ["2026-01-01 12:00", "1970-1-1"]}),
    *rule("invalidValues", "float8", "1.5), (NULL", "2", metric="invalidValues", mustBe=0,
          arguments={"validValues": ["1.50"]}),
    *rule("invalidValues", "text", "'a'", "'b'", metric="invalidValues", mustBe=0,
          arguments={"validValues": ["a", "b"], "pattern": "a"}),
    *rule("duplicateValues", "int", "1), (1", "1), (1), (1", "2 of 3 rows are repeats",
          metric="duplicateValues", mustBe=1),
    Case(ODCS, "duplicateValues", "r", "int", {}, "1), (2", "1), (1", table={"quality": [
        {"id": "r", "metric": "duplicateValues", "arguments": {"properties": ["v"]},
         "mustBe": 0}]}),
    *rule("rowCount", "int", "1", "1), (2", "The row count is 2; must be 1.", metric="rowCount",
          mustBe=1),
    *rule("query", "int", "1", "0", "The query gave false; must be true.", type="sql",
          query="SELECT bool_and(v > 0) FROM {object}", mustBe=True),
    *rule("query", "int", "1", "1), (2", "The query gave 2; must be under 2.", type="sql",
          query="SELECT count(*) FROM {object};", mustBeLessThan=2),
    *threshold("mustBe", "0x10", "16", "17"), *threshold("mustNotBe", 1, "2", "'NaN'"),
    *threshold("mustBeGreaterThan", 1, "2", "1"), *threshold("mustBeLessThan", 1, "0", "1"),
    *threshold("mustBeGreaterOrEqualTo", 1, "1", "0"),
    *threshold("mustBeLessOrEqualTo", 1, "1", "2"),
    threshold("mustBeGreaterThanOrEqualTo", 1, "1", "0")[1],
    threshold("mustBeLessThanOrEqualTo", 1, "1", "2")[1],
    threshold("mustBeBetween", [1, 5], "2", "5", "between 1 and 5, ends excluded")[0],
    threshold("mustBeBetween", [1, 5], "5", "6", "between 1 and 5, ends included")[1],
    threshold("mustNotBeBetween", [1, 5], "1", "2")[0],
    threshold("mustNotBeBetween", [1, 5], "0", "1")[1],

    sla("latency", 4, "h", f"{OLD}), ({NEW}", OLD, "days old; must be at most 4 hours."),
    sla("latency", 2, "days", "current_date", "'9999-01-01'", "No row", "date", element="v"),
    sla("freshness", 90, "min", NEW, "now() - interval '3 hours'", "is 3.0 hours old"),
    sla("freshness", 2, "h", f"({NEW}) AT TIME ZONE 'Asia/Tokyo'", f"({NEW}) AT TIME ZONE 'UTC'",
        column_type="timestamp", logicalTypeOptions={"defaultTimezone": "Asia/Tokyo"}),
    sla("retention", 1, "y", NEW, f"{OLD}), ({NEW}", "1 of 2 rows are older than 1 year"),
    sla("retention", "P1Y6M", None, "now() - interval '17 months'", OLD, "1 year 6 months"),
    level("freshness", NEW, OLD, "1 day 30 minutes", threshold="P1DT30M", timestampField="t.v"),
    level("retention", NEW, OLD, period="30d", timestampField="t.v"),
    Case(DCS, "latency", "v.latency", "", {}, ("timestamptz, s timestamptz", f"now(), {NEW}"),
         ("timestamptz, s timestamptz", f"NULL, {OLD}"), "took longer than 25 hours", top={
             "servicelevels": {"latency": {"threshold": "25 hours", "sourceTimestampField": "t.s",
                                           "processedTimestampField": "t.v"}}}),
]

UNSUPPORTED = [
    Case(*row, None, None, says, **more) for *row, says, more in [
        (ODCS, "", "v.physicalType", "int", {"physicalType": "NUMBER"}, 'no type "NUMBER"', {}),
        (ODCS, "", "v.physicalType", "int", {"physicalType": "int"}, "none is PostgreSQL",
         {"top": {"servers": [{"type": "snowflake"}]}}),
        (ODCS, "", "v.column", "int", {"logicalType": "int32"}, 'no type "int32"', {}),
        (ODCS, "", "v.minimun", "int", {"logicalTypeOptions": {"minimun": 1}}, "no such", {}),
        (DCS, "", "v.format", "text", {"format": "iban"}, '"iban"', {}),
        (DCS, "", "v.minimum", "text", {"minimum": "a"}, "neither a number nor a time", {}),
        (DCS, "", "v.minimum", "date", {"minimum": "02/01/26"}, '"02/01/26" is not plainly', {}),
        (DCS, "", "v.maximum", "date", {"maximum": "2026-01-01 12:00"}, "type date", {}),
        (DCS, "", "v.length_bound", "bytea", {"maxLength": 1}, "applies to strings", {}),
        (DCS, "", "v.pattern", "text", {"pattern": "(?i)a"}, '"(?i)a" cannot be used', {}),
        (DCS, "", "v.a.non_null", "int", {"fields": {"a": {"required": True}}}, "no field", {}),
        (DCS, "", "v.a.primary_key_shape", "jsonb", {"fields": {"a": {"primaryKey": True}}},
         "nested key", {}),
        (DCS, "", "freshness", "date", {}, "does not name the column",
         {"top": {"servicelevels": {"freshness": {"threshold": "1h"}}}})]
] + [
    sla("latency", 4, "fortnights", None, None, '"4 fortnights"'),
    sla("latency", 4, None, None, None, "known unit"),
    sla("retention", 1, "y", None, None, "applies to dates", "int"),
    sla("latency", 1, "h", None, None, '"u.v" is not', element="u.v")._replace(clause="latency"),
    *rule("", "int", None, None, 'unit "%"', metric="nullValues", unit="%", mustBe=0),
    *rule("", "int", None, None, "no percentage", metric="rowCount", unit="percent", mustBe=0),
    *rule("", "int", None, None, '"trim"', metric="nullValues", arguments={"trim": 1}, mustBe=0),
    *rule("", "int", None, None, "no threshold", metric="nullValues"),
    *rule("", "int", None, None, '"mustBeUnder"', metric="rowCount", mustBe=0, mustBeUnder=0),
    *rule("", "int", None, None, "for people", type="text"),
    *rule("", "int", None, None, "another tool", type="custom", engine="soda"),
    *rule("", "int", None, None, "bigquery", type="sql", query="SELECT 1", dialect="bigquery",
          mustBe=1),
]


def contract_of(cases):
    """One contract for cases of one standard that add nothing at the top, a dataset for each."""
    if cases[0].standard == DCS:
        return {"dataContractSpecification": "1.2.1", "id": "c", **cases[0].top, "models": {
            "p": {"fields": {"id": {}}, "additionalFields": True},
            **{name: {"fields": {"v": case.members}, **case.table}
               for name, case in named(cases)}}}
    parent = {"name": "p", "id": "p_tbl", "properties": [
        {"name": "id", "id": "id_pk"}, {"name": "doc", "properties": [{"name": "n"}]}]}
    return {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "c", **cases[0].top, "schema": [
        *[parent] * any("relationships" in {**case.members, **case.table} for case in cases),
        *[{"name": name, "properties": [{"name": "v", **case.members}], **case.table}
          for name, case in named(cases)]]}


def named(cases):
    return [("t" if number == 0 else f"t{number}", case) for number, case in enumerate(cases)]


def batches(cases):
    """A contract takes long to import, and so they share one where they can."""
    alone = [[case] for case in cases if case.top or case.table]
    return alone + [batch for standard in (ODCS, DCS) if (batch := [
        case for case in cases if case.standard == standard and not (case.top or case.table)])]


def verdicts(db, cases, side):
    """Each case with its leaf, after the tables were made anew from one side of it."""
    statements = []
    for name, case in named(cases):
        data = getattr(case, side)
        column_type, *values = data if isinstance(data, tuple) else (case.type, data)
        statements.append(f"DROP TABLE IF EXISTS {name}; "
                          f"CREATE TABLE {name} ({column_type and 'v ' + column_type})")
        statements += [f"INSERT INTO {name} VALUES ({value})" for value in values if value]
    db.run("; ".join(statements) + "; SELECT incql.verify_contract('c', true)")
    leaves = {leaf.scope: leaf for leaf in db.run("SELECT * FROM incql.project('contract:c')")}
    scopes = {(c.dataset, c.clause): c.scope for c in db.run("TABLE incql.contract_clauses")}
    for name, case in named(cases):
        yield case, leaves[scopes.get((name, case.clause)) or scopes[None, case.clause]]


def each_batch(db, cases):
    db.run("""SET jit = off; CREATE TYPE pair AS (n int, s text); CREATE DOMAIN big AS bigint;
              CREATE TABLE p AS SELECT 1 AS id, '{"n": 1}'::jsonb AS doc""")
    for batch in batches(cases):
        db.run("BEGIN")
        db.run("SELECT incql.declare_binding('contract:c', d, 'public.' || d) FROM unnest(%s) d",
               ["p", *dict(named(batch))])
        db.run("SELECT incql.import_artifact(%s)", json.dumps(contract_of(batch)))
        yield batch
        db.run("ROLLBACK")


def messages(leaf):
    return " ".join(diagnostic["message"] for diagnostic in leaf.diagnostics)


def test_each_checked_clause_passes_and_fails(db):
    wrong = []
    for batch in each_batch(db, CASES):
        for side, outcome in ("good", "passed"), ("bad", "failed"):
            wrong += [(case[:5], side, leaf.outcome, messages(leaf))
                      for case, leaf in verdicts(db, batch, side)
                      if (leaf.outcome, leaf.assurance) != (outcome, "verified")
                      or side == "bad" and case.says not in messages(leaf)]
    assert not wrong, "\n".join(map(str, wrong))


def test_what_cannot_be_checked_gives_its_reason(db):
    wrong = [(case[:5], leaf.outcome, messages(leaf)) for batch in each_batch(db, UNSUPPORTED)
             for case, leaf in verdicts(db, batch, "good")
             if leaf.outcome != "unsupported" or case.says not in messages(leaf)]
    assert not wrong, "\n".join(map(str, wrong))


def manual():
    """The rows of its tables of clauses, as (standard, keyword, status)."""
    text = (PROJECT / "docs/contracts.md").read_text()
    for odcs, dcs, status in re.findall(
            r"^\|([^|]*)\|([^|]*)\| (checked|unsupported|listed|describes) \|", text, re.M):
        for standard, cell in (ODCS, odcs), (DCS, dcs):
            for keyword in re.findall(r"`([^`]+)`", odcs if cell == " the same " else cell):
                yield standard, keyword, status


def test_what_the_manual_calls_checked_has_a_case():
    checked = {(standard, keyword) for standard, keyword, status in manual() if status == "checked"}
    assert checked == {case[:2] for case in CASES}


def keywords(schema):
    """The members of an object, whichever branch of its schema has them."""
    found = set(schema.get("properties", {}))
    for key in ("allOf", "oneOf", "anyOf", "then"):
        for branch in [schema[key]] if key == "then" in schema else schema.get(key, []):
            found |= keywords(branch)
    return found


@pytest.mark.parametrize("standard", [ODCS, DCS])
def test_the_manual_has_every_keyword_of_the_standard(standard):
    schema = json.loads(shared_file("data/formats/schemas/" + (
        "odcs/odcs-json-schema-v3.1.0.json" if standard == ODCS
        else "datacontract/1.2.1/datacontract.schema.json")).read_text())
    if standard == ODCS:
        parts = [part for name, part in schema["$defs"].items()
                 if re.match("Schema|DataQuality|ServiceLevel|Relationship", name)]
        parts += [branch["then"]["properties"].get("logicalTypeOptions", {})
                  for branch in schema["$defs"]["SchemaBaseProperty"]["allOf"] if "then" in branch]
    else:
        model = schema["properties"]["models"]["additionalProperties"]
        levels = schema["properties"]["servicelevels"]
        parts = [model, model["properties"]["fields"]["additionalProperties"], levels,
                 schema["$defs"]["Quality"],
                 *(levels["properties"][name] for name in ("freshness", "latency", "retention"))]
    wanted = set().union(*map(keywords, parts))
    text = (PROJECT / "docs/contracts.md").read_text()
    assert len(wanted) > 50
    assert wanted - set(re.findall(r"`([\w$]+)[`.:]", text)) == set()
