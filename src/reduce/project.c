/*
 * Projecting an assertion, or a set of them, into rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "common/arguments.h"
#include "common/json.h"
#include "common/owner.h"
#include "common/query.h"
#include "reduce/project.h"
#include "reduce/row.h"

typedef struct Projector
{
	TupleDesc descriptor;
	MemoryContext result_memory;
	bool root_only;
	const Evidence *set; /* when projecting its members */
	Tally set_tally;
	List *rows;
} Projector;

static void
add_to_set(Tally *set_tally, const Tally *member)
{
	Tally detached = *member;
	ListCell *cell;

	/* The member's memory goes before the set's row is made. */
	detached.codes = NIL;
	detached.context = NULL;
	tally_add(set_tally, &detached);
	foreach(cell, member->codes)
		tally_add_code(set_tally, pstrdup(((CodeCount *) lfirst(cell))->code),
					   ((CodeCount *) lfirst(cell))->scopes);
}

static void
keep_row(const Evidence *evidence, const ScopeState *state, void *argument)
{
	Projector *projector = argument;

	if (state->node->parent != NULL && (projector->root_only || projector->set != NULL))
		return;

	HeapTuple row = projection_row(projector->descriptor, evidence, state, projector->set);
	MemoryContext scope_memory = MemoryContextSwitchTo(projector->result_memory);

	state->node->row = heap_copytuple(row);
	if (projector->set != NULL)
		add_to_set(&projector->set_tally, &state->tally);
	MemoryContextSwitchTo(scope_memory);
}

static void
list_rows(Projector *projector, const ScopeNode *node)
{
	ListCell *cell;

	check_stack_depth();
	if (node->row == NULL)
		return;
	projector->rows = lappend(projector->rows, node->row);
	foreach(cell, node->children)
		list_rows(projector, lfirst(cell));
}

static void
project_evidence(Projector *projector, const Evidence *evidence)
{
	reduce(evidence, keep_row, projector);
	list_rows(projector, evidence->root);
}

Evidence *
member_evidence(const char *member, TimestampTz as_of)
{
	Evidence *evidence = evidence_load(member, (View){as_of, NULL});

	if (evidence == NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the member \"%s\" was declared after its set", member));
	return evidence;
}

/* A set is a parent whose children are its members' roots. */
static void
project_set(Projector *projector, Evidence *set, TimestampTz as_of)
{
	ListCell *cell;

	projector->set = set;
	foreach(cell, set->members)
	{
		Evidence *member = member_evidence(lfirst(cell), as_of);

		project_evidence(projector, member);
		MemoryContextDelete(member->memory);
	}

	ScopeState state = {.node = set->root, .tally = projector->set_tally};

	state.lifecycle = tally_lifecycle(&state.tally.counts);
	state.outcome = tally_outcome(&state.tally.counts, state.lifecycle == LIFECYCLE_COMPLETE);
	state.codes_below = state.tally.codes;
	if (set->revision_replaced)
		state.lifecycle = LIFECYCLE_SUPERSEDED;

	/* Each member has a profile of its own. */
	set->profile = NULL;
	projector->rows = lcons(projection_row(projector->descriptor, set, &state, NULL),
							projector->root_only ? NIL : projector->rows);
}

List *
project_rows(TupleDesc descriptor, const char *assertion, View view, bool root_only)
{
	Projector projector = {
		.descriptor = descriptor, .result_memory = CurrentMemoryContext, .root_only = root_only};
	Evidence *evidence = evidence_load(assertion, view);

	if (evidence == NULL)
		return NIL;
	if (evidence->members != NIL && view.context != NULL &&
		JB_ROOT_COUNT(view.context) > (json_get(json_root(view.context), "revision") != NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the context of a set is its revision alone"),
				errdetail("Each member has a profile and snapshots of its own."),
				errhint("Project the member with that context."));
	if (evidence->members != NIL)
		project_set(&projector, evidence, view.as_of);
	else
		project_evidence(&projector, evidence);
	MemoryContextDelete(evidence->memory);
	return projector.rows;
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

PG_FUNCTION_INFO_V1(incql_project);
Datum
incql_project(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	char *assertion = required_text(fcinfo, 0, "assertion");
	/* ABSENT is -infinity, which as an argument means "before everything". */
	View view = {PG_ARGISNULL(1) ? ABSENT : Max(PG_GETARG_TIMESTAMPTZ(1), MIN_TIMESTAMP),
				 optional_jsonb(fcinfo, 2)};
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, project_rows(result->setDesc, assertion, view, false))
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_puttuple(result->setResult, lfirst(cell));
	}
	return (Datum) 0;
}
