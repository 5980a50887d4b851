/*
 * The strategies. Each ends in a scan whose partitions say what differs.
 */
#include "postgres.h"

#include "common/arrays.h"
#include "common/json.h"
#include "compare/keyed.h"
#include "compare/reader_local.h"
#include "compare/strategies.h"
#include "types/diagnostics.h"

/* With no partitions given, a table this large is reported by hash bucket. */
#define AUTOMATIC_BUCKETS 64
#define ROWS_FOR_BUCKETS 1000000

const Definition *
strategy_definition(Strategy strategy, const Definition *definition)
{
	if (strategy != AGGREGATE)
		return definition;

	Definition *by_aggregates = palloc(sizeof(Definition));

	*by_aggregates = *definition;
	by_aggregates->equality =
		json_concat(definition->equality, json_parse("{\"comparison\": \"aggregate\"}"));
	return by_aggregates;
}

static bool
has_automatic_buckets(Strategy strategy, const Definition *definition)
{
	return definition->partition_by == NIL && definition->buckets == 0 && strategy != AGGREGATE;
}

int64
strategy_buckets(Strategy strategy, const Definition *definition)
{
	if (has_automatic_buckets(strategy, definition))
		return AUTOMATIC_BUCKETS;
	return definition->buckets > 1 ? definition->buckets : 0;
}

/* With fewer rows than this, the root is the only leaf. */
static int64
folds_below(const StrategyRun *execution)
{
	return execution->selection.only == NIL && !execution->keeps_buckets &&
				   has_automatic_buckets(execution->strategy, execution->comparison->definition)
			   ? ROWS_FOR_BUCKETS
			   : 0;
}

/* Makes the root the only leaf if there are no rows, or too few for automatic buckets. */
static PairScan *
fold_if_small(const StrategyRun *execution, PairScan *scan)
{
	Partition *root = palloc0(sizeof(Partition));
	ListCell *cell;

	if (execution->selection.only != NIL || execution->keeps_buckets)
		return scan;
	root->scope = "";
	foreach(cell, scan->partitions)
		partition_add(root, lfirst(cell), list_length(scan->comparison->values));
	if (scan->partitions == NIL ||
		Max(root->rows[SOURCE], root->rows[TARGET]) < folds_below(execution))
		scan->partitions = list_make1(root);
	return scan;
}

static PairScan *
count_rows(const StrategyRun *execution)
{
	Selection selection = execution->selection;

	/* Only hashing the keys tells whether a sample holds any row. */
	selection.count_only = selection.sample == 0;
	return scan_survey(execution->comparison, selection);
}

PairScan *
strategy_list(const StrategyRun *execution)
{
	return fold_if_small(execution, count_rows(execution));
}

static PairScan *
with_differences(const StrategyRun *execution, PairScan *scan)
{
	differences_find(scan, execution->callback, execution->argument, true);
	return scan;
}

static PairScan *
by_digests(const StrategyRun *execution, Selection selection)
{
	selection.folds_below = folds_below(execution);
	return with_differences(execution, scan_survey(execution->comparison, selection));
}

static PairScan *
by_counts(const StrategyRun *execution)
{
	PairScan *scan = strategy_list(execution);
	ListCell *cell;

	foreach(cell, scan->partitions)
		((Partition *) lfirst(cell))->is_only_counted = true;
	return scan;
}

static PairScan *
by_stages(const StrategyRun *execution)
{
	PairScan *counted = by_counts(execution);
	Selection selection = execution->selection;
	List *settled = NIL;
	List *open_scopes = NIL;
	ListCell *cell;

	foreach(cell, counted->partitions)
	{
		Partition *partition = lfirst(cell);

		if (partition->rows[SOURCE] != partition->rows[TARGET])
			settled = lappend(settled, partition);
		else
			open_scopes = lappend(open_scopes, (void *) partition->scope);
	}
	if (open_scopes == NIL)
		return counted;
	if (settled != NIL)
		selection.only = open_scopes;

	PairScan *scan = by_digests(execution, selection);

	scan->partitions = list_concat(scan->partitions, settled);
	return scan;
}

/* For a strategy that brings every row here. Fetching them gives the digests. */
static PairScan *
count_for_fetching(const StrategyRun *execution)
{
	PairScan *scan = count_rows(execution);
	ListCell *cell;

	scan->selection.count_only = false;
	for_each_side(side)
	{
		ReadPoint *point = &scan->comparison->sides[side].reader->point;

		foreach(cell, scan->partitions)
			((Partition *) lfirst(cell))->digests[side].rows =
				((Partition *) lfirst(cell))->rows[side];
		if (point->origins != NIL && !point->has_snapshot)
		{
			point->origins = NIL;
			point->rows_fetched = true;
		}
	}
	return scan;
}

static PairScan *
by_materializing(const StrategyRun *execution)
{
	PairScan *scan = count_for_fetching(execution);

	scan->fetches_all = true;
	return with_differences(execution, scan);
}

static PairScan *
by_keys(StrategyRun *execution)
{
	List *repeating = NIL;

	/* A side that SQL cannot reach has its repeats found by the merge. */
	for_each_side(side)
		if (execution->checks_key &&
			OidIsValid(execution->comparison->sides[side].reader->relation))
		{
			execution->repeats[side] = violations_of_key(execution->comparison, side);
			if (execution->repeats[side]->violations > 0)
				repeating = lappend(repeating, (void *) side_names[side]);
		}
	if (repeating == NIL)
	{
		PairScan *scan = count_for_fetching(execution);

		repeating = keyed_compare(scan);
		if (repeating == NIL)
			return with_differences(execution, scan);
	}

	PairScan *scan = by_digests(execution, execution->selection);

	scan->strategy = PARTITION_DIGEST;
	scan->notes = list_make1(diagnostic(
		"precondition_failed",
		psprintf("The key repeats in the %s, so partition_digest ran in place of keyed_digest.",
				 strings_join(repeating, " and the ")),
		"The outcome says whether the rows are equal. incql.current_constraints has the key's."));
	return scan;
}

void
strategies_begin_together(const List *executions)
{
	List *scans = NIL;
	ListCell *cell;

	foreach(cell, executions)
	{
		StrategyRun *execution = lfirst(cell);
		Comparison *comparison = execution->comparison;

		if (execution->strategy != PARTITION_DIGEST ||
			!reader_is_local(comparison->sides[SOURCE].reader) ||
			!reader_is_local(comparison->sides[TARGET].reader))
			continue;
		execution->first_pass = scan_begin(comparison, execution->selection);
		scans = lappend(scans, execution->first_pass);
	}
	if (scans != NIL)
		scan_survey_together(scans);
}

PairScan *
strategy_execute(StrategyRun *execution)
{
	Strategy strategy = execution->strategy;
	PairScan *scan =
		execution->first_pass != NULL	   ? with_differences(execution, execution->first_pass)
		: strategy == ROW_COUNT			   ? by_counts(execution)
		: strategy == STAGED			   ? by_stages(execution)
		: strategy == KEYED_DIGEST		   ? by_keys(execution)
		: strategy == FULL_MATERIALIZATION ? by_materializing(execution)
										   : by_digests(execution, execution->selection);

	if (scan->strategy == NO_STRATEGY)
		scan->strategy = strategy;
	return fold_if_small(execution, scan);
}
