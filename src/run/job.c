/*
 * An engine run as it is read back from its records.
 */
#include "postgres.h"

#include "run/job.h"

#define MOST_KINDS 16

static const CheckKind *kinds[MOST_KINDS];
static int kind_count;

void
check_kind_register(const CheckKind *kind)
{
	if (kind_count == MOST_KINDS)
		elog(ERROR, "too many kinds of check");
	kinds[kind_count++] = kind;
}

static const CheckKind *
kind_named(const char *name)
{
	for (int i = 0; i < kind_count; i++)
		if (strcmp(kinds[i]->name, name) == 0)
			return kinds[i];
	elog(ERROR, "there is no kind of check named \"%s\"", name);
}

static JobPlan
load_plan(int64 run)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.plan_of_run($1)", ARGS(arg_int8(run)));

	if (rows->count == 0)
		return (JobPlan){0};
	return (JobPlan){.evidence = rows_texts(rows, 0, 0),
					 .strategy = word_position(rows_text(rows, 0, 1), strategy_names, STRATEGIES),
					 .checks_key = rows_bool(rows, 0, 2),
					 .proof_artifact = rows_int8(rows, 0, 3),
					 .is_blocked = rows_bool(rows, 0, 4),
					 .is_approved = rows_bool(rows, 0, 5),
					 .diagnostics = rows_jsonb(rows, 0, 6)};
}

Job *
job_load(int64 id)
{
	Run *run = run_load(id);
	Rows *rows = query_write("SELECT kind, definition, equality, binding, extent"
							 " FROM incql_internal.engine_job($1)",
							 ARGS(arg_int8(id)));
	Job *job = palloc(sizeof(Job));

	if (rows->count == 0)
		elog(ERROR, "run %lld is not the engine's", (long long) id);
	*job = (Job){.run = run,
				 .kind = kind_named(rows_text(rows, 0, 0)),
				 .definition = rows_jsonb(rows, 0, 1),
				 .equality = rows_jsonb(rows, 0, 2),
				 .binding = rows_jsonb(rows, 0, 3),
				 .extent.kind = word_position(rows_text(rows, 0, 4), extent_names, EXTENT_KINDS),
				 .plan = load_plan(id),
				 .roots = list_make1("")};
	job->options = run_options_recorded(job->binding, run->watermark, run->stream_position);
	job->kind->load(job);
	return job;
}

char *
job_scope(const Job *job, const char *below_root)
{
	return psprintf("%s%s", job->run->assertion, below_root);
}

ScopeWork *
scope_work(const char *scope, int64 rows)
{
	ScopeWork *work = palloc(sizeof(ScopeWork));

	*work = (ScopeWork){pstrdup(scope), rows};
	return work;
}

static List *
listed_scopes(const Job *job, bool only_pending, bool *has_listed)
{
	Rows *rows =
		query_write("SELECT * FROM incql_internal.listed_scopes($1)", ARGS(arg_int8(job->run->id)));
	List *scopes = NIL;

	*has_listed = rows->count > 0;
	for (int i = 0; i < rows->count; i++)
		if (!only_pending || rows_bool(rows, i, 2))
			scopes = lappend(scopes, scope_work(rows_text(rows, i, 0) + strlen(job->run->assertion),
												rows_int8(rows, i, 1)));
	return scopes;
}

List *
job_pending_scopes(const Job *job, bool *has_listed)
{
	return listed_scopes(job, true, has_listed);
}

List *
job_listed_scopes(const Job *job)
{
	return listed_scopes(job, false, &(bool){false});
}
