/*
 * Which objects a check is about, and which names stand for each other.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/bytes.h"
#include "digest/rules.h"
#include "objects/pairing.h"

/* The items that have one key. */
typedef struct Candidates
{
	void **items[SIDES];
	int counts[SIDES];
} Candidates;

const char *
schema_counterpart(const JsonbValue *schema_map, SideIndex side, const char *schema)
{
	const char *mapped = json_text(json_get(schema_map, schema));
	ListCell *cell;

	if (side == SOURCE)
		return mapped != NULL ? mapped : schema;
	foreach(cell, json_members(schema_map))
		if (strcmp(json_text(&((JsonMember *) lfirst(cell))->value), schema) == 0)
			return ((JsonMember *) lfirst(cell))->key;
	return mapped != NULL ? NULL : schema;
}

/* The other side's name for a side's schema, or else the same name. */
static const char *
schema_across(const Pairing *pairing, SideIndex side, const char *schema)
{
	const char *other = NULL;

	if (schema == NULL)
		return NULL;
	if (!pairing_is_of_schemas(pairing))
		other = schema_counterpart(json_get(pairing->choice, "schema_map"), side, schema);
	else if (strcmp(schema, pairing->schemas[side]) == 0)
		other = pairing->schemas[side == SOURCE ? TARGET : SOURCE];
	return other != NULL ? other : schema;
}

const char *
pairing_target_schema(const Pairing *pairing, SideIndex side, const char *schema)
{
	return side == SOURCE ? schema_across(pairing, side, schema) : schema;
}

const char *
pairing_source_schema(const Pairing *pairing, SideIndex side, const char *schema)
{
	return side == TARGET ? schema_across(pairing, side, schema) : schema;
}

bool
pairing_covers_schema(const Pairing *pairing, SideIndex side, const char *schema)
{
	if (pairing_is_of_schemas(pairing))
		return same_text(schema, pairing->schemas[side]);
	return schema == NULL ||
		   schema_counterpart(json_get(pairing->choice, "schema_map"), side, schema) != NULL;
}

static bool
is_matched_by(const Pairing *pairing, const char *option, SideIndex side, const char *schema,
			  const char *name)
{
	JsonbValue *patterns = json_get(pairing->choice, option);

	if (!json_is_array(patterns) || schema == NULL || !pairing_covers_schema(pairing, side, schema))
		return false;

	char *whole_name = psprintf("%s.%s", pairing_source_schema(pairing, side, schema), name);

	return rows_bool(query_read("SELECT incql_internal.matches_any($1, $2)",
								ARGS(arg_text(whole_name), arg_jsonb(JsonbValueToJsonb(patterns)))),
					 0, 0);
}

bool
pairing_chooses(const Pairing *pairing, SideIndex side, const char *schema, const char *name)
{
	return pairing_covers_schema(pairing, side, schema) &&
		   (!json_is_array(json_get(pairing->choice, "include")) ||
			is_matched_by(pairing, "include", side, schema, name)) &&
		   !is_matched_by(pairing, "exclude", side, schema, name);
}

bool
pairing_chooses_part(const Pairing *pairing, SideIndex side, const char *schema, const char *name,
					 const List *wholes)
{
	bool is_with_whole = false;
	ListCell *cell;

	if (!pairing_covers_schema(pairing, side, schema))
		return false;
	foreach(cell, wholes)
	{
		const char *whole_schema = row_required(lfirst(cell), "schema");
		const char *whole_name = row_required(lfirst(cell), "name");

		if (is_matched_by(pairing, "exclude", side, whole_schema, whole_name))
			return false;
		is_with_whole |= pairing_chooses(pairing, side, whole_schema, whole_name);
	}
	return is_with_whole || pairing_chooses(pairing, side, schema, name);
}

const char *
label_part(const char *name)
{
	return strpbrk(name, ".\"") != NULL ? quote_identifier(name) : name;
}

char *
pairing_label(const Pairing *pairing, SideIndex side, const char *schema, const char *name)
{
	if (schema == NULL || same_text(schema, pairing->schemas[side]))
		return pstrdup(name);
	return psprintf("%s.%s", label_part(pairing_source_schema(pairing, side, schema)), name);
}

const JsonbValue *
pairing_table_option(const Pairing *pairing, const char *schema, const char *table,
					 const char *option)
{
	const char *key = pairing_is_of_schemas(pairing) ? table : psprintf("%s.%s", schema, table);
	const JsonbValue *own = json_get(json_get(json_get(pairing->columns, "tables"), key), option);

	return own != NULL ? own : json_get(pairing->columns, option);
}

bool
pairing_folds_columns(const Pairing *pairing, const char *schema, const char *table)
{
	const JsonbValue *own = pairing_table_option(pairing, schema, table, "fold_names");

	return own != NULL ? json_is_true(own) : pairing->fold_names;
}

char *
name_key_folded(const char *name)
{
	int length = (int) strlen(name);
	const char *utf8 = to_utf8(name, &length);

	/* As bytes, since the database's encoding may lack a folded letter. */
	utf8 = rules_apply_to_text(&(Rules){.case_insensitive = true}, utf8, &length);
	return hex_string(utf8, length);
}

char *
names_key(bool fold, const char *const *names, int count)
{
	char *key = pstrdup("");

	for (int i = 0; i < count; i++)
	{
		const char *name = names[i] == NULL ? "" : fold ? name_key_folded(names[i]) : names[i];
		char *shorter = key;

		key = psprintf("%s%zu:%s", shorter, strlen(name), name);
		pfree(shorter);
	}
	return key;
}

void *
keyed_get(InternTable *table, const char *key)
{
	Interned *entry = intern_find(table, key, (int) strlen(key));

	return entry != NULL ? entry->payload : NULL;
}

void
keyed_put(InternTable *table, const char *key, void *payload)
{
	intern_bytes(table, key, (int) strlen(key))->payload = payload;
}

void
pair_by_key(List *const items[SIDES], KeyOf key_of, const void *argument)
{
	InternTable *by_key = intern_create();
	List *all = NIL;
	ListCell *cell;

	for_each_side(side)
		foreach(cell, items[side])
		{
			void **partner = lfirst(cell);
			char *key = *partner == NULL ? key_of(partner, argument) : NULL;

			CHECK_FOR_INTERRUPTS();
			if (key == NULL)
				continue;

			Candidates *candidates = keyed_get(by_key, key);

			if (candidates == NULL)
			{
				candidates = palloc0(sizeof(Candidates));
				keyed_put(by_key, key, candidates);
				all = lappend(all, candidates);
			}
			candidates->items[side] = partner;
			candidates->counts[side]++;
			pfree(key);
		}
	foreach(cell, all)
	{
		Candidates *candidates = lfirst(cell);

		if (candidates->counts[SOURCE] != 1 || candidates->counts[TARGET] != 1)
			continue;
		*candidates->items[SOURCE] = candidates->items[TARGET];
		*candidates->items[TARGET] = candidates->items[SOURCE];
	}
	list_free_deep(all);
}
