/*
 * The scopes of an assertion whose stored state may be out of date.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/arrays.h"
#include "common/compat.h"
#include "common/pinned.h"
#include "common/query.h"
#include "reduce/changes.h"
#include "reduce/walk.h"
#include "types/scope.h"

/* What a changed scope costs to remember, besides three copies of its name. */
#define BYTES_PER_CHANGE 300

typedef struct Change
{
	bool with_all_below;
	bytea *memo;
} Change;

typedef struct Search
{
	Changes *changes;
	InternTable *seen_runs;
	List *runs; /* of int64 *: those that got an observation, or had one corrected */
} Search;

static const char *const select_stored =
	"SELECT judged_at FROM incql_internal.stored_assertions WHERE name = $1 AND basis = $2"
	" AND NOT EXISTS (SELECT FROM incql_internal.queue WHERE assertion_id = $3 AND first_id = 0)";
static const char *const select_queued = "SELECT * FROM incql_internal.queued_scopes($1)";
static const char *const select_expired =
	"SELECT scope FROM incql_internal.waivers_expiring_between($1, $2, $3)";
static const char *const select_carried =
	"SELECT * FROM incql_internal.carried_scopes($1, $2, $3, $4)";
static const char *const select_memos =
	"SELECT s.scope, s.memo FROM unnest($1) AS wanted (scope), LATERAL (SELECT s.scope, s.memo"
	" FROM incql_internal.stored_scopes s WHERE s.scope = wanted.scope OFFSET 0) s";

char *
stored_basis(const Evidence *evidence)
{
	return psprintf("%d %lld %lld %d %d %d %s", RULE_VERSION, (long long) evidence->assertion_id,
					(long long) evidence->other_profiles_run, evidence->profile_is_exact,
					evidence->side_profiles_differ, evidence->profile_version,
					evidence->profile != NULL ? evidence->profile : "");
}

static Change *
find_change(const Changes *changes, const char *scope, int length)
{
	Interned *found = intern_find(changes->scopes, scope, length);

	return found != NULL ? found->payload : NULL;
}

static bool
lies_in_redone_branch(const Changes *changes, const char *scope, int length)
{
	while ((length = scope_parent_length(scope, length)) > 0)
	{
		const Change *above = find_change(changes, scope, length);

		if (above != NULL && above->with_all_below)
			return true;
	}
	return false;
}

bool
changes_include(const Changes *changes, const char *scope, int length)
{
	return find_change(changes, scope, length) != NULL ||
		   lies_in_redone_branch(changes, scope, length);
}

/* Adds those above it too. */
static Change *
add_change(Changes *changes, const char *scope, int length)
{
	Interned *interned = intern_bytes(changes->scopes, scope, length);
	int parent_length = scope_parent_length(scope, length);

	if (interned->payload != NULL)
		return interned->payload;
	interned->payload = palloc0(sizeof(Change));
	changes->listed = lappend(changes->listed, interned);
	changes->bytes += BYTES_PER_CHANGE + 3 * length;
	if (parent_length > 0)
		(void) add_change(changes, scope, parent_length);
	return interned->payload;
}

/* Too many changes to remember make one of everything, which takes no memory. */
static Change *
add_scope_of_row(Changes *changes, TupleTableSlot *row)
{
	text *scope = DatumGetTextPP(row->tts_values[0]);

	if (changes->bytes > (Size) maintenance_work_mem * 1024)
		changes->root->with_all_below = true;
	if (changes->root->with_all_below)
		return changes->root;
	return add_change(changes, VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope));
}

static void
take_scope(TupleTableSlot *row, void *changes)
{
	(void) add_scope_of_row(changes, row);
}

static void
note_run(Search *search, int64 run)
{
	Interned *interned = intern_bytes(search->seen_runs, &run, sizeof(run));

	if (interned->payload == NULL)
		search->runs = lappend(search->runs, interned->payload = interned->bytes);
}

static void
take_queued(TupleTableSlot *row, void *argument)
{
	Search *search = argument;

	add_scope_of_row(search->changes, row)->with_all_below |= DatumGetBool(row->tts_values[1]);
	note_run(search, DatumGetInt64(row->tts_values[2]));
	if (!row->tts_isnull[3])
		note_run(search, DatumGetInt64(row->tts_values[3]));
}

