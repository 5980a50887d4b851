/*
 * Importing the Open Data Contract Standard, v2.2 to v3.1.
 *
 * Real files mix the members of several versions, so each is read wherever it is found.
 */
#include "postgres.h"

#include "exchange/contract.h"

typedef struct KeyPart
{
	const char *name;
	long position;
	int place;
} KeyPart;

static bool
declares(const Import *import, const char *version)
{
	return import->format_version != NULL &&
		   strncmp(import->format_version, version, strlen(version)) == 0;
}

static void
note_mismatch(Import *import, const Value *member)
{
	if (member != NULL)
		import_note(import, "version_mismatch",
					psprintf("\"%s\" is written as in another version than %s.", value_path(member),
							 import->format_version),
					NULL);
}

/* Version 3's key, unless only version 2's is there. */
static const char *
key_in(Import *import, const Value *object, const char *key, const char *older_key)
{
	const Value *older = value_get(object, older_key);

	if (older == NULL || value_get(object, key) != NULL)
		return key;
	if (declares(import, "v3."))
		note_mismatch(import, older);
	return older_key;
}

static void
import_relationships(Subject subject, const Value *holder)
{
	Subject dataset = {.contract = subject.contract, .dataset = subject.dataset};

	foreach_value(relationship, member_objects(holder, "relationships"))
	{
		(void) member_text(relationship, "type");
		add_reference(dataset,
					  subject.path != NULL ? list_make1((char *) subject.path)
										   : names_in(value_get(relationship, "from")),
					  names_in(value_get(relationship, "to")));
	}
}

static void import_property(Subject parent, const Value *property, const char *name);

static void
import_nested(Subject column, const Value *holder)
{
	const Value *items = value_get(holder, "items");

	foreach_value(property, member_objects(holder, "properties"))
		import_property(column, property, required_name(property, "name"));
	if (items == NULL)
		return;
	column.is_nested = true;
	add_value_clauses(column, value_get(items, "logicalTypeOptions"));
	add_quality_rules(column, items);
	import_nested(column, items);
}

static void
import_property(Subject parent, const Value *property, const char *name)
{
	Import *import = parent.contract->import;
	const Value *options = value_get(property, "logicalTypeOptions");
	const char *required_key = key_in(import, property, "required", "isNullable");
	bool says_nullable = strcmp(required_key, "isNullable") == 0;
	Subject column = contract_column(parent, name, member_name(property, "physicalName"),
									 member_name(property, "logicalType"));

	if (member_flag(property, required_key, says_nullable) != says_nullable)
		add_clause(column, "non_null", NULL);
	if (member_flag(property, key_in(import, property, "unique", "isUnique"), false))
		add_clause(column, "unique_key", NULL);
	if (declares(import, "v3.0") && value_is(value_get(options, "exclusiveMinimum"), VALUE_STRING))
		note_mismatch(import, value_get(options, "exclusiveMinimum"));
	if (declares(import, "v3.0"))
		foreach_value(rule, value_first(value_get(property, "quality")))
			note_mismatch(import, value_get(rule, "metric"));
	if (names_in(value_get(options, "required")) != NIL)
		add_opaque_clause(column, "custom", "required");
	add_value_clauses(column, options);
	add_quality_rules(column, property);
	import_relationships(column, property);
	import_nested(column, property);
}

static int
compare_key_parts(const ListCell *a, const ListCell *b)
{
	const KeyPart *left = lfirst(a);
	const KeyPart *right = lfirst(b);

	if (left->position != right->position)
		return left->position < right->position ? -1 : 1;
	return left->place - right->place;
}

static List *
with_key_part(List *parts, const Value *property, const char *name)
{
	if (!member_flag(property, "primaryKey", false) && !member_flag(property, "isPrimary", false) &&
		!member_flag(property, "isPrimaryKey", false))
		return parts;

	const char *given = member_text(property, "primaryKeyPosition");
	long position = given != NULL ? strtol(given, NULL, 10) : -1;
	KeyPart *part = palloc(sizeof(KeyPart));

	*part = (KeyPart){name, position < 0 ? PG_INT32_MAX : position, list_length(parts)};
	return lappend(parts, part);
}

static void
import_object(Contract *contract, const Value *object)
{
	Import *import = contract->import;
	Subject dataset =
		contract_dataset(contract, required_name(object, key_in(import, object, "name", "table")),
						 member_name(object, "physicalName"));
	List *parts = NIL;
	List *key = NIL;
	ListCell *cell;

	foreach_value(property, member_objects(object, key_in(import, object, "properties", "columns")))
	{
		const char *name = required_name(property, key_in(import, property, "name", "column"));

		import_property(dataset, property, name);
		parts = with_key_part(parts, property, name);
	}
	list_sort(parts, compare_key_parts);
	foreach(cell, parts)
		key = lappend(key, (char *) ((KeyPart *) lfirst(cell))->name);
	add_primary_key(dataset, key);
	add_quality_rules(dataset, object);
	import_relationships(dataset, object);
}

static void
import_contract(Import *import)
{
	const Value *root = import->root;
	bool is_version_2 = value_get(root, "uuid") != NULL;

	import->format_version = is_version_2 ? member_name(root, "apiVersion")
										  : import_expected(import, root, "apiVersion");
	if (import->format_version != NULL && !declares(import, "v2.") && !declares(import, "v3.0") &&
		!declares(import, "v3.1"))
		import_note(import, "version_newer", "It is read as v3.1.", NULL);
	if (declares(import, "v3.0") && value_is(value_get(root, "team"), VALUE_OBJECT))
		note_mismatch(import, value_get(root, "team"));
	(void) import_expected(import, root, "kind");

	Contract *contract =
		contract_begin(import, required_name(root, key_in(import, root, "id", "uuid")),
					   import_expected(import, root, "status"),
					   TEXTS("name", member_text(root, is_version_2 ? "datasetName" : "name"),
							 "version", import_expected(import, root, "version"), "domain",
							 member_text(root, is_version_2 ? "datasetDomain" : "domain")),
					   value_get(root, "servers"));

	foreach_value(object, member_objects(root, key_in(import, root, "schema", "dataset")))
		import_object(contract, object);
	foreach_value(level, member_objects(root, "slaProperties"))
		add_opaque_clause((Subject){.contract = contract}, "service_level",
						  member_name(level, "property"));
	add_quality_rules((Subject){.contract = contract}, root);
	contract_finish(contract);
}

static bool
is_contract(const Value *root)
{
	return member_is(root, "kind", "DataContract") ||
		   (value_get(root, "uuid") != NULL && value_is(value_get(root, "dataset"), VALUE_ARRAY));
}

const ImportFormat odcs_format = {.name = "odcs",
								  .detects = is_contract,
								  .import = import_contract,
								  .follow_up = contract_stored};
