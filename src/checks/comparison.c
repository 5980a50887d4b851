/*
 * The check that compares two relations: choosing the rows, and carrying the plan out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "utils/syscache.h"

#include "checks/comparison.h"
#include "checks/constraint.h"
#include "checks/live.h"
#include "checks/planning.h"
#include "checks/proof.h"
#include "checks/reach.h"
#include "checks/verdicts.h"
#include "common/bytes.h"
#include "common/relations.h"
#include "compare/batching.h"
#include "compare/options.h"
#include "compare/shown.h"
#include "compare/sources.h"
#include "compare/strategies.h"
#include "compare/user_sql.h"
#include "compare/watermark.h"
#include "run/read_points.h"
#include "types/diagnostics.h"

typedef struct ComparisonState
{
	Definition definition;
	SideIndex absent; /* the side that lacks a table of a schema's; SIDES if neither does */
	bool is_shortcut;
	MemoryContext memory;
	int64 examples_left;

	/* What the read found. */
	StrategyRun execution;
	PairScan *scan; /* NULL if there was nothing to scan */
	Verdict proof;
} ComparisonState;

int run_in_batches = BATCHES_AUTO;

const char *
comparison_check_name(const Definition *definition)
{
	return definition_mode(definition) == MODE_AGGREGATE ? "aggregates" : "rows";
}

static void
load(Job *job)
{
	ComparisonState *state = job->state = palloc0(sizeof(ComparisonState));
	Definition *definition = &state->definition;

	*definition = definition_from_json(job->definition);
	definition->equality = job->equality;
	state->is_shortcut = strategy_is_shortcut(job->plan.strategy, definition);
	state->memory = CurrentMemoryContext;
	state->examples_left = job->options.keep_rows;
	state->absent = SOURCE;
	while (state->absent < SIDES && !definition_lacks_here(definition, state->absent))
		state->absent++;

	job->check = comparison_check_name(definition);
	job->samples_nest = true;
	job->records_refusal = definition->in_schema;
	job->reports_absence = definition->in_schema;
	if (state->absent != SIDES || job->plan.strategy == NO_STRATEGY)
		job->relations = NIL;
	else if (job->plan.strategy == PROOF_VERIFICATION)
		job->relations = list_make1(definition->relations[TARGET]);
	else
		job->relations = list_make2(definition->relations[SOURCE], definition->relations[TARGET]);
}

static Jsonb *
example_of(const Difference *difference)
{
	Shown shown = show_rows(difference);
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	json_add_text(&builder, "kind", difference->kind);
	json_add_jsonb(&builder, "source_row", shown.sides[SOURCE]);
	json_add_jsonb(&builder, "target_row", shown.sides[TARGET]);
	return json_finish(&builder);
}

static bool
keep_example(const Difference *difference, void *argument)
{
	ComparisonState *state = argument;
	Jsonb *example = example_of(difference);
	MemoryContext outer = MemoryContextSwitchTo(state->memory);

	difference->partition->examples =
		lappend(difference->partition->examples,
				memcpy(palloc(VARSIZE(example)), example, VARSIZE(example)));
	MemoryContextSwitchTo(outer);
	return --state->examples_left > 0;
}

/* Sets state->execution. Returns false if there are no rows to compare. */
static bool
choose_rows(Job *job, const Read *read)
{
	ComparisonState *state = job->state;
	Strategy strategy = job->plan.strategy;
	Comparison *comparison = comparison_resolve(strategy_definition(strategy, &state->definition),
												job->readers, job->options.watermark.column);

	comparison->hashes_at_source = job->options.wishes.hash_at == HASH_AT_SOURCE;
	comparison->is_live = read->live != NULL;
	comparison->is_queried = strategy == KEYED_DIGEST;
	comparison_inspect(comparison);
	state->execution = (StrategyRun){.strategy = strategy,
									 .checks_key = job->plan.checks_key,
									 .comparison = comparison,
									 .keeps_buckets = read->listed != NIL,
									 .callback = state->examples_left > 0 ? keep_example : NULL,
									 .argument = state};
	if (comparison->obstacles != NIL && (read->batch != NIL || read->listed != NIL))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the columns have changed since the run began"));
	if (comparison->obstacles != NIL)
		return false;

	Selection selection = selection_for_options(comparison, &job->options);

	selection.buckets = strategy_buckets(strategy, &state->definition);
	if (read->batch != NIL)
		selection.only = read->batch;
	else if (job->extent.kind == EXTENT_NEWER_SCOPES)
		selection.only = scopes_newer_than(comparison, selection, &job->extent.since);
	else
		selection.only = job->extent.scopes;
	if (selection.only == NIL && job->extent.kind != EXTENT_ALL)
		return false;
	reach_settle_late(job, comparison, selection);
	if (read->batch == NIL && selection.sample == 0)
		reach_require_all(job);
	state->execution.selection = selection;
	return true;
}

