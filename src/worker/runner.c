/*
 * A runner: the process that takes one submitted run through the engine's steps.
 *
 * Each step is a transaction that also updates the run's row in incql_internal.submissions. That
 * row is what cancel() takes away, so a step either commits before a cancellation or not at all.
 * What is left to do is always read from the run's observations, so a new runner goes on from
 * there.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "common/locks.h"
#include "common/progress.h"
#include "common/query.h"
#include "common/user_tables.h"
#include "remote/connection.h"
#include "run/driver.h"
#include "worker/dispatch.h"
#include "worker/holder.h"
#include "common/process.h"

/* A run that makes its process die must not go on doing so. */
#define MOST_STARTS_WITHOUT_PROGRESS 5

#define QUICK_BATCH_MILLISECONDS 1000
#define LARGEST_BATCH 4096

PGDLLEXPORT void incql_runner_main(Datum argument);

typedef struct Runner
{
	RunnerOrder order;
	LOCKTAG slot;
	LOCKTAG claim; /* on the run */
	bool has_locks;
	Oid role;
	int64 starts;
	bool was_taken_away;
	MemoryContext memory;
	List *parts;
	int place;		  /* of the part among them */
	int end_of_group; /* the parts up to here were tried together */
	bool is_group_done;
	bool is_live;
	HeldSnapshot *held; /* or NULL, if each step reads under a snapshot of its own */
	bool reads_tables;

	int64 part;
	MemoryContext part_memory;
	List *scopes; /* those of the part that are left */
	int batch_size;
	bool has_checked_all;
	const ErrorData *error;

	void (*step)(struct Runner *runner);
} Runner;

/* How batches grow. */
typedef struct Pace
{
	long last_milliseconds;
	bool has_settled;
} Pace;

static bool
try_session_lock(const LOCKTAG *tag)
{
	return LockAcquire(tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

/* The slot comes first, so that a run looks taken only when it will be worked on. */
static bool
take_locks(Runner *runner)
{
	runner->claim = id_lock_tag(LOCK_RUNNER, runner->order.run);
	for (int slot = 0; slot < max_concurrent_runs; slot++)
	{
		runner->slot = lock_tag(InvalidOid, LOCK_RUNNER_SLOT, 0, slot);
		if (try_session_lock(&runner->slot))
			return try_session_lock(&runner->claim);
	}
	return false;
}

static void
require_submission(Runner *runner, const Rows *found)
{
	runner->was_taken_away = found->count == 0;
	if (runner->was_taken_away)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("the run was cancelled"));
}

/* Comes before a run's ending is written, as it does in cancel(). */
static void
lock_submission(Runner *runner)
{
	require_submission(
		runner, query_write("SELECT FROM incql_internal.submissions WHERE run_id = $1 FOR UPDATE",
							ARGS(arg_int8(runner->order.run))));
}

static void
note_progress(Runner *runner, const char *phase, const List *listed, const List *checked)
{
	const List *lists[] = {listed, checked};
	int64 rows[] = {0, 0};

	for (size_t i = 0; i < lengthof(lists); i++)
		for (int n = 0; n < list_length(lists[i]); n++)
			rows[i] += ((ScopeWork *) list_nth(lists[i], n))->rows;
	require_submission(
		runner,
		query_write("SELECT * FROM incql_internal.note_progress($1, $2, $3, $4, $5, $6, $7)",
					ARGS(arg_int8(runner->order.run), arg_int8(runner->part), arg_text(phase),
						 arg_int8(list_length(listed)), arg_int8(rows[0]),
						 arg_int8(list_length(checked)), arg_int8(rows[1]))));
}

static void
begin(Runner *runner)
{
	runner->has_locks = take_locks(runner);

	Rows *rows = runner->has_locks ? query_write("SELECT * FROM incql_internal.note_start($1)",
												 ARGS(arg_int8(runner->order.run)))
								   : &(Rows){0};

	require_submission(runner, rows);
	runner->role = (Oid) rows_int8(rows, 0, 0);
	runner->starts = rows_int8(rows, 0, 1);
}

/* It is asked before each reading of the tables, so that a REVOKE stops a run under way. */
static void
require_entitled_submitter(Runner *runner)
{
	Rows *rows = query_write("SELECT incql_internal.submitter_is_entitled(run_id)"
							 " FROM incql_internal.submissions WHERE run_id = $1",
							 ARGS(arg_int8(runner->order.run)));

	require_submission(runner, rows);

	/* Without these the process is a superuser's, and may only end the run. */
	if (!OidIsValid(runner->order.login) || !OidIsValid(runner->role) || !rows_bool(rows, 0, 0))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
			errmsg("the role that submitted the run is gone, or may no longer connect or submit"));
}

