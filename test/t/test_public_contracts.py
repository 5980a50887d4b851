"""Each clause about the data, in every public contract, is checked or is named as unsupported.

The clauses are listed here from the standards' keywords, apart from the importer. Each contract is
then held against empty tables that have the columns it describes.
"""

import collections
import json
import re

import yaml

from support import shared_file

# A keyword, and the last part of its clause's name where that is another word.
VALUE_KEYWORDS = {
    **{word: word for word in """minimum maximum exclusiveMinimum exclusiveMaximum pattern format
       multipleOf precision scale minItems maxItems uniqueItems minProperties maxProperties
       timezone""".split()},
    "minLength": "length_bound", "maxLength": "length_bound", "enum": "accepted_values"}
METRICS = {"nullCheck": "nullValues", "validValues": "invalidValues",
           "duplicateCount": "duplicateValues",
           **{name: name for name in ("nullValues", "missingValues", "invalidValues",
                                      "duplicateValues", "rowCount")}}
COLUMN_TYPES = {
    "number": "numeric", "decimal": "numeric", "integer": "integer", "int": "integer",
    "long": "bigint", "bigint": "bigint", "double": "float8", "boolean": "boolean", "date": "date",
    "timestamp": "timestamptz", "timestamp_ntz": "timestamp", "time": "time",
    **dict.fromkeys(("array", "object", "record", "variant", "json"), "jsonb")}


def first(mapping, *keys):
    return next((mapping[key] for key in keys if mapping.get(key) is not None), None)


def rules(holder):
    quality = holder.get("quality") or []
    for rule in [quality] if isinstance(quality, dict) else quality:
        kind = rule.get("type") if rule.get("type") in ("sql", "text") else "custom"
        yield rule.get("id") or METRICS.get(first(rule, "metric", "rule"), kind)


def value_clauses(options):
    return {label for keyword, label in VALUE_KEYWORDS.items()
            if keyword in options and (options[keyword] is not False or keyword == "timezone")
            and not (keyword.startswith("exclusive") and options[keyword] is True)}