static bool
is_worth_batches(const Job *job)
{
	const ComparisonState *state = job->state;

	/* Another server cannot pick out a bucket's rows, so each batch would bring them all again. */
	for_each_side(side)
		if (((Reader *) list_nth(job->readers, side))->capabilities & READER_STREAMS)
			return false;
	if (run_in_batches != BATCHES_AUTO)
		return run_in_batches == BATCHES_ON;
	if (state->definition.partition_by == NIL)
		return false;

	Comparison *comparison = comparison_resolve(
		strategy_definition(job->plan.strategy, &state->definition), job->readers, NULL);

	return comparison->obstacles == NIL && batches_are_cheap(comparison);
}

/* The root alone, with as many rows as statistics expect. */
static Listing
listing_of_one_scan(const Job *job)
{
	int64 rows = 0;
	ListCell *cell;

	foreach(cell, job->readers)
	{
		RelationSize size = ((Reader *) lfirst(cell))->methods->estimate(lfirst(cell));

		rows = Max(rows, size.rows);
	}
	return (Listing){.scopes = list_make1(scope_work("", rows))};
}

/* A key is unique under one snapshot, and counts do not know their check until they are done. */
static Listing
list(Job *job, Read *read)
{
	ComparisonState *state = job->state;
	Listing listing = {0};
	ListCell *cell;

	if (list_length(job->readers) < SIDES || job->plan.strategy == KEYED_DIGEST ||
		state->is_shortcut)
		return listing;
	if (!is_worth_batches(job))
		return listing_of_one_scan(job);
	if (!choose_rows(job, read))
		return listing;

	PairScan *scan = strategy_list(&state->execution);

	scan_require_rows(scan);
	foreach(cell, scan->partitions)
	{
		const Partition *partition = lfirst(cell);

		listing.scopes = lappend(
			listing.scopes,
			scope_work(partition->scope, Max(partition->rows[SOURCE], partition->rows[TARGET])));
	}
	listing.diagnostics = verdicts_omissions(job, scan);
	return listing;
}

/* A rewrite keeps every row. So if a listed scope has lost them all, both sides were emptied. */
static void
account_for_listed_scopes(PairScan *scan, const List *listed)
{
	InternTable *found = intern_create();
	ListCell *cell;

	foreach(cell, scan->partitions)
		(void) intern_string(found, ((Partition *) lfirst(cell))->scope);
	foreach(cell, listed)
	{
		const ScopeWork *work = lfirst(cell);

		if (intern_find(found, work->scope, (int) strlen(work->scope)) != NULL)
			continue;
		if (work->rows > 0)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("a relation was truncated after the run had begun"),
					errdetail("A scope that had rows has none on either side."),
					errhint("Run the check again."));
		scan->partitions = lappend(scan->partitions, palloc0(sizeof(Partition)));
		((Partition *) llast(scan->partitions))->scope = work->scope;
	}
}

static void
compare_rows(Read *read, Job *job)
{
	ComparisonState *state = job->state;

	state->scan = live_execute(read, job, &state->execution, example_of);
	require_no_copied_stand_ins(state->scan);
	if (read->batch == NIL)
		scan_require_rows(state->scan);
	if (read->listed != NIL)
		account_for_listed_scopes(state->scan, read->listed);
	reach_limit_to_counts(job, state->scan, state->is_shortcut);
}

static void
examine(Read *read)
{
	List *jobs = NIL;
	List *executions = NIL;
	ListCell *cell;

	foreach(cell, read->jobs)
	{
		Job *job = lfirst(cell);
		ComparisonState *state = job->state;

		if (job->readers != NIL && job->plan.strategy == PROOF_VERIFICATION)
			state->proof = proof_judge(job, job->plan.proof_artifact, false);
		else if (job->readers != NIL && choose_rows(job, read))
		{
			jobs = lappend(jobs, job);
			executions = lappend(executions, &state->execution);
		}
	}
	if (list_length(jobs) > 1)
		strategies_begin_together(executions);
	foreach(cell, jobs)
		compare_rows(read, lfirst(cell));
}

