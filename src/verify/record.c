/*
 * Turning what the engine found into observations.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "common/json.h"
#include "plan/planner.h"
#include "types/diagnostics.h"
#include "types/scope.h"
#include "verify/capture.h"
#include "verify/record.h"
#include "verify/sandbox.h"

typedef struct Parent
{
	const char *scope;
	int64 children;
} Parent;

static Observation
progress(const char *scope, const char *check, Label lifecycle)
{
	return (Observation){.scope = scope,
						 .check_name = check,
						 .lifecycle = lifecycle,
						 .outcome = OUTCOME_UNDETERMINED,
						 .assurance = ASSURANCE_UNKNOWN};
}

static void
append(const Job *job, Observation observation)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql record", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	CHECK_FOR_INTERRUPTS();
	observation.evidence = list_concat_copy(job->plan.evidence, observation.evidence);
	(void) observation_append(job->run, &observation);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
}

void
record_opening(int64 run)
{
	Job *job = job_load(run);
	Rows *rows =
		query_write("SELECT incql_internal.may_add_to_projection($1)", ARGS(arg_int8(run)));

	Observation opening = progress(job->run->assertion, POPULATION_CHECK,
								   job->plan.is_blocked ? LIFECYCLE_BLOCKED : LIFECYCLE_PENDING);

	if (job->plan.is_blocked)
		opening.diagnostics = job->plan.diagnostics;
	if (job->plan.is_blocked || !rows_bool(rows, 0, 0))
		append(job, opening);
}

static char *
full_scope(const Job *job, const char *below_root)
{
	return psprintf("%s%s", job->run->assertion, below_root);
}

/* Counts the scope among its parent's children if it is new, and so on upward. */
static void
count_child(InternTable *seen, List **parents, const char *scope, int length)
{
	int parent_length = scope_parent_length(scope, length);
	Interned *entry = intern_bytes(seen, scope, parent_length);

	if (entry->payload == NULL)
	{
		Parent *parent = entry->payload = palloc0(sizeof(Parent));

		parent->scope = entry->bytes;
		if (parent_length > 0)
			count_child(seen, parents, scope, parent_length);
		*parents = lappend(*parents, parent);
	}
	((Parent *) entry->payload)->children++;
}

/* What every verdict of this scan leaves unsaid. */
static List *
omissions(const Job *job, const PairScan *scan)
{
	List *diagnostics = list_concat_copy(scan->comparison->omissions, capture_diagnostics(scan));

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
	if (!job->covers_all && job_option(job, "incremental") != NULL)
		diagnostics = lappend(
			diagnostics,
			diagnostic("incremental",
					   "Partitions with no newer row were not read, so deletions there, and "
					   "changes that left the watermark column alone, go unseen.",
					   "Make a full run from time to time."));
	return diagnostics;
}

void
record_population(const Job *job, const PairScan *scan, const char *snapshots[SIDES])
{
	bool is_listing = scan->strategy == NO_STRATEGY;
	InternTable *seen = intern_create();
	Parent childless_root = {"", 0};
	List *parents = NIL;
	ListCell *cell;

	foreach(cell, scan->partitions)
	{
		const char *scope = ((Partition *) lfirst(cell))->scope;

		if (scope[0] != '\0')
			count_child(seen, &parents, scope, (int) strlen(scope));
	}
	if (parents == NIL)
		parents = list_make1(&childless_root);

	/* A recheck has only some leaves, and an incremental run only some of the root's children. */
	foreach(cell, job->covers_all || job_option(job, "incremental") ? parents : NIL)
	{
		const Parent *parent = lfirst(cell);
		Observation declaration = progress(full_scope(job, parent->scope), POPULATION_CHECK,
										   is_listing ? LIFECYCLE_RUNNING : LIFECYCLE_COMPLETE);

		/* Aggregates have no buckets, and must not retire the failures of a run that had them. */
		if (parent->children > 0 || scan->strategy != AGGREGATE || !job_takes_shortcut(job))
			declaration.expected_children = SOME(parent->children);
		declaration.source_snapshot = snapshots[SOURCE];
		declaration.target_snapshot = snapshots[TARGET];
		if (parent->scope[0] == '\0' && parent->children > 0)
			declaration.diagnostics = diagnostics_array(omissions(job, scan));
		if (job->covers_all || parent->scope[0] != '\0')
			append(job, declaration);
	}
	foreach(cell, is_listing ? scan->partitions : NIL)
	{
		const Partition *partition = lfirst(cell);
		Observation pending =
			progress(full_scope(job, partition->scope), job_check(job), LIFECYCLE_PENDING);

		pending.covered = SOME(0);
		pending.total = SOME(Max(partition->rows[SOURCE], partition->rows[TARGET]));
		append(job, pending);
	}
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
					  partition->is_only_counted ? NULL : digest_text(&partition->digests[side]));
	}
	if (partition->is_only_counted)
		return json_finish(&builder);
	json_add_int(&builder, "missing", partition->missing);
	json_add_int(&builder, "extra", partition->extra);
	json_add_int(&builder, "changed", partition->changed);
	if (partition->tolerated > 0)
		json_add_int(&builder, "within_tolerance", partition->tolerated);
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

