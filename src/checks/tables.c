/*
 * The tables of two schemas or two databases, paired and drafted as the members of a set.
 */
#include "postgres.h"

#include "checks/catalog_members.h"
#include "checks/comparison.h"
#include "checks/kinds.h"
#include "checks/tables.h"
#include "common/arguments.h"
#include "common/arrays.h"
#include "common/user_tables.h"
#include "compare/inputs.h"
#include "compare/options.h"
#include "run/trust.h"
#include "types/diagnostics.h"

/* The columns of incql_internal.pair_tables(). The source's come before the target's. */
enum
{
	PAIR_ASSERTION,
	PAIR_RELATIONS,
	PAIR_COLUMNS = PAIR_RELATIONS + SIDES,
	PAIR_KEY = PAIR_COLUMNS + SIDES,
	PAIR_PARTITION_BY,
	PAIR_OPTIONS,
	PAIR_OWN_OPTIONS,
	PAIR_LEFT_OUT,
	PAIR_SHOWN,
};

static const char *const kind_names[TABLE_KINDS] = {"table", "view", "foreign", "extension",
													"unpopulated"};

static const struct
{
	const char *reason;
	const char *code;
	const char *lead;
} omissions[] = {
	{"not_chosen", "tables_left_out", "Left out by include or exclude"},
	{"foreign", "foreign_tables_not_compared", "Foreign tables, whose rows lie elsewhere"},
	{"extension", "extension_tables_not_compared", "Filled by an extension's own script"},
	{"unpopulated", "views_not_populated", "Populated on neither side"},
};

const StoredSet *
stored_set(const char *assertion)
{
	Rows *rows =
		query_write("SELECT * FROM incql_internal.stored_set($1)", ARGS(arg_text(assertion)));
	StoredSet *stored = rows->count > 0 ? palloc(sizeof(StoredSet)) : NULL;

	if (stored != NULL)
		*stored = (StoredSet){
			rows_int8(rows, 0, 0), rows_texts(rows, 0, 1), json_root(rows_jsonb(rows, 0, 2)),
			rows_text(rows, 0, 3), rows_bool(rows, 0, 4),  rows_bool(rows, 0, 5)};
	return stored;
}

RunDraft *
draft_of_members(const char *assertion, int64 set_id, List *members)
{
	RunDraft *draft = palloc(sizeof(RunDraft));

	*draft = (RunDraft){.assertion = assertion,
						.assertion_id = set_id,
						.profile = "exact",
						.is_set = true,
						.members = members};
	return draft;
}

RunDraft *
draft_of_stored_set(const Request *request, const StoredSet *stored)
{
	List *drafts = NIL;
	ListCell *cell;

	foreach(cell, stored->members)
	{
		Request member = *request;

		member.assertion = lfirst(cell);
		member.is_for_set = true;
		drafts = lappend(drafts, draft_for_request(&member));
	}
	return draft_of_members(request->assertion, stored->id, drafts);
}

/* As with verify(), what picks the rows of one run is not repeated by the next, for any table. */
static Jsonb *
lasting_options(const JsonbValue *options)
{
	JsonBuilder tables = {0};
	ListCell *cell;

	if (json_get(options, "tables") == NULL)
		return options_lasting(options);
	json_begin_object(&tables, NULL);
	json_begin_object(&tables, "tables");
	foreach(cell, json_members(json_get(options, "tables")))
		json_add_jsonb(&tables, ((JsonMember *) lfirst(cell))->key,
					   options_lasting(&((JsonMember *) lfirst(cell))->value));
	return json_concat(options_lasting(options), json_finish(&tables));
}

TableSet
table_set_begin(const Request *request, const StoredSet *stored)
{
	require_name(request->assertion, "assertion");

	TableSet set = {
		.request = request, .options = options_expanded(request->options), .stored = stored};

	if (stored == NULL)
		set.declared = lasting_options(json_root(set.options));
	else
	{
		JsonbValue *options = json_get(stored->definition, "options");
		const Jsonb *run = options_parse(request->options).run;
		Request *again = palloc(sizeof(Request));

		*again = *request;
		again->profile = json_text(json_get(stored->definition, "profile"));
		set.request = again;
		set.options = json_concat(lasting_options(options), run);
		set.declared = json_concat(JsonbValueToJsonb(options), options_lasting(json_root(run)));
	}
	(void) query_write("SELECT incql_internal.check_set_options($1)", ARGS(arg_jsonb(set.options)));
	json_begin_array(&set.tables, NULL);
	return set;
}

