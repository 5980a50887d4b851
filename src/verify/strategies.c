/*
 * The strategies. Each ends in a scan whose partitions say what differs.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"

#include "common/arrays.h"
#include "common/json.h"
#include "proof/check.h"
#include "types/diagnostics.h"
#include "verify/constraints.h"
#include "verify/keyed.h"
#include "verify/planning.h"
#include "verify/record.h"
#include "verify/sandbox.h"
#include "verify/strategies.h"

/* With no partitions given, a table this large is reported by hash bucket. */
#define AUTOMATIC_BUCKETS 64
#define ROWS_FOR_BUCKETS 1000000

const Definition *
strategy_definition(const Job *job)
{
	if (job->plan.strategy != AGGREGATE)
		return &job->definition;

	Definition *definition = palloc(sizeof(Definition));

	*definition = job->definition;
	definition->equality = DatumGetJsonbP(
		DirectFunctionCall2(jsonb_concat, PointerGetDatum(definition->equality),
							PointerGetDatum(json_parse("{\"comparison\": \"aggregate\"}"))));
	return definition;
}

static bool
has_automatic_buckets(const Job *job)
{
	return job->definition.partition_by == NIL && job->definition.buckets == 0 &&
		   job->plan.strategy != AGGREGATE;
}

int64
strategy_buckets(const Job *job)
{
	return has_automatic_buckets(job)	 ? AUTOMATIC_BUCKETS
		   : job->definition.buckets > 1 ? job->definition.buckets
										 : 0;
}

/* A key is unique under one snapshot, and counts do not know their check until they are done. */
bool
strategy_can_split(const Job *job)
{
	Strategy strategy = job->plan.strategy;

	return strategy != NO_STRATEGY && strategy != KEYED_DIGEST && strategy != PROOF_VERIFICATION &&
		   !job_takes_shortcut(job);
}

/* Makes the root the only leaf if there are no rows, or too few for automatic buckets. */
static PairScan *
fold_if_small(const Execution *execution, PairScan *scan)
{
	Partition *root = palloc0(sizeof(Partition));
	ListCell *cell;

	if (execution->selection.only != NIL)
		return scan;
	root->scope = "";
	foreach(cell, scan->partitions)
		partition_add(root, lfirst(cell), list_length(scan->comparison->values));
	if (scan->partitions == NIL || (has_automatic_buckets(execution->job) &&
									Max(root->rows[SOURCE], root->rows[TARGET]) < ROWS_FOR_BUCKETS))
		scan->partitions = list_make1(root);
	return scan;
}

static PairScan *
count_rows(const Execution *execution)
{
	Selection selection = execution->selection;

	/* Only hashing the keys tells whether a sample holds any row. */
	selection.count_only = selection.sample == 0;
	return scan_survey(execution->comparison, selection);
}

PairScan *
strategy_list(const Execution *execution)
{
	return fold_if_small(execution, count_rows(execution));
}

static PairScan *
with_differences(const Execution *execution, PairScan *scan)
{
	differences_find(scan, execution->callback, execution->argument, true);
	return scan;
}

static PairScan *
by_digests(const Execution *execution, Selection selection)
{
	return with_differences(execution, scan_survey(execution->comparison, selection));
}

static PairScan *
by_counts(const Execution *execution)
{
	PairScan *scan = strategy_list(execution);
	ListCell *cell;

	foreach(cell, scan->partitions)
		((Partition *) lfirst(cell))->is_only_counted = true;
	return scan;
}

static PairScan *
by_stages(const Execution *execution)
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
count_for_fetching(const Execution *execution)
{
	PairScan *scan = count_rows(execution);
	ListCell *cell;

	scan->selection.count_only = false;
	for_each_side(side)
	{
		foreach(cell, scan->partitions)
			((Partition *) lfirst(cell))->digests[side].rows =
				((Partition *) lfirst(cell))->rows[side];
		if (scan->captures[side].origins != NIL)
		{
			scan->captures[side].origins = NIL;
			scan->captures[side].rows_fetched = true;
		}
	}
	return scan;
}

static PairScan *
by_materializing(const Execution *execution)
{
	PairScan *scan = count_for_fetching(execution);

	scan->fetches_all = true;
	return with_differences(execution, scan);
}

static PairScan *
by_keys(Execution *execution)
{
	List *repeating = NIL;

	for_each_side(side)
		if (execution->job->plan.checks_key)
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

PairScan *
strategy_execute(Execution *execution)
{
	Strategy strategy = execution->job->plan.strategy;
	PairScan *scan = strategy == ROW_COUNT		? by_counts(execution)
					 : strategy == STAGED		? by_stages(execution)
					 : strategy == KEYED_DIGEST ? by_keys(execution)
					 : strategy == FULL_MATERIALIZATION
						 ? by_materializing(execution)
						 : by_digests(execution, execution->selection);

	if (scan->strategy == NO_STRATEGY)
		scan->strategy = strategy;
	return fold_if_small(execution, scan);
}

void
strategy_record_preconditions(const Execution *execution, PairScan *scan,
							  const char *snapshots[SIDES])
{
	const Job *job = execution->job;

	for_each_side(side)
	{
		if (execution->repeats[side] == NULL)
			continue;

		const char *profile =
			psprintf("%s@%lld", job->run->profile, (long long) job->run->profile_version);
		Claim claim = key_claim(execution->comparison, side, &profile);
		ConstraintCheck check = {
			.claim = &claim,
			.subject = &(Subject){.name = execution->comparison->sides[side].name, .sample = 1},
			.profile = profile,
			.snapshot = snapshots[side],
			.tallies = list_make1(execution->repeats[side]),
			.shared_by = 1,
			.evidence = job->plan.evidence};

		constraint_record(&check);
		scan->evidence =
			lappend(scan->evidence, psprintf("observation:%lld", (long long) check.observation_id));
	}
}

void
strategy_check_proof(const Job *job)
{
	Oid target = relation_named(job->definition.relations[TARGET], false);
	ProofStatus status = proof_check(job->run,
									 (Observation){.scope = job->run->assertion,
												   .check_name = job_check(job),
												   .evidence = job->plan.evidence,
												   .diagnostics = diagnostics_array(list_make1(
													   strategy_omission(PROOF_VERIFICATION)))},
									 job->plan.proof_artifact, target);

	record_root_population(job, status == PROOF_PROVEN);
}
