/*
 * Choosing how a live check reads a target that is following its source, and preparing for it.
 *
 * The first table of a pair of databases settles the method for all of that pair's tables in the
 * run. So they are all read at one position, and apply is held once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "live/recheck.h"
#include "run/live.h"

typedef struct LinkState
{
	Link link;
	Alignment alignment;
	ErrorData *error; /* which each of its tables then gets */
} LinkState;

typedef struct Preparation
{
	LiveRun *run;
	const List *relations;
	long patience;
	LiveRead *read;
	LinkState *state;
} Preparation;

#define LIVE_PARTS                                                                                 \
	" FROM (SELECT * FROM incql.runs WHERE id = $1 UNION ALL"                                      \
	" SELECT * FROM incql.runs WHERE set_run_id = $1) r WHERE r.binding -> 'options' -> 'live' = " \
	"'true'"

/* Those that are in this database. */
static const char *const select_targets =
	"SELECT ARRAY(SELECT (SELECT a.definition ->> 'target' FROM incql.assertions a"
	" WHERE a.id = r.assertion_id)" LIVE_PARTS " INTERSECT"
	" SELECT format('%s.%I', relnamespace::regnamespace, relname) COLLATE \"default\" FROM "
	"pg_class)";

bool
run_is_live(int64 run)
{
	return query_write("SELECT" LIVE_PARTS " LIMIT 1", ARGS(arg_int8(run)))->count > 0;
}

LiveRead
live_locate(const List *readers)
{
	LiveRead read = {.is_postgresql = true};

	for_each_side(side)
	{
		Reader *reader = list_nth(readers, side);

		read.tables[side] = reader->name;
		if (reader->methods->connection != NULL)
			read.link.servers[side] = reader->methods->connection(reader, &read.tables[side]);
		if (read.link.servers[side] == NULL && !(reader->capabilities & READER_SHARES_SNAPSHOT))
			read.is_postgresql = false;
	}
	return read;
}

static void
locate(void *argument)
{
	Preparation *preparation = argument;
	List *readers = NIL;

	for_each_side(side)
	{
		Reader *reader = reader_open_if_there(list_nth(preparation->relations, side));

		if (reader == NULL)
			return;
		if (!reader_can_recheck(reader))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s cannot be checked live", reader->name),
					errdetail("Either its server cannot be reached, or it is read through a "
							  "wrapper, whose snapshot we can neither choose nor renew."),
					errhint("Name a table of postgres_fdw itself, or use "
							"incql.verify_database()."));
		readers = lappend(readers, reader);
	}
	preparation->read = palloc(sizeof(LiveRead));
	*preparation->read = live_locate(readers);
}

static void
require_enabled(const List *subscriptions)
{
	ListCell *cell;

	foreach(cell, subscriptions)
		if (!((Subscription *) lfirst(cell))->is_enabled)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("subscription \"%s\" is disabled", ((Subscription *) lfirst(cell))->name),
				errdetail("The target is not following its source."),
				errhint("Enable it. If the source is no longer written to, leave out the option "
						"live."));
}

/* The worker that copies a table is not held, and may have gone beyond the position. */
static void
require_copied(const LiveRead *read)
{
	ListCell *cell;

	foreach(cell, read->subscriptions)
	{
		const Subscription *subscription = lfirst(cell);

		if (subscription->is_copying || (read->alignment.obstacle == NULL &&
										 subscription->copied_at > read->alignment.position))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("subscription \"%s\" has not finished its initial copy of %s",
					   subscription->name, read->tables[TARGET]),
				errdetail("Until then, the table is at no position of the source."),
				errhint("Run the check again when pg_subscription_rel shows the table as ready."));
	}
}

static List *
subscriptions_now(Link link, const List *tables)
{
	push_check_snapshot();

	List *subscriptions = subscriptions_into(link, tables);

	PopActiveSnapshot();
	return subscriptions;
}

/* One that is disabled is the concern of its own tables alone. */
static List *
subscriptions_of_run(const Preparation *preparation)
{
	const LiveRead *read = preparation->read;
	List *tables = list_make1((char *) read->tables[TARGET]);
	List *enabled = NIL;
	ListCell *cell;

	if (read->link.servers[TARGET] == NULL)
		tables = list_concat(
			tables,
			rows_texts(query_write(select_targets, ARGS(arg_int8(preparation->run->run))), 0, 0));
	foreach(cell, subscriptions_now(read->link, tables))
		if (((Subscription *) lfirst(cell))->is_enabled)
			enabled = lappend(enabled, lfirst(cell));
	return enabled;
}

