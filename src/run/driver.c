/*
 * The life of every engine run: opening, waiting, reading, recording and ending.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "remote/connection.h"
#include "run/driver.h"
#include "run/errors.h"
#include "run/overlap.h"
#include "run/read_points.h"
#include "run/stranded.h"

/* So many pairs of small tables pay for starting workers, and still fit any lock table. */
#define MOST_READ_TOGETHER 16

static void
require_writable(void)
{
	if (!XactReadOnly)
		return;
	ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
			RecoveryInProgress() ? errmsg("cannot run a check on a standby")
								 : errmsg("cannot run a check in a read-only transaction"),
			errdetail("A check records its evidence in this database."),
			RecoveryInProgress()
				? errhint("Run it on the primary, which can read this server through a foreign "
						  "server. Or call incql.diff() here, which stores nothing.")
				: errhint("Run it in a read-write transaction, or call incql.diff(), which stores "
						  "nothing."));
}

typedef struct DriverCall
{
	PGFunction work;
	FunctionCallInfo fcinfo;
	Datum result;
} DriverCall;

static void
call_in_scope(void *argument)
{
	DriverCall *call = argument;

	PG_TRY();
	{
		call->result = call_with_index_plans(call->work, call->fcinfo);
	}
	PG_CATCH();
	{
		sandbox_release_snapshot();
		PG_RE_THROW();
	}
	PG_END_TRY();
	sandbox_release_snapshot();
}

Datum
driver_call(PGFunction work, FunctionCallInfo fcinfo)
{
	DriverCall call = {work, fcinfo, 0};

	require_writable();
	begin_serializable_turn();
	remote_scope_run(call_in_scope, &call);
	end_serializable_turn();
	return call.result;
}

int64
driver_store_plan(const RunDraft *draft, int64 run)
{
	return rows_int8(
		query_write("SELECT incql_internal.store_plan($1, $2, $3, $4, ARRAY[$5, $6])",
					ARGS(arg_int8(draft->assertion_id), arg_id(run), arg_text(draft->profile),
						 arg_jsonb(draft->plan), arg_id(draft->required_constraints[0]),
						 arg_id(draft->required_constraints[1]))),
		0, 0);
}

static Jsonb *
binding_of(const RunDraft *draft)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	run_options_record(&builder, &draft->options);

	Jsonb *binding = json_finish(&builder);

	return draft->binding != NULL ? json_concat(draft->binding, binding) : binding;
}

/* A blocked run closes the gate while it waits, so there will be nothing for it to add to. */
static ExtentKind
extent_at_opening(const RunDraft *draft)
{
	if (draft->blocked_strategy != NULL)
		return EXTENT_ALL;
	return read_choose_extent(
		(RunIdentity){draft->assertion, draft->assertion_id, draft->profile, 0}, &draft->options,
		draft->relations);
}

static int64
insert_run(const RunDraft *draft, int64 set_run, ExtentKind extent)
{
	Arg mark = draft->options.watermark.value;
	Rows *rows = query_write(
		"SELECT incql_internal.open_engine_run($1, $2, $3, $4, $5, $6, $7, $8)",
		ARGS(arg_int8(draft->assertion_id), arg_text(draft->profile), arg_jsonb(binding_of(draft)),
			 arg_text(draft->is_set ? NULL : extent_names[extent]), arg_id(set_run),
			 arg_datum(TIMESTAMPTZOID, mark.value, mark.type != TIMESTAMPTZOID),
			 arg_datum(INT8OID, mark.value, mark.type != INT8OID), arg_text(draft->commitment)));

	return rows_int8(rows, 0, 0);
}

static int64
open_part(const RunDraft *draft, int64 set_run)
{
	ExtentKind extent = extent_at_opening(draft);
	int64 run = insert_run(draft, set_run, extent);

	if (draft->plan != NULL)
		(void) driver_store_plan(draft, run);
	if (extent == EXTENT_ALL)
		findings_announce(job_load(run));
	return run;
}

/* Asking again for what is blocked goes on with the run that an approver may have seen. */
static int64
find_blocked_run(const RunDraft *draft)
{
	Rows *rows = query_write("SELECT incql_internal.find_blocked_run($1, $2, $3, $4)",
							 ARGS(arg_int8(draft->assertion_id), arg_text(draft->profile),
								  arg_jsonb(binding_of(draft)), arg_text(draft->blocked_strategy)));

	return rows->count > 0 ? rows_int8(rows, 0, 0) : 0;
}

static void
warn_of_error(const char *assertion, const ErrorData *error)
{
	ereport(WARNING, errcode(error->sqlerrcode),
			errmsg("\"%s\" could not be checked: %s", assertion, error->message),
			error->detail != NULL ? errdetail("%s", error->detail) : 0,
			error->hint != NULL ? errhint("%s", error->hint) : 0);
}