static void
list_parts(Runner *runner)
{
	require_entitled_submitter(runner);
	if (runner->starts > MOST_STARTS_WITHOUT_PROGRESS)
		ereport(ERROR, errcode(ERRCODE_CRASH_SHUTDOWN),
				errmsg("the run was interrupted %d times without making progress",
					   MOST_STARTS_WITHOUT_PROGRESS));
	MemoryContextSwitchTo(runner->memory);
	runner->is_live = run_is_live(runner->order.run);
	runner->parts = runner->is_live ? NIL : driver_open_parts(runner->order.run);
	if (list_length(runner->parts) > 1 &&
		rows_bool(query_write("SELECT incql_internal.reads_this_whole_database($1)",
							  ARGS(arg_int8(runner->order.run))),
				  0, 0))
		runner->held = holder_start();
}

static void
begin_part(Runner *runner)
{
	note_progress(runner, "listing scopes", NIL, NIL);
}

static void
list_scopes(Runner *runner)
{
	require_entitled_submitter(runner);

	List *scopes = driver_list_scopes(runner->part);
	ListCell *cell;

	note_progress(runner, "checking", scopes, NIL);
	progress_begin();
	MemoryContextSwitchTo(runner->part_memory);
	foreach(cell, scopes)
		runner->scopes = lappend(runner->scopes, scope_work(((ScopeWork *) lfirst(cell))->scope,
															((ScopeWork *) lfirst(cell))->rows));
}

/* Ends the part, with runner->error if there is one. If it is the whole run, that is all. */
static void
end_part(Runner *runner)
{
	lock_submission(runner);
	if (runner->error != NULL)
		driver_fail(runner->part, runner->error);
	else
		driver_finish(runner->part);
	if (runner->part == runner->order.run)
		(void) query_write("SELECT incql_internal.note_stop($1)", ARGS(arg_int8(runner->part)));
}

/* The last verdicts and the ending are one step, or a crash could repeat an unsplit part. */
static void
check_batch(Runner *runner)
{
	List *batch = list_copy_head(runner->scopes, runner->batch_size);

	require_entitled_submitter(runner);
	runner->has_checked_all = driver_check_scopes(runner->part, batch) ||
							  list_length(batch) == list_length(runner->scopes);
	note_progress(runner, "checking", NIL, runner->has_checked_all ? runner->scopes : batch);
	if (runner->has_checked_all)
		end_part(runner);
}

static void
check_together(Runner *runner)
{
	require_entitled_submitter(runner);
	runner->end_of_group +=
		driver_check_together(runner->parts, runner->place, &runner->is_group_done);
	if (!runner->is_group_done)
		return;
	lock_submission(runner);
	for (int i = runner->place; i < runner->end_of_group; i++)
		driver_finish(*(int64 *) list_nth(runner->parts, i));
	note_progress(runner, "checking", NIL, list_make1(scope_work("", 0)));
}

static Datum
run_whole(PG_FUNCTION_ARGS)
{
	driver_run(PG_GETARG_INT64(0));
	PG_RETURN_VOID();
}

static Datum
call_run_whole(PG_FUNCTION_ARGS)
{
	return driver_call(run_whole, fcinfo);
}

/* The snapshots of a live run cannot be taken again, so all of it is one step. */
static void
run_in_one_step(Runner *runner)
{
	require_entitled_submitter(runner);
	(void) DirectFunctionCall1(call_run_whole, Int64GetDatum(runner->part));
	end_part(runner);
}

static void
begin_only_step(Runner *runner)
{
	runner->part = runner->order.run;
	note_progress(runner, "checking", NIL, NIL);
}

static void
step_as_submitter(void *argument)
{
	Runner *runner = argument;
	Oid user;
	int security_context;

	/* After an error, the transaction's abort restores the user. */
	GetUserIdAndSecContext(&user, &security_context);
	if (OidIsValid(runner->role))
		SetUserIdAndSecContext(runner->role, security_context | SECURITY_LOCAL_USERID_CHANGE);
	if (runner->held != NULL && runner->reads_tables)
		holder_lend(runner->held);
	PG_TRY();
	{
		runner->step(runner);
	}
	PG_FINALLY();
	{
		sandbox_release_snapshot();
	}
	PG_END_TRY();
	SetUserIdAndSecContext(user, security_context);
}

static const ErrorData *
take_step(Runner *runner, void (*step)(Runner *))
{
	char activity[64];

	snprintf(activity, sizeof(activity), "run %lld", (long long) runner->order.run);
	runner->step = step;
	return process_transaction(activity, step_as_submitter, runner);
}

