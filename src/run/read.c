/*
 * One look at the rows, under one snapshot.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "common/relations.h"
#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "compare/sources.h"
#include "run/marks.h"
#include "remote/connection.h"
#include "run/read.h"

typedef struct ExtentChoice
{
	RunIdentity identity;
	const RunOptions *options;
	const List *relations;
	List *readers;
	ExtentKind kind;
} ExtentChoice;

static void
open_readers(Read *read, Job *job)
{
	ListCell *cell;

	job->readers = NIL;
	foreach(cell, job->relations)
	{
		Reader *reader = (job->reports_absence ? reader_open_if_there : reader_open)(lfirst(cell));

		if (reader == NULL)
		{
			job->absent_relation = lfirst(cell);
			job->readers = NIL;
			return;
		}
		job->readers = lappend(job->readers, reader);
		read->readers = lappend(read->readers, reader);
	}
}

static Extent
choose_extent(RunIdentity identity, const RunOptions *options, const List *readers)
{
	PriorRuns prior = prior_runs_load(identity, options, readers);

	return extent_choose(identity.assertion, options, &prior);
}

/* Between batches. A rewrite may have been harmless, which reading everything again will show. */
static void
confirm_same_relations(Read *read, Job *job)
{
	LayoutChange change;

	if (!layout_change_since(job->run->id, job->readers, &change) || change == LAYOUT_REPLACED)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a relation was replaced or altered after the run had begun"),
				errdetail("The scopes that it has checked were of other rows or columns."),
				errhint("Run the check again."));
	if (change == LAYOUT_REWRITTEN)
	{
		read->batch = NIL;
		read->listed = job_listed_scopes(job);
		job->extent = (Extent){EXTENT_ALL};
	}
}

/* The extent was chosen when the run was opened. Only now can nothing change beneath it. */
static void
confirm_extent(Read *read, Job *job)
{
	if (read->batch != NIL)
		confirm_same_relations(read, job);
	else if (job->extent.kind != EXTENT_ALL)
		job->extent = choose_extent(job_identity(job), &job->options, job->readers);
}

static void
examine_in_sandbox(void *argument)
{
	Read *read = argument;
	Job *first = linitial(read->jobs);
	ListCell *cell;

	read->here = origin_here();
	read->snapshot = RegisterSnapshotOnOwner(GetActiveSnapshot(), read->owner);
	foreach(cell, read->readers)
		((Reader *) lfirst(cell))->layout =
			((Reader *) lfirst(cell))->methods->layout(lfirst(cell));
	foreach(cell, read->jobs)
	{
		sources_configure(((Job *) lfirst(cell))->readers, ((Job *) lfirst(cell))->equality);
		confirm_extent(read, lfirst(cell));
		failures_load(lfirst(cell), read_moment(read, lfirst(cell)));
	}
	read->is_examining = true;

	int64 pages_before = pages_touched();

	if (read->is_listing)
		read->listing = first->kind->list(first, read);
	else
		first->kind->examine(read);
	foreach(cell, read->readers)
		sources_describe(lfirst(cell));
	if (read->batch == NIL)
		marks_take(read, pages_touched() - pages_before);
}

static void
lock_without_waiting(const Job *job)
{
	ListCell *cell;

	foreach(cell, job->relations)
		if (!ConditionalLockRelationOid(relation_named(lfirst(cell), false), AccessShareLock))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not obtain lock on relation %s", (char *) lfirst(cell)));
}

static void
lock_and_examine(void *argument)
{
	Read *read = argument;
	ListCell *cell;

	foreach(cell, read->never_waits ? read->jobs : NIL)
		lock_without_waiting(lfirst(cell));
	foreach(cell, read->jobs)
		open_readers(read, lfirst(cell));
	sandbox_run(readers_relations(read->readers), examine_in_sandbox, read);
}

void
read_rows(Read *read)
{
	read->owner = CurrentResourceOwner;
	if (read->live_run != NULL)
		read->live = live_prepare(read->live_run, linitial(read->jobs));
	run_and_roll_back(lock_and_examine, read);
}

void
read_end(Read *read)
{
	UnregisterSnapshotFromOwner(read->snapshot, read->owner);
}

static void
choose_in_sandbox(void *argument)
{
	ExtentChoice *choice = argument;

	choice->kind = choose_extent(choice->identity, choice->options, choice->readers).kind;
}

static void
lock_and_choose(void *argument)
{
	ExtentChoice *choice = argument;
	ListCell *cell;

	foreach(cell, choice->relations)
		choice->readers = lappend(choice->readers, reader_open(lfirst(cell)));
	sandbox_run(readers_relations(choice->readers), choose_in_sandbox, choice);
}

static void
choose_and_unlock(void *choice)
{
	run_and_roll_back(lock_and_choose, choice);
}

ExtentKind
read_choose_extent(RunIdentity identity, const RunOptions *options, const List *relations)
{
	ExtentChoice choice = {identity, options, relations, NIL, EXTENT_ALL};

	if (options->partitions != NIL)
		return EXTENT_NAMED_SCOPES;

	/* A relation that cannot be read leaves nothing to add to. The read will meet the error again.
	 */
	if (extent_may_be_partial(options))
		(void) run_in_subtransaction(choose_and_unlock, &choice);
	return choice.kind;
}

TimestampTz
read_moment(const Read *read, const Job *job)
{
	TimestampTz earliest = read->here.moment;
	ListCell *cell;

	foreach(cell, job->readers)
	{
		Reader *reader = lfirst(cell);
		TimestampTz moment = reader->methods->moment(reader, read->here.moment);

		earliest = Min(earliest, moment);
	}
	foreach(cell, job->servers)
		earliest = Min(earliest, ((const RemoteState *) lfirst(cell))->moment);
	return earliest;
}
