/*
 * Importing the Data Contract Specification, which came before ODCS.
 */
#include "postgres.h"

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
import_field(Subject parent, const Value *own, const char *name, int depth)
{
	Field layers;
	bool is_resolved = resolve(parent.contract->import, own, &layers);
	const Value *field = flattened(&layers);
	Subject column = contract_column(parent, name, NULL, member_name(field, "type"));
	List *targets = names_in(value_get(field, "references"));

	require_within(depth, DOCUMENT_MAX_DEPTH, "levels of nesting", own->line);
	if (!is_resolved)
		add_opaque_clause(column, "custom", "definition");
	if (member_flag(field, "required", false))
		add_clause(column, "non_null", NULL);
	if (member_flag(field, "unique", false))
		add_clause(column, "unique_key", NULL);
	if (targets != NIL)
		add_reference((Subject){.contract = parent.contract, .dataset = parent.dataset},
					  list_make1((char *) column.path), targets);
	add_value_clauses(column, field);
	add_quality_rules(column, field);
	foreach_value(nested, member_entries(field, "fields"))
		(void) import_field(column, nested, nested->key, depth + 1);
	if (value_is(value_get(field, "items"), VALUE_OBJECT))
		(void) import_field(column, value_get(field, "items"), "items", depth + 1);
	return member_flag(field, "primaryKey", false) || member_flag(field, "primary", false);
}

static void
import_model(Contract *contract, const Value *model)
{
	Subject dataset = contract_dataset(contract, model->key,
									   member_name(value_get(model, "config"), "postgresTable"));
	List *declared_key = names_in(value_get(model, "primaryKey"));
	List *marked_key = NIL;

	foreach_value(field, member_entries(model, "fields"))
		if (import_field(dataset, field, field->key, 1))
			marked_key = lappend(marked_key, (char *) field->key);
	add_primary_key(dataset, declared_key);
	add_primary_key(dataset, marked_key);
	add_quality_rules(dataset, model);
}

static void
import_contract(Import *import)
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
		import, id != NULL ? id : title, member_text(info, "status"),
		TEXTS("name", title, "version", member_text(info, "version")), value_get(root, "servers"));

	foreach_value(model, member_entries(root, "models"))
		import_model(contract, model);
	foreach_value(level, value_first(value_get(root, "servicelevels")))
		add_opaque_clause((Subject){.contract = contract}, "service_level", level->key);
	add_quality_rules((Subject){.contract = contract}, root);
	contract_finish(contract);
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
