/*
 * Importing dbt's manifest.json.
 */
#include "postgres.h"

#include "common/md5.h"
#include "miscadmin.h"
#include "utils/formatting.h"

#include "common/credentials.h"
#include "exchange/import_dbt.h"

#define NEWEST_MANIFEST 12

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

bool
dbt_has_schema(const Value *root, const char *artifact)
{
	const Value *url = value_get(value_get(root, "metadata"), "dbt_schema_version");

	return url != NULL && url->text != NULL && strstr(url->text, artifact) != NULL;
}

static bool
is_manifest(const Value *root)
{
	return dbt_has_schema(root, "/manifest/");
}

OptionalTime
dbt_read_metadata(Import *import, int newest)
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
		is_ephemeral(entry))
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

Resource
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

Value *
dbt_parents(const Value *entry)
{
	return value_first(value_get(value_get(entry, "depends_on"), "nodes"));
}

const char *
tested_node(const Manifest *manifest, const Value *test)
{
	const char *attached = member_name(test, "attached_node");
	const Value *arguments = value_get(value_get(test, "test_metadata"), "kwargs");
	const Value *model = value_get(arguments, "model");
	Value *parents = dbt_parents(test);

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

const char *
tested_column(const Value *test)
{
	const char *column = member_name(test, "column_name");

	if (column != NULL && column[0] == '"' &&
		strchr(column + 1, '"') == column + strlen(column) - 1)
		return pnstrdup(column + 1, strlen(column) - 2);

	/* A test may be on an expression, which is SQL. */
	return column != NULL && strpbrk(column, " (|'+-*:,") == NULL ? column : NULL;
}

static void
import_test(const Manifest *manifest, Resource test)
{
	const char *tested = tested_node(manifest, test.entry);
	const char *column = tested_column(test.entry);

	foreach_value(id, dbt_parents(test.entry))
	{
		Resource parent = find_resource(manifest, id->text);

		if (parent.relation.name != NULL && (tested == NULL || strcmp(tested, id->text) == 0))
			state_edge(manifest->artifact, test.node, "measures",
					   field_of(parent.relation, tested != NULL ? column : NULL));
	}
}

bool
is_ephemeral(const Value *entry)
{
	return member_is(value_get(entry, "config"), "materialized", "ephemeral");
}

/* An ephemeral model is compiled into its children, which so read what it reads. */
static List *
add_relations_read(List *reads, const Manifest *manifest, const Value *entry, InternTable *seen)
{
	check_stack_depth();
	foreach_value(id, dbt_parents(entry))
	{
		if (id->text == NULL || intern_find(seen, id->text, (int) strlen(id->text)) != NULL)
			continue;
		(void) intern_string(seen, id->text);

		Resource parent = find_resource(manifest, id->text);

		if (parent.relation.name != NULL)
			reads = lappend(reads, (char *) parent.relation.name);
		else if (is_ephemeral(parent.entry))
			reads = add_relations_read(reads, manifest, parent.entry, seen);
	}
	return reads;
}

/* Gives the names of the relations that it reads. */
static List *
import_parents(const Manifest *manifest, Resource child)
{
	ListCell *cell;

	foreach_value(id, dbt_parents(child.entry))
	{
		if (value_text(id) == NULL)
			value_refuse(id, "is not a node's id", "Pass the file as dbt wrote it.");

		Resource parent = find_resource(manifest, id->text);

		if (parent.entry == NULL)
			import_note(manifest->import, "reference_unresolved",
						"A node depends on one that the manifest lacks.", NULL);
		state_edge(manifest->artifact, child.node, "depends_on", parent.node);
	}
	if (strcmp(child.node.kind, "quality_assertion") == 0)
		return NIL;

	List *reads = add_relations_read(NIL, manifest, child.entry, intern_create());

	foreach(cell, reads)
		state_edge_with(manifest->artifact, child.node, "reads",
						node_ref("relation", manifest->space, lfirst(cell)),
						(EdgeFacts){.is_summary = is_ephemeral(child.entry)});
	return reads;
}

static void
import_resource(Manifest *manifest, Resource resource)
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
	json_add_jsonb(&attributes, "checks", dbt_add_checks(manifest, resource));
	state_node(manifest->artifact, resource.node, NULL, json_finish(&attributes));
	import_state_origin(manifest->import, resource.node);
	if (is_type(entry, "test"))
		import_test(manifest, resource);
	if (resource.relation.name == NULL)
		return;
	state_edge_with(manifest->artifact, resource.node,
					is_type(entry, "source") ? "reads" : "writes", resource.relation,
					(EdgeFacts){.is_summary = is_type(entry, "source")});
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
	Manifest *manifest = palloc(sizeof(Manifest));

	*manifest =
		(Manifest){.import = import, .written_at = dbt_read_metadata(import, NEWEST_MANIFEST)};
	import->state = manifest;
	if (value_get(import->root, "nodes") == NULL)
		value_refuse(import->root, "has no \"nodes\"", "Pass the file as dbt wrote it.");
	if (value_get(import->root, "macros") == NULL)
		(void) import_expected(import, import->root, "macros");
	manifest->project = project_name(import);
	manifest->space = import->space != NULL ? without_credentials(pstrdup(import->space))
											: psprintf("dbt://%s", manifest->project);
	manifest->label = import->space != NULL ? psprintf("%s %s", manifest->project, manifest->space)
											: manifest->project;
	dbt_begin_project(manifest);
	for (size_t i = 0; i < lengthof(sections); i++)
		foreach_value(entry, member_entries(import->root, sections[i].name))
			if (entry->kind == VALUE_OBJECT)
				import_resource(manifest, find_resource(manifest, entry->key));
}

static void
follow_manifest(Import *import)
{
	List *ids = NIL;

	for (size_t i = 0; i < lengthof(sections); i++)
		foreach_value(entry, value_first(value_get(import->root, sections[i].name)))
			ids = lappend(ids, (char *) entry->key);
	dbt_adopt_project(import->state);
	(void) dbt_join_results(import, ids);
}

const ImportFormat dbt_manifest_format = {.name = "dbt_manifest",
										  .detects = is_manifest,
										  .import = import_manifest,
										  .takes_namespace = true,
										  .follow_up = follow_manifest};
