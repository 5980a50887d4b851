/*
 * What a scan of two relations says, as observations.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "checks/verdicts.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "plan/planner.h"
#include "run/errors.h"
#include "types/diagnostics.h"

bool
strategy_is_shortcut(Strategy strategy, const Definition *definition)
{
	return strategy == ROW_COUNT ||
		   (strategy == AGGREGATE && definition_mode(definition) != MODE_AGGREGATE);
}

static List *
how_side_was_read(const Reader *reader, SideIndex side)
{
	List *diagnostics = NIL;

	if (reader->point.origins != NIL && !(reader->point.has_snapshot && reader->point.rows_fetched))
		diagnostics = list_make1(
			diagnostic("remote_digest",
					   psprintf("Another server hashed the %s rows that the user mapping may see.",
								side_names[side]),
					   NULL));
	if (reader->point.rows_fetched)
		diagnostics = lappend(
			diagnostics,
			diagnostic(
				"rows_fetched",
				psprintf("The %s rows that the user mapping may see were fetched, and hashed here.",
						 side_names[side]),
				(reader->capabilities & READER_TAKES_CONDITIONS) && !reader->point.has_snapshot &&
						reader->notes == NIL
					? "Install pg_incql_evidence there, name it in the foreign server's option "
					  "\"extensions\", and use only types and expressions that postgres_fdw "
					  "sends."
					: NULL));
	return diagnostics;
}

List *
verdicts_omissions(const Job *job, const PairScan *scan)
{
	List *diagnostics = list_copy(scan->comparison->omissions);

	for_each_side(side)
		diagnostics =
			list_concat(diagnostics, how_side_was_read(scan->comparison->sides[side].reader, side));
	diagnostics = list_concat(diagnostics, scan->notes);
	if (scan->strategy == ROW_COUNT || scan->strategy == SAMPLE)
		diagnostics = lappend(diagnostics, strategy_omission(scan->strategy));
	if (job->plan.is_approved)
		diagnostics = lappend(
			diagnostics, diagnostic("plan_approved", "The plan ran on an approver's word.", NULL));
	if (scan->left_out[SOURCE] > 0 || scan->left_out[TARGET] > 0)
		diagnostics = lappend(
			diagnostics,
			diagnostic("past_watermark",
					   psprintf("Left out of the run, for keys past the watermark: %lld source "
								"and %lld target rows.",
								(long long) scan->left_out[SOURCE],
								(long long) scan->left_out[TARGET]),
					   NULL));
	if (job->extent.kind == EXTENT_NEWER_SCOPES)
		diagnostics = lappend(
			diagnostics,
			diagnostic("incremental",
					   "Partitions with no newer row were not read, so deletions there, and "
					   "changes that left the watermark column alone, go unseen.",
					   "Make a full run from time to time."));
	return diagnostics;
}

static int64
surplus_of(const PairScan *scan, const Partition *partition)
{
	return scan->comparison->mode == MODE_SET || partition->unsettled > 0
			   ? 0
			   : partition->rows[SOURCE] - partition->rows[TARGET];
}

/* Whether the counts differ by rows that were not looked at, such as those outside a sample. */
static bool
has_unexplained_surplus(const PairScan *scan, const Partition *partition)
{
	return partition->is_only_counted ||
		   (scan->selection.sample != 0 && scan->comparison->mode != MODE_SET &&
			surplus_of(scan, partition) != partition->missing - partition->extra);
}

static Jsonb *
details(const PairScan *scan, const Partition *partition)
{
	JsonBuilder builder = {0};
	ListCell *cell;

	json_begin_object(&builder, NULL);
	for_each_side(side)
	{
		json_add_int(&builder, psprintf("%s_rows", side_names[side]), partition->rows[side]);
		json_add_text(&builder, psprintf("%s_digest", side_names[side]),
					  partition->is_only_counted || scan->lacks_digests
						  ? NULL
						  : digest_text(&partition->digests[side]));
	}
	if (partition->is_only_counted)
		return json_finish(&builder);
	json_add_int(&builder, "missing", partition->missing);
	json_add_int(&builder, "extra", partition->extra);
	json_add_int(&builder, "changed", partition->changed);
	if (partition->unsettled > 0)
		json_add_int(&builder, "unsettled", partition->unsettled);
	if (partition->tolerated > 0)
		json_add_int(&builder, "within_tolerance", partition->tolerated);
	if (partition->differing_keys != NIL && !has_unexplained_surplus(scan, partition) &&
		list_length(partition->differing_keys) ==
			partition->missing + partition->extra + partition->changed)
		json_add_text(&builder, "key_marks", strings_join(partition->differing_keys, ""));
	if (partition->changed_by_column != NULL)
	{
		json_begin_object(&builder, "changed_columns");
		foreach(cell, scan->comparison->values)
			if (partition->changed_by_column[foreach_current_index(cell)] > 0)
				json_add_int(&builder, ((Output *) lfirst(cell))->name,
							 partition->changed_by_column[foreach_current_index(cell)]);
	}
	return json_finish(&builder);
}