static void
add_carried(Search *search)
{
	Changes *changes = search->changes;
	int64 *runs = palloc(sizeof(int64) * list_length(search->runs));
	List *scopes = NIL;
	ListCell *cell;

	foreach(cell, search->runs)
		runs[foreach_current_index(cell)] = *(int64 *) lfirst(cell);
	foreach(cell, changes->listed)
		scopes = lappend(scopes, ((Interned *) lfirst(cell))->bytes);
	query_each(
		select_carried,
		ARGS(arg_text(changes->evidence->assertion), arg_int8(changes->evidence->assertion_id),
			 arg_datum(INT8ARRAYOID, int64s_to_array(runs, list_length(search->runs)), false),
			 arg_texts(scopes)),
		take_scope, changes);
}

static void
add_changed_scopes(Changes *changes, TimestampTz judged_at)
{
	const Evidence *evidence = changes->evidence;
	Search search = {changes, intern_create(), NIL};

	query_each(select_queued, ARGS(arg_int8(evidence->assertion_id)), take_queued, &search);
	if (search.runs != NIL && !changes->root->with_all_below)
		add_carried(&search);
	query_each(select_expired,
			   ARGS(arg_int8(evidence->assertion_id), arg_timestamptz(judged_at),
					arg_timestamptz(evidence->now)),
			   take_scope, changes);
}

Changes *
changes_of_everything(const Evidence *evidence)
{
	MemoryContext outer = MemoryContextSwitchTo(evidence->memory);
	Changes *changes = palloc(sizeof(Changes));

	*changes = (Changes){.evidence = evidence, .discards_stored = true, .scopes = intern_create()};
	changes->root = add_change(changes, evidence->assertion, (int) strlen(evidence->assertion));
	changes->root->with_all_below = true;
	MemoryContextSwitchTo(outer);
	return changes;
}

Changes *
changes_find(const Evidence *evidence)
{
	Changes *changes = changes_of_everything(evidence);
	MemoryContext outer = MemoryContextSwitchTo(evidence->memory);
	int nest_level = pin_index_plans();
	Rows *stored = query_read(select_stored,
							  ARGS(arg_text(evidence->assertion), arg_text(stored_basis(evidence)),
								   arg_int8(evidence->assertion_id)));
	bool isnull;

	if (stored->count > 0)
	{
		changes->discards_stored = changes->root->with_all_below = false;
		add_changed_scopes(changes, DatumGetTimestampTz(rows_datum(stored, 0, 0, &isnull)));
	}
	unpin_settings(nest_level);
	MemoryContextSwitchTo(outer);
	return changes;
}

static void
take_memo(TupleTableSlot *row, void *changes)
{
	text *scope = DatumGetTextPP(row->tts_values[0]);

	find_change(changes, VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope))->memo =
		DatumGetByteaPCopy(row->tts_values[1]);
}

static Memo *
recall(const ScopeNode *node, void *changes)
{
	const Change *change = find_change(changes, node->scope, node->length);

	if (change == NULL || change->memo == NULL)
		return NULL;

	Memo *memo = memo_unpack(change->memo);

	if (change->with_all_below)
		memo->children = (Subtotal){0};
	return memo;
}

static void
prepare_reduction(Changes *changes)
{
	MemoryContext outer = MemoryContextSwitchTo(changes->evidence->memory);
	List *scopes = NIL;
	ListCell *cell;

	foreach(cell, changes->listed)
	{
		Interned *scope = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (lies_in_redone_branch(changes, scope->bytes, (int) scope->length))
			continue;
		scopes = lappend(scopes, scope->bytes);
		changes->ranges = lappend(changes->ranges, range_of_scope(scope->bytes));
		if (((Change *) scope->payload)->with_all_below)
			changes->ranges = lappend(changes->ranges, range_below_scope(scope->bytes));
	}
	if (!changes->root->with_all_below)
	{
		int nest_level = pin_index_plans();

		query_each(select_memos, ARGS(arg_texts(scopes)), take_memo, changes);
		unpin_settings(nest_level);
	}
	MemoryContextSwitchTo(outer);
}

void
changes_reduce(Changes *changes, ScopeVisitor visit, void *argument)
{
	if (changes->ranges == NIL)
		prepare_reduction(changes);
	reduce_part(changes->evidence, &(Part){changes->ranges, recall, changes}, visit, argument);
}

void
changes_show(Changes *changes, ScopeVisitor visit, void *argument)
{
	if (changes->root->with_all_below)
		reduce(changes->evidence, visit, argument);
	else
		changes_reduce(changes, visit, argument);
}

void
reduce_from_stored(const Evidence *evidence, ScopeVisitor visit, void *argument)
{
	changes_show(changes_find(evidence), visit, argument);
}
