/*
 * incql.import_artifact(): telling a document's format, and accounting for what was mapped.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/compat.h"
#include "common/errors.h"
#include "common/pinned.h"
#include "common/query.h"
#include "exchange/import.h"
#include "types/diagnostics.h"

#define NOTES_MAX 40
#define NOTE_MAX_BYTES 1000

/* In the order in which they are tried. */
static const ImportFormat *const formats[] = {
	&dbt_manifest_format, &dbt_results_format, &dbt_freshness_format, &data_contract_format,
	&odps_format,		  &odcs_format,		   &openlineage_format};

/* One call, which may bring many documents. */
typedef struct Delivery
{
	const char *wanted_format;
	const char *space;
	MemoryContext memory;
	ImportBatch *batch;
	int64 documents;
	Coverage coverage;
	List *diagnostics;

	/* NULL where the documents differ. */
	const char *format;
	const char *format_version;
	const char *name;
	const char *fingerprint;
} Delivery;

static List *
with_diagnostic(List *diagnostics, const Jsonb *added)
{
	ListCell *cell;

	foreach(cell, diagnostics)
		if (VARSIZE(lfirst(cell)) == VARSIZE(added) &&
			memcmp(lfirst(cell), added, VARSIZE(added)) == 0)
			return diagnostics;
	if (list_length(diagnostics) > NOTES_MAX)
		return diagnostics;
	if (list_length(diagnostics) == NOTES_MAX)
		added = diagnostic("more_diagnostics", "There are more, which are left out.", NULL);
	return lappend(diagnostics, DatumGetJsonbPCopy(PointerGetDatum(added)));
}

void
import_note(Import *import, const char *code, const char *message, const char *hint)
{
	const char *clipped = clip_to_bytes(message, NOTE_MAX_BYTES);

	import->diagnostics = with_diagnostic(import->diagnostics, diagnostic(code, clipped, hint));
}

const char *
import_expected(Import *import, const Value *object, const char *key)
{
	const char *found = member_name(object, key);

	if (found == NULL)
		import_note(import, "member_missing",
					psprintf("The schema requires \"%s%s%s\".", value_path(object),
							 object->parent != NULL ? "." : "", key),
					NULL);
	return found;
}

OptionalTime
import_time(Import *import, const Value *object, const char *key)
{
	bool has_zone;

	if (import_expected(import, object, key) == NULL)
		return (OptionalTime){0};

	OptionalTime time = {true, value_time(value_get(object, key), &has_zone)};

	if (!has_zone)
		import_note(import, "time_without_zone",
					psprintf("\"%s\" has no time zone, and is read as UTC.", key), NULL);
	return time;
}

Artifact *
import_begin(Import *import, const char *name, const char *family, const char *layer,
			 OptionalTime effective_at)
{
	const char *fingerprint = value_fingerprint(import->root);

	import->artifact = artifact_begin(
		import->batch,
		(Artifact){.name = name != NULL ? name : psprintf("%s:%s", import->format, fingerprint),
				   .family = family,
				   .format = import->format,
				   .fingerprint = fingerprint,
				   .effective_at = effective_at,
				   .layer = layer});
	return import->artifact;
}

void
import_state_origin(Import *import, NodeRef node)
{
	Artifact *artifact = import->artifact;
	NodeRef origin = node_ref("external_artifact", NULL, artifact->name);
	const char *layer = artifact->layer;

	if (!import->has_origin)
		state_node(artifact, origin, NULL,
				   TEXTS("format", import->format, "format_version", import->format_version,
						 "fingerprint", artifact->fingerprint));
	import->has_origin = true;
	artifact->layer = "imported";
	state_edge(artifact, node, "imports_from", origin);
	artifact->layer = layer;
}

static char *
format_names(void)
{
	List *names = NIL;

	for (size_t i = 0; i < lengthof(formats); i++)
		names = lappend(names, (char *) formats[i]->name);
	/* incql_internal.import_artifact() has already taken any bundle. */
	return strings_join(lappend(names, "bundle"), ", ");
}

static const ImportFormat *
named_format(const char *name)
{
	for (size_t i = 0; i < lengthof(formats); i++)
		if (pg_strcasecmp(formats[i]->name, name) == 0)
			return formats[i];
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid format: '%s'", name),
			errdetail("It is one of a fixed set of words."),
			errhint("Leave it out, or use one of: %s.", format_names()));
}

/* A named format serves for a document that has lost its marks, not for one with another's. */
static const ImportFormat *
format_of(const Value *root, const char *wanted_name)
{
	const ImportFormat *wanted = wanted_name != NULL ? named_format(wanted_name) : NULL;

	if (wanted != NULL && wanted->detects(root))
		return wanted;
	for (size_t i = 0; i < lengthof(formats); i++)
	{
		if (!formats[i]->detects(root))
			continue;
		if (wanted != NULL)
			ereport(
				ERROR, errcode(ERRCODE_INCQL_FORMAT_UNKNOWN),
				errmsg("the document at line %d is not of the format %s", root->line, wanted->name),
				errdetail("It reads as %s.", formats[i]->name),
				errhint("Leave the format out, or pass another document."));
		return formats[i];
	}
	if (wanted == NULL || root->kind != VALUE_OBJECT)
		ereport(ERROR, errcode(ERRCODE_INCQL_FORMAT_UNKNOWN),
				errmsg("cannot tell the format of the document at line %d", root->line),
				errdetail("It lacks the members by which these are known: %s.", format_names()),
				errhint("If it is one of them, name it with the argument \"format\"."));
	return wanted;
}