static const char *
basis_of(const PairScan *scan, const Partition *partition)
{
	if (partition->is_only_counted)
		return strategy_names[ROW_COUNT];
	return scan->strategy == SAMPLE		 ? "sample_digest"
		   : scan->strategy == AGGREGATE ? "aggregate_digest"
		   : scan->strategy == STAGED	 ? strategy_names[PARTITION_DIGEST]
										 : strategy_names[scan->strategy];
}

/* Such rows have neither passed nor failed, and no later waiver of the others carries over them. */
static List *
leave_unsettled(Observation *observation, const Partition *partition, const List *diagnostics)
{
	observation->fingerprint = NULL;
	observation->covered.value = Max(observation->covered.value - partition->unsettled, 0);
	if (observation->outcome == OUTCOME_PASSED)
	{
		observation->outcome = OUTCOME_UNDETERMINED;
		observation->assurance = ASSURANCE_UNKNOWN;
	}
	return lappend(
		list_copy(diagnostics),
		diagnostic("keys_unsettled",
				   psprintf("Rows that were neither found equal nor confirmed to differ: %lld.",
							(long long) partition->unsettled),
				   "Run the check again, or give a larger settle_seconds."));
}

static Observation
verdict(const PairScan *scan, const Partition *partition, bool is_shortcut, List *diagnostics)
{
	int64 surplus = surplus_of(scan, partition);
	bool failed = partition_differs(partition) || surplus != 0;
	Observation observation = {
		.scope = partition->scope,
		.basis = basis_of(scan, partition),
		.outcome = failed ? OUTCOME_FAILED : OUTCOME_PASSED,
		.assurance = scan->selection.sample != 0 ? ASSURANCE_SAMPLED : ASSURANCE_VERIFIED,
		.covered = SOME(Max(partition->digests[SOURCE].rows, partition->digests[TARGET].rows)),
		.total = SOME(Max(partition->rows[SOURCE], partition->rows[TARGET])),
		.details = details(scan, partition)};

	if (partition->is_only_counted)
		observation.covered = observation.total;

	/* Counts or aggregates that differ show that the rows do. Equal ones show only that much. */
	if (is_shortcut && !failed)
		observation.check_name = scan->strategy == ROW_COUNT ? "counts" : "aggregates";

	/* They do not tell one discrepancy from another, so no waiver carries over. */
	if (failed && !is_shortcut && !has_unexplained_surplus(scan, partition))
	{
		char *discrepancy =
			psprintf("%s/%lld", digest_text(&partition->discrepancy), (long long) surplus);

		observation.fingerprint = text_sha256(discrepancy, (int) strlen(discrepancy));
	}
	if (failed && !partition_differs(partition))
		diagnostics =
			lappend(list_copy(diagnostics),
					diagnostic("row_counts_differ",
							   partition->is_only_counted
								   ? "The counts differ. Which rows do was not looked into."
								   : "The sampled rows match, but the counts do not.",
							   NULL));
	if (partition->unsettled > 0)
		diagnostics = leave_unsettled(&observation, partition, diagnostics);
	if (observation.total.value == 0)
		diagnostics = lappend(list_copy(diagnostics),
							  diagnostic("no_rows", "Neither side has a row here.", NULL));
	if (partition->examples != NIL)
	{
		observation.restricted_id =
			restrict_detail("differing_rows", diagnostics_array(partition->examples));
		observation.sample_reference =
			psprintf("restricted_details:%lld", (long long) observation.restricted_id);
	}
	observation.diagnostics = diagnostics_array(diagnostics);
	return observation;
}

/* A filter with a wrong date or tenant in it makes any two tables equal. */
static void
warn_if_filtered_to_nothing(const Job *job, const PairScan *scan)
{
	const Side *sides = scan->comparison->sides;
	const Partition *root = list_length(scan->partitions) == 1 ? linitial(scan->partitions) : NULL;

	if (root != NULL && root->scope[0] == '\0' && root->rows[SOURCE] + root->rows[TARGET] == 0 &&
		(sides[SOURCE].filter != NULL || sides[TARGET].filter != NULL))
		ereport(WARNING, errmsg("the filters of \"%s\" leave no rows", job->run->assertion),
				errdetail("The check passes, and has compared nothing."),
				errhint("Check the filters. The gate's min_rows refuses such a pass."));
}

void
verdicts_report(Findings *findings, const PairScan *scan, bool is_shortcut, List *evidence)
{
	List *diagnostics = verdicts_omissions(findings->job, scan);
	Declaration declaration = {0};
	ListCell *cell;

	foreach(cell, scan->partitions)
		if (((Partition *) lfirst(cell))->scope[0] != '\0')
			declaration.leaves =
				lappend(declaration.leaves, (char *) ((Partition *) lfirst(cell))->scope);
	warn_if_filtered_to_nothing(findings->job, scan);
	if (declaration.leaves != NIL)
		declaration.diagnostics = diagnostics;

	/* Aggregates have no buckets, and must not retire the failures of a run that had them. */
	declaration.is_uncounted =
		declaration.leaves == NIL && is_shortcut && scan->strategy == AGGREGATE;
	findings_declare(findings, declaration);

	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql verdict", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	foreach(cell, scan->partitions)
	{
		Observation observation = verdict(scan, lfirst(cell), is_shortcut, diagnostics);

		observation.evidence = evidence;
		(void) findings_add(findings, observation);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
}
