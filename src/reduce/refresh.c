/*
 * Bringing an assertion's stored state up to date.
 *
 * The lock on its row of stored_assertions admits one transaction at a time. That one reads the
 * queue and the observations under a single snapshot, and deletes just the queue rows that it saw.
 * So what commits later stays queued, whatever its ids, and no transaction is stored by halves.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "common/arrays.h"
#include "common/locks.h"
#include "common/owner.h"
#include "common/pinned.h"
#include "common/query.h"
#include "common/wake.h"
#include "reduce/changes.h"
#include "reduce/project.h"
#include "reduce/refresh.h"
#include "reduce/row.h"
#include "store/queue.h"

#define STORED_EXTRA_COLUMNS 5
#define BATCH_BYTES (512 * 1024)

typedef struct Storer
{
	TupleDesc descriptor;
	bool are_all_new;
	MemoryContext batch_memory;
	List *batch;
	Size batch_bytes;
	int64 count;
	Datum root;
} Storer;

static const char *const select_queue_rows =
	"SELECT ARRAY(SELECT q.ctid FROM incql.assertions a, LATERAL (SELECT ctid FROM "
	"incql_internal.queue"
	" WHERE assertion_id = a.id OFFSET 0) q WHERE a.name = $1)";

static const char *const insert_scopes =
	"INSERT INTO incql_internal.stored_scopes SELECT * FROM unnest($1)";

static TupleDesc
row_type(const char *schema, const char *name)
{
	return lookup_rowtype_tupdesc_copy(extension_type(schema, name), -1);
}

static void
write_batch(Storer *storer)
{
	MemoryContext outer = MemoryContextSwitchTo(storer->batch_memory);

	(void) query_write(storer->are_all_new ? insert_scopes
										   : "SELECT incql_internal.store_scopes($1)",
					   ARGS(arg_datum(get_array_type(storer->descriptor->tdtypeid),
									  tuples_to_array(storer->batch, storer->descriptor), false)));
	MemoryContextSwitchTo(outer);
	MemoryContextReset(storer->batch_memory);
	storer->batch = NIL;
	storer->batch_bytes = 0;
}

static void
store_scope(const Evidence *evidence, const ScopeState *state, void *argument)
{
	Storer *storer = argument;
	Subtotal share = state_share(state);
	Datum values[PROJECTION_COLUMNS + STORED_EXTRA_COLUMNS] = {0};
	bool nulls[PROJECTION_COLUMNS + STORED_EXTRA_COLUMNS] = {0};
	Datum extras[STORED_EXTRA_COLUMNS] = {
		BoolGetDatum(state->exists), BoolGetDatum(state->awaits_release),
		Int64GetDatum(state->released_by), Int64GetDatum(state->node->cover),
		PointerGetDatum(memo_pack(state->children, &share))};

	if (state->exists)
		projection_values(evidence, state, NULL, values, nulls);
	else
	{
		values[0] = CStringGetTextDatum(evidence->assertion);
		values[1] = CStringGetTextDatum(state->node->scope);
		memset(nulls + 2, true, PROJECTION_COLUMNS - 2);
	}
	memcpy(values + PROJECTION_COLUMNS, extras, sizeof(extras));

	MemoryContext scope_memory = MemoryContextSwitchTo(storer->batch_memory);
	HeapTuple row = heap_form_tuple(storer->descriptor, values, nulls);

	storer->batch = lappend(storer->batch, row);
	storer->batch_bytes += row->t_len;
	storer->count++;
	if (state->node->parent == NULL)
	{
		MemoryContextSwitchTo(evidence->memory);

		TupleDesc projection = row_type("incql", "projection");

		storer->root = HeapTupleGetDatum(heap_form_tuple(projection, values, nulls));
	}
	MemoryContextSwitchTo(scope_memory);
	if (state->node->parent == NULL || storer->batch_bytes >= BATCH_BYTES)
		write_batch(storer);
}

/* Returns the root's row. A set is rolled up when it is read, and stores no scopes. */
static Datum
store_changes(const Evidence *evidence, Changes *changes, int64 *count)
{
	if (changes->discards_stored)
		(void) query_write("DELETE FROM incql_internal.stored_scopes WHERE assertion = $1",
						   ARGS(arg_text(evidence->assertion)));
	if (evidence->members != NIL)
		return HeapTupleGetDatum((HeapTuple) linitial(
			project_set(row_type("incql", "projection"), evidence, reduce_from_stored)));

	Storer storer = {.descriptor = row_type(INTERNAL_SCHEMA, "stored_scopes"),
					 .are_all_new = changes->discards_stored,
					 .batch_memory = AllocSetContextCreate(evidence->memory, "incql stored scopes",
														   ALLOCSET_DEFAULT_SIZES)};

	require_projection_columns(storer.descriptor, STORED_EXTRA_COLUMNS);
	changes_reduce(changes, store_scope, &storer);
	*count = storer.count;
	return storer.root;
}

static int64
refresh_locked(const char *assertion, RefreshMode mode)
{
	Evidence *evidence = evidence_load(assertion, CURRENT_VIEW);
	MemoryContext outer = MemoryContextSwitchTo(evidence->memory);
	Changes *changes =
		mode == REFRESH_FROM_NOTHING ? changes_of_everything(evidence) : changes_find(evidence);
	int64 count = 0;
	bool isnull;
	Datum seen =
		rows_datum(query_read(select_queue_rows, ARGS(arg_text(assertion))), 0, 0, &isnull);
	Datum root = store_changes(evidence, changes, &count);

	queue_forget_ranges();

	Rows *queued_a_set =
		query_write("SELECT incql_internal.finish_refresh($1, $2, $3, $4, $5, $6)",
					ARGS(arg_datum(extension_type("incql", "projection"), root, false),
						 arg_int8(evidence->assertion_id), arg_bool(evidence->members != NIL),
						 arg_text(stored_basis(evidence)), arg_timestamptz(evidence->now),
						 arg_datum(TIDARRAYOID, seen, false)));

	if (rows_bool(queued_a_set, 0, 0))
		wake_worker_at_commit();
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(evidence->memory);
	return count;
}

int64
refresh_assertion(const char *assertion, RefreshMode mode)
{
	int nest_level = pin_index_plans();
	int64 count = REFRESH_WAS_BUSY;

	if (rows_bool(query_write("SELECT incql_internal.lock_stored($1, $2)",
							  ARGS(arg_text(assertion), arg_bool(mode != REFRESH_UNLESS_BUSY))),
				  0, 0))
	{
		push_fresh_snapshot();
		count = refresh_locked(assertion, mode);
		PopActiveSnapshot();
	}
	unpin_settings(nest_level);
	return count;
}

PG_FUNCTION_INFO_V1(incql_refresh_assertion);
Datum
incql_refresh_assertion(PG_FUNCTION_ARGS)
{
	/*
	 * A caller keeps each assertion's row locked to the end of its transaction, and may go on to
	 * others in any order. So callers take turns. The worker locks one row, and never waits.
	 */
	LOCKTAG turn = lock_tag(MyDatabaseId, LOCK_TURN, 0, TURN_REFRESH);

	(void) LockAcquire(&turn, ExclusiveLock, false, false);
	PG_RETURN_INT64(refresh_assertion(text_to_cstring(PG_GETARG_TEXT_PP(0)),
									  PG_GETARG_BOOL(1) ? REFRESH_FROM_NOTHING : REFRESH_WAITING));
}
