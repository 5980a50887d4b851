/*
 * The engine's runs: choosing the rows, scanning them, and recording what was found.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/json.h"
#include "types/diagnostics.h"
#include "verify/capture.h"
#include "verify/differences.h"
#include "verify/engine.h"
#include "verify/foreign.h"
#include "verify/record.h"
#include "verify/sandbox.h"
#include "verify/sequences.h"
#include "verify/stranded.h"
#include "verify/strategies.h"

/* One reading of the tables, under one snapshot. */
typedef struct Pass
{
	Job *job;
	List *only;		 /* scopes below the root; NIL for what the job itself chooses */
	bool count_only; /* to list the scopes */
	int64 examples_left;
	MemoryContext memory;

	Comparison *comparison;
	Execution execution;
	PairScan *scan; /* NULL if there was nothing to scan */
	Origin here;
} Pass;

static Arg
run_watermark(const Run *run)
{
	return !run->watermark.isnull ? run->watermark : run->stream_position;
}

static List *
failed_scopes(const Job *job)
{
	return rows_texts(
		query_read("SELECT incql_internal.scopes_to_recheck($1)", ARGS(arg_int8(job->run->id))), 0,
		0);
}

/* The root's children that have a row, on either side, past the last run's watermark. */
static List *
touched_scopes(const Pass *pass, Selection selection)
{
	Rows *last = query_read("SELECT watermark, stream_position, binding ->> 'time_zone'"
							" FROM incql_internal.last_watermark_run($1)",
							ARGS(arg_int8(pass->job->run->id)));
	bool is_time = !rows_isnull(last, 0, 0);
	List *scopes = NIL;
	ListCell *cell;

	selection.past.type = is_time ? TIMESTAMPTZOID : INT8OID;
	selection.past.value = rows_datum(last, 0, is_time ? 0 : 1, &selection.past.isnull);
	/* That run's zone says where it stopped in a column that has none. */
	selection.time_zone = rows_text(last, 0, 2);
	selection.count_only = true;
	foreach(cell, scan_survey(pass->comparison, selection)->partitions)
	{
		const char *scope = ((Partition *) lfirst(cell))->scope;
		char *child = pnstrdup(scope, 1 + strcspn(scope + 1, "/"));

		if (scopes == NIL || strcmp(llast(scopes), child) != 0)
			scopes = lappend(scopes, child);
	}
	return scopes;
}

/*
 * The projection takes a verdict at a watermark for a recheck of a failure that has none, or none
 * of the same kind. That is true only where the watermark leaves out no row.
 */
