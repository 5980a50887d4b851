/*
 * What a dbt manifest means for this database: the assertions that stand for its tests, the code
 * of its models, and whether the project has changed at all.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/formatting.h"
#include "utils/timestamp.h"

#include "common/bytes.h"
#include "common/query.h"
#include "exchange/import_dbt.h"

#define DIGEST_BUFFER_BYTES 65536

/* One assertion. */
typedef struct Check
{
	const char *suffix;
	const char *severity;
	bool passes_on_warn; /* another assertion stands for the warning */
	bool is_optional;	 /* it is declared only once there is a result for it */
} Check;

static const char *const select_same_project =
	"SELECT fingerprint, effective_at FROM incql_internal.live_artifacts"
	" WHERE name = $1 AND details ->> 'project_fingerprint' = $2 AND is_restricted = $3"
	" AND (effective_at <= $4) IS NOT FALSE";

static const char *const adopt_manifest =
	"SELECT * FROM incql_internal.adopt_dbt_manifest($1, $2, $3, $4, $5, $6, $7)";

/* What differs from one command to the next, or with the nodes that a command selects. */
static bool
is_volatile(const Value *holder, const Value *member)
{
	static const char *const keys[] = {
		"generated_at", "invocation_id", "invocation_started_at", "run_started_at", "user_id",
		"created_at",	"compiled",		 "compiled_code",		  "compiled_sql",	"compiled_path",
		"build_path",	"extra_ctes",	 "extra_ctes_injected",	  "deferred"};

	if (same_text(holder->key, "depends_on"))
		return same_text(member->key, "macros");
	for (size_t i = 0; i < lengthof(keys); i++)
		if (same_text(member->key, keys[i]))
			return !same_text(holder->key, "columns") && !same_text(holder->key, "kwargs");
	return false;
}

static void
add_to_digest(StringInfo digest, const Value *value)
{
	const char *key = value->key != NULL ? value->key : "";
	const char *text = value->text != NULL ? value->text : "";

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	appendStringInfo(digest, "(%zu:%s%zu:%s", strlen(key), key, strlen(text), text);
	foreach_value(member, value_first(value))
		if (!is_volatile(value, member))
			add_to_digest(digest, member);
	appendStringInfoChar(digest, ')');
	if (digest->len > DIGEST_BUFFER_BYTES)
	{
		char *so_far = text_sha256(digest->data, digest->len);

		resetStringInfo(digest);
		appendStringInfoString(digest, so_far);
	}
}

/* An unchanged project takes the stored manifest's fingerprint, and so is not stored again. */
void
dbt_begin_project(Manifest *manifest)
{
	Import *import = manifest->import;
	const char *name = psprintf("dbt_manifest:%s", manifest->label);
	StringInfoData digest;
	bool isnull;

	initStringInfo(&digest);
	add_to_digest(&digest, import->root);
	import->project_fingerprint = psprintf("sha256:%s", text_sha256(digest.data, digest.len));
	manifest->artifact = import_begin(import, name, "catalog", "imported", manifest->written_at);

	Rows *same =
		query_write(select_same_project,
					ARGS(arg_text(name), arg_text(import->project_fingerprint),
						 arg_bool(import->batch->is_restricted), arg_time(manifest->written_at)));

	manifest->is_repeat = same->count > 0;
	if (!manifest->is_repeat)
		return;
	manifest->artifact->fingerprint = rows_text(same, 0, 0);
	manifest->artifact->effective_at.value = DatumGetTimestampTz(rows_datum(same, 0, 1, &isnull));
	manifest->artifact->effective_at.present = !isnull;
}

/* An ephemeral model's rows are stored in the models that it is compiled into. */
static List *
add_relations_storing(List *relations, const Manifest *manifest, const char *id, InternTable *seen)
{
	check_stack_depth();
	if (id == NULL || intern_find(seen, id, (int) strlen(id)) != NULL)
		return relations;
	(void) intern_string(seen, id);

	Resource resource = find_resource(manifest, id);

	if (resource.relation.name != NULL)
		return lappend(relations, (char *) resource.relation.name);
	if (!is_ephemeral(resource.entry))
		return relations;
	foreach_value(child, value_first(value_get(manifest->import->root, "nodes")))
		foreach_value(parent, dbt_parents(child))
			if (same_text(parent->text, id))
				relations = add_relations_storing(relations, manifest, child->key, seen);
	return relations;
}