static void
choose_method(void *argument)
{
	Preparation *preparation = argument;
	LinkState *state = preparation->state;

	sandbox_release_snapshot();

	List *subscriptions = subscriptions_of_run(preparation);
	long limit = preparation->patience;

	state->alignment =
		(Alignment){.obstacle = "No subscription from the source writes into the target."};
	if (subscriptions == NIL)
		return;
	push_fresh_snapshot();
	state->alignment = align_snapshots(state->link, subscriptions, limit);
	if (state->alignment.obstacle != NULL)
		subscriptions_catch_up(state->link, subscriptions, limit);
	PopActiveSnapshot();
}

static const LinkState *
state_of_link(Preparation *preparation)
{
	LiveRun *run = preparation->run;
	LinkState *state = NULL;
	ListCell *cell;

	foreach(cell, run->links)
		if (memcmp(&((LinkState *) lfirst(cell))->link, &preparation->read->link, sizeof(Link)) ==
			0)
			state = lfirst(cell);

	/* In a set, the tables of another pair of databases may have come in between. */
	if (state != NULL && (state->error != NULL || state->alignment.obstacle != NULL ||
						  alignment_holds(state->link, &state->alignment)))
		return state;

	MemoryContext outer = MemoryContextSwitchTo(run->memory);

	if (state == NULL)
		run->links = lappend(run->links, state = palloc0(sizeof(LinkState)));
	state->link = preparation->read->link;
	preparation->state = state;
	state->error = run_in_subtransaction(choose_method, preparation);
	MemoryContextSwitchTo(outer);
	return state;
}

LiveRead *
live_prepare(LiveRun *run, const Job *job)
{
	Preparation preparation = {
		.run = run, .relations = job->relations, .patience = job->options.settle_milliseconds};

	run_and_roll_back(locate, &preparation);

	LiveRead *read = preparation.read;

	if (read == NULL)
		return NULL;
	if (!read->is_postgresql)
	{
		sandbox_release_snapshot();
		read->alignment.obstacle = "A side is not PostgreSQL.";
		return read;
	}

	const LinkState *state = state_of_link(&preparation);

	if (state->error != NULL)
		ReThrowError(state->error);
	read->alignment = state->alignment;

	/* The older the snapshots, the more keys are suspect. */
	if (read->alignment.obstacle != NULL)
		sandbox_release_snapshot();
	for_each_side(side)
		if (read->alignment.obstacle != NULL && read->link.servers[side] != NULL)
			remote_renew_snapshot(read->link.servers[side]);
	read->subscriptions = subscriptions_now(read->link, list_make1((char *) read->tables[TARGET]));
	require_enabled(read->subscriptions);
	require_copied(read);
	return read;
}

static void
locate_and_unlock(void *preparation)
{
	run_and_roll_back(locate, preparation);
}

bool
live_align_again(int64 run, const List *relations, bool *is_aligned)
{
	Preparation preparation = {.run = &(LiveRun){run, CurrentMemoryContext, NIL},
							   .relations = relations,
							   .patience = run_options_parse(NULL).settle_milliseconds};
	const char *obstacle =
		"It takes two PostgreSQL servers, and the isolation level READ COMMITTED.";

	if (run_in_subtransaction(locate_and_unlock, &preparation) != NULL || preparation.read == NULL)
		return false;
	if (preparation.read->is_postgresql && !IsolationUsesXactSnapshot())
	{
		const LinkState *state = state_of_link(&preparation);

		obstacle = state->error != NULL ? psprintf("There was an error: %s.", state->error->message)
										: state->alignment.obstacle;
	}
	*is_aligned = obstacle == NULL;
	if (obstacle != NULL)
		ereport(WARNING, errmsg("changes that are still on their way will show as differences"),
				errdetail("The last check was live, and the snapshots cannot be aligned now. %s",
						  obstacle),
				errhint("Repair rows only when the source is no longer written to."));
	return true;
}
