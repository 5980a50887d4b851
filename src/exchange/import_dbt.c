/*
 * Importing dbt's manifest.json and run_results.json.
 *
 * Results name a node but not its relation, so incql_internal.join_dbt_results() ties them to the
 * manifest of the same invocation, whichever of the two comes second.
 */
#include "postgres.h"

#include "common/md5.h"
#include "utils/formatting.h"

#include "common/credentials.h"
#include "common/query.h"
#include "exchange/import.h"

#define NEWEST_MANIFEST 12
#define NEWEST_RESULTS 6
#define RESULTS_NAMESPACE "dbt"

typedef struct Section
{
	const char *name;
	const char *node_kind;
} Section;

static const Section sections[] = {{"nodes", "plan"},
								   {"sources", "plan"},
								   {"functions", "plan"},
								   {"exposures", "result"},
								   {"metrics", "semantic_target"},
								   {"semantic_models", "semantic_target"},
								   {"saved_queries", "result"},
								   {"unit_tests", "quality_assertion"}};

typedef struct Manifest
{
	Import *import;
	Artifact *artifact;
	const char *space;
} Manifest;

/* An entry of a section. */
typedef struct Resource
{
	const Value *entry; /* NULL for one that the manifest refers to, but lacks */
	NodeRef node;
	NodeRef relation; /* its name is NULL if it has none */
} Resource;

static bool
has_schema(const Value *root, const char *artifact)
{
	const Value *url = value_get(value_get(root, "metadata"), "dbt_schema_version");

	return url != NULL && url->text != NULL && strstr(url->text, artifact) != NULL;
}

static bool
is_manifest(const Value *root)
{
	return has_schema(root, "/manifest/");
}

static bool
is_results(const Value *root)
{
	return has_schema(root, "/run-results/");
}

/* Gives the time at which the file was written. */
static OptionalTime
read_metadata(Import *import, int newest)
{
	const Value *metadata = value_get(import->root, "metadata");

	if (metadata == NULL)
		value_refuse(import->root, "has no \"metadata\"", "Pass the file as dbt wrote it.");

	const char *url = import_expected(import, metadata, "dbt_schema_version");
	const char *file = url != NULL ? strrchr(url, '/') : NULL;

	if (file != NULL && file[1] == 'v')
	{
		import->format_version = pnstrdup(file + 1, strcspn(file + 1, "."));
		if (strtol(file + 2, NULL, 10) > newest)
			import_note(import, "version_newer", psprintf("It is read as v%d.", newest), NULL);
	}
	import->invocation = import_expected(import, metadata, "invocation_id");
	return import_time(import, metadata, "generated_at");
}

/* Older manifests give only the name's MD5. */
static const char *
project_name(const Import *import)
{
	const Value *metadata = value_get(import->root, "metadata");
	const char *name = member_name(metadata, "project_name");
	const char *wanted = member_name(metadata, "project_id");

	if (name != NULL)
		return name;
	foreach_value(node, member_entries(import->root, "nodes"))
	{
		const char *package = member_name(node, "package_name");
		const char *problem;
		char hash[MD5_DIGEST_LENGTH * 2 + 1];

		if (package != NULL && wanted != NULL &&
			pg_md5_hash(package, strlen(package), hash, &problem) && strcmp(hash, wanted) == 0)
			return package;
		if (name == NULL)
			name = package;
	}
	return name != NULL ? name : "unknown";
}

static bool
is_type(const Value *entry, const char *type)
{
	return member_is(entry, "resource_type", type);
}

static const char *
relation_name(const Value *entry)
{
	if (!(is_type(entry, "model") || is_type(entry, "seed") || is_type(entry, "snapshot") ||
		  is_type(entry, "source")) ||
		member_is(value_get(entry, "config"), "materialized", "ephemeral"))
		return NULL;

	const char *database = member_name(entry, "database");
	const char *schema = member_name(entry, "schema");
	const char *table = member_name(entry, is_type(entry, "source") ? "identifier" : "alias");

	if (table == NULL)
		table = member_name(entry, "name");
	if (schema == NULL || table == NULL)
		return NULL;
	return database != NULL ? psprintf("%s.%s.%s", database, schema, table)
							: psprintf("%s.%s", schema, table);
}

