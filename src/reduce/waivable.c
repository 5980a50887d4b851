/*
 * What a new waiver of a scope names.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/arrays.h"
#include "common/errors.h"
#include "reduce/load.h"
#include "reduce/reducer.h"
#include "reduce/waiver.h"
#include "types/scope.h"

typedef struct Search
{
	const char *scope;
	TupleDesc descriptor;
	MemoryContext result_memory;
	HeapTuple result;
} Search;

static void
refuse(const char *scope, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INCQL_NOTHING_TO_WAIVE),
			errmsg("there is nothing to waive at \"%s\"", scope), errdetail("%s", detail),
			errhint("%s", hint));
}

static void
describe_if_wanted(const Evidence *evidence, const ScopeState *state, void *argument)
{
	Search *search = argument;
	Label outcome;

	if (strcmp(state->node->scope, search->scope) != 0)
		return;

	List *reports = state->node->history->reports;
	List *named = waiver_would_name(state->standing, state->absent, &outcome);

	if (state->is_leaf && reports == NIL)
		return;
	if (named == NIL && state->absent == NIL)
	{
		if (state->is_leaf)
			refuse(search->scope, "Every check there has passed.",
				   "See incql.current_state for the scopes that have not.");
		refuse(search->scope, "A waiver is for one scope's own checks, not for those below it.",
			   "Waive each of the scopes below that has not passed.");
	}

	int64 *ids = palloc(sizeof(int64) * list_length(named));

	for (int i = 0; i < list_length(named); i++)
		ids[i] = ((Fact *) list_nth(named, i))->id;

	Datum values[] = {int64s_to_array(ids, list_length(named)), strings_to_array(state->absent),
					  LabelGetDatum(outcome),
					  Int64GetDatum(((Fact *) linitial(named != NIL ? named : reports))->id)};
	bool nulls[lengthof(values)] = {0};
	MemoryContext scope_memory = MemoryContextSwitchTo(search->result_memory);

	search->result = heap_form_tuple(search->descriptor, values, nulls);
	MemoryContextSwitchTo(scope_memory);
}

PG_FUNCTION_INFO_V1(incql_waivable);
Datum
incql_waivable(PG_FUNCTION_ARGS)
{
	Search search = {.scope = text_to_cstring(PG_GETARG_TEXT_PP(0)),
					 .result_memory = CurrentMemoryContext};
	int length = (int) strlen(search.scope);

	scope_validate(search.scope, length);
	if (get_call_result_type(fcinfo, NULL, &search.descriptor) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	BlessTupleDesc(search.descriptor);

	Evidence *evidence = evidence_load(
		pnstrdup(search.scope, scope_root_length(search.scope, length)), CURRENT_VIEW);

	if (evidence->members != NIL)
		refuse(search.scope, "A set has no evidence of its own.",
			   "Waive a scope of one of its members. incql.project() lists them.");
	reduce_branch(evidence, search.scope, describe_if_wanted, &search);
	MemoryContextDelete(evidence->memory);
	if (search.result == NULL)
		refuse(search.scope, "The scope has no current observations, and waivers create no scopes.",
			   "Take the scope's spelling from incql.current_state.");
	PG_RETURN_DATUM(HeapTupleGetDatum(search.result));
}