int64
driver_open(const RunDraft *draft)
{
	int64 run = draft->blocked_strategy != NULL ? find_blocked_run(draft) : 0;
	ListCell *cell;

	if (!draft->is_set)
		return run != 0 ? run : open_part(draft, 0);

	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql member", ALLOCSET_DEFAULT_SIZES);

	run = insert_run(draft, 0, EXTENT_ALL);
	foreach(cell, draft->members)
	{
		MemoryContext outer = MemoryContextSwitchTo(memory);

		(void) open_part(lfirst(cell), run);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(memory);
	}
	MemoryContextDelete(memory);
	if (draft->error != NULL)
	{
		warn_of_error(draft->assertion, draft->error);
		driver_fail(run, draft->error);
	}
	return run;
}

static void
wait_for_others(const List *jobs)
{
	ListCell *cell;

	foreach(cell, jobs)
	{
		await_loaders(lfirst(cell));
		require_no_unseen_failure(lfirst(cell));
	}
}

static void
read_and_record(void *argument)
{
	Read *read = argument;
	ListCell *cell;

	read_rows(read);
	foreach(cell, read->jobs)
	{
		Job *job = lfirst(cell);
		Findings findings = findings_begin(job, read);

		job->kind->report(job, &findings);
		if (read->batch == NIL)
			read_points_record(read, job);
		if (job->has_erred)
			run_end(job->run->id, "errored");
	}
	read_end(read);
}

List *
driver_run_at_once(const List *drafts)
{
	Read read = {0};
	ListCell *cell;

	/* Nobody else can see these runs before they end, so they are not announced. */
	foreach(cell, drafts)
		read.jobs = lappend(read.jobs,
							job_load(insert_run(lfirst(cell), 0, extent_at_opening(lfirst(cell)))));
	if (read.jobs == NIL)
		return NIL;
	wait_for_others(read.jobs);
	read_and_record(&read);
	foreach(cell, read.jobs)
		run_end(((Job *) lfirst(cell))->run->id, "complete");
	return read.jobs;
}

void
driver_record_aside(const Findings *of_check, const RunDraft *draft, List *readers,
					void (*report)(Findings *findings, void *argument), void *argument)
{
	Read *read = of_check->read;
	Job *job = job_load(insert_run(draft, 0, EXTENT_ALL));

	job->readers = readers;
	PushActiveSnapshot(read->snapshot);
	failures_load(job, read_moment(read, job));
	PopActiveSnapshot();

	Findings findings = findings_begin(job, read);

	report(&findings, argument);
	read_points_record(read, job);
	run_end(job->run->id, "complete");
}

/*
 * At a watermark, each batch leaves out the keys that are late when it reads. So a listing cannot
 * know that the run will read a failure's rows, and must not be what lifts it.
 */
static bool
may_split(Findings *findings, const Listing *listing)
{
	if (listing->scopes == NIL || ((ScopeWork *) linitial(listing->scopes))->scope[0] == '\0')
		return false;
	return findings->job->options.watermark.column == NULL ||
		   !findings_listing_lifts(findings, listing->scopes);
}

static List *
list_scopes(Job *job)
{
	Read read = {.jobs = list_make1(job), .is_listing = true};
	int64 rows = 0;
	ListCell *cell;

	wait_for_others(read.jobs);
	read_rows(&read);
	read_end(&read);

	Findings findings = findings_begin(job, &read);

	if (may_split(&findings, &read.listing))
	{
		findings_list(&findings, &read.listing);
		read_points_record(&read, job);
		return read.listing.scopes;
	}
	foreach(cell, read.listing.scopes)
		rows += ((ScopeWork *) lfirst(cell))->rows;
	return list_make1(scope_work("", rows));
}

List *
driver_list_scopes(int64 run)
{
	Job *job = job_load(run);
	bool has_listed;
	List *pending = job_pending_scopes(job, &has_listed);

	if (job->plan.is_blocked)
		return NIL;
	if (has_listed)
		return pending;
	return job->kind->list != NULL ? list_scopes(job) : list_make1(scope_work("", 0));
}

bool
driver_check_scopes(int64 run, const List *scopes)
{
	Read read = {.jobs = list_make1(job_load(run))};
	ListCell *cell;

	if (scopes == NIL)
		return false;
	foreach(cell, scopes)
		if (((ScopeWork *) lfirst(cell))->scope[0] != '\0')
			read.batch = lappend(read.batch, ((ScopeWork *) lfirst(cell))->scope);
	wait_for_others(read.jobs);
	read_and_record(&read);
	return read.listed != NIL;
}