static Resource
find_resource(const Manifest *manifest, const char *id)
{
	Resource resource = {.node = node_ref("plan", manifest->space, id)};

	for (size_t i = 0; i < lengthof(sections) && resource.entry == NULL; i++)
	{
		resource.entry = value_get(value_get(manifest->import->root, sections[i].name), id);
		if (resource.entry != NULL)
			resource.node.kind =
				is_type(resource.entry, "test") ? "quality_assertion" : sections[i].node_kind;
	}
	resource.relation = node_ref("relation", manifest->space, relation_name(resource.entry));
	return resource;
}

static Value *
parents_of(const Value *entry)
{
	return value_first(value_get(value_get(entry, "depends_on"), "nodes"));
}

/* The node whose column a generic test is on, or NULL where that cannot be told. */
static const char *
tested_node(const Manifest *manifest, const Value *test)
{
	const char *attached = member_name(test, "attached_node");
	const Value *arguments = value_get(value_get(test, "test_metadata"), "kwargs");
	const Value *model = value_get(arguments, "model");
	Value *parents = parents_of(test);

	if (attached != NULL)
		return attached;
	if (parents != NULL && parents->next == NULL)
		return parents->text;
	foreach_value(parent, model != NULL && model->text != NULL ? parents : NULL)
	{
		const char *name = member_name(find_resource(manifest, parent->text).entry, "name");

		if (name != NULL && strstr(model->text, psprintf("'%s')", name)) != NULL)
			return parent->text;
	}
	return NULL;
}

static void
import_test(const Manifest *manifest, Resource test)
{
	const char *tested = tested_node(manifest, test.entry);
	const char *column = member_name(test.entry, "column_name");

	/* A test may be on an expression, which is SQL. */
	if (column != NULL && column[0] == '"' &&
		strchr(column + 1, '"') == column + strlen(column) - 1)
		column = pnstrdup(column + 1, strlen(column) - 2);
	else if (column != NULL && strpbrk(column, " (|'+-*:,") != NULL)
		column = NULL;
	foreach_value(id, parents_of(test.entry))
	{
		Resource parent = find_resource(manifest, id->text);

		if (parent.relation.name != NULL && (tested == NULL || strcmp(tested, id->text) == 0))
			state_edge(manifest->artifact, test.node, "measures",
					   field_of(parent.relation, tested != NULL ? column : NULL));
	}
}

/* Gives the names of the relations that it reads. */
static List *
import_parents(const Manifest *manifest, Resource child)
{
	List *reads = NIL;

	foreach_value(id, parents_of(child.entry))
	{
		if (value_text(id) == NULL)
			value_refuse(id, "is not a node's id", "Pass the file as dbt wrote it.");

		Resource parent = find_resource(manifest, id->text);

		if (parent.entry == NULL)
			import_note(manifest->import, "reference_unresolved",
						"A node depends on one that the manifest lacks.", NULL);
		state_edge(manifest->artifact, child.node, "depends_on", parent.node);
		if (parent.relation.name != NULL && strcmp(child.node.kind, "quality_assertion") != 0)
		{
			state_edge(manifest->artifact, child.node, "reads", parent.relation);
			reads = lappend(reads, (char *) parent.relation.name);
		}
	}
	return reads;
}

static void
import_resource(const Manifest *manifest, Resource resource)
{
	const Value *entry = resource.entry;
	const Value *config = value_get(entry, "config");
	const char *severity = member_text(config, "severity");
	List *reads = import_parents(manifest, resource);
	JsonBuilder attributes = {0};

	(void) member_text(entry, "unique_id");
	json_begin_object(&attributes, NULL);
	json_add_text(&attributes, "resource_type", member_text(entry, "resource_type"));
	json_add_text(&attributes, "materialized", member_text(config, "materialized"));
	json_add_text(&attributes, "test", member_text(value_get(entry, "test_metadata"), "name"));
	json_add_text(&attributes, "severity",
				  severity ? asc_tolower(severity, strlen(severity)) : NULL);
	json_add_text(&attributes, "relation", resource.relation.name);
	json_add_texts(&attributes, "reads", reads);
	state_node(manifest->artifact, resource.node, NULL, json_finish(&attributes));
	import_state_origin(manifest->import, resource.node);
	if (is_type(entry, "test"))
		import_test(manifest, resource);
	if (resource.relation.name == NULL)
		return;
	state_edge(manifest->artifact, resource.node, is_type(entry, "source") ? "reads" : "writes",
			   resource.relation);
	foreach_value(column, member_entries(entry, "columns"))
	{
		(void) member_text(column, "name");
		state_node(manifest->artifact, field_of(resource.relation, column->key), NULL,
				   TEXTS("type", member_text(column, "data_type")));
	}
}

