/*
 * Importing the Open Data Contract Standard, v2.2 to v3.1.
 *
 * Real files mix the members of several versions, so each is read wherever it is found.
 */
#include "postgres.h"

#include "common/bytes.h"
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
		if (value_get(relationship, "type") != NULL &&
			!member_is(relationship, "type", "foreignKey"))
			add_unsupported_clause(dataset, "foreign_key_relationship",
								   "The standard has no type of relationship but foreignKey.");
		else
			add_reference(dataset,
						  subject.path != NULL ? list_make1((char *) subject.path)
											   : names_in(value_get(relationship, "from")),
						  names_in(value_get(relationship, "to")));
	}
}

/* What has no id is known by its name. */
static const char *
id_path_of(const char *above, const Value *element, const char *name)
{
	const char *id = member_text(element, "id");

	return psprintf("%s/%s", above, id != NULL ? id : name);
}

static void
import_options(Subject field, Value *options)
{
	static const char known[] =
		" minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength pattern enum format"
		" multipleOf precision scale minItems maxItems uniqueItems minProperties maxProperties"
		" required timezone defaultTimezone ";
	List *required = names_in(value_get(options, "required"));
	JsonBuilder params = {0};

	json_begin_object(&params, NULL);
	json_add_texts(&params, "names", required);
	if (required != NIL)
		state_clause(field,
					 (Clause){"required_properties", "required", .params = json_finish(&params)});
	add_value_clauses(field, options);
	if (options != NULL && options->kind != VALUE_OBJECT)
		add_unsupported_clause(field, "logicalTypeOptions", "They are not a mapping.");
	else
		foreach_value(option, value_first(options))
			if (option->kind != VALUE_NULL && strstr(known, psprintf(" %s ", option->key)) == NULL)
				add_unsupported_clause(field, clip_to_characters(option->key, 100),
									   "The standard has no such logicalTypeOption.");
}

/* Since v3.2. Each entry is a mapping that has the value. */
static void
import_enumeration(Subject field, const Value *entries)
{
	List *values = NIL;
	bool is_readable = value_is(entries, VALUE_ARRAY);

	foreach_value(entry, value_first(entries))
	{
		values = lappend(values, entry->kind == VALUE_OBJECT ? value_get(entry, "value") : entry);
		is_readable &= entry->kind == VALUE_NULL || value_text(llast(values)) != NULL;
	}
	if (is_readable)
		add_accepted_values(field, values, entries->is_redacted);
	else if (entries != NULL)
		add_unsupported_clause(field, "accepted_values", "It is not a list of single values.");
}

static bool
is_key_part(const Value *property)
{
	return member_flag(property, "primaryKey", false) ||
		   member_flag(property, "isPrimary", false) ||
		   member_flag(property, "isPrimaryKey", false);
}

static void import_field(Subject field, const Value *definition);

static void
import_property(Subject parent, const Value *property, const char *name)
{
	Subject field = contract_field(parent, name, member_name(property, "physicalName"));

	field.id_path = id_path_of(psprintf("%s/properties", parent.id_path), property, name);
	import_field(field, property);
}

static void
import_part(Subject parent, const char *each, const char *name, const Value *definition)
{
	if (value_is(definition, VALUE_OBJECT))
		import_field(contract_part(parent, each, name), definition);
}

static void
import_field(Subject field, const Value *definition)
{
	Import *import = field.contract->import;
	Value *options = value_get(definition, "logicalTypeOptions");
	const char *required_key = key_in(import, definition, "required", "isNullable");
	bool says_nullable = strcmp(required_key, "isNullable") == 0;

	add_logical_type(&field, member_name(definition, "logicalType"), options);
	add_physical_type(field, value_get(definition, "physicalType"), false);
	if (member_flag(definition, required_key, says_nullable) != says_nullable)
		add_flag_clause(field, "non_null");
	if (member_flag(definition, key_in(import, definition, "unique", "isUnique"), false))
		add_flag_clause(field, "unique_key");
	if (declares(import, "v3.0") && value_is(value_get(options, "exclusiveMinimum"), VALUE_STRING))
		note_mismatch(import, value_get(options, "exclusiveMinimum"));
	if (declares(import, "v3.0"))
		foreach_value(rule, value_first(value_get(definition, "quality")))
			note_mismatch(import, value_get(rule, "metric"));
	if (list_length(field.steps) > 1 && is_key_part(definition))
		add_unsupported_clause(field, "primary_key_shape", KEY_WITHIN_COLUMN);
	import_options(field, options);
	import_enumeration(field, value_get(definition, "enum"));
	add_quality_rules(field, definition);
	if (field.role == NULL)
		import_relationships(field, definition);
	else if (value_get(definition, "relationships") != NULL)
		add_unsupported_clause(field, "items.relationships",
							   "An array's items have no name by which to refer from them.");
	foreach_value(property, member_objects(definition, "properties"))
		import_property(field, property, required_name(property, "name"));
	import_part(field, "item", NULL, value_get(definition, "items"));
	import_part(field, "key", "keys", value_get(value_get(definition, "map"), "key"));
	import_part(field, "value", "values", value_get(value_get(definition, "map"), "value"));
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
	if (!is_key_part(property))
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

	dataset.id_path = id_path_of("schema", object, dataset.dataset);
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

Contract *
odcs_read(Import *import)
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

	bool is_older =
		import->format_version == NULL || declares(import, "v2.") || declares(import, "v3.0");
	const char *default_element = member_text(
		root, value_get(root, "slaDefaultElement") ? "slaDefaultElement" : "slaDefaultColumn");
	Contract *contract =
		contract_begin(import, is_older ? ODCS_BEFORE_3_1 : ODCS,
					   required_name(root, key_in(import, root, "id", "uuid")),
					   import_expected(import, root, "status"),
					   TEXTS("name", member_text(root, is_version_2 ? "datasetName" : "name"),
							 "version", import_expected(import, root, "version"), "domain",
							 member_text(root, is_version_2 ? "datasetDomain" : "domain")),
					   value_get(root, "servers"));

	foreach_value(object, member_objects(root, key_in(import, root, "schema", "dataset")))
		import_object(contract, object);
	foreach_value(level, member_objects(root, "slaProperties"))
		add_sla_property(contract, level, default_element);
	add_quality_rules((Subject){.contract = contract}, root);
	contract_finish(contract);
	return contract;
}

static void
import_contract(Import *import)
{
	(void) odcs_read(import);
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
