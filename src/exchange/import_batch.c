/*
 * Gathering statements, and storing a few thousand at a time.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/toast_internals.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "common/arrays.h"
#include "common/errors.h"
#include "common/json.h"
#include "common/owner.h"
#include "common/query.h"
#include "exchange/import_batch.h"

#define BATCH_BYTES (4 * 1024 * 1024)
#define STATEMENTS_MAX_BYTES (200 * 1024 * 1024)
#define ROW_MAX_COLUMNS 20

/* The latest revision under one name. */
typedef struct Slot
{
	const char *fingerprint;
	OptionalTime effective_at;
	HeapTuple artifact; /* once it is finished */
	List *statements;
} Slot;

static TupleDesc
row_type(const char *name)
{
	return lookup_rowtype_tupdesc_copy(extension_type(INTERNAL_SCHEMA, name), -1);
}

static void
start_afresh(ImportBatch *batch)
{
	MemoryContextReset(batch->memory);

	MemoryContext outer = MemoryContextSwitchTo(batch->memory);

	batch->slots_by_name = intern_create();
	batch->slots = NIL;
	batch->bytes = 0;
	MemoryContextSwitchTo(outer);
}

ImportBatch *
import_batch_create(bool is_restricted)
{
	ImportBatch *batch = palloc0(sizeof(ImportBatch));

	batch->is_restricted = is_restricted;
	batch->memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql import batch", ALLOCSET_DEFAULT_SIZES);
	batch->artifact_type = row_type("artifact_draft");
	batch->statement_type = row_type("imported_statement");
	start_afresh(batch);
	return batch;
}

bool
import_batch_is_full(const ImportBatch *batch)
{
	return batch->bytes >= BATCH_BYTES;
}

Arg
arg_time(OptionalTime time)
{
	Arg argument = arg_timestamptz(time.value);

	argument.isnull = !time.present;
	return argument;
}

static HeapTuple
form_row(ImportBatch *batch, TupleDesc type, Args columns)
{
	Datum values[ROW_MAX_COLUMNS];
	bool nulls[ROW_MAX_COLUMNS];

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < columns.count; i++)
	{
		if (columns.count != type->natts ||
			columns.items[i].type != TupleDescAttr(type, i)->atttypid)
			elog(ERROR, "a row type of the importer is not as the library expects");
		values[i] = columns.items[i].value;
		nulls[i] = columns.items[i].isnull;
	}

	MemoryContext outer = MemoryContextSwitchTo(batch->memory);
	HeapTuple row = heap_form_tuple(type, values, nulls);

	MemoryContextSwitchTo(outer);
	batch->bytes += row->t_len;
	return row;
}

/* The order of incql_internal.store_artifacts(). */
static int
compare_revisions(const Artifact *artifact, const Slot *slot)
{
	if (artifact->effective_at.value != slot->effective_at.value)
		return artifact->effective_at.value < slot->effective_at.value ? -1 : 1;
	return strcmp(artifact->fingerprint, slot->fingerprint);
}

Artifact *
artifact_begin(ImportBatch *batch, Artifact artifact)
{
	Artifact *begun = palloc(sizeof(Artifact));
	Interned *entry =
		intern_bytes(batch->slots_by_name, artifact.name, (int) strlen(artifact.name));
	int order = entry->payload != NULL ? compare_revisions(&artifact, entry->payload) : 1;
	MemoryContext outer = MemoryContextSwitchTo(batch->memory);

	if (entry->payload == NULL)
	{
		entry->payload = palloc(sizeof(Slot));
		batch->slots = lappend(batch->slots, entry->payload);
	}
	if (order > 0)
		*(Slot *) entry->payload = (Slot){.fingerprint = pstrdup(artifact.fingerprint),
										  .effective_at = artifact.effective_at};
	MemoryContextSwitchTo(outer);

	*begun = artifact;
	begun->batch = batch;
	begun->slot = order >= 0 ? entry->payload : NULL;
	return begun;
}

/*
 * The executor copies an artifact's row at each step on its way into the table, and most of the row
 * is the document. The table would compress that anyway, and keeps it as it is if we do so first.
 */
