/*
 * Matching the columns of two relations by name.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/json.h"
#include "digest/rules.h"
#include "types/diagnostics.h"
#include "common/relations.h"
#include "compare/conversions.h"
#include "compare/inputs.h"
#include "compare/options.h"
#include "compare/user_sql.h"

/* Of a target's column, when the source's column of that name has been mapped to another. */
#define DISPLACED_NAME "target.%s"

static const JsonbValue *
option(const Comparison *comparison, const char *name)
{
	return json_get(json_root(comparison->definition->equality), name);
}

static char *
folded(const char *name)
{
	int length = (int) strlen(name);
	const char *utf8 = to_utf8(name, &length);

	utf8 = rules_apply_to_text(&(Rules){.case_insensitive = true}, utf8, &length);
	return pnstrdup(utf8, length);
}

PG_FUNCTION_INFO_V1(incql_fold_name);
Datum
incql_fold_name(PG_FUNCTION_ARGS)
{
	char *utf8 = folded(text_to_cstring(PG_GETARG_TEXT_PP(0)));

	/* As bytes, since the database's encoding may lack a folded letter. */
	PG_RETURN_TEXT_P(cstring_to_text(hex_string(utf8, (int) strlen(utf8))));
}

Input *
input_find(const Comparison *comparison, const char *name)
{
	Input *by_target_name = NULL;
	Input *by_folding = NULL;
	const char *folded_name = json_is_true(option(comparison, "fold_names")) ? folded(name) : NULL;
	ListCell *cell;

	foreach(cell, comparison->inputs)
	{
		Input *input = lfirst(cell);

		if (strcmp(input->name, name) == 0)
			return input;
		if (input->columns[TARGET] != NULL && strcmp(input->columns[TARGET], name) == 0)
			by_target_name = input;
		if (folded_name != NULL && strcmp(folded(input->name), folded_name) == 0)
			by_folding = input;
	}
	return by_target_name != NULL ? by_target_name : by_folding;
}

static void
refuse_column(const char *name, const char *argument, const List *known, const char *where)
{
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("column \"%s\" does not exist", name),
		errdetail("It is named in %s, and is not in %s.", argument, where),
		errhint("%s", suggestion(name, known, "Give the name as it is stored, without quotes.")));
}

Input *
input_require(const Comparison *comparison, const char *name, const char *argument)
{
	Input *input = input_find(comparison, name);
	List *known = NIL;
	ListCell *cell;

	if (input != NULL)
		return input;
	foreach(cell, comparison->inputs)
		known = lappend(known, ((Input *) lfirst(cell))->name);
	refuse_column(name, argument, known, "either relation");
	pg_unreachable();
}

/* Options that a whole schema shares may name columns that one table does not have. */
static Input *
input_for_option(const Comparison *comparison, const char *name, const char *argument)
{
	return comparison->definition->in_schema ? input_find(comparison, name)
											 : input_require(comparison, name, argument);
}

static void
require_among(const char *name, const List *columns, bool fold, const char *argument,
			  const char *where)
{
	ListCell *cell;

	if (name == NULL || strings_position(columns, name) >= 0)
		return;
	foreach(cell, fold ? columns : NIL)
		if (strcmp(folded(lfirst(cell)), folded(name)) == 0)
			return;
	refuse_column(name, argument, columns, where);
}

/* With both expressions, an entry of the option columns needs no column. */
static bool
stands_alone(const JsonbValue *of_column)
{
	return json_text(json_get(of_column, "source_expression")) != NULL &&
		   json_text(json_get(of_column, "target_expression")) != NULL;
}

void
inputs_require_named(const Jsonb *options, List *columns[SIDES], bool fold, const char *where)
{
	const JsonbValue *root = json_root(options);
	List *known = list_concat_copy(columns[SOURCE], columns[TARGET]);
	ListCell *cell;

	foreach(cell, json_members(json_get(root, "column_map")))
	{
		JsonMember *member = lfirst(cell);

		require_among(member->key, columns[SOURCE], false, "column_map", where);
		require_among(json_text(&member->value), columns[TARGET], false, "column_map", where);
		known = lappend(known, psprintf(DISPLACED_NAME, member->key));
	}
	foreach(cell, json_members(json_get(root, "columns")))
	{
		JsonMember *member = lfirst(cell);

		if (stands_alone(&member->value))
			known = lappend(known, member->key);
		else
			require_among(member->key, known, fold, "the option columns", where);
	}
	foreach(cell, json_elements(json_get(root, "ignore_columns")))
		require_among(json_text(lfirst(cell)), known, fold, "ignore_columns", where);
	foreach(cell, json_elements(json_get(root, "order_by")))
		require_among(json_text(lfirst(cell)), known, fold, "order_by", where);
}

static Input *
add_input(Comparison *comparison, char *name, char *source, char *target)
{
	Input *input = palloc0(sizeof(Input));

	input->name = name;
	input->columns[SOURCE] = source;
	input->columns[TARGET] = target;
	comparison->inputs = lappend(comparison->inputs, input);
	return input;
}

