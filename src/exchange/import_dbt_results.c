/*
 * Importing dbt's run_results.json and sources.json.
 *
 * Results name a node but not its relation, so incql_internal.join_dbt_results() ties them to the
 * manifest of the same invocation, whichever of the two comes second.
 */
#include "postgres.h"

#include "common/credentials.h"
#include "common/query.h"
#include "exchange/import_dbt.h"

#define NEWEST_RESULTS 6
#define NEWEST_FRESHNESS 3
#define RESULTS_NAMESPACE "dbt"

static bool
is_results(const Value *root)
{
	return dbt_has_schema(root, "/run-results/");
}

static bool
is_freshness(const Value *root)
{
	return dbt_has_schema(root, "/sources/");
}

static bool
runs_nodes(const Value *arguments)
{
	static const char *const commands[] = {"run", "build", "seed", "snapshot", "test", "retry"};

	for (size_t i = 0; i < lengthof(commands); i++)
		if (member_is(arguments, "which", commands[i]))
			return true;
	return false;
}

/* NULL where the status is no verdict. A warning is a failure that dbt was told to let through. */
static const char *
test_outcome(const Value *result)
{
	static const char *const outcomes[][2] = {{"pass", "passed"},
											  {"fail", "failed"},
											  {"warn", "failed"},
											  {"error", "errored"},
											  {"skipped", "skipped"}};

	for (size_t i = 0; i < lengthof(outcomes); i++)
		if (member_is(result, "status", outcomes[i][0]))
			return outcomes[i][1];
	return NULL;
}

static Artifact *
begin_results(Import *import, int newest)
{
	OptionalTime written_at = dbt_read_metadata(import, newest);
	Artifact *artifact = import_begin(
		import, import->invocation ? psprintf("%s:%s", import->format, import->invocation) : NULL,
		"runtime_observations", "observed", written_at);

	if (value_get(import->root, "results") == NULL)
		value_refuse(import->root, "has no \"results\"", "Pass the file as dbt wrote it.");
	artifact->event_time = written_at;
	return artifact;
}

static void
state_result(Import *import, const Value *result, const char *kind, const char *status)
{
	const char *id = required_name(result, "unique_id");
	const char *run = import->invocation ? import->invocation : import->artifact->fingerprint;
	NodeRef node = node_ref(kind, RESULTS_NAMESPACE, psprintf("%s#%s", id, run));

	state_node(import->artifact, node, status,
			   TEXTS("job", id, "reported_status", required_name(result, "status"), "failures",
					 member_text(result, "failures"), "max_loaded_at",
					 member_text(result, "max_loaded_at")));
	import_state_origin(import, node);
}

static void
import_results(Import *import)
{
	bool has_run = runs_nodes(value_get(import->root, "args"));

	(void) begin_results(import, NEWEST_RESULTS);
	if (!has_run)
		import_note(import, "nothing_executed",
					"The command is not one that builds nodes, so \"success\" is read as compiled.",
					"Import the results of dbt build, run or test.");
	foreach_value(result, member_objects(import->root, "results"))
	{
		const char *id = required_name(result, "unique_id");
		const char *reported = required_name(result, "status");
		bool is_test = strncmp(id, "test.", 5) == 0 || strncmp(id, "unit_test.", 10) == 0;
		const char *status = is_test ? test_outcome(result) : reported;
		const char *kind = is_test && status ? "quality_observation" : "execution_run";

		if (member_is(result, "status", "success") && (is_test || !has_run))
			status = "compiled";
		state_result(import, result, kind, status);
	}
}

/* Here "error" says that the source is too old. A check that broke says "runtime error". */
static void
import_freshness(Import *import)
{
	(void) begin_results(import, NEWEST_FRESHNESS);
	foreach_value(result, member_objects(import->root, "results"))
	{
		bool is_stale = member_is(result, "status", "warn") || member_is(result, "status", "error");

		state_result(import, result, "quality_observation",
					 member_is(result, "status", "pass") ? "passed"
					 : is_stale							 ? "failed"
														 : "errored");
	}
}

bool
dbt_join_results(const Import *import, const List *ids)
{
	const char *space = import->space ? without_credentials(pstrdup(import->space)) : NULL;

	return rows_bool(query_write("SELECT incql_internal.join_dbt_invocation($1, $2, $3, $4)",
								 ARGS(arg_text(import->invocation), arg_texts(ids),
									  arg_text(import->format), arg_text(space))),
					 0, 0);
}

static void
follow_results(Import *import)
{
	List *ids = NIL;

	foreach_value(result, member_objects(import->root, "results"))
		ids = lappend(ids, (char *) required_name(result, "unique_id"));
	if (!dbt_join_results(import, ids))
		import_note(import, "manifest_missing",
					"No manifest of this invocation is imported, so the results name no relation.",
					"Import the manifest.json that the same command wrote.");
}

const ImportFormat dbt_results_format = {.name = "dbt_run_results",
										 .detects = is_results,
										 .import = import_results,
										 .follow_up = follow_results};
const ImportFormat dbt_freshness_format = {.name = "dbt_sources",
										   .detects = is_freshness,
										   .import = import_freshness,
										   .takes_namespace = true,
										   .follow_up = follow_results};