static void
import_manifest(Import *import)
{
	OptionalTime written_at = read_metadata(import, NEWEST_MANIFEST);
	Manifest manifest = {.import = import};

	if (value_get(import->root, "nodes") == NULL)
		value_refuse(import->root, "has no \"nodes\"", "Pass the file as dbt wrote it.");
	if (value_get(import->root, "macros") == NULL)
		(void) import_expected(import, import->root, "macros");
	manifest.space = import->space != NULL ? without_credentials(pstrdup(import->space))
										   : psprintf("dbt://%s", project_name(import));
	manifest.artifact = import_begin(
		import,
		import->space != NULL ? psprintf("dbt_manifest:%s %s", project_name(import), manifest.space)
							  : psprintf("dbt_manifest:%s", project_name(import)),
		"catalog", "imported", written_at);
	for (size_t i = 0; i < lengthof(sections); i++)
		foreach_value(entry, member_entries(import->root, sections[i].name))
			if (entry->kind == VALUE_OBJECT)
				import_resource(&manifest, find_resource(&manifest, entry->key));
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

static void
import_results(Import *import)
{
	OptionalTime written_at = read_metadata(import, NEWEST_RESULTS);
	bool has_run = runs_nodes(value_get(import->root, "args"));
	Artifact *artifact = import_begin(
		import, import->invocation ? psprintf("dbt_run_results:%s", import->invocation) : NULL,
		"runtime_observations", "observed", written_at);

	if (value_get(import->root, "results") == NULL)
		value_refuse(import->root, "has no \"results\"", "Pass the file as dbt wrote it.");
	if (!has_run)
		import_note(import, "nothing_executed",
					"The command is not one that builds nodes, so \"success\" is read as compiled.",
					"Import the results of dbt build, run or test.");
	artifact->event_time = written_at;
	foreach_value(result, member_objects(import->root, "results"))
	{
		const char *id = required_name(result, "unique_id");
		const char *reported = required_name(result, "status");
		bool is_test = strncmp(id, "test.", 5) == 0 || strncmp(id, "unit_test.", 10) == 0;
		const char *status = is_test ? test_outcome(result) : reported;
		NodeRef node = node_ref(
			is_test && status ? "quality_observation" : "execution_run", RESULTS_NAMESPACE,
			psprintf("%s#%s", id, import->invocation ? import->invocation : artifact->fingerprint));

		if (member_is(result, "status", "success") && (is_test || !has_run))
			status = "compiled";
		state_node(artifact, node, status,
				   TEXTS("job", id, "reported_status", reported, "failures",
						 member_text(result, "failures")));
		import_state_origin(import, node);
	}
}

static void
join_results(Import *import, const List *ids)
{
	const Rows *joined = query_write("SELECT incql_internal.join_dbt_results($1, $2)",
									 ARGS(arg_text(import->invocation), arg_texts(ids)));

	if (!rows_bool(joined, 0, 0) && is_results(import->root))
		import_note(import, "manifest_missing",
					"No manifest of this invocation is imported, so the results name no relation.",
					"Import the manifest.json that the same command wrote.");
}

static void
join_from_manifest(Import *import)
{
	List *ids = NIL;

	for (size_t i = 0; i < lengthof(sections); i++)
		foreach_value(entry, value_first(value_get(import->root, sections[i].name)))
			ids = lappend(ids, (char *) entry->key);
	join_results(import, ids);
}

static void
join_from_results(Import *import)
{
	List *ids = NIL;

	foreach_value(result, member_objects(import->root, "results"))
		ids = lappend(ids, (char *) required_name(result, "unique_id"));
	join_results(import, ids);
}

const ImportFormat dbt_manifest_format = {.name = "dbt_manifest",
										  .detects = is_manifest,
										  .import = import_manifest,
										  .takes_namespace = true,
										  .follow_up = join_from_manifest};
const ImportFormat dbt_results_format = {.name = "dbt_run_results",
										 .detects = is_results,
										 .import = import_results,
										 .follow_up = join_from_results};