static Arg
arg_compressed(const Jsonb *value)
{
	Arg argument = arg_jsonb(value);

	if (value == NULL || VARSIZE(value) <= TOAST_TUPLE_THRESHOLD)
		return argument;

	Datum compressed = toast_compress_datum(argument.value, InvalidCompressionMethod);

	if (DatumGetPointer(compressed) != NULL)
		argument.value = compressed;
	return argument;
}

void
artifact_finish(const Artifact *artifact)
{
	ImportBatch *batch = artifact->batch;

	if (artifact->slot == NULL)
		return;
	artifact->slot->artifact = form_row(
		batch, batch->artifact_type,
		ARGS(arg_text(artifact->name), arg_text(artifact->family), arg_text(artifact->format),
			 arg_text(artifact->fingerprint), arg_time(artifact->effective_at),
			 arg_bool(batch->is_restricted),
			 arg_text(artifact->is_partial ? "partial" : "complete"), arg_jsonb(artifact->details),
			 arg_jsonb(artifact->diagnostics), arg_compressed(artifact->restricted)));
}

static void
state(Artifact *artifact, NodeRef source, const char *kind, NodeRef target, EdgeFacts facts,
	  const Jsonb *attributes)
{
	ImportBatch *batch = artifact->batch;

	if (artifact->slot == NULL)
		return;

	HeapTuple row = form_row(
		batch, batch->statement_type,
		ARGS(arg_text(artifact->name), arg_text(artifact->format), arg_text(artifact->layer),
			 arg_time(artifact->event_time), arg_text(source.kind), arg_text(source.space),
			 arg_text(source.name), arg_text(source.field), arg_text(kind), arg_text(target.kind),
			 arg_text(target.space), arg_text(target.name), arg_text(target.field),
			 arg_text(facts.outcome), arg_text(facts.status), arg_bool(facts.is_summary),
			 arg_jsonb(attributes)));
	MemoryContext outer = MemoryContextSwitchTo(batch->memory);

	artifact->slot->statements = lappend(artifact->slot->statements, row);
	MemoryContextSwitchTo(outer);
	if (batch->bytes > STATEMENTS_MAX_BYTES)
		ereport(ERROR, errcode(ERRCODE_INCQL_DOCUMENT_LIMIT),
				errmsg("the document makes too large a graph"),
				errdetail("Its nodes and edges take more than %d bytes.", STATEMENTS_MAX_BYTES),
				errhint("Split it into several documents."));
}

void
state_node(Artifact *artifact, NodeRef node, const char *status, const Jsonb *attributes)
{
	state(artifact, node, NULL, (NodeRef){0}, (EdgeFacts){.status = status}, attributes);
}

void
state_edge_with(Artifact *artifact, NodeRef source, const char *kind, NodeRef target,
				EdgeFacts facts)
{
	state(artifact, source, kind, target, facts, NULL);
}

void
state_edge(Artifact *artifact, NodeRef source, const char *kind, NodeRef target)
{
	state(artifact, source, kind, target, (EdgeFacts){0}, NULL);
}

static Arg
arg_rows(const List *rows, TupleDesc type)
{
	return arg_datum(get_array_type(type->tdtypeid), tuples_to_array(rows, type), false);
}

void
import_batch_store(ImportBatch *batch)
{
	List *artifacts = NIL;
	List *statements = NIL;
	ListCell *cell;

	if (batch->slots == NIL)
		return;

	MemoryContext outer = MemoryContextSwitchTo(batch->memory);

	foreach(cell, batch->slots)
	{
		const Slot *slot = lfirst(cell);

		artifacts = lappend(artifacts, slot->artifact);
		statements = list_concat(statements, slot->statements);
	}

	const Rows *counts = query_write("SELECT * FROM incql_internal.record_imported($1, $2)",
									 ARGS(arg_rows(artifacts, batch->artifact_type),
										  arg_rows(statements, batch->statement_type)));

	batch->recorded += rows_int8(counts, 0, 0);
	batch->outdated += rows_int8(counts, 0, 1);
	batch->superseding += rows_int8(counts, 0, 2);
	batch->last_id = rows_int8(counts, 0, 3);
	MemoryContextSwitchTo(outer);
	start_afresh(batch);
}

Jsonb *
texts_object(const char *const *pairs)
{
	JsonBuilder object = {0};

	json_begin_object(&object, NULL);
	for (; pairs[0] != NULL; pairs += 2)
		json_add_text(&object, pairs[0], pairs[1]);
	return json_finish(&object);
}
