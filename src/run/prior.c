/*
 * What earlier evidence means for a run.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/memutils.h"

#include "common/arrays.h"
#include "common/intern.h"
#include "reduce/lifting.h"
#include "reduce/load.h"
#include "reduce/reducer.h"
#include "run/prior.h"

#define PRIOR_RUN_COLUMNS "id, extent, binding, watermark, stream_position, is_complete"

static const char *const select_run_before =
	"SELECT " PRIOR_RUN_COLUMNS " FROM incql_internal.engine_runs"
	" WHERE assertion_id = $1 AND profile || '@' || profile_version = $2 AND id < $3"
	" ORDER BY id DESC LIMIT 1";

static const char *const select_run =
	"SELECT " PRIOR_RUN_COLUMNS " FROM incql_internal.engine_runs WHERE id = $1";

static const char *const select_any_failure = "SELECT FROM incql.observations WHERE assertion_id = "
											  "$1 AND outcome IN ('failed', 'mixed') LIMIT 1";

static const char *const select_key_marks =
	"SELECT details ->> 'key_marks' FROM incql.observations WHERE id = $1";

/* A run that found failures. */
typedef struct Finder
{
	PriorRun *run;
	bool has_same_relations;
} Finder;

typedef struct FailureSearch
{
	Job *job;
	TimestampTz moment;
	bool shares_snapshot;
	MemoryContext memory;
	InternTable *finders; /* by the run's id */
} FailureSearch;

typedef struct StateSearch
{
	PriorRuns *prior;
	MemoryContext memory;
} StateSearch;

RunIdentity
job_identity(const Job *job)
{
	const Run *run = job->run;

	return (RunIdentity){run->assertion, run->assertion_id,
						 psprintf("%s@%lld", run->profile, (long long) run->profile_version),
						 run->id};
}

static PriorRun *
read_prior_run(const Rows *rows)
{
	if (rows->count == 0)
		return NULL;

	PriorRun *run = palloc(sizeof(PriorRun));
	Arg watermark = {.type = TIMESTAMPTZOID};
	Arg position = {.type = INT8OID};

	watermark.value = rows_datum(rows, 0, 3, &watermark.isnull);
	position.value = rows_datum(rows, 0, 4, &position.isnull);
	*run = (PriorRun){.id = rows_int8(rows, 0, 0),
					  .extent = word_position(rows_text(rows, 0, 1), extent_names, EXTENT_KINDS),
					  .options = run_options_recorded(rows_jsonb(rows, 0, 2), watermark, position),
					  .is_complete = rows_bool(rows, 0, 5)};
	return run;
}

/* A run of 0.1.0 has no read points. It recorded one hash for all of its relations. */
static bool
change_since_release_0_1_0(int64 run, const List *readers, LayoutChange *change)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, readers)
		names = lappend(names, ((Reader *) lfirst(cell))->name);

	Rows *rows = query_read("SELECT * FROM incql_internal.layout_since_0_1_0($1, $2)",
							ARGS(arg_int8(run), arg_texts(names)));

	if (rows->count > 0)
		*change = rows_bool(rows, 0, 0)	  ? LAYOUT_SAME
				  : rows_bool(rows, 0, 1) ? LAYOUT_GROWN
										  : LAYOUT_REWRITTEN;
	return rows->count > 0;
}

bool
layout_change_since(int64 run, const List *readers, LayoutChange *change)
{
	ListCell *cell;

	*change = LAYOUT_SAME;
	foreach(cell, readers)
	{
		Reader *reader = lfirst(cell);
		Rows *rows = query_read("SELECT layout FROM incql.read_points WHERE run_id = $1"
								" AND relation = $2 ORDER BY id DESC LIMIT 1",
								ARGS(arg_int8(run), arg_text(reader->name)));

		if (rows->count == 0)
			return change_since_release_0_1_0(run, readers, change);

		LayoutChange own = reader->methods->changed_since(reader, rows_jsonb(rows, 0, 0));

		*change = Max(*change, own);
	}
	return readers != NIL;
}

/* A queued run may be of a revision or a profile that has since been replaced. */
static void
visit_if_current(RunIdentity run, ScopeVisitor visit, void *argument)
{
	Evidence *evidence = evidence_load(run.assertion, CURRENT_VIEW);

	if (evidence->assertion_id == run.assertion_id && evidence->profile != NULL &&
		strcmp(psprintf("%s@%d", evidence->profile, evidence->profile_version), run.profile) == 0)
		reduce(evidence, visit, argument);
	MemoryContextDelete(evidence->memory);
}

/* The engine must have declared the root's children, and have nothing else to say there. */
static bool
has_listed_all(const ScopeState *root)
{
	ListCell *cell;

	foreach(cell, root->shown)
	{
		const Fact *fact = lfirst(cell);

		if ((fact->expected_children != ABSENT) != (fact->origin == FROM_ENGINE))
			return false;
	}
	return !root->is_leaf && root->lifecycle == LIFECYCLE_COMPLETE;
}

static bool
engine_did_not_pass(const ScopeState *leaf)
{
	ListCell *cell;

	foreach(cell, leaf->outcome != OUTCOME_PASSED ? leaf->shown : NIL)
		if (((Fact *) lfirst(cell))->origin == FROM_ENGINE &&
			((Fact *) lfirst(cell))->outcome != OUTCOME_PASSED)
			return true;
	return false;
}