/* By its statistics, which take no lock. If they are wrong, that costs only time. */
static bool
is_too_small_for_workers(const char *name)
{
	char *unused;

	if (split_name_on_server(name, &unused, &unused, &unused))
		return false;

	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(find_relation(name)));

	if (!HeapTupleIsValid(tuple))
		return false;

	Form_pg_class relation = (Form_pg_class) GETSTRUCT(tuple);
	bool is_small = relation->relkind == RELKIND_RELATION && !relation->relhassubclass &&
					relation->relpages < min_parallel_table_scan_size;

	ReleaseSysCache(tuple);
	return is_small;
}

static bool
holds_sql(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, definition->partition_by)
		if (!is_bare_word(lfirst(cell)))
			return true;
	return options_hold_sql(definition->equality);
}

/* A user's SQL may read further tables, which could not be told from those of the other jobs. */
static bool
joins_others(const Job *job)
{
	const ComparisonState *state = job->state;

	return job->plan.strategy == PARTITION_DIGEST && max_parallel_workers_per_gather > 0 &&
		   !holds_sql(&state->definition) && list_length(job->relations) == SIDES &&
		   is_too_small_for_workers(linitial(job->relations)) &&
		   is_too_small_for_workers(lsecond(job->relations));
}

static void
report_absent_table(Findings *findings, const Definition *definition, SideIndex side)
{
	const char *code = side == TARGET ? "table_missing" : "table_extra";
	const char *namesake = json_text(json_get(json_root(findings->job->binding), "in_other_case"));
	const char *hint =
		namesake != NULL
			? psprintf("%s differs only in case. Pair the two with the option fold_names.",
					   namesake)
			: NULL;

	findings_cite_snapshot(findings);
	(void) findings_add_whole(
		findings,
		(Observation){
			.outcome = OUTCOME_FAILED,
			.assurance = ASSURANCE_VERIFIED,
			.basis = "catalog",
			.fingerprint = code,
			.diagnostics = diagnostics_array(list_make1(diagnostic(
				code, psprintf("%s does not exist.", definition->relations[side]), hint)))});
}

static void
report_unsupported(Findings *findings, const Jsonb *diagnostics)
{
	/* So that a waiver holds for as long as the obstacles are the same. */
	char *obstacles = JsonbToCString(NULL, &((Jsonb *) diagnostics)->root, VARSIZE(diagnostics));

	(void) findings_add_whole(
		findings, (Observation){.outcome = OUTCOME_UNSUPPORTED,
								.assurance = ASSURANCE_UNKNOWN,
								.fingerprint = text_sha256(obstacles, (int) strlen(obstacles)),
								.diagnostics = diagnostics});
}

/* What the check of each side's key found is that constraint's evidence. Returns references to it.
 */
static List *
report_preconditions(const Findings *findings, const StrategyRun *execution)
{
	List *evidence = NIL;

	for_each_side(side)
	{
		if (execution->repeats[side] == NULL)
			continue;

		const char *profile = job_identity(findings->job).profile;
		Claim claim = key_claim(execution->comparison, side, &profile);
		ConstraintCheck check = {.claim = &claim,
								 .tallies = list_make1(execution->repeats[side]),
								 .shared_by = 1,
								 .evidence = findings->job->plan.evidence};
		int64 observation = constraint_record_aside(
			findings, &check, profile, list_make1(execution->comparison->sides[side].reader));

		evidence = lappend(evidence, psprintf("observation:%lld", (long long) observation));
	}
	return evidence;
}

static void
report(Job *job, Findings *findings)
{
	ComparisonState *state = job->state;

	if (job->absent_relation != NULL)
		state->absent =
			job->absent_relation == state->definition.relations[SOURCE] ? SOURCE : TARGET;
	if (state->absent != SIDES)
		report_absent_table(findings, &state->definition, state->absent);
	else if (job->plan.strategy == NO_STRATEGY)
		report_unsupported(findings, job->plan.diagnostics);
	else if (job->plan.strategy == PROOF_VERIFICATION)
		proof_report_whole(findings, job->plan.proof_artifact, &state->proof,
						   strategy_omission(PROOF_VERIFICATION));
	else if (state->execution.comparison->obstacles != NIL)
		report_unsupported(findings, diagnostics_array(state->execution.comparison->obstacles));
	else if (state->scan == NULL)
		findings_say_nothing_to_check(job);
	else
	{
		findings->source_snapshot = snapshot_of_reader(findings->read, linitial(job->readers));
		findings->target_snapshot = snapshot_of_reader(findings->read, lsecond(job->readers));
		verdicts_report(findings, state->scan, state->is_shortcut,
						report_preconditions(findings, &state->execution));
	}
}

const CheckKind comparison_kind = {"comparison", load, list, examine, report, joins_others};
