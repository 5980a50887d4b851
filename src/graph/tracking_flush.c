/*
 * Applying queued lineage events to the graph.
 *
 * A table has one artifact, with the edges of all the statements that its rows came from. The
 * events of many transactions are applied in memory, and only the net result is stored. So a job
 * that builds its tables the same way every night adds nothing to the records.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "common/intern.h"
#include "common/query.h"
#include "graph/named_edges.h"
#include "graph/tracking.h"

#define BATCH_TRANSACTIONS 2000

typedef struct Table
{
	const char *name;
	List *edges;
	bool is_changed;

	/*
	 * A staging table is often emptied as soon as it has been read, and the tables that read it
	 * still come from its sources. So its edges stay until a statement fills it again.
	 */
	bool is_emptied;
	bool is_dropped;
	const char *moved_to; /* the name of the table that had this name, if none has it now */

	/* The last transaction of the batch that did so, counting from 1. */
	int created_in;
	int written_in;
	int read_in;
} Table;

typedef struct Batch
{
	InternTable *tables_by_name;
	List *tables;
	List *views; /* of names, with repeats: those that may need to be captured or ended */
	int transaction;
} Batch;

static const char *const take_queued = "SELECT * FROM incql_internal.take_queued_lineage($1)";
static const char *const select_table = "SELECT * FROM incql_internal.tracked_table($1)";
static const char *const select_readers = "SELECT * FROM incql_internal.recorded_readers($1)";
static const char *const store_batch = "SELECT incql_internal.store_tracked_lineage($1, $2, $3)";

static Table *
table_named(Batch *batch, const char *name)
{
	Interned *known = intern_bytes(batch->tables_by_name, name, (int) strlen(name));

	if (known->payload == NULL)
	{
		Rows *stored = query_write(select_table, ARGS(arg_text(name)));
		Table *table = palloc(sizeof(Table));

		*table = (Table){.name = known->bytes,
						 .edges = edges_from_json(json_root(rows_jsonb(stored, 0, 0))),
						 .is_emptied = rows_bool(stored, 0, 1)};
		known->payload = table;
		batch->tables = lappend(batch->tables, table);
	}
	return known->payload;
}

static void
set_edges(Table *table, List *edges)
{
	table->edges = edges_in_order(edges);
	table->is_changed = true;
}

static void
look_at_view(Batch *batch, const char *name)
{
	batch->views = lappend(batch->views, (char *) name);
}

/* The other tables that were written from a relation. The views over it are captured again. */
static List *
readers_of(Batch *batch, const char *relation)
{
	Rows *recorded = query_write(select_readers, ARGS(arg_text(relation)));
	List *readers = NIL;
	ListCell *cell;

	for (int row = 0; row < recorded->count; row++)
		if (rows_bool(recorded, row, 1))
			look_at_view(batch, rows_text(recorded, row, 0));
		else
			(void) table_named(batch, rows_text(recorded, row, 0));
	foreach(cell, batch->tables)
	{
		Table *table = lfirst(cell);

		if (strcmp(table->name, relation) != 0 && edges_start_at(table->edges, relation))
			readers = lappend(readers, table);
	}
	return readers;
}

static void
apply_output(Batch *batch, const JsonbValue *output)
{
	Table *table = table_named(batch, json_text(json_get(output, "relation")));
	List *edges = edges_from_json(json_get(output, "edges"));
	bool is_from_others = false;
	bool moves_values = false;
	ListCell *cell;

	foreach(cell, edges)
	{
		const NamedEdge *edge = lfirst(cell);
		const char *source = edge->relation;

		moves_values |= edge->target_field != NULL && !same_text(edge->field, edge->target_field);
		if (same_text(source, table->name))
			continue;
		is_from_others = true;

		Interned *known =
			source ? intern_find(batch->tables_by_name, source, (int) strlen(source)) : NULL;

		if (known != NULL)
			((Table *) known->payload)->read_in = batch->transaction;
	}
	if (!is_from_others)
	{
		/* It does not fill the table, so it replaces nothing. */
		if (moves_values)
			set_edges(table, list_concat(edges, table->edges));
		return;
	}

	/* A table that one transaction fills, reads and fills again has passed on both its loads. */
	if (table->is_emptied &&
		!(table->written_in == batch->transaction && table->read_in == batch->transaction))
		table->edges = NIL;
	table->is_emptied = false;
	table->written_in = batch->transaction;
	set_edges(table, list_concat(edges, table->edges));
}

/* A table that no other transaction could see was the job's own, as a temporary one is. */
static void
apply_drop(Batch *batch, Table *table)
{
	ListCell *cell;

	table->is_dropped = table->is_emptied = table->is_changed = true;
	if (table->created_in != batch->transaction || table->edges == NIL)
		return;

	/* Its edges from one of its own columns to another are followed one step. */
	List *sources =
		edges_through(edges_through(table->edges, table->name, table->edges), table->name, NIL);

	foreach(cell, readers_of(batch, table->name))
		set_edges(lfirst(cell),
				  edges_through(((Table *) lfirst(cell))->edges, table->name, sources));
	table->edges = NIL;
}

