/*
 * The reader of a relation whose rows all lie in this database.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/relations.h"
#include "compare/local_mark.h"
#include "compare/reader_local.h"

List *
local_columns(Reader *reader)
{
	return relation_columns(reader->relation);
}

static bool
check_permissions(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, check_permissions, context);
	(void) check_query_permissions((Query *) node);
	return query_tree_walker((Query *) node, check_permissions, context, 0);
}

Oid *
local_describe(Reader *reader, const RowSet *rows)
{
	Statement statement = deparse_rows(rows);
	Query *query = query_parse(statement.sql, statement.args);
	Oid *types = palloc(sizeof(Oid) * list_length(query->targetList));
	ListCell *cell;

	require_valid(
		!query_expands_rows(query), "an expression returns a set",
		"A row for which it returns nothing would not be compared.",
		"Use a function that gives one value, such as regexp_match(), or compare a view.");
	(void) check_permissions((Node *) query, NULL);
	foreach(cell, query->targetList)
		types[foreach_current_index(cell)] =
			getBaseType(exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	return types;
}

void
keep_survey(TupleTableSlot *row, void *survey)
{
	*(Survey **) survey = survey_from_bytea(row->tts_values[0]);
}

static Survey *
local_survey(Reader *reader, const RowSet *rows)
{
	Statement statement = deparse_survey(rows);
	Survey *survey = NULL;

	query_as_caller(statement.sql, statement.args, keep_survey, &survey);
	return survey;
}

static void
keep_survey_in_place(TupleTableSlot *row, void *surveys)
{
	((Survey **) surveys)[DatumGetInt32(row->tts_values[0])] =
		survey_from_bytea(row->tts_values[1]);
}

Survey **
local_surveys(const List *row_sets)
{
	Statement statement = deparse_surveys(row_sets);
	Survey **surveys = palloc0(sizeof(Survey *) * list_length(row_sets));

	query_as_caller(statement.sql, statement.args, keep_survey_in_place, surveys);
	return surveys;
}

void
local_fetch_rows(Reader *reader, const RowSet *rows, RowCallback callback, void *argument)
{
	Statement statement = deparse_rows(rows);

	query_as_caller(statement.sql, statement.args, callback, argument);
}

static void
local_fetch_keys(Reader *reader, const RowSet *rows, RowCallback callback, void *argument)
{
	Statement statement = deparse_keys(rows);

	query_as_caller(statement.sql, statement.args, callback, argument);
}

RelationSize
local_estimate(Reader *reader)
{
	Rows *rows = query_read("SELECT * FROM incql_internal.relation_size($1)",
							ARGS(arg_oid(reader->relation)));

	return (RelationSize){rows_int8(rows, 0, 0), rows_int8(rows, 0, 1), rows_bool(rows, 0, 2)};
}

Jsonb *
local_layout(Reader *reader)
{
	return layout_of(reader->relation);
}

LayoutChange
local_changed_since(Reader *reader, const Jsonb *layout)
{
	return layout_change(reader->relation, layout);
}

static TimestampTz
local_moment(Reader *reader, TimestampTz moment)
{
	return moment;
}

static bool
local_blocks_commit(Reader *reader)
{
	return false;
}

static const ReaderMethods local_methods = {
	.columns = local_columns,
	.describe = local_describe,
	.survey = local_survey,
	.fetch_rows = local_fetch_rows,
	.fetch_keys = local_fetch_keys,
	.estimate = local_estimate,
	.layout = local_layout,
	.changed_since = local_changed_since,
	.mark = local_mark,
	.change_since_mark = local_change_since_mark,
	.moment = local_moment,
	.blocks_commit = local_blocks_commit,
};

bool
reader_is_local(const Reader *reader)
{
	return reader->methods == &local_methods;
}

Reader *
local_reader_open(Oid relation)
{
	Reader *reader = palloc(sizeof(Reader));

	*reader = (Reader){.methods = &local_methods,
					   .name = qualified_name(relation),
					   .relation = relation,
					   .instance = remote_instance_here(),
					   .instance_oid = relation,
					   .capabilities = READER_SHARES_SNAPSHOT | READER_TAKES_CONDITIONS,
					   .point.read_here = true};
	return reader;
}
