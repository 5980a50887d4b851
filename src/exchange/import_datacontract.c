/*
 * Importing the Data Contract Specification, which came before ODCS.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "exchange/contract.h"
#include "exchange/document_builder.h"

/* A field takes what it does not say itself from its definition, and so on. */
#define DEFINITIONS_MAX_CHAIN 16

typedef struct Field
{
	const Value *layers[DEFINITIONS_MAX_CHAIN];
	int count;
} Field;

/* What "#/definitions/x" points to. Other files are never fetched. */
static const Value *
pointed_to(const Import *import, const char *reference)
{
	const Value *found = import->root;
	char *state;

	if (strncmp(reference, "#/", 2) != 0)
		return NULL;
	for (char *key = strtok_r(pstrdup(reference + 2), "/", &state); key != NULL;
		 key = strtok_r(NULL, "/", &state))
		found = value_get(found, key);
	return found;
}

static bool
lies_within(const Value *value, const Value *container)
{
	while (value != NULL && value != container)
		value = value->parent;
	return value != NULL;
}

/* Tells whether every definition was found. */
static bool
resolve(Import *import, const Value *own, Field *field)
{
	field->count = 0;
	for (const Value *layer = own; field->count < DEFINITIONS_MAX_CHAIN;)
	{
		const char *reference = member_name(layer, "$ref");

		field->layers[field->count++] = layer;
		if (reference == NULL)
			return true;
		layer = pointed_to(import, reference);
		if (layer == NULL || lies_within(own, layer))
			break;
	}
	import_note(import, "reference_unresolved",
				psprintf("The definition \"%s\" is outside the document, or circular.",
						 member_name(own, "$ref")),
				"Write the definition into the contract.");
	return false;
}

static int
compare_keys(const ListCell *a, const ListCell *b)
{
	return strcmp(((Value *) lfirst(a))->key, ((Value *) lfirst(b))->key);
}

/* An object with the members of all layers. They are shared, so reading one maps the original. */
static const Value *
flattened(const Field *field)
{
	Value *object = palloc(sizeof(Value));
	List *members = NIL;

	for (int layer = 0; layer < field->count; layer++)
		foreach_value(member, value_is(field->layers[layer], VALUE_OBJECT)
								  ? value_first(field->layers[layer])
								  : NULL)
		{
			bool is_overridden = member->kind == VALUE_NULL;

			for (int nearer = 0; nearer < layer; nearer++)
				is_overridden |= value_get(field->layers[nearer], member->key) != NULL;
			if (!is_overridden)
				members = lappend(members, member);
		}
	list_sort(members, compare_keys);
	*object = *field->layers[0];
	object->count = list_length(members);
	object->items = palloc(sizeof(Value *) * object->count);
	for (int i = 0; i < object->count; i++)
		object->items[i] = list_nth(members, i);
	return object;
}

/* Tells whether it is part of the primary key. Definitions can nest without end, hence depth. */
static bool
import_field(Subject column, const Value *own, int depth)
{
	static const char *const parts[][2] = {{"items", "item"}, {"keys", "key"}, {"values", "value"}};
	Field layers;
	bool is_resolved = resolve(column.contract->import, own, &layers);
	const Value *field = flattened(&layers);
	List *targets = names_in(value_get(field, "references"));
	bool is_key = member_flag(field, "primaryKey", false) || member_flag(field, "primary", false);

	require_within(depth, DOCUMENT_MAX_DEPTH, "levels of nesting", own->line);
	add_logical_type(&column, member_name(field, "type"), NULL);
	add_physical_type(column, value_get(value_get(field, "config"), "postgresType"), true);
	if (!is_resolved)
		add_unsupported_clause(column, "definition",
							   "Its definition is outside the document, or circular.");
	if (member_flag(field, "required", false))
		add_flag_clause(column, "non_null");
	if (member_flag(field, "unique", false))
		add_flag_clause(column, "unique_key");
	if (is_key && depth > 1)
		add_unsupported_clause(column, "primary_key_shape", KEY_WITHIN_COLUMN);
	if (targets != NIL)
		add_reference((Subject){.contract = column.contract, .dataset = column.dataset},
					  list_make1((char *) column.path), targets);
	add_value_clauses(column, field);
	add_quality_rules(column, field);
	foreach_value(nested, member_entries(field, "fields"))
		(void) import_field(contract_field(column, nested->key, NULL), nested, depth + 1);
	for (size_t i = 0; i < lengthof(parts); i++)
		if (value_is(value_get(field, parts[i][0]), VALUE_OBJECT))
			(void) import_field(contract_part(column, parts[i][1], parts[i][0]),
								value_get(field, parts[i][0]), depth + 1);
	return is_key;
}

