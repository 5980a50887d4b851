/*
 * The rows of a MySQL table, one at a time.
 *
 * They are streamed, and the connection carries one result at a time. A query that joins two tables
 * of one server starts a second, so the rest of the first is then put aside in a tuplestore.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

#include "common/arrays.h"
#include "mysql/conditions.h"
#include "mysql/rows.h"
#include "types/diagnostics.h"

struct MysqlRows
{
	MysqlResult *result;
	TupleDesc descriptor;
	MysqlField *fields;
	MemoryContext memory;
	ResourceOwner owner;

	Tuplestorestate *put_aside; /* or NULL */
	TupleTableSlot *taken;		/* from there */
	bool lost_rows;				/* by an error on their way there, which someone has caught */
};

static bool
read_row(MysqlRows *rows, Datum *values, bool *nulls)
{
	const MysqlValue *value = mysql_result_next(rows->result);

	if (value == NULL)
		return false;
	for (int i = 0; i < rows->descriptor->natts; i++)
		if (rows->fields[i].column != NULL)
			values[i] = mysql_field_value(&rows->fields[i], value++, &nulls[i]);
		else
			nulls[i] = true;
	return true;
}

static void
put_rest_aside(void *argument)
{
	MysqlRows *rows = argument;
	MemoryContext outer = MemoryContextSwitchTo(rows->memory);
	MemoryContext row_memory =
		AllocSetContextCreate(rows->memory, "incql row", ALLOCSET_DEFAULT_SIZES);
	ResourceOwner outer_owner = CurrentResourceOwner;
	Datum *values = palloc(sizeof(Datum) * rows->descriptor->natts);
	bool *nulls = palloc(sizeof(bool) * rows->descriptor->natts);

	/* Its file must outlast any subtransaction that the other query runs in. */
	CurrentResourceOwner = rows->owner;

	Tuplestorestate *store = tuplestore_begin_heap(false, false, work_mem);

	CurrentResourceOwner = outer_owner;
	rows->taken =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(rows->descriptor), &TTSOpsMinimalTuple);
	rows->put_aside = store;
	rows->lost_rows = true;
	MemoryContextSwitchTo(row_memory);
	while (read_row(rows, values, nulls))
	{
		tuplestore_putvalues(store, rows->descriptor, values, nulls);
		MemoryContextReset(row_memory);
	}
	rows->lost_rows = false;
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(row_memory);
}

static void
note_read_point(MysqlSession *session, const MysqlTable *table, Source *source)
{
	const MysqlState *state = mysql_session_state(session);

	source_set_origin(source, state->system, state->position, table->keeps_snapshot);
	if (table->keeps_history)
		source_note(
			source,
			diagnostic(
				"history_not_read",
				psprintf("%s is system-versioned. Only its current rows were read.", source->name),
				"To check its history too, compare a view of it FOR SYSTEM_TIME ALL."));
	if (table->keeps_snapshot)
		return;
	source_note(
		source,
		diagnostic("no_snapshot",
				   table->is_view
					   ? psprintf("%s is a view in MySQL. It was read under the snapshot only if "
								  "all the tables beneath it are transactional.",
								  source->name)
					   : psprintf("%s has the engine %s, which keeps no snapshot. It was read as "
								  "it was at that moment.",
								  source->name, table->engine),
				   "Stop the writes to it while it is checked."));
}

MysqlRows *
mysql_rows_begin(MysqlSession *session, const MysqlTable *table, Source *source,
				 TupleDesc descriptor, MysqlField *fields, List *conditions)
{
	MysqlRows *rows = palloc(sizeof(MysqlRows));
	MysqlForm *forms = palloc0(sizeof(MysqlForm) * (descriptor->natts + 1));
	List *selected = NIL;

	*rows = (MysqlRows){.descriptor = descriptor,
						.fields = fields,
						.memory = CurrentMemoryContext,
						.owner = CurrentResourceOwner};
	for (int i = 0; i < descriptor->natts; i++)
	{
		if (fields[i].column == NULL)
			continue;
		fields[i].source = source;
		mysql_field_prepare(&fields[i]);
		forms[list_length(selected)] = fields[i].form;
		selected = lappend(selected, fields[i].sql);
	}
	if (selected == NIL)
		selected = list_make1("''");

	char *narrowing = mysql_conditions(conditions, fields);

	note_read_point(session, table, source);
	rows->result =
		mysql_result_begin(session,
						   psprintf("SELECT %s FROM %s WHERE %s", strings_join(selected, ", "),
									table->sql, narrowing != NULL ? narrowing : "TRUE"),
						   forms, list_length(selected), put_rest_aside, rows);
	return rows;
}

/* The slot frees a row that was read from the file, so that must not be in a row's own memory. */
static bool
take_row_put_aside(MysqlRows *rows)
{
	MemoryContext outer = MemoryContextSwitchTo(rows->memory);
	bool found = tuplestore_gettupleslot(rows->put_aside, true, false, rows->taken);

	MemoryContextSwitchTo(outer);
	return found;
}

bool
mysql_rows_next(MysqlRows *rows, TupleTableSlot *slot)
{
	int count = rows->descriptor->natts;

	if (rows->lost_rows)
		ereport(ERROR, errcode(ERRCODE_FDW_ERROR),
				errmsg("an earlier error has ended a scan of MySQL"));
	ExecClearTuple(slot);
	if (rows->put_aside != NULL && take_row_put_aside(rows))
	{
		slot_getallattrs(rows->taken);
		memcpy(slot->tts_values, rows->taken->tts_values, sizeof(Datum) * count);
		memcpy(slot->tts_isnull, rows->taken->tts_isnull, sizeof(bool) * count);
	}
	else if (!read_row(rows, slot->tts_values, slot->tts_isnull))
		return false;
	ExecStoreVirtualTuple(slot);
	return true;
}

void
mysql_rows_end(MysqlRows *rows)
{
	mysql_result_abandon(rows->result);
	if (rows->put_aside == NULL)
		return;
	ExecDropSingleTupleTableSlot(rows->taken);
	tuplestore_end(rows->put_aside);
}