class Contract:
    """Its tables, as {dataset: {column: type}}, and a count of (dataset, clause)."""

    def __init__(self, document):
        self.document, self.tables, self.clauses = document, {}, collections.Counter()
        if "dataContractSpecification" in document:
            self.read_models()
        else:
            self.read_schema()
        self.add(None, "", rules(document))

    def add(self, dataset, prefix, labels):
        self.clauses.update((dataset, prefix + label) for label in labels)

    def read_schema(self):
        for table in first(self.document, "schema", "dataset") or []:
            name = first(table, "name", "table")
            columns = first(table, "properties", "columns") or []
            self.tables[name] = {first(c, "physicalName", "name", "column"): c.get("logicalType")
                                 for c in columns}
            for column in columns:
                self.read_property(name, "", column)
            if any(first(c, "primaryKey", "isPrimary", "isPrimaryKey") for c in columns):
                self.add(name, "", ["primary_key_shape"])
            self.add(name, "", ["foreign_key_relationship" for _ in table.get("relationships", [])])
            self.add(name, "", rules(table))
        for level in self.document.get("slaProperties") or []:
            self.add_level(level["property"], first(level, "element", "column")
                           or first(self.document, "slaDefaultElement", "slaDefaultColumn"))

    def add_level(self, name, element):
        if name in ("latency", "freshness") or name == "retention" and element:
            dataset, _, column = (element or "").partition(".")
            self.add(*(dataset, column + ".") if dataset in self.tables else (None, ""), [name])

    def read_property(self, dataset, prefix, column, is_item=False):
        prefix += "" if is_item else first(column, "name", "column") + "."
        options = column.get("logicalTypeOptions") or {}
        is_required = column.get("required", column.get("isNullable") is False)
        self.add(dataset, prefix + "items." * is_item, [label for label, applies in {
            "column": not is_item, "logicalType": is_item and "logicalType" in column,
            "physicalType": "physicalType" in column, "non_null": is_required,
            "unique_key": first(column, "unique", "isUnique"),
            "required": options.get("required")}.items() if applies])
        self.add(dataset, prefix, [*value_clauses(options), *rules(column)])
        self.add(dataset, "", ["foreign_key_relationship" for _ in column.get("relationships", [])])
        for nested in column.get("properties") or []:
            self.read_property(dataset, prefix, nested)
        if "items" in column:
            self.read_property(dataset, prefix, column["items"], is_item=True)

    def read_models(self):
        for name, model in (self.document.get("models") or {}).items():
            fields = {key: self.resolved(field) for key, field in model["fields"].items()}
            self.tables[name] = {key: field.get("type") for key, field in fields.items()}
            for key, field in fields.items():
                self.read_field(name, key + ".", field)
            is_open = model.get("additionalFields",
                                str(self.document["dataContractSpecification"]) < "1.2")
            self.add(name, "", [*rules(model), *["additionalFields"] * (not is_open)])
            self.add(name, "", ["primary_key_shape"] * (
                bool(model.get("primaryKey"))
                + any(first(field, "primaryKey", "primary") for field in fields.values())))
        for name, level in (self.document.get("servicelevels") or {}).items():
            self.add_level(name, first(level, "timestampField", "processedTimestampField"))
        self.add(None, "", ["schema"] * ("schema" in self.document))

    def resolved(self, field):
        reference = field.get("$ref", "")
        if not reference.startswith("#/definitions/"):
            return field
        return {**self.document["definitions"][reference.split("/", 2)[2]], **field, "$ref": ""}

    def read_field(self, dataset, prefix, field):
        self.add(dataset, prefix, [label for label, applies in {
            "column": True, "definition": field.get("$ref"), "non_null": field.get("required"),
            "unique_key": field.get("unique"),
            "physicalType": (field.get("config") or {}).get("postgresType")}.items() if applies])
        self.add(dataset, prefix, [*value_clauses(field), *rules(field)])
        self.add(dataset, "", ["foreign_key_relationship"] * ("references" in field))
        parts = {key: field[key] for key in ("items", "keys", "values") if key in field}
        for key, nested in {**(field.get("fields") or {}), **parts}.items():
            self.read_field(dataset, f"{prefix}{key}.", self.resolved(nested))


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def verdicts(db, text, contract):
    """The outcomes of the leaves, by (dataset, clause)."""
    name = "contract:" + (first(contract.document, "id", "uuid")
                          or contract.document["info"]["title"])
    for dataset, columns in contract.tables.items():
        db.run("CREATE TABLE {} ({})".format(quoted(dataset), ", ".join(
            f"{quoted(column)} {COLUMN_TYPES.get(kind, 'text')}"
            for column, kind in columns.items())))
    db.run("SELECT incql.declare_binding(%s, d, format('public.%%I', d)) FROM unnest(%s) d",
           name, list(contract.tables))
    db.run("SELECT incql.import_artifact(%s)", text)
    db.run("SELECT incql.verify_contract(%s, true)", name.removeprefix("contract:"))
    found = collections.defaultdict(list)
    for leaf in db.run("""SELECT c.dataset, c.clause, c.kind, p.outcome, p.diagnostics
                          FROM incql.project(incql.scope_name(%s)) p
                          JOIN incql.contract_clauses c USING (scope)""", name):
        found[leaf.dataset, re.sub(r"\.\d+$", "", leaf.clause)].append(leaf)
    return found


def public_contracts():
    expected = json.loads(shared_file("data/formats/expected.json").read_text())
    for name in [*expected["odcs"], *expected["datacontract"]]:
        text = shared_file("data/formats/" + name).read_text()
        contract = Contract(yaml.load(text, yaml.CSafeLoader))
        if any(dataset for dataset, _ in contract.clauses):
            yield name, text, contract


def account(db):
    """Counts clauses by what became of them, and lists those that are not accounted for."""
    fates, unaccounted = collections.Counter(), []
    for name, text, contract in public_contracts():
        db.run("BEGIN")
        found = verdicts(db, text, contract)
        db.run("ROLLBACK")
        for clause, count in contract.clauses.items():
            leaves = found.pop(clause, [])
            fates["skipped"] += count - len(leaves)
            if len(leaves) != count:
                unaccounted.append((name, clause, "skipped"))
            for leaf in leaves:
                fate = "checked" if leaf.outcome in ("passed", "failed") else leaf.outcome
                fates[fate] += 1
                # A query that was written for another kind of server may not run on this one.
                if not (fate == "checked" or fate == "errored" and leaf.kind == "sql"
                        or fate == "unsupported" and leaf.diagnostics[0]["message"]):
                    unaccounted.append((name, clause, fate))
        unaccounted += [(name, clause, "invented") for clause in found]
    return fates, unaccounted


def test_every_clause_is_checked_or_named(db):
    db.run("SET jit = off")
    fates, unaccounted = account(db)
    print(f"# clauses of public contracts: {dict(fates)}")
    assert unaccounted == []
    assert fates["checked"] > 0.8 * fates.total()