static int64
restrict_detail(const char *kind, const Jsonb *content)
{
	return rows_int8(query_write("SELECT incql_internal.restrict($1, $2)",
								 ARGS(arg_text(kind), arg_jsonb(content))),
					 0, 0);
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

/* Counts or aggregates that differ show that the rows do. Equal ones show only that much. */
static const char *
check_of(const Job *job, bool failed)
{
	if (failed || !job_takes_shortcut(job))
		return job_check(job);
	return job->plan.strategy == ROW_COUNT ? "counts" : "aggregates";
}

static Observation
verdict(const Job *job, const PairScan *scan, const Partition *partition, List *diagnostics)
{
	bool is_sample = scan->selection.sample != 0;
	ComparisonMode mode = scan->comparison->mode;
	int64 surplus = mode == MODE_SET ? 0 : partition->rows[SOURCE] - partition->rows[TARGET];
	bool failed = partition_differs(partition) || surplus != 0;
	Observation observation = {
		.scope = full_scope(job, partition->scope),
		.check_name = check_of(job, failed),
		.basis = basis_of(scan, partition),
		.evidence = scan->evidence,
		.lifecycle = LIFECYCLE_COMPLETE,
		.outcome = failed ? OUTCOME_FAILED : OUTCOME_PASSED,
		.assurance = is_sample ? ASSURANCE_SAMPLED : ASSURANCE_VERIFIED,
		.covered = SOME(Max(partition->digests[SOURCE].rows, partition->digests[TARGET].rows)),
		.total = SOME(Max(partition->rows[SOURCE], partition->rows[TARGET])),
		.details = details(scan, partition)};

	if (partition->is_only_counted)
		observation.covered = observation.total;

	/* Counts and aggregates do not tell one discrepancy from another, so no waiver carries over. */
	if (failed && !partition->is_only_counted && !job_takes_shortcut(job))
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

void
record_partitions(const Job *job, const PairScan *scan, const char *snapshots[SIDES])
{
	List *diagnostics = omissions(job, scan);
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql verdict", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	ListCell *cell;

	foreach(cell, scan->partitions)
	{
		Observation observation = verdict(job, scan, lfirst(cell), diagnostics);

		observation.source_snapshot = snapshots[SOURCE];
		observation.target_snapshot = snapshots[TARGET];
		append(job, observation);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
}

void
record_at_root(const Job *job, Observation result)
{
	Observation declaration = progress(job->run->assertion, POPULATION_CHECK, LIFECYCLE_COMPLETE);

	result.scope = job->run->assertion;
	result.check_name = job_check(job);
	result.lifecycle = LIFECYCLE_COMPLETE;
	append(job, result);

	/* Only a verdict has shown that there are no children. */
	if (assurance_is_checked(result.assurance))
		declaration.expected_children = SOME(0);
	else if (result.outcome == OUTCOME_ERRORED)
		declaration.outcome = OUTCOME_ERRORED;
	declaration.source_snapshot = result.source_snapshot;
	declaration.target_snapshot = result.target_snapshot;
	if (job->covers_all)
		append(job, declaration);
}

void
record_root_population(const Job *job, bool is_childless)
{
	Observation declaration = progress(job->run->assertion, POPULATION_CHECK, LIFECYCLE_COMPLETE);

	declaration.expected_children = (OptionalInt){is_childless, 0};
	append(job, declaration);
}

Rows *
pending_scopes(const Job *job)
{
	Rows *rows = query_write("SELECT EXISTS (SELECT FROM incql.observations"
							 " WHERE run_id = $1 AND check_name <> 'population')",
							 ARGS(arg_int8(job->run->id)));

	if (!rows_bool(rows, 0, 0))
		return NULL;
	return query_write("SELECT scope::text, coalesce(max(total), 0) FROM incql.observations"
					   " WHERE run_id = $1 AND check_name <> 'population' GROUP BY scope"
					   " HAVING every(lifecycle = 'pending') ORDER BY min(id)",
					   ARGS(arg_int8(job->run->id)));
}

/* The message may quote a row or name a host, so readers get only the SQLSTATE. */
static Jsonb *
error_diagnostic(const ErrorData *error)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	json_add_text(&builder, "sqlstate", pstrdup(unpack_sql_state(error->sqlerrcode)));
	if (error_is_row_security(error))
	{
		json_add_text(&builder, "code", "row_security");
		json_add_text(&builder, "message",
					  "Row-level security would have hidden rows from the check.");
		json_add_text(&builder, "hint",
					  "Run it as the table's owner, or as a role with BYPASSRLS.");
	}
	else if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
	{
		json_add_text(&builder, "code", "cancelled");
		json_add_text(&builder, "message", "The run was cancelled.");
	}
	else
	{
		json_add_text(&builder, "code", "execution_error");
		json_add_text(&builder, "message", "The check could not be carried out.");
		json_add_text(&builder, "hint", "An auditor finds the error in incql.restricted_details.");
	}
	return json_finish(&builder);
}

Observation
error_observation(const ErrorData *error)
{
	JsonBuilder content = {0};

	json_begin_object(&content, NULL);
	json_add_text(&content, "message", error->message);
	return (Observation){.lifecycle = LIFECYCLE_COMPLETE,
						 .outcome = OUTCOME_ERRORED,
						 .assurance = ASSURANCE_UNKNOWN,
						 .diagnostics = diagnostics_array(list_make1(error_diagnostic(error))),
						 .restricted_id = restrict_detail("error", json_finish(&content))};
}

void
record_error(const Job *job, const ErrorData *error)
{
	Rows *pending = pending_scopes(job);
	Observation errored = error_observation(error);

	errored.check_name = job_check(job);
	if (pending == NULL)
		record_at_root(job, errored);
	for (int i = 0; pending != NULL && i < pending->count; i++)
	{
		errored.scope = rows_text(pending, i, 0);
		append(job, errored);
	}
}