/* Only steps that read tables are timed, or a short timeout could keep a run from ever ending. */
static const ErrorData *
take_timed_step(Runner *runner, void (*step)(Runner *))
{
	if (StatementTimeout > 0)
		enable_timeout_after(STATEMENT_TIMEOUT, StatementTimeout);
	runner->reads_tables = true;

	const ErrorData *error = take_step(runner, step);

	runner->reads_tables = false;
	disable_timeout(STATEMENT_TIMEOUT, false);
	return error;
}

/*
 * Every batch has a fixed cost. So batches double while they are quick, and beyond that until
 * doubling makes them much slower.
 */
static int
next_batch_size(Pace *pace, int size, long milliseconds)
{
	bool is_quick = milliseconds < QUICK_BATCH_MILLISECONDS;

	pace->has_settled |= !is_quick && size > 1 && 2 * milliseconds > 3 * pace->last_milliseconds;
	pace->last_milliseconds = milliseconds;
	return is_quick || !pace->has_settled ? Min(2 * size, LARGEST_BATCH) : size;
}

static const ErrorData *
run_part(Runner *runner)
{
	Pace pace = {0};
	const ErrorData *error = take_step(runner, begin_part);

	runner->scopes = NIL;
	runner->batch_size = 1;
	runner->has_checked_all = false;
	if (error == NULL && runner->place >= runner->end_of_group &&
		runner->place + 1 < list_length(runner->parts))
	{
		runner->end_of_group = runner->place;
		error = take_timed_step(runner, check_together);
		runner->is_group_done &= error == NULL;
		if (runner->is_group_done)
			return NULL;
	}
	if (error == NULL)
		error = take_timed_step(runner, list_scopes);
	while (error == NULL && !runner->has_checked_all)
	{
		TimestampTz began = GetCurrentTimestamp();

		error = take_timed_step(runner, check_batch);
		runner->scopes = list_delete_first_n(runner->scopes,
											 Min(runner->batch_size, list_length(runner->scopes)));
		runner->batch_size =
			next_batch_size(&pace, runner->batch_size,
							TimestampDifferenceMilliseconds(began, GetCurrentTimestamp()));
	}
	return error;
}

/* If even this fails, the process ends, and another takes the run up. */
static void
end_with(Runner *runner, int64 part, const ErrorData *error)
{
	runner->part = part;
	runner->error = error;
	error = runner->was_taken_away ? NULL : take_step(runner, end_part);
	runner->error = NULL;
	if (error != NULL && !runner->was_taken_away)
		ReThrowError((ErrorData *) error);
}

static void
run_all(void *argument)
{
	Runner *runner = argument;
	const ErrorData *error = take_step(runner, list_parts);

	if (error == NULL && runner->is_live && (error = take_step(runner, begin_only_step)) == NULL &&
		(error = take_timed_step(runner, run_in_one_step)) == NULL)
		return;
	for (int i = 0; error == NULL && i < list_length(runner->parts); i++)
	{
		if (i < runner->end_of_group && runner->is_group_done)
			continue;
		MemoryContextReset(runner->part_memory);
		runner->place = i;
		runner->part = *(int64 *) list_nth(runner->parts, i);
		error = run_part(runner);
		if (runner->part == runner->order.run && error == NULL)
			return;

		/* One table's error is that table's evidence, and the set goes on. */
		if (runner->part != runner->order.run && error != NULL &&
			error->sqlerrcode != ERRCODE_QUERY_CANCELED)
		{
			end_with(runner, runner->part, error);
			error = NULL;
		}
	}
	end_with(runner, runner->order.run, error);
}

/* An approval that came while we held the run could start no other runner, so it is let go too. */
static void
hand_over(Runner *runner)
{
	(void) LockRelease(&runner->claim, ExclusiveLock, true);
	(void) LockRelease(&runner->slot, ExclusiveLock, true);
	push_fresh_snapshot();
	(void) dispatch_runs();
	PopActiveSnapshot();
}

void
incql_runner_main(Datum argument)
{
	Runner runner = {
		.memory = AllocSetContextCreate(TopMemoryContext, "incql runner", ALLOCSET_DEFAULT_SIZES),
		.part_memory =
			AllocSetContextCreate(TopMemoryContext, "incql part", ALLOCSET_DEFAULT_SIZES)};

	memcpy(&runner.order, MyBgworkerEntry->bgw_extra, sizeof(runner.order));
	process_start_signals();
	process_connect(runner.order.database, runner.order.login);
	MemoryContextSwitchTo(runner.memory);

	const ErrorData *error = take_step(&runner, begin);

	if (error != NULL && !runner.was_taken_away)
		ReThrowError((ErrorData *) error);
	if (error == NULL)
		remote_scope_run(run_all, &runner);
	if (runner.has_locks)
		(void) take_step(&runner, hand_over);
}
