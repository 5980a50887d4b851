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

bool
pairing_chooses(const Pairing *pairing, SideIndex side, const char *schema, const char *name)
{
	return !pairing_is_of_schemas(pairing) || same_text(schema, pairing->schemas[side]);
}

const char *
pairing_target_schema(const Pairing *pairing, SideIndex side, const char *schema)
{
	return side == SOURCE && schema && same_text(schema, pairing->schemas[SOURCE])
			   ? pairing->schemas[TARGET]
			   : schema;
}

const char *
pairing_source_schema(const Pairing *pairing, SideIndex side, const char *schema)
{
	return side == TARGET && schema && same_text(schema, pairing->schemas[TARGET])
			   ? pairing->schemas[SOURCE]
			   : schema;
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