void
table_set_add(TableSet *set, SideIndex side, const DatabaseTable *table,
			  const char *const schemas[SIDES], const List *ancestors)
{
	JsonBuilder *out = &set->tables;

	json_begin_object(out, NULL);
	json_add_text(out, "side", side_names[side]);
	json_add_text(out, "source_schema", schemas[SOURCE]);
	json_add_text(out, "target_schema", schemas[TARGET]);
	json_add_text(out, "name", table->name);
	json_add_text(out, "kind", kind_names[table->kind]);
	json_add_texts(out, "columns", table->columns);
	json_add_texts(out, "ancestors", ancestors);
	if (table->key != NIL)
		json_add_texts(out, "key", table->key);
	json_end(out);
}

static bool
is_compared(const Rows *pairs, int row)
{
	return rows_isnull(pairs, row, PAIR_LEFT_OUT);
}

/* A table that has appeared since the caller last ran the set is one that they have not seen. */
static void
require_trusted_tables(const TableSet *set, const Rows *pairs)
{
	const StoredSet *stored = set->stored;

	for (int i = 0; i < pairs->count; i++)
	{
		if (!is_compared(pairs, i) ||
			(stored->is_familiar &&
			 strings_position(stored->members, rows_text(pairs, i, PAIR_ASSERTION)) >= 0))
			continue;
		for_each_side(side)
		{
			Oid relation = find_relation(rows_text(pairs, i, PAIR_RELATIONS + side));

			if (set->servers[side] != NULL
					? !stored->is_familiar
					: OidIsValid(relation) &&
						  rows_bool(query_write("SELECT incql_internal.needs_trust($1, $2)",
												ARGS(arg_oid(relation), arg_text(stored->author))),
									0, 0))
				require_trusted_author(stored->author,
									   psprintf("set \"%s\"", set->request->assertion));
		}
	}
}

/* Each table passes over the names that it lacks, so a misspelt one would go unnoticed. */
static void
require_options_apply(const TableSet *set, const Rows *pairs)
{
	const char *profile = set->request->profile;
	const Jsonb *options = profile != NULL ? equality_to_use(NULL, profile) : set->options;
	bool any_folds = json_is_true(json_get(json_root(options), "fold_names"));
	List *all_columns[SIDES] = {NIL, NIL};

	for (int i = 0; i < pairs->count; i++)
	{
		if (!is_compared(pairs, i))
			continue;

		bool fold =
			json_is_true(json_get(json_root(rows_jsonb(pairs, i, PAIR_OPTIONS)), "fold_names"));
		List *columns[SIDES];

		any_folds |= fold;
		for_each_side(side)
		{
			columns[side] = rows_texts(pairs, i, PAIR_COLUMNS + side);
			all_columns[side] = list_concat(all_columns[side], columns[side]);
		}
		if (!rows_isnull(pairs, i, PAIR_OWN_OPTIONS) && columns[SOURCE] != NIL &&
			columns[TARGET] != NIL)
			inputs_require_named(rows_jsonb(pairs, i, PAIR_OWN_OPTIONS), columns, fold,
								 psprintf("%s or %s", rows_text(pairs, i, PAIR_RELATIONS + SOURCE),
										  rows_text(pairs, i, PAIR_RELATIONS + TARGET)));
	}
	inputs_require_named(options, all_columns, any_folds,
						 set->is_of_databases ? "any table of the databases"
											  : "any table of the schemas");
}

static void
name_table(void *name)
{
	errcontext("while preparing to compare %s", (char *) name);
}

static bool
is_on_one_side(const Rows *pairs, int row)
{
	return is_compared(pairs, row) && list_length(rows_texts(pairs, row, PAIR_SHOWN)) == 1;
}

