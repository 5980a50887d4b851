/*
 * Whether a comparison can be read a few partitions at a time without reading rows many times.
 *
 * That takes an index or table partitions, and not any will do: a day's rows may lie one to a page.
 * The planner knows all this, through views too. So we ask it what a row costs when one partition
 * is read, and what it costs when all are.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"

#include "compare/batching.h"
#include "compare/reader_local.h"

#define MOST_COST_RATIO 1.5

/* As incql_internal.survey_step() declares it. */
#define OPERATORS_TO_HASH_A_ROW 10

static void
keep_value(TupleTableSlot *row, void *value)
{
	Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, 0);

	*(Arg *) value = arg_datum(
		column->atttypid, datumCopy(row->tts_values[0], column->attbyval, column->attlen), false);
}

static double
cost_of_a_row(Statement statement)
{
	QueryEstimate estimate = query_estimate(statement.sql, statement.args);

	return estimate.cost / Max(estimate.rows, 1) + OPERATORS_TO_HASH_A_ROW * cpu_operator_cost;
}

static bool
side_is_cheap(const RowSet *rows)
{
	Statement any_value = deparse_any_partition_value(rows);
	Arg value = {.isnull = true};

	query_as_caller(any_value.sql, any_value.args, keep_value, &value);
	return !value.isnull && cost_of_a_row(deparse_rows_with_partition_value(rows, value)) <=
								MOST_COST_RATIO * cost_of_a_row(deparse_rows(rows));
}

bool
batches_are_cheap(const Comparison *comparison)
{
	/* No condition passes through the window of these two. */
	if (comparison->mode == MODE_LATEST || comparison->mode == MODE_ORDERED)
		return false;

	/* The planner knows nothing of another server's indexes. */
	for_each_side(side)
		if (!reader_is_local(comparison->sides[side].reader) ||
			!partitions_can_be_searched(comparison, side))
			return false;
	for_each_side(side)
		if (!side_is_cheap(&(RowSet){comparison, .side = side}))
			return false;
	return true;
}