/* Another definition is another revision of the assertion, which earlier results do not speak for.
 */
static Jsonb *
definition_of(const Manifest *manifest, Resource resource)
{
	const char *tested =
		resource.relation.name != NULL ? resource.node.name : tested_node(manifest, resource.entry);
	const Value *config = value_get(resource.entry, "config");
	const Value *meaning[] = {value_get(resource.entry, "checksum"),
							  value_get(resource.entry, "test_metadata"),
							  value_get(resource.entry, "freshness"),
							  value_get(resource.entry, "loaded_at_field"),
							  value_get(config, "where"),
							  value_get(config, "fail_calc"),
							  value_get(config, "warn_if"),
							  value_get(config, "error_if")};
	InternTable *seen = intern_create();
	List *datasets = add_relations_storing(NIL, manifest, tested, seen);
	JsonBuilder json = {0};
	StringInfoData digest;

	foreach_value(parent, tested == NULL ? dbt_parents(resource.entry) : NULL)
		datasets = add_relations_storing(datasets, manifest, parent->text, seen);
	initStringInfo(&digest);
	for (size_t i = 0; i < lengthof(meaning); i++)
		if (meaning[i] != NULL)
			add_to_digest(&digest, meaning[i]);

	json_begin_object(&json, NULL);
	json_add_text(&json, "tool", "dbt");
	json_add_text(&json, "namespace", manifest->space);
	json_add_texts(&json, "datasets", datasets);
	if (tested != NULL && find_resource(manifest, tested).relation.name != NULL)
		json_add_text(&json, "column", tested_column(resource.entry));
	json_add_text(&json, "checksum", text_sha256(digest.data, digest.len));
	return json_finish(&json);
}

/* With the suffix ".warn", it is as long as scope_name() leaves whole. */
#define LONGEST_WHOLE_NAME 115
#define HASH_DIGITS 16

static char *
assertion_name(const char *text)
{
	return rows_text(query_read("SELECT incql.scope_name($1)", ARGS(arg_text(text))), 0, 0);
}

static char *
set_name(const Manifest *manifest)
{
	return assertion_name(psprintf("dbt:%s", manifest->label));
}

/*
 * test.shop.unique_orders_id.1a becomes dbt:shop.test.unique_orders_id.1a. dbt spells a test's
 * arguments out in its name, and scope_name() would keep too little of a long one to tell its
 * model.
 */
static char *
check_name(const Manifest *manifest, const char *id, const char *suffix)
{
	size_t type_length = strcspn(id, ".");
	const char *package = psprintf(".%s.", manifest->project);
	const char *rest = id + type_length;

	if (strncmp(rest, package, strlen(package)) == 0)
		rest += strlen(package) - 1;

	const char *name = psprintf("dbt:%s.%.*s%s", manifest->label, (int) type_length, id, rest);

	if (clip_to_characters(name, LONGEST_WHOLE_NAME) != name)
	{
		const char *hash = text_sha256(name, (int) strlen(name));

		name = psprintf("%s~%s", clip_to_characters(name, LONGEST_WHOLE_NAME - HASH_DIGITS - 1),
						hash + strlen(hash) - HASH_DIGITS);
	}
	return assertion_name(psprintf("%s%s", name, suffix));
}

static bool
has_threshold(const Value *source, const char *key)
{
	return member_text(value_get(value_get(source, "freshness"), key), "count") != NULL;
}

/*
 * A severity belongs to an assertion, not to a result. So what has one threshold for a warning and
 * another for an error becomes two assertions. Gives their number.
 */
