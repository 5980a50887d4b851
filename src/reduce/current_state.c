/*
 * The two halves of incql.current_state: which stored rows to leave out, and what to put in their
 * place. Both must agree, even in a cursor that is read for hours, so a query works the changes of
 * an assertion out once.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/pinned.h"
#include "common/query.h"
#include "reduce/changes.h"
#include "reduce/project.h"
#include "reduce/row.h"

typedef struct QueryChanges
{
	struct QueryChanges *next;
	MemoryContext memory; /* the query's, which identifies it */
	MemoryContextCallback at_end;
	InternTable *assertions; /* each has its Changes, or is up_to_date */
	Interned *previous;
} QueryChanges;

static const char *const select_outdated =
	"SELECT EXISTS (SELECT FROM incql_internal.outdated_assertions WHERE name = $1)"
	" OR EXISTS (SELECT FROM incql_internal.stored_assertions WHERE name = $1 AND is_set)";

static QueryChanges *open_queries;
static Changes up_to_date;

static void
forget_query(void *ended)
{
	QueryChanges **link = &open_queries;

	while (*link != ended)
		link = &(*link)->next;
	*link = (*link)->next;
}

static QueryChanges *
query_changes(MemoryContext memory)
{
	QueryChanges *query = open_queries;

	while (query != NULL && query->memory != memory)
		query = query->next;
	if (query != NULL)
		return query;

	MemoryContext outer = MemoryContextSwitchTo(memory);

	query = palloc(sizeof(QueryChanges));
	*query =
		(QueryChanges){open_queries, memory, {forget_query, query, NULL}, intern_create(), NULL};
	MemoryContextRegisterResetCallback(memory, &query->at_end);
	MemoryContextSwitchTo(outer);
	return open_queries = query;
}

static Changes *
work_out_changes(const char *assertion, MemoryContext memory)
{
	int nest_level = pin_index_plans();
	Changes *changes = &up_to_date;

	if (rows_bool(query_read(select_outdated, ARGS(arg_text(assertion))), 0, 0))
	{
		Evidence *evidence = evidence_load(assertion, CURRENT_VIEW);

		changes =
			evidence->members != NIL ? changes_of_everything(evidence) : changes_find(evidence);
		MemoryContextSetParent(evidence->memory, memory);
	}
	unpin_settings(nest_level);
	return changes;
}

/* Of the assertion that the first argument names. */
static Changes *
changes_for(FunctionCallInfo fcinfo)
{
	QueryChanges *query = query_changes(fcinfo->flinfo->fn_mcxt);
	text *name = PG_GETARG_TEXT_PP(0);
	int length = (int) VARSIZE_ANY_EXHDR(name);

	if (query->previous == NULL || query->previous->length != length ||
		memcmp(query->previous->bytes, VARDATA_ANY(name), length) != 0)
		query->previous = intern_bytes(query->assertions, VARDATA_ANY(name), length);

	Interned *assertion = query->previous;

	if (assertion->payload == NULL)
		assertion->payload = work_out_changes(assertion->bytes, query->memory);
	return assertion->payload;
}

PG_FUNCTION_INFO_V1(incql_is_up_to_date);
Datum
incql_is_up_to_date(PG_FUNCTION_ARGS)
{
	const Changes *changes = changes_for(fcinfo);
	text *scope = PG_GETARG_TEXT_PP(1);

	PG_RETURN_BOOL(changes == &up_to_date ||
				   !changes_include(changes, VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope)));
}

static void
return_row(const Evidence *evidence, const ScopeState *state, void *argument)
{
	ReturnSetInfo *result = argument;

	if (state->exists)
		tuplestore_puttuple(result->setResult,
							projection_row(result->setDesc, evidence, state, NULL));
}

PG_FUNCTION_INFO_V1(incql_unstored_rows);
Datum
incql_unstored_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Changes *changes = changes_for(fcinfo);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (changes == &up_to_date)
		return (Datum) 0;
	if (changes->evidence->members == NIL)
		changes_show(changes, return_row, result);
	else
		foreach(cell, project_set(result->setDesc, changes->evidence, reduce_from_stored))
			tuplestore_puttuple(result->setResult, lfirst(cell));
	return (Datum) 0;
}
