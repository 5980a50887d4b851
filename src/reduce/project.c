/*
 * Projecting an assertion, or a set of them, into rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "common/arguments.h"
#include "common/compat.h"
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
	Subtotal members;
	List *rows;
} Projector;

/*
 * Puts rows in the order of their scopes, within work_mem. Most are visited in that order. The
 * rest, which are mainly parents, are sorted and merged in.
 */
typedef struct Spool
{
	TupleDesc descriptor;
	Tuplestorestate *in_order;
	Tuplesortstate *late;
	TupleTableSlot *slot;
} Spool;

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
compare_scopes(Datum a, Datum b)
{
	return varstr_cmp(VARDATA_ANY(DatumGetPointer(a)), (int) VARSIZE_ANY_EXHDR(DatumGetPointer(a)),
					  VARDATA_ANY(DatumGetPointer(b)), (int) VARSIZE_ANY_EXHDR(DatumGetPointer(b)),
					  C_COLLATION_OID);
}

static int
compare_rows(const void *a, const void *b, void *descriptor)
{
	bool isnull;

	return compare_scopes(
		heap_getattr(lfirst((const ListCell *) a), PROJECTION_SCOPE_COLUMN, descriptor, &isnull),
		heap_getattr(lfirst((const ListCell *) b), PROJECTION_SCOPE_COLUMN, descriptor, &isnull));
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
	Spool *spool = argument;
	TupleTableSlot *slot = ExecClearTuple(spool->slot);

	projection_values(evidence, state, NULL, slot->tts_values, slot->tts_isnull);
	ExecStoreVirtualTuple(slot);
	if (state->node->is_visited_late)
		tuplesort_puttupleslot(spool->late, slot);
	else
		tuplestore_puttupleslot(spool->in_order, slot);
}

static bool
sorts_before(TupleTableSlot *a, TupleTableSlot *b)
{
	bool isnull;

	return compare_scopes(slot_getattr(a, PROJECTION_SCOPE_COLUMN, &isnull),
						  slot_getattr(b, PROJECTION_SCOPE_COLUMN, &isnull)) < 0;
}

static void
merge_spool(Spool *spool, Tuplestorestate *result)
{
	TupleTableSlot *late = MakeSingleTupleTableSlot(spool->descriptor, &TTSOpsMinimalTuple);
	TupleTableSlot *next = MakeSingleTupleTableSlot(spool->descriptor, &TTSOpsMinimalTuple);

	tuplesort_performsort(spool->late);

	bool has_late = tuplesort_gettupleslot(spool->late, true, false, late, NULL);
	bool has_next = tuplestore_gettupleslot(spool->in_order, true, false, next);

	while (has_late || has_next)
	{
		CHECK_FOR_INTERRUPTS();
		if (has_late && (!has_next || sorts_before(late, next)))
		{
			tuplestore_puttupleslot(result, late);
			has_late = tuplesort_gettupleslot(spool->late, true, false, late, NULL);
		}
		else
		{
			tuplestore_puttupleslot(result, next);
			has_next = tuplestore_gettupleslot(spool->in_order, true, false, next);
		}
	}
	ExecDropSingleTupleTableSlot(late);
	ExecDropSingleTupleTableSlot(next);
}

static void
project_into(Tuplestorestate *result, TupleDesc descriptor, const Evidence *evidence)
{
	Spool spool = {.descriptor = descriptor,
				   .in_order = tuplestore_begin_heap(false, false, work_mem),
				   .late =
					   tuplesort_begin_heap(descriptor, 1, &(AttrNumber){PROJECTION_SCOPE_COLUMN},
											&(Oid){TextLessOperator}, &(Oid){C_COLLATION_OID},
											&(bool){false}, work_mem, NULL, TUPLESORT_NONE),
				   .slot = MakeSingleTupleTableSlot(descriptor, &TTSOpsVirtual)};

	require_projection_columns(descriptor, 0);
	reduce(evidence, spool_row, &spool);
	merge_spool(&spool, result);
	ExecDropSingleTupleTableSlot(spool.slot);
	tuplesort_end(spool.late);
	tuplestore_end(spool.in_order);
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