/* Tells each table that lacks a partner of one that would be its partner under fold_names. */
static void
note_names_in_other_case(const TableSet *set, const Rows *pairs)
{
	InternTable *unpaired[SIDES] = {intern_create(), intern_create()};
	ListCell *draft = list_head(set->drafts);

	for (int i = 0; i < pairs->count; i++)
		if (is_on_one_side(pairs, i))
			keyed_put(unpaired[rows_isnull(pairs, i, PAIR_COLUMNS + SOURCE) ? TARGET : SOURCE],
					  name_key_folded(rows_text(pairs, i, PAIR_ASSERTION)),
					  linitial(rows_texts(pairs, i, PAIR_SHOWN)));
	for (int i = 0; i < pairs->count; i++)
	{
		if (!is_compared(pairs, i))
			continue;

		RunDraft *member = lfirst(draft);
		JsonBuilder noted = {0};
		const char *namesake =
			!is_on_one_side(pairs, i)
				? NULL
				: keyed_get(
					  unpaired[rows_isnull(pairs, i, PAIR_COLUMNS + SOURCE) ? SOURCE : TARGET],
					  name_key_folded(member->assertion));

		draft = lnext(set->drafts, draft);
		if (namesake == NULL)
			continue;
		/* A table that is absent has no columns to bind. */
		json_begin_object(&noted, NULL);
		json_add_text(&noted, "in_other_case", namesake);
		member->binding = json_finish(&noted);
	}
}

static void
draft_pair(TableSet *set, const Rows *pairs, int row)
{
	Request table = {.assertion = rows_text(pairs, row, PAIR_ASSERTION),
					 .definition = {.relations = {rows_text(pairs, row, PAIR_RELATIONS + SOURCE),
												  rows_text(pairs, row, PAIR_RELATIONS + TARGET)},
									.key = rows_texts(pairs, row, PAIR_KEY),
									.partition_by = rows_texts(pairs, row, PAIR_PARTITION_BY),
									.in_schema = true},
					 .options = rows_jsonb(pairs, row, PAIR_OPTIONS),
					 .assurance = set->request->assurance,
					 .profile = set->request->profile};
	ErrorContextCallback context = {error_context_stack, name_table,
									table.definition.relations[SOURCE]};

	error_context_stack = &context;
	set->drafts = lappend(set->drafts, comparison_draft(&table));
	error_context_stack = context.previous;
	set->members = lappend(set->members, (void *) table.assertion);
}

static List *
left_out_as(const Rows *pairs, const char *reason)
{
	List *names = NIL;

	for (int i = 0; i < pairs->count; i++)
		if (!is_compared(pairs, i) && strcmp(rows_text(pairs, i, PAIR_LEFT_OUT), reason) == 0)
			names = list_concat(names, rows_texts(pairs, i, PAIR_SHOWN));
	return names;
}

static Rows *
pair_tables(TableSet *set)
{
	return query_write("SELECT * FROM incql_internal.pair_tables($1, $2, $3, $4, $5, $6, $7, $8)",
					   ARGS(arg_text(set->request->assertion), arg_jsonb(json_finish(&set->tables)),
							arg_text(set->servers[SOURCE]), arg_text(set->servers[TARGET]),
							arg_bool(set->is_of_databases),
							arg_jsonb(catalog_options_removed(set->options)),
							arg_text(set->request->profile), arg_bool(set->stored != NULL)));
}

void
table_set_find_new(TableSet *set, List *names[SIDES])
{
	Rows *pairs = pair_tables(set);
	InternTable *members = intern_create();
	ListCell *cell;

	foreach(cell, set->stored->members)
		keyed_put(members, lfirst(cell), lfirst(cell));
	for (int i = 0; i < pairs->count; i++)
	{
		if (!is_compared(pairs, i) || keyed_get(members, rows_text(pairs, i, PAIR_ASSERTION)))
			continue;
		for_each_side(side)
			if (!rows_isnull(pairs, i, PAIR_COLUMNS + side))
				names[side] = lappend(names[side], rows_text(pairs, i, PAIR_RELATIONS + side));
	}
}

void
table_set_draft(TableSet *set)
{
	Rows *pairs = pair_tables(set);

	if (set->stored != NULL && !is_trusted_author(set->stored->author))
		require_trusted_tables(set, pairs);
	for (int i = 0; i < pairs->count; i++)
		if (is_compared(pairs, i))
			draft_pair(set, pairs, i);
	note_names_in_other_case(set, pairs);

	/* A column that has gone since must not keep a rerun from leaving evidence. */
	if (set->stored == NULL)
		require_options_apply(set, pairs);

	set->views = left_out_as(pairs, kind_names[TABLE_VIEW]);
	for (size_t i = 0; i < lengthof(omissions); i++)
	{
		List *names = left_out_as(pairs, omissions[i].reason);

		if (names != NIL)
			set->omissions =
				lappend(set->omissions, diagnostic_of_names(omissions[i].code, omissions[i].lead,
															"relations", names, NULL));
	}
}