/* Version 1.2 brought additionalFields, and made it false by default. */
static void
import_closure(Subject dataset, const Value *model, const List *names)
{
	const char *version = dataset.contract->import->format_version;
	bool is_open = names == NIL || version == NULL || strcmp(version, "1.2") < 0;
	Value *given = value_get(model, "additionalFields");
	JsonBuilder params = {0};

	json_begin_object(&params, NULL);
	json_add_texts(&params, "names", names);
	if (given != NULL && (value_text(given) == NULL || !parse_bool(given->text, &is_open)))
		add_unsupported_clause(dataset, "additionalFields", "Its value is neither true nor false.");
	else if (!is_open)
		state_clause(dataset,
					 (Clause){"closed_model", "additionalFields", .params = json_finish(&params)});
}

static void
import_model(Contract *contract, const Value *model)
{
	Subject dataset = contract_dataset(contract, model->key,
									   member_name(value_get(model, "config"), "postgresTable"));
	List *declared_key = names_in(value_get(model, "primaryKey"));
	List *marked_key = NIL;
	List *names = NIL;

	foreach_value(field, member_entries(model, "fields"))
	{
		names = lappend(names, (char *) field->key);
		if (import_field(contract_field(dataset, field->key, NULL), field, 1))
			marked_key = lappend(marked_key, (char *) field->key);
	}
	add_primary_key(dataset, declared_key);
	add_primary_key(dataset, marked_key);
	add_quality_rules(dataset, model);
	import_closure(dataset, model, names);
}

Contract *
data_contract_read(Import *import)
{
	const Value *root = import->root;
	const Value *info = value_get(root, "info");
	const char *id = import_expected(import, root, "id");
	const char *title = member_name(info, "title");

	if (id == NULL && title == NULL)
		value_refuse(root, "has neither an \"id\" nor a title", "Add an id.");
	import->format_version = import_expected(import, root, "dataContractSpecification");
	(void) member_entries(root, "servers");
	(void) member_entries(root, "definitions");

	Contract *contract = contract_begin(
		import, DATA_CONTRACT_SPECIFICATION, id != NULL ? id : title, member_text(info, "status"),
		TEXTS("name", title, "version", member_text(info, "version")), value_get(root, "servers"));

	foreach_value(model, member_entries(root, "models"))
		import_model(contract, model);
	foreach_value(level, value_first(value_get(root, "servicelevels")))
		add_service_level(contract, level);
	if (value_get(root, "schema") != NULL)
		add_unsupported_clause((Subject){.contract = contract}, "schema",
							   "It describes the tables in another tool's language.");
	add_quality_rules((Subject){.contract = contract}, root);
	contract_finish(contract);
	return contract;
}

static void
import_contract(Import *import)
{
	(void) data_contract_read(import);
}

static bool
is_contract(const Value *root)
{
	return value_get(root, "dataContractSpecification") != NULL;
}

const ImportFormat data_contract_format = {.name = "datacontract",
										   .detects = is_contract,
										   .import = import_contract,
										   .follow_up = contract_stored};