List *
driver_open_parts(int64 run)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.open_parts($1)", ARGS(arg_int8(run)));
	int64 *ids = palloc(sizeof(int64) * rows->count);
	List *parts = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		ids[i] = rows_int8(rows, i, 0);
		parts = lappend(parts, &ids[i]);
	}
	return parts;
}

void
driver_finish(int64 run)
{
	(void) query_write("SELECT incql_internal.finish_engine_run($1)"
					   " WHERE NOT incql_internal.has_blocked_work($1)",
					   ARGS(arg_int8(run)));
}

void
driver_fail(int64 run, const ErrorData *error)
{
	ListCell *cell;

	foreach(cell, driver_open_parts(run))
	{
		int64 part = *(int64 *) lfirst(cell);

		findings_add_error(job_load(part), error);
		run_end(part, error->sqlerrcode == ERRCODE_QUERY_CANCELED ? "cancelled" : "errored");
	}
	driver_finish(run);
}

/*
 * A caller who may not read the rows has no say in their evidence. The same SQLSTATE may also come
 * from row-level security, or from another server once that is being read, and is then evidence.
 */
static bool
is_callers_fault(const Read *read, const Job *job, const ErrorData *error)
{
	ListCell *cell;

	if (error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE || job->records_refusal ||
		error_is_row_security(error, job->relations))
		return false;
	foreach(cell, read->is_examining ? job->readers : NIL)
		if (!(((Reader *) lfirst(cell))->capabilities & READER_SHARES_SNAPSHOT))
			return false;
	return true;
}

static void
run_part(int64 part, LiveRun *live)
{
	Job *job = job_load(part);
	Read read = {.jobs = list_make1(job)};
	ListCell *cell;

	if (job->plan.is_blocked)
	{
		ereport(NOTICE, errmsg("\"%s\" is blocked until an approver acts", job->run->assertion),
				errhint("See incql.pending_approvals, and call again once it is approved."));
		return;
	}
	wait_for_others(read.jobs);
	if (job->options.live && list_length(job->relations) == SIDES)
		read.live_run = live;

	ErrorData *error = run_in_subtransaction(read_and_record, &read);

	if (error == NULL)
	{
		run_end(part, "complete");
		return;
	}
	if (is_callers_fault(&read, job, error))
		ReThrowError(error);
	warn_of_error(job->run->assertion, error);
	foreach(cell, read.readers)
		if (((Reader *) lfirst(cell))->methods->blocks_commit(lfirst(cell)))
			stranded_fail(job, error);
	driver_fail(part, error);
}

/* A subquery's tables could not be told from those of the other jobs. */
static void
read_and_record_together(void *argument)
{
	Read *read = argument;

	read_and_record(read);
	if (read->other_readers != NIL)
		elog(ERROR, "a check that reads further tables must be made by itself");
}

/* A part that was begun in batches must go on in them. */
static bool
may_join(const Job *job, const List *others)
{
	bool has_listed = false;

	if (job->plan.is_blocked || job->options.live || job->kind->joins_others == NULL ||
		!job->kind->joins_others(job))
		return false;
	if (others != NIL)
		return job->kind == ((Job *) linitial(others))->kind;
	(void) job_pending_scopes(job, &has_listed);
	return !has_listed;
}

int
driver_check_together(const List *parts, int first, bool *is_done)
{
	int most = Min(list_length(parts) - first, MOST_READ_TOGETHER);
	Read read = {.never_waits = true};

	*is_done = false;
	while (most > 1 && list_length(read.jobs) < most)
	{
		Job *job = job_load(*(int64 *) list_nth(parts, first + list_length(read.jobs)));

		if (!may_join(job, read.jobs))
			break;
		read.jobs = lappend(read.jobs, job);
	}
	if (list_length(read.jobs) < 2)
		return 1;
	wait_for_others(read.jobs);
	*is_done = run_in_subtransaction(read_and_record_together, &read) == NULL;
	return list_length(read.jobs);
}

void
driver_run(int64 run)
{
	LiveRun live = {run, CurrentMemoryContext, NIL};
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql run", ALLOCSET_DEFAULT_SIZES);
	List *parts = driver_open_parts(run);
	int end_of_group = 0;
	bool is_done = false;

	if (IsolationUsesXactSnapshot() && run_is_live(run))
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("a live check needs the isolation level READ COMMITTED"),
				errdetail("It takes snapshots of its own, later than this transaction's."),
				errhint("Run it in a transaction of that level, or submit it."));
	for (int i = 0; i < list_length(parts); i++)
	{
		MemoryContext outer = MemoryContextSwitchTo(memory);
		int64 part = *(int64 *) list_nth(parts, i);

		if (i == end_of_group)
			end_of_group += driver_check_together(parts, i, &is_done);
		if (is_done)
			run_end(part, "complete");
		else
			run_part(part, &live);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(memory);
	}
	MemoryContextDelete(memory);
	driver_finish(run);
}
