/*
 * Projecting an assertion, or a set of them, into rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "common/arguments.h"
#include "common/owner.h"
#include "common/query.h"
#include "reduce/project.h"
#include "reduce/row.h"
#include "reduce/spool.h"

typedef struct Projector
{
	TupleDesc descriptor;
	MemoryContext result_memory;
	bool root_only;
	const Evidence *set; /* when projecting its members */
	Subtotal members;
	List *rows;
	Spool *spool; /* in place of rows */
} Projector;

static void
keep_row(const Evidence *evidence, const ScopeState *state, void *argument)
{
	Projector *projector = argument;

	if (state->node->parent != NULL && projector->root_only)
		return;

	HeapTuple row = projection_row(projector->descriptor, evidence, state, projector->set);
	MemoryContext scope_memory = MemoryContextSwitchTo(projector->result_memory);

	projector->rows = lappend(projector->rows, heap_copytuple(row));
	if (projector->set != NULL)
		tally_add(&projector->members.tally, &state->tally, 1);
	MemoryContextSwitchTo(scope_memory);
}

static int
compare_rows(const void *a, const void *b, void *descriptor)
{
	return compare_row_scopes(lfirst((const ListCell *) a), lfirst((const ListCell *) b),
							  descriptor);
}

Evidence *
member_evidence(const char *member, TimestampTz as_of)
{
	Evidence *evidence = evidence_load(member, (View){.as_of = as_of});

	if (evidence == NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the member \"%s\" was declared after its set", member));
	return evidence;
}

/* A set is a parent whose children are its members' roots. */
List *
project_set(TupleDesc descriptor, const Evidence *set, RootReducer reduce_root)
{
	Projector projector = {.descriptor = descriptor,
						   .result_memory = CurrentMemoryContext,
						   .root_only = true,
						   .set = set};
	ListCell *cell;

	foreach(cell, set->members)
	{
		Evidence *member =
			member_evidence(lfirst(cell), set->as_of != DT_NOEND ? set->as_of : ABSENT);

		reduce_root(member, keep_row, &projector);
		MemoryContextDelete(member->memory);
	}

	ScopeState state = {.node = &(ScopeNode){.scope = set->assertion},
						.tally = projector.members.tally,
						.children = &projector.members};
	Evidence bare = *set;

	state.lifecycle = tally_lifecycle(&state.tally.counts);
	state.outcome = tally_outcome(&state.tally.counts, state.lifecycle == LIFECYCLE_COMPLETE);
	if (set->revision_replaced)
		state.lifecycle = LIFECYCLE_SUPERSEDED;

	/* Each member has a profile and contexts of its own. */
	bare.profile = NULL;
	state.tally.contexts = (ContextSum){0};
	return lcons(projection_row(descriptor, &bare, &state, NULL), projector.rows);
}

List *
project_rows(TupleDesc descriptor, const char *assertion, View view, bool root_only)
{
	Projector projector = {
		.descriptor = descriptor, .result_memory = CurrentMemoryContext, .root_only = root_only};
	Evidence *evidence = evidence_load(assertion, view);

	if (evidence == NULL)
		return NIL;
	if (evidence->members != NIL)
		projector.rows = project_set(descriptor, evidence, reduce);
	else
		reduce(evidence, keep_row, &projector);
	MemoryContextDelete(evidence->memory);
	if (projector.rows != NIL)
		qsort_arg(projector.rows->elements, list_length(projector.rows), sizeof(ListCell),
				  compare_rows, descriptor);
	return root_only ? list_truncate(projector.rows, 1) : projector.rows;
}

Datum
project_root(const char *assertion)
{
	TupleDesc descriptor = lookup_rowtype_tupdesc_copy(extension_type("incql", "projection"), -1);

	push_fresh_snapshot();

	List *rows = project_rows(descriptor, assertion, CURRENT_VIEW, true);

	PopActiveSnapshot();
	return heap_copy_tuple_as_datum(linitial(rows), descriptor);
}

static void
spool_row(const Evidence *evidence, const ScopeState *state, void *argument)
{
	const Projector *projector = argument;

	spool_put(projector->spool, projection_row(projector->descriptor, evidence, state, NULL),
			  state->node->is_visited_late);
}

void
project_into(Tuplestorestate *result, TupleDesc descriptor, const Evidence *evidence)
{
	Projector projector = {.descriptor = descriptor, .spool = spool_begin(descriptor)};

	reduce(evidence, spool_row, &projector);
	spool_end(projector.spool, result);
}

PG_FUNCTION_INFO_V1(incql_project);
Datum
incql_project(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	char *assertion = required_text(fcinfo, 0, "assertion");
	/* ABSENT is -infinity, which as an argument means "before everything". */
	View view = {.as_of = PG_ARGISNULL(1) ? ABSENT : Max(PG_GETARG_TIMESTAMPTZ(1), MIN_TIMESTAMP),
				 .context = optional_jsonb(fcinfo, 2)};
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);

	Evidence *evidence = evidence_load(assertion, view);

	if (evidence == NULL)
		return (Datum) 0;
	if (evidence->members == NIL)
		project_into(result->setResult, result->setDesc, evidence);
	else
		foreach(cell, project_set(result->setDesc, evidence, reduce))
			tuplestore_puttuple(result->setResult, lfirst(cell));
	MemoryContextDelete(evidence->memory);
	return (Datum) 0;
}