static int
choose_checks(Resource resource, Check checks[2])
{
	const Value *config = value_get(resource.entry, "config");
	const char *given = member_text(config, "severity");
	const char *severity = given != NULL ? asc_tolower(given, strlen(given)) : "error";
	bool is_split;
	bool is_optional;

	if (member_is(resource.entry, "resource_type", "source"))
	{
		bool warns = has_threshold(resource.entry, "warn_after");
		bool errs = has_threshold(resource.entry, "error_after");

		is_optional = !warns && !errs;
		severity = errs || is_optional ? "error" : "warn";
		is_split = warns == errs;
	}
	else if (strcmp(resource.node.kind, "quality_assertion") == 0)
	{
		/* Unit tests are of the code, and are usually left out in production. */
		is_optional = !member_is(resource.entry, "resource_type", "test");
		is_split = strcmp(severity, "error") == 0 &&
				   !same_text(member_text(config, "warn_if"), member_text(config, "error_if"));
	}
	else
		return 0;
	checks[0] = (Check){"", severity, is_split, is_optional};
	checks[1] = (Check){".warn", "warn", false, is_optional};
	return is_split ? 2 : 1;
}

const Jsonb *
dbt_add_checks(Manifest *manifest, Resource resource)
{
	Check checks[2];
	int count = choose_checks(resource, checks);
	JsonBuilder json = {0};

	if (count == 0)
		return NULL;

	Jsonb *definition = definition_of(manifest, resource);

	json_begin_array(&json, NULL);
	for (int i = 0; i < count; i++)
	{
		json_begin_object(&json, NULL);
		json_add_text(&json, "name", check_name(manifest, resource.node.name, checks[i].suffix));
		json_add_text(&json, "set_name", set_name(manifest));
		json_add_text(&json, "intent",
					  psprintf(resource.relation.name != NULL ? "%s is fresh" : "%s passes",
							   resource.node.name));
		json_add_text(&json, "severity", checks[i].severity);
		json_add_jsonb(&json, "definition", definition);
		json_add_bool(&json, "passes_on_warn", checks[i].passes_on_warn);
		json_add_bool(&json, "is_optional", checks[i].is_optional);
		json_end(&json);
	}
	manifest->checks = lappend(manifest->checks, json_finish(&json));
	return llast(manifest->checks);
}

/* The members that incql_internal.trace_dbt_models() reads, of each node. */
static Jsonb *
code_of_models(const Manifest *manifest)
{
	static const char *const keys[] = {"resource_type", "language", "compiled_code",
									   "compiled_sql"};
	JsonBuilder json = {0};

	json_begin_object(&json, NULL);
	foreach_value(node, value_first(value_get(manifest->import->root, "nodes")))
	{
		if (find_resource(manifest, node->key).relation.name == NULL)
			continue;
		json_begin_object(&json, node->key);
		for (size_t i = 0; i < lengthof(keys); i++)
			if (value_get(node, keys[i]) != NULL)
				json_add_text(&json, keys[i], value_get(node, keys[i])->text);
		json_end(&json);
	}
	return json_finish(&json);
}

void
dbt_adopt_project(Manifest *manifest)
{
	Import *import = manifest->import;
	JsonBuilder checks = {0};
	ListCell *cell;

	json_begin_array(&checks, NULL);
	foreach(cell, manifest->checks)
		json_add_jsonb(&checks, NULL, lfirst(cell));

	Rows *untraced =
		query_write(adopt_manifest,
					ARGS(arg_text(manifest->artifact->name),
						 arg_text(manifest->artifact->fingerprint), arg_text(import->invocation),
						 arg_time(manifest->written_at), arg_text(set_name(manifest)),
						 arg_jsonb(manifest->is_repeat ? NULL : json_finish(&checks)),
						 arg_jsonb(code_of_models(manifest))));

	for (int row = 0; row < untraced->count; row++)
		import_note(import, "model_not_analysed",
					psprintf("%s has no column lineage: %s", rows_text(untraced, row, 0),
							 rows_text(untraced, row, 1)),
					NULL);
}
