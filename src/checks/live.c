/*
 * What a comparison does, and says, about a target that is following its source.
 */
#include "postgres.h"

#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "checks/live.h"
#include "common/arrays.h"
#include "common/subtransaction.h"
#include "live/recheck.h"
#include "types/diagnostics.h"

#define KEYS_ALWAYS_LISTED 20

/* On a table with many deletions, it can take some tries until no suspect is among them. */
#define COMPARISONS_ALWAYS_TRIED 3
#define MOST_COMPARISONS 50

static bool
scan_differs(const PairScan *scan)
{
	ListCell *cell;

	foreach(cell, scan->partitions)
	{
		const Partition *partition = lfirst(cell);

		if (partition_differs(partition) || (scan->comparison->mode != MODE_SET &&
											 partition->rows[SOURCE] != partition->rows[TARGET]))
			return true;
	}
	return false;
}

static void
hint_if_subscribed(void *argument)
{
	PairScan *scan = argument;
	LiveRead sides = live_locate(
		list_make2(scan->comparison->sides[SOURCE].reader, scan->comparison->sides[TARGET].reader));
	bool is_here[SIDES];

	for_each_side(side)
		is_here[side] = scan->comparison->sides[side].reader->capabilities & READER_SHARES_SNAPSHOT;
	if ((is_here[TARGET] ? !is_here[SOURCE] : sides.link.servers[TARGET] != NULL) &&
		table_is_subscribed(sides.link.servers[TARGET], sides.tables[TARGET]))
		scan->notes = lappend(
			scan->notes,
			diagnostic("target_is_subscribed",
					   "A subscription writes into the target, so changes may still have been on "
					   "their way.",
					   "If the source is being written to, give the option {\"live\": true}."));
}

static Jsonb *
aligned_diagnostic(const LiveRead *live)
{
	char *position = lsn_text(live->alignment.position);
	JsonBuilder facts = {0};

	json_begin_object(&facts, NULL);
	json_add_text(&facts, "position", position);
	json_add_int(&facts, "held_milliseconds", live->alignment.held_milliseconds);
	return json_concat(
		diagnostic("live_aligned",
				   psprintf("Both sides were read as of the source's position %s.", position),
				   NULL),
		json_finish(&facts));
}

static Jsonb *
rechecked_diagnostic(const LiveRead *live)
{
	return diagnostic(
		"live_rechecked",
		psprintf(
			"Keys that differed were read again, so rows were equal at different instants, and not "
			"all at one.%s",
			live->subscriptions == NIL
				? " A key failed if it held still on both sides for settle_seconds."
				: ""),
		psprintf("The snapshots could not be aligned. %s", live->alignment.obstacle));
}

/* Keys are a row's values, so they go to the caller and not into the evidence. */
static void
list_unsettled(const Job *job, const Suspects *suspects, const PairScan *scan)
{
	int64 count = 0;
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, scan->partitions)
		count += ((Partition *) lfirst(cell))->unsettled;
	foreach(cell, suspects_open(suspects))
		if (((Suspect *) lfirst(cell))->key != NULL &&
			list_length(keys) < Max(KEYS_ALWAYS_LISTED, job->options.keep_rows))
			keys = lappend(keys, json_print(json_root(((Suspect *) lfirst(cell))->key)));
	if (count > 0)
		ereport(
			NOTICE,
			errmsg_plural("%lld row of \"%s\" did not settle", "%lld rows of \"%s\" did not settle",
						  (unsigned long) count, (long long) count, job->run->assertion),
			keys != NIL ? errdetail("Keys: %s%s", strings_join(keys, ", "),
									count > list_length(keys) ? ", ..." : ".")
						: 0,
			errhint("Run the check again, or give a larger settle_seconds. The option keep_rows "
					"lists and keeps more of them, and incql.differences() shows all that differ "
					"now."));
}