static void
note_state(const Evidence *evidence, const ScopeState *state, void *argument)
{
	StateSearch *search = argument;
	PriorRuns *prior = search->prior;
	MemoryContext outer = MemoryContextSwitchTo(search->memory);

	if (state->node->parent == NULL)
		prior->has_listed_all = has_listed_all(state);
	else if (state->is_leaf && engine_did_not_pass(state))
		prior->failed_scopes = lappend(prior->failed_scopes,
									   pstrdup(state->node->scope + strlen(evidence->assertion)));
	MemoryContextSwitchTo(outer);
}

PriorRuns
prior_runs_load(RunIdentity identity, const RunOptions *options, const List *readers)
{
	PriorRuns prior = {0};
	int64 before = identity.run != 0 ? identity.run : PG_INT64_MAX;
	bool looks_further = true;

	while (looks_further || prior.last_read == NULL)
	{
		PriorRun *run = read_prior_run(
			query_read(select_run_before, ARGS(arg_int8(identity.assertion_id),
											   arg_text(identity.profile), arg_int8(before))));

		if (run == NULL)
			break;
		before = run->id;
		prior.runs = lappend(prior.runs, run);

		bool gives_watermark =
			looks_further && options->incremental && !extent_looks_past(options, run);
		LayoutChange change;

		looks_further &= extent_looks_past(options, run);
		if (prior.last_read != NULL && !gives_watermark)
			continue;
		if (layout_change_since(run->id, readers, &change))
			prior.last_read = prior.last_read != NULL ? prior.last_read : run;
		else
			change = gives_watermark ? LAYOUT_REPLACED : LAYOUT_SAME;
		prior.change = Max(prior.change, change);
	}
	if (prior.last_read != NULL && options->partitions == NIL)
		visit_if_current(identity, note_state, &(StateSearch){&prior, CurrentMemoryContext});
	return prior;
}

static const Finder *
finder_of(FailureSearch *search, const Fact *failure)
{
	Interned *entry = intern_bytes(search->finders, &failure->run, sizeof(failure->run));

	if (entry->payload == NULL)
	{
		Finder *finder = entry->payload = palloc(sizeof(Finder));
		LayoutChange change;

		finder->run = read_prior_run(query_read(select_run, ARGS(arg_int8(failure->run))));
		finder->has_same_relations =
			layout_change_since(failure->run, search->job->readers, &change) &&
			change <= LAYOUT_GROWN;
	}
	return entry->payload;
}

static Reach
reach_of(const FailureSearch *search, const Fact *fact, const PriorRun *finder)
{
	const Job *job = search->job;
	const Arg *mark = &job->options.watermark.value;
	int64 value = mark->isnull ? ABSENT : DatumGetInt64(mark->value);
	Context context = {.watermark = mark->type == TIMESTAMPTZOID ? value : ABSENT,
					   .position = mark->type == INT8OID ? value : ABSENT};

	/* A later run's failure stands whatever this one finds, and so does a checked one over a
	 * sample. */
	if (fact->run > job->run->id || has_earlier_watermark(&context, fact) ||
		(job->options.sample < 1 && assurance_is_checked(fact->assurance)))
		return OUT_OF_REACH;

	/* Our snapshot sees the failure, and so its rows. Another server's may be older. */
	if (!search->shares_snapshot && was_read_before(search->moment, fact))
		return OUT_OF_REACH;
	return extent_reach(&job->options, finder != NULL ? &finder->options : NULL, job->samples_nest);
}

static void
note_failures(const Evidence *evidence, const ScopeState *state, void *argument)
{
	FailureSearch *search = argument;
	MemoryContext outer = MemoryContextSwitchTo(search->memory);
	ListCell *cell;

	foreach(cell, state->failures)
	{
		const Fact *fact = lfirst(cell);
		const Finder *finder = fact->origin == FROM_ENGINE ? finder_of(search, fact) : &(Finder){0};
		OpenFailure *failure = palloc(sizeof(OpenFailure));

		*failure = (OpenFailure){.id = fact->id,
								 .scope = pstrdup(state->node->scope + strlen(evidence->assertion)),
								 .check = pstrdup(fact->check),
								 .fingerprint =
									 fact->fingerprint != NULL ? pstrdup(fact->fingerprint) : NULL,
								 .is_checked = assurance_is_checked(fact->assurance),
								 .is_waived = state->waiver != NULL,
								 .has_extent = fact->has_extent,
								 .finder = finder->run,
								 .keeps_its_scope = finder->has_same_relations,
								 .reach = reach_of(search, fact, finder->run)};
		if (failure->reach == IN_REACH_UNLESS_LATE && failure->keeps_its_scope)
			failure->key_marks =
				rows_text(query_read(select_key_marks, ARGS(arg_int8(fact->id))), 0, 0);
		search->job->failures = lappend(search->job->failures, failure);
	}
	MemoryContextSwitchTo(outer);
}

static int
compare_failures(const ListCell *a, const ListCell *b)
{
	return compare_int64s(&((OpenFailure *) lfirst(a))->id, &((OpenFailure *) lfirst(b))->id);
}

void
failures_load(Job *job, TimestampTz moment)
{
	FailureSearch search = {job, moment, job->servers == NIL, CurrentMemoryContext,
							intern_create()};
	ListCell *cell;

	job->failures = NIL;
	if (query_read(select_any_failure, ARGS(arg_int8(job->run->assertion_id)))->count == 0)
		return;
	foreach(cell, job->readers)
		if (!(((Reader *) lfirst(cell))->capabilities & READER_SHARES_SNAPSHOT))
			search.shares_snapshot = false;
	visit_if_current(job_identity(job), note_failures, &search);
	list_sort(job->failures, compare_failures);
}