static void
apply_rename(Batch *batch, Table *from, Table *to)
{
	const char *name = to->name;
	ListCell *cell;

	*to = *from;
	to->name = name;
	to->moved_to = NULL;
	set_edges(to, edges_with_source_renamed(from->edges, from->name, NULL, name));
	*from = (Table){.name = from->name, .is_changed = true, .moved_to = name};
	foreach(cell, batch->tables)
		if (same_text(((Table *) lfirst(cell))->moved_to, from->name))
			((Table *) lfirst(cell))->moved_to = name;

	/* A view goes on reading the same relation, under whatever name. */
	(void) readers_of(batch, from->name);
	look_at_view(batch, name);
}

static void
apply_column_change(Batch *batch, Table *table, const char *field, const char *new_name)
{
	ListCell *cell;

	set_edges(table, edges_with_target_renamed(table->edges, field, new_name));
	if (new_name == NULL)
		return;
	foreach(cell, lappend(readers_of(batch, table->name), table))
		set_edges(lfirst(cell), edges_with_source_renamed(((Table *) lfirst(cell))->edges,
														  table->name, field, new_name));
}

static void
apply_event(Batch *batch, const JsonbValue *event)
{
	const char *what = json_text(json_get(event, "event"));
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	if (same_text(what, "write"))
	{
		foreach(cell, json_elements(json_get(event, "outputs")))
			apply_output(batch, lfirst(cell));
		batch->views = list_concat(batch->views, json_texts(json_get(event, "views")));
		return;
	}

	Table *table = table_named(batch, json_text(json_get(event, "relation")));
	const char *field = json_text(json_get(event, "field"));
	const char *new_name = json_text(json_get(event, "to"));

	look_at_view(batch, table->name);
	if (field != NULL)
		apply_column_change(batch, table, field, new_name);
	else if (same_text(what, "rename"))
		apply_rename(batch, table, table_named(batch, new_name));
	else if (same_text(what, "create"))
		*table = (Table){.name = table->name, .is_changed = true, .created_in = batch->transaction};
	else if (same_text(what, "truncate"))
		table->is_emptied = table->is_changed = true;
	else if (same_text(what, "drop"))
		apply_drop(batch, table);
}

/*
 * Tables that were written from a renamed table follow it, unless another has taken its name. That
 * is how a table is swapped for its next build, and its readers mean the name.
 */
static void
follow_renames(Batch *batch)
{
	ListCell *moved;
	ListCell *reader;

	foreach(moved, batch->tables)
	{
		const Table *table = lfirst(moved);

		if (table->moved_to != NULL)
			foreach(reader, readers_of(batch, table->name))
				set_edges(lfirst(reader),
						  edges_with_source_renamed(((Table *) lfirst(reader))->edges, table->name,
													NULL, table->moved_to));
	}
}

static Jsonb *
net_result(Batch *batch)
{
	JsonBuilder json = {0};
	ListCell *cell;

	follow_renames(batch);
	json_begin_array(&json, NULL);
	foreach(cell, batch->tables)
	{
		Table *table = lfirst(cell);

		if (!table->is_changed)
			continue;

		/* A dropped table stays in the graph while lineage leads through it. */
		if (table->is_dropped && table->edges != NIL && readers_of(batch, table->name) == NIL)
			table->edges = NIL;
		json_begin_object(&json, NULL);
		json_add_text(&json, "relation", table->name);
		json_add_bool(&json, "is_emptied", table->is_emptied);
		edges_to_json(&json, "edges", table->edges);
		json_end(&json);
	}
	return json_finish(&json);
}

static int
flush_batch(void)
{
	Rows *queued = query_write(take_queued, ARGS(arg_int8(BATCH_TRANSACTIONS)));
	Batch batch = {.tables_by_name = intern_create()};
	bool has_lost = false;
	ListCell *cell;

	for (int row = 0; row < queued->count; row++)
	{
		batch.transaction++;
		if (rows_isnull(queued, row, 0))
			has_lost = true;
		else
			foreach(cell, json_elements(json_root(rows_jsonb(queued, row, 0))))
				apply_event(&batch, lfirst(cell));
	}
	if (queued->count == 0)
		return 0;

	Jsonb *tables = net_result(&batch);

	(void) query_write(store_batch,
					   ARGS(arg_jsonb(tables), arg_texts(batch.views), arg_bool(has_lost)));
	return queued->count;
}

int64
tracking_flush(void)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql lineage batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	int64 total = 0;
	int count;

	/* A batch that is not full was the last. Under a stream of commits there would be no other end.
	 */
	do
	{
		total += count = flush_batch();
		MemoryContextReset(memory);
	} while (count == BATCH_TRANSACTIONS);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
	return total;
}

PG_FUNCTION_INFO_V1(incql_flush_lineage);
Datum
incql_flush_lineage(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(tracking_flush());
}