/* Counts, aggregates and ranks cannot be put down to keys that could be read again. */
static void
require_recheckable(const LiveRead *live, const StrategyRun *execution)
{
	ComparisonMode mode = execution->comparison->mode;

	if ((mode != MODE_BAG && mode != MODE_KEYED) || execution->strategy == ROW_COUNT ||
		execution->selection.sample != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this comparison can be live only under aligned snapshots"),
				errdetail("%s", live->alignment.obstacle),
				errhint("Rechecking takes a bag or keyed comparison of all rows."));
}

static PairScan *
compare_and_recheck(const LiveRead *live, const Job *job, StrategyRun *execution,
					Jsonb *(*example)(const Difference *), Suspects **suspects)
{
	execution->callback = suspects_note;
	execution->argument = *suspects =
		suspects_begin(execution->comparison, example, job->options.keep_rows);

	PairScan *scan = strategy_execute(execution);

	recheck_suspects(*suspects, execution->comparison, live->link, live->subscriptions,
					 job->options.settle_milliseconds);
	return scan;
}

/*
 * A row that has left its key may have been given another, under which it is still wrong. Nothing
 * tells that from a deletion, so all rows are then compared again. In the end it stays unsettled.
 */
static PairScan *
by_rechecking(const LiveRead *live, const Job *job, StrategyRun *execution,
			  Jsonb *(*example)(const Difference *) )
{
	const Side *sides = execution->comparison->sides;
	Suspects *suspects;

	require_recheckable(live, execution);

	/* Its first stage would fail a partition by its counts. */
	if (execution->strategy == STAGED)
		execution->strategy = PARTITION_DIGEST;

	TimestampTz deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), job->options.settle_milliseconds);
	PairScan *scan = compare_and_recheck(live, job, execution, example, &suspects);

	for (int made = 1; suspects_reopen_vanished(suspects) && made < MOST_COMPARISONS; made++)
	{
		if (made >= COMPARISONS_ALWAYS_TRIED && GetCurrentTimestamp() > deadline)
			break;
		for_each_side(side)
			if (sides[side].reader->methods->renew != NULL)
				sides[side].reader->methods->renew(sides[side].reader);
		PushActiveSnapshot(GetLatestSnapshot());
		scan = compare_and_recheck(live, job, execution, example, &suspects);
		PopActiveSnapshot();
		for_each_side(side)
			sides[side].reader->point.was_reread = true;
	}
	suspects_settle(suspects, scan);
	list_unsettled(job, suspects, scan);
	return scan;
}

PairScan *
live_execute(const Read *read, const Job *job, StrategyRun *execution,
			 Jsonb *(*example)(const Difference *) )
{
	const LiveRead *live = read->live;
	bool rechecks = live != NULL && live->alignment.obstacle != NULL;

	/* Its check of the key is a query, which would read a foreign table through the wrapper. */
	if (live != NULL && execution->strategy == KEYED_DIGEST)
		execution->strategy = PARTITION_DIGEST;

	PairScan *scan =
		rechecks ? by_rechecking(live, job, execution, example) : strategy_execute(execution);

	if (live == NULL)
	{
		/* A hint is not worth losing the verdict for. */
		if (scan_differs(scan) && job->options.watermark.column == NULL)
			(void) run_in_subtransaction(hint_if_subscribed, scan);
		return scan;
	}

	/* The filters of several subscriptions may add up to the whole table. */
	if (list_length(live->subscriptions) == 1 && scan_differs(scan))
		require_published(live->link, linitial(live->subscriptions), live->tables[SOURCE], scan);
	scan->notes =
		lappend(scan->notes, rechecks ? rechecked_diagnostic(live) : aligned_diagnostic(live));
	if (!rechecks && live->subscriptions == NIL)
		scan->notes = lappend(
			scan->notes, diagnostic("table_not_subscribed",
									"No subscription from the source writes into this table.",
									"Add it to the publication, and refresh the subscription."));
	return scan;
}