static void
finish_document(Import *import, const Coverage *coverage)
{
	Artifact *artifact = import->artifact;
	JsonBuilder details = {0};
	char *document = value_json(import->root);

	json_begin_object(&details, NULL);
	json_add_text(&details, "format_version", import->format_version);
	json_add_text(&details, "invocation_id", import->invocation);
	json_add_text(&details, "project_fingerprint", import->project_fingerprint);
	json_add_int(&details, "mapped_fields", coverage->mapped);
	json_add_int(&details, "total_fields", coverage->total);
	json_add_texts(&details, "unsupported_fields", coverage->unsupported);
	json_add_text(&import->restricted, "document", document);
	artifact->details = json_finish(&details);
	artifact->restricted = json_finish(&import->restricted);
	pfree(document);
	artifact->diagnostics = diagnostics_array(import->diagnostics);
	artifact->is_partial = coverage->mapped < coverage->total;
	artifact_finish(artifact);
}

static void
keep_if_shared(const Delivery *delivery, const char **kept, const char *value)
{
	if (delivery->documents == 1)
		*kept = value != NULL ? pstrdup(value) : NULL;
	else if (*kept != NULL && (value == NULL || strcmp(*kept, value) != 0))
		*kept = NULL;
}

static void
add_to_summary(Delivery *delivery, const Import *import, const Coverage *coverage)
{
	MemoryContext outer = MemoryContextSwitchTo(delivery->memory);
	ListCell *cell;

	delivery->documents++;
	keep_if_shared(delivery, &delivery->format, import->format);
	keep_if_shared(delivery, &delivery->format_version, import->format_version);
	keep_if_shared(delivery, &delivery->name, import->artifact->name);
	keep_if_shared(delivery, &delivery->fingerprint, import->artifact->fingerprint);
	delivery->coverage.mapped += coverage->mapped;
	delivery->coverage.total += coverage->total;
	foreach(cell, coverage->unsupported)
		coverage_add_path(&delivery->coverage, lfirst(cell));
	foreach(cell, import->diagnostics)
		delivery->diagnostics = with_diagnostic(delivery->diagnostics, lfirst(cell));
	MemoryContextSwitchTo(outer);
}

static void
import_document(Document *document, void *argument)
{
	Delivery *delivery = argument;
	const ImportFormat *format = format_of(document->root, delivery->wanted_format);
	Import import = {.root = document->root,
					 .batch = delivery->batch,
					 .format = format->name,
					 .space = delivery->space};
	ListCell *cell;

	if (import.space != NULL && !format->takes_namespace)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the format %s takes no namespace", format->name),
			errdetail("Only dbt's manifest and sources leave it open where their relations are."),
			errhint("Leave the namespace out."));
	foreach(cell, document->repairs)
		import_note(&import, "document_repaired", lfirst(cell), NULL);
	if (import.root->is_redacted)
		import_note(&import, "credentials_removed", "Passwords or keys were left out.", NULL);
	json_begin_object(&import.restricted, NULL);
	format->import(&import);

	Coverage coverage = value_coverage(import.root);

	finish_document(&import, &coverage);
	if (!format->is_batched || import_batch_is_full(import.batch))
		import_batch_store(import.batch);
	if (format->follow_up != NULL)
		format->follow_up(&import);
	add_to_summary(delivery, &import, &coverage);
}

/* As incql.import_result. */
static Datum
result_of(Delivery *delivery)
{
	const ImportBatch *batch = delivery->batch;
	const Coverage *coverage = &delivery->coverage;
	const char *status = batch->outdated > 0 ? "outdated" : "unchanged";
	bool isnull;

	if (batch->superseding > 0)
		delivery->diagnostics = lappend(
			delivery->diagnostics,
			diagnostic("revision_superseded", "It replaces an earlier document of the same id.",
					   "incql.graph_artifacts lists every revision."));

	const Rows *result = query_read(
		"SELECT ROW($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)::incql.import_result",
		ARGS(arg_text(batch->recorded > 0 ? "imported" : status),
			 arg_text(delivery->format != NULL ? delivery->format : "mixed"),
			 arg_text(delivery->format_version), arg_id(delivery->name ? batch->last_id : 0),
			 arg_text(delivery->name), arg_text(delivery->fingerprint),
			 arg_int8(delivery->documents), arg_int8(batch->recorded + batch->outdated),
			 arg_text(coverage->mapped < coverage->total ? "partial" : "complete"),
			 arg_int8(coverage->mapped), arg_int8(coverage->total),
			 arg_texts(coverage->unsupported),
			 arg_jsonb(diagnostics_array(delivery->diagnostics))));

	return rows_datum(result, 0, 0, &isnull);
}

PG_FUNCTION_INFO_V1(incql_import_documents);
Datum
incql_import_documents(PG_FUNCTION_ARGS)
{
	const char *source = required_text(fcinfo, 0, "document");
	Delivery delivery = {.wanted_format = optional_text(fcinfo, 1),
						 .space = optional_text(fcinfo, 2),
						 .memory = CurrentMemoryContext,
						 .batch = import_batch_create(PG_GETARG_BOOL(3))};
	int nest_level = pin_value_settings();

	if (delivery.space != NULL)
		require_name(delivery.space, "namespace");
	documents_read(source, import_document, &delivery);
	import_batch_store(delivery.batch);
	unpin_settings(nest_level);
	return result_of(&delivery);
}