static void
pair_mapped(Comparison *comparison, List *unpaired[SIDES])
{
	ListCell *cell;

	foreach(cell, json_members(option(comparison, "column_map")))
	{
		JsonMember *member = lfirst(cell);
		char *names[SIDES] = {member->key, json_text(&member->value)};
		int places[SIDES];

		for_each_side(side)
		{
			places[side] = strings_position(unpaired[side], names[side]);
			if (places[side] < 0 && !comparison->definition->in_schema)
				refuse_column(names[side], "column_map", unpaired[side],
							  psprintf("the %s, or is mapped twice", side_names[side]));
		}
		if (places[SOURCE] < 0 || places[TARGET] < 0)
			continue;
		(void) add_input(comparison, names[SOURCE], names[SOURCE], names[TARGET]);
		for_each_side(side)
			unpaired[side] = list_delete_nth_cell(unpaired[side], places[side]);
	}
}

static void
pair_by_name(Comparison *comparison, List *unpaired[SIDES], bool fold)
{
	List *candidates = NIL;
	ListCell *cell;

	foreach(cell, unpaired[TARGET])
		candidates = lappend(candidates, fold ? folded(lfirst(cell)) : lfirst(cell));
	foreach(cell, unpaired[SOURCE])
	{
		char *name = lfirst(cell);
		int place = strings_position(candidates, fold ? folded(name) : name);

		if (place < 0)
			continue;
		(void) add_input(comparison, name, name, list_nth(unpaired[TARGET], place));
		candidates = list_delete_nth_cell(candidates, place);
		unpaired[TARGET] = list_delete_nth_cell(unpaired[TARGET], place);
		unpaired[SOURCE] = foreach_delete_current(unpaired[SOURCE], cell);
	}
}

static void
pair_columns(Comparison *comparison)
{
	List *unpaired[SIDES];
	ListCell *cell;

	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;

		unpaired[side] = reader->methods->columns(reader);
	}

	List *source_names = list_copy(unpaired[SOURCE]);

	pair_mapped(comparison, unpaired);
	pair_by_name(comparison, unpaired, false);
	if (json_is_true(option(comparison, "fold_names")))
		pair_by_name(comparison, unpaired, true);
	foreach(cell, unpaired[SOURCE])
		(void) add_input(comparison, lfirst(cell), lfirst(cell), NULL);
	foreach(cell, unpaired[TARGET])
	{
		char *name = lfirst(cell);

		if (strings_position(source_names, name) >= 0)
			name = psprintf(DISPLACED_NAME, name);
		(void) add_input(comparison, name, NULL, lfirst(cell));
	}
}

static void
set_sql(const Comparison *comparison, Input *input, const JsonbValue *of_column)
{
	input->options = options_for_values(comparison->definition->equality, of_column);
	for_each_side(side)
	{
		char *expression_option = psprintf("%s_expression", side_names[side]);
		const char *expression = json_text(json_get(of_column, expression_option));
		const char *cast = json_text(json_get(of_column, psprintf("%s_cast", side_names[side])));
		char *sql = input->columns[side] ? pstrdup(quote_column(input->columns[side])) : NULL;

		if (expression != NULL)
			sql = user_expression(expression,
								  psprintf("the %s of \"%s\"", expression_option, input->name));
		if (cast != NULL && sql != NULL)
			sql = conversion_cast(comparison, side, sql, cast);
		input->sql[side] = sql;
	}
}

static void
apply_column_options(Comparison *comparison)
{
	ListCell *cell;

	foreach(cell, comparison->inputs)
		set_sql(comparison, lfirst(cell), NULL);
	foreach(cell, json_members(option(comparison, "columns")))
	{
		JsonMember *member = lfirst(cell);
		Input *input = stands_alone(&member->value) && input_find(comparison, member->key) == NULL
						   ? add_input(comparison, member->key, NULL, NULL)
						   : input_for_option(comparison, member->key, "the option columns");

		if (input != NULL)
			set_sql(comparison, input, &member->value);
	}
	foreach(cell, json_elements(option(comparison, "ignore_columns")))
	{
		Input *input = input_for_option(comparison, json_text(lfirst(cell)), "ignore_columns");

		if (input != NULL)
			input->is_ignored = true;
	}
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return compare_utf8(((Input *) lfirst(a))->name, ((Input *) lfirst(b))->name);
}

void
inputs_match(Comparison *comparison)
{
	List *ignored = NIL;
	List *only_in[SIDES] = {NIL, NIL};
	ListCell *cell;

	pair_columns(comparison);
	apply_column_options(comparison);
	list_sort(comparison->inputs, compare_names);

	foreach(cell, comparison->inputs)
	{
		Input *input = lfirst(cell);

		input->is_read = !input->is_ignored;
		if (input->is_ignored)
			ignored = lappend(ignored, input->name);
		else if (input->sql[SOURCE] == NULL || input->sql[TARGET] == NULL)
		{
			SideIndex side = input->sql[SOURCE] != NULL ? SOURCE : TARGET;

			only_in[side] = lappend(only_in[side], input->name);
		}
	}
	if (ignored != NIL)
		comparison->omissions =
			lappend(comparison->omissions,
					diagnostic_of_columns("columns_ignored", "Not compared", ignored, NULL));
	for_each_side(side)
		if (only_in[side] != NIL)
			comparison->obstacles = lappend(
				comparison->obstacles,
				diagnostic_of_columns("column_unmatched",
									  psprintf("Only in the %s", side_names[side]), only_in[side],
									  "Pair it with the option column_map or fold_names, "
									  "or leave it out with ignore_columns."));
}