static void
require_failures_in_reach(const Pass *pass, Selection selection)
{
	Rows *rows = query_read("SELECT incql_internal.failures_beyond_watermark($1)",
							ARGS(arg_int8(pass->job->run->id)));

	selection.only = rows_texts(rows, 0, 0);
	if (selection.only != NIL &&
		(strings_position(selection.only, "") >= 0 || scan_skips_rows(pass->comparison, selection)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the watermark leaves out rows where an earlier run found a failure"),
				errdetail("That run had no watermark, or another column or time zone, so the rows "
						  "that differ may be among them."),
				errhint("Check the failed scopes as that run did, or waive them."));
}

static bool
keep_example(const Difference *difference, void *argument)
{
	Pass *pass = argument;
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	json_add_text(&builder, "kind", difference->kind);
	json_add_jsonb(&builder, "source_row", difference->rows[SOURCE]);
	json_add_jsonb(&builder, "target_row", difference->rows[TARGET]);

	MemoryContext outer = MemoryContextSwitchTo(pass->memory);

	difference->partition->examples =
		lappend(difference->partition->examples, json_finish(&builder));
	MemoryContextSwitchTo(outer);
	return --pass->examples_left > 0;
}

static void
read_tables(void *argument)
{
	Pass *pass = argument;
	const Job *job = pass->job;

	pass->here = origin_here();
	pass->comparison = comparison_resolve(strategy_definition(job),
										  json_text(job_option(job, "watermark_column")));
	if (pass->comparison->obstacles != NIL)
		return;

	Selection selection =
		options_selection(pass->comparison, job->options, run_watermark(job->run), job->time_zone);

	selection.buckets = strategy_buckets(job);
	if (pass->only == NIL && selection.skip_keys != NIL && selection.sample == 0)
		require_failures_in_reach(pass, selection);
	selection.only = pass->only;
	if (pass->only == NIL && !job->covers_all)
	{
		selection.only =
			job_option(job, "incremental") ? touched_scopes(pass, selection) : failed_scopes(job);
		if (selection.only == NIL)
			return;
	}
	pass->execution = (Execution){.job = job,
								  .comparison = pass->comparison,
								  .selection = selection,
								  .callback = pass->examples_left > 0 ? keep_example : NULL,
								  .argument = pass};
	pass->scan =
		pass->count_only ? strategy_list(&pass->execution) : strategy_execute(&pass->execution);
	if (pass->only == NIL)
		scan_require_rows(pass->scan);
}

static Pass *
make_pass(Job *job, List *only, bool count_only)
{
	Pass *pass = palloc(sizeof(Pass));

	*pass = (Pass){.job = job,
				   .only = only,
				   .count_only = count_only,
				   .examples_left = json_int(job_option(job, "keep_rows"), 0),
				   .memory = CurrentMemoryContext};
	sandbox_run(definition_relations(&job->definition), read_tables, pass);
	return pass;
}

/* The side whose table, one of a schema's, is not there; SIDES if both are. */
static SideIndex
absent_side(const Job *job)
{
	for_each_side(side)
		if (job->definition.in_schema &&
			!OidIsValid(relation_named(job->definition.relations[side], true)))
			return side;
	return SIDES;
}

static void
record_absent_table(const Job *job, SideIndex side)
{
	const char *snapshot = capture_local(origin_here());
	const char *code = side == TARGET ? "table_missing" : "table_extra";

	record_at_root(
		job,
		(Observation){
			.outcome = OUTCOME_FAILED,
			.assurance = ASSURANCE_VERIFIED,
			.basis = "catalog",
			.fingerprint = code,
			.source_snapshot = snapshot,
			.target_snapshot = snapshot,
			.diagnostics = diagnostics_array(list_make1(diagnostic(
				code, psprintf("%s does not exist.", job->definition.relations[side]), NULL)))});
}

static void
record_unsupported(const Job *job, const Jsonb *diagnostics)
{
	/* So that a waiver holds for as long as the obstacles are the same. */
	char *obstacles = JsonbToCString(NULL, &((Jsonb *) diagnostics)->root, VARSIZE(diagnostics));

	record_at_root(job,
				   (Observation){.outcome = OUTCOME_UNSUPPORTED,
								 .assurance = ASSURANCE_UNKNOWN,
								 .fingerprint = text_sha256(obstacles, (int) strlen(obstacles)),
								 .diagnostics = diagnostics});
}

static void
check(Job *job, List *only)
{
	const char *snapshots[SIDES];

	if (job->is_of_sequences)
	{
		sequences_check(job);
		return;
	}
	if (absent_side(job) != SIDES && only == NIL)
	{
		record_absent_table(job, absent_side(job));
		return;
	}
	if (job->plan.strategy == NO_STRATEGY)
	{
		record_unsupported(job, job->plan.diagnostics);
		return;
	}
	if (job->plan.strategy == PROOF_VERIFICATION)
	{
		strategy_check_proof(job);
		return;
	}

	Pass *pass = make_pass(job, only, false);
	List *obstacles = pass->comparison->obstacles;

	if (obstacles != NIL && only != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the columns have changed since the run began"));
	if (obstacles != NIL)
		record_unsupported(job, diagnostics_array(obstacles));
	else if (pass->scan != NULL)
	{
		capture_sides(pass->scan, pass->here, snapshots);
		strategy_record_preconditions(&pass->execution, pass->scan, snapshots);
		if (only == NIL)
			record_population(job, pass->scan, snapshots);
		record_partitions(job, pass->scan, snapshots);
	}
	else
		ereport(
			NOTICE, errmsg("no partition of \"%s\" needs checking", job->run->assertion),
			job_option(job, "incremental")
				? errdetail("None has a newer row. Deletions, and changes that left the watermark "
							"column alone, go unseen.")
				: errdetail("All have passed."));
}

static List *
add_work(List *scopes, char *scope, int64 rows)
{
	ScopeWork *work = palloc(sizeof(ScopeWork));

	*work = (ScopeWork){scope, rows};
	return lappend(scopes, work);
}

List *
engine_list_scopes(int64 run)
{
	Job *job = job_load(run);
	Rows *pending = pending_scopes(job);
	List *scopes = NIL;

	if (job->plan.is_blocked)
		return NIL;
	if (pending == NULL)
	{
		const char *no_snapshots[SIDES] = {NULL, NULL};
		bool may_split = strategy_can_split(job) && absent_side(job) == SIDES;
		const PairScan *scan = may_split ? make_pass(job, NIL, true)->scan : NULL;
		const Partition *first =
			scan != NULL && scan->partitions != NIL ? linitial(scan->partitions) : NULL;

		if (first == NULL || first->scope[0] == '\0')
			return add_work(NIL, job->run->assertion,
							first ? Max(first->rows[SOURCE], first->rows[TARGET]) : 0);
		record_population(job, scan, no_snapshots);
		pending = pending_scopes(job);
	}
	for (int i = 0; i < pending->count; i++)
		scopes = add_work(scopes, rows_text(pending, i, 0), rows_int8(pending, i, 1));
	return scopes;
}

void
engine_check_scopes(int64 run, List *scopes)
{
	Job *job = job_load(run);
	size_t root_length = strlen(job->run->assertion);
	List *only = NIL;
	ListCell *cell;

	foreach(cell, scopes)
		if (strlen(((ScopeWork *) lfirst(cell))->scope) > root_length)
			only = lappend(only, ((ScopeWork *) lfirst(cell))->scope + root_length);
	if (scopes != NIL)
		check(job, only);
}

List *
engine_open_parts(int64 run)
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
engine_finish(int64 run)
{
	(void) query_write("SELECT incql_internal.finish_engine_run($1)"
					   " WHERE NOT incql_internal.has_blocked_work($1)",
					   ARGS(arg_int8(run)));
}

void
engine_fail(int64 run, const ErrorData *error)
{
	ListCell *cell;

	foreach(cell, engine_open_parts(run))
	{
		int64 part = *(int64 *) lfirst(cell);

		record_error(job_load(part), error);
		run_end(part, error->sqlerrcode == ERRCODE_QUERY_CANCELED ? "cancelled" : "errored");
	}
	engine_finish(run);
}

static void
check_whole(void *job)
{
	check(job, NIL);
}

static void
run_part(int64 part)
{
	Job *job = job_load(part);

	if (job->plan.is_blocked)
	{
		ereport(NOTICE, errmsg("\"%s\" is blocked until an approver acts", job->run->assertion),
				errhint("See incql.pending_approvals, and call again once it is approved."));
		return;
	}

	ErrorData *error = attempt(check_whole, job);

	if (error == NULL)
	{
		engine_finish(part);
		return;
	}
	/* A caller who may not read the rows has no say in their evidence. */
	if (!job->definition.in_schema && error->funcname != NULL &&
		strcmp(error->funcname, "aclcheck_error") == 0)
		ReThrowError(error);
	ereport(WARNING, errcode(error->sqlerrcode),
			errmsg("\"%s\" could not be checked: %s", job->run->assertion, error->message),
			error->detail != NULL ? errdetail("%s", error->detail) : 0,
			error->hint != NULL ? errhint("%s", error->hint) : 0);
	if (foreign_blocks_commit(&job->definition))
		stranded_fail(job, error);
	engine_fail(part, error);
}

void
engine_run(int64 run)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql run", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	foreach(cell, engine_open_parts(run))
	{
		MemoryContext outer = MemoryContextSwitchTo(memory);

		run_part(*(int64 *) lfirst(cell));
		MemoryContextSwitchTo(outer);
		MemoryContextReset(memory);
	}
	MemoryContextDelete(memory);
	engine_finish(run);
}
