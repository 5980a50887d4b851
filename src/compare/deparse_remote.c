/*
 * A comparison's rows in SQL that any PostgreSQL server can run.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arrays.h"
#include "common/relations.h"
#include "compare/copy_stream.h"
#include "compare/deparse_remote.h"

List *
comparison_outputs(const Comparison *comparison)
{
	return list_concat_copy(comparison->partitions, comparison->values);
}

const ValueType **
output_value_types(const Comparison *comparison, SideIndex side)
{
	List *outputs = comparison_outputs(comparison);
	const ValueType **types = palloc(sizeof(ValueType *) * list_length(outputs));

	for (int i = 0; i < list_length(outputs); i++)
	{
		const Output *output = list_nth(outputs, i);

		types[i] = output->value_types[side] != NULL ? output->value_types[side]
													 : value_type_local(output->types[side]);
	}
	return types;
}

Shape *
shape_of_rows(const RowSet *rows, const Selection *selection)
{
	List *outputs = comparison_outputs(rows->comparison);
	Oid *types = palloc(sizeof(Oid) * list_length(outputs));

	for (int i = 0; i < list_length(outputs); i++)
		types[i] = ((Output *) list_nth(outputs, i))->types[rows->side];
	return shape_create(describe_rows(rows->comparison, selection), list_length(outputs), types);
}

bool
side_is_ranked(const Comparison *comparison, SideIndex side)
{
	ListCell *cell;

	foreach(cell, comparison->order_by)
		if (((Input *) lfirst(cell))->sql[side] == NULL)
			return false;
	return comparison->order_by != NIL;
}

/* A row for which an expression returned nothing would not be compared. COALESCE refuses a set. */
static char *
column_sql(const PlainQuery *query, const char *sql, const char *name)
{
	return psprintf(query->is_probe ? "COALESCE(%s) AS %s" : "%s AS %s", sql, name);
}

static char *
inputs_sql(const PlainQuery *query)
{
	const char *filter = query->comparison->sides[query->side].filter;
	List *columns = query->has_ctid ? list_make1("ctid AS \"ctid()\"") : NIL;
	ListCell *cell;

	foreach(cell, query->comparison->inputs)
	{
		const Input *input = lfirst(cell);

		if (input->is_read && input->sql[query->side] != NULL)
			columns = lappend(
				columns, column_sql(query, input->sql[query->side], quote_column(input->name)));
	}
	return psprintf("(SELECT %s FROM %s WHERE %s) AS inputs", strings_join(columns, ", "),
					query->from, filter != NULL ? filter : "true");
}

/* Each server sorts by its own collations and enums, so the order is settled there. */
static char *
rank_sql(const Comparison *comparison)
{
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, comparison->order_by)
		terms = lappend(terms, psprintf("%s%s", quote_column(((Input *) lfirst(cell))->name),
										comparison->mode == MODE_LATEST ? " DESC NULLS LAST" : ""));
	return psprintf("dense_rank() OVER (ORDER BY %s) AS " RANK_COLUMN, strings_join(terms, ", "));
}

char *
deparse_plain_outputs(const PlainQuery *query)
{
	const Comparison *comparison = query->comparison;
	List *columns = NIL;
	List *groups = NIL;
	ListCell *cell;

	foreach(cell, comparison_outputs(comparison))
	{
		const Output *output = lfirst(cell);
		bool is_position = comparison->mode == MODE_ORDERED && output->is_key;

		columns = lappend(
			columns, column_sql(query, is_position ? "0::bigint" : output->sql, output->alias));
		if (comparison->mode == MODE_AGGREGATE &&
			foreach_current_index(cell) < list_length(comparison->partitions))
			groups = lappend(groups, psprintf("%d", foreach_current_index(cell) + 1));
	}
	if (comparison->watermark != NULL && comparison->watermark->sql[query->side] != NULL)
		columns = lappend(
			columns, psprintf("%s AS " MARK_COLUMN, quote_column(comparison->watermark->name)));
	if (side_is_ranked(comparison, query->side))
		columns = lappend(columns, rank_sql(comparison));
	if (query->has_ctid)
		columns = lappend(columns, "\"ctid()\" AS " CTID_COLUMN);
	return psprintf("(SELECT %s FROM %s%s) AS outputs", strings_join(columns, ", "),
					inputs_sql(query),
					groups != NIL ? psprintf(" GROUP BY %s", strings_join(groups, ", ")) : "");
}

static char *
literal_sql(Arg value)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(value.type, &output, &is_varlena);
	return psprintf("%s::%s", quote_literal_cstr(OidOutputFunctionCall(output, value.value)),
					format_type_with_typemod(value.type, -1));
}

char *
deparse_plain_narrowing(const RowSet *rows, const ValueType *const *types)
{
	List *outputs = comparison_outputs(rows->comparison);
	List *conditions = list_make1("true");
	ListCell *cell;

	foreach(cell, deparse_searches(rows))
	{
		const ValueSearch *search = lfirst(cell);
		const char *sql = search->output->alias;

		/* An enum is no text there. */
		for (int i = 0; i < list_length(outputs); i++)
			if (list_nth(outputs, i) == search->output && types[i]->kind != VALUE_LOCAL)
				sql = copy_form(sql, types[i]);
		conditions =
			lappend(conditions, psprintf("(%s = ANY (%s)%s)", sql, literal_sql(search->values),
										 search->or_null ? psprintf(" OR %s IS NULL", sql) : ""));
	}
	return strings_join(conditions, " AND ");
}

char *
deparse_plain_past(const RowSet *rows, Oid type)
{
	return psprintf(MARK_COLUMN " > %s", literal_sql(watermark_to_compare(rows, type)));
}
