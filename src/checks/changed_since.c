/*
 * incql.changed_since(), and what the catalogs alone can say of the same.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/arguments.h"
#include "common/bytes.h"
#include "common/relations.h"
#include "common/subtransaction.h"
#include "compare/local_mark.h"
#include "remote/connection.h"

/* The columns of incql_internal.standing_reads(). */
typedef enum ReadColumn
{
	READ_RELATION,
	READ_SIDE,
	READ_AT,
	READ_LAYOUT,
	READ_MARK,
	READ_DOUBT,
	READ_ASSERTION,
} ReadColumn;

typedef struct Inquiry
{
	const char *relation;
	const Jsonb *layout;
	const Jsonb *mark;
	RelationChange change;
} Inquiry;

static void
ask_reader(void *argument)
{
	Inquiry *inquiry = argument;
	Reader *reader = reader_open_if_there(inquiry->relation);

	if (reader == NULL)
		inquiry->change = (RelationChange){RELATION_DROPPED, NULL};
	else
		inquiry->change =
			reader->methods->change_since_mark != NULL
				? reader->methods->change_since_mark(reader, inquiry->layout, inquiry->mark)
				: CHANGE_UNKNOWN("Its rows are read in a way that leaves no trace of changes.");
}

/* A set may have more relations than there is room for locks. */
static void
ask_and_unlock(void *inquiry)
{
	run_and_roll_back(ask_reader, inquiry);
}

static RelationChange
change_since_read(const Rows *reads, int row)
{
	Inquiry inquiry = {rows_text(reads, row, READ_RELATION), rows_jsonb(reads, row, READ_LAYOUT),
					   rows_jsonb(reads, row, READ_MARK), UNCHANGED};
	const char *doubt = rows_text(reads, row, READ_DOUBT);
	bool has_new_storage;

	if (inquiry.mark == NULL)
		return CHANGE_UNKNOWN(doubt);
	if (json_get(json_root(inquiry.mark), "oid") != NULL)
		inquiry.change =
			catalog_change(inquiry.relation, inquiry.layout, inquiry.mark, &has_new_storage);
	if (inquiry.change.status != RELATION_UNCHANGED)
		return inquiry.change;

	ErrorData *error = run_in_subtransaction(ask_and_unlock, &inquiry);

	if (error != NULL)
		return CHANGE_UNKNOWN(psprintf("It could not be read: %s.", error->message));
	return inquiry.change.status == RELATION_UNCHANGED && doubt != NULL ? CHANGE_UNKNOWN(doubt)
																		: inquiry.change;
}

static bool
is_same_relation(const Rows *reads, int a, int b)
{
	return same_text(rows_text(reads, a, READ_ASSERTION), rows_text(reads, b, READ_ASSERTION)) &&
		   same_text(rows_text(reads, a, READ_RELATION), rows_text(reads, b, READ_RELATION)) &&
		   same_text(rows_text(reads, a, READ_SIDE), rows_text(reads, b, READ_SIDE));
}

static void
put_row(const ReturnSetInfo *result, const Rows *reads, int row, RelationChange change)
{
	Datum values[6];
	bool nulls[6] = {false};

	values[0] = rows_datum(reads, row, READ_RELATION, &nulls[0]);
	values[1] = rows_datum(reads, row, READ_SIDE, &nulls[1]);
	values[2] = CStringGetTextDatum(relation_status_names[change.status]);
	values[3] = rows_datum(reads, row, READ_AT, &nulls[3]);
	values[4] = rows_datum(reads, row, READ_ASSERTION, &nulls[4]);
	nulls[5] = change.detail == NULL;
	values[5] = nulls[5] ? (Datum) 0 : CStringGetTextDatum(change.detail);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* After a partial run, the evidence is of several reads, and each must still hold. */
static Datum
changed_since(PG_FUNCTION_ARGS)
{
	char *assertion = required_text(fcinfo, 0, "assertion");
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql relation", ALLOCSET_DEFAULT_SIZES);

	InitMaterializedSRF(fcinfo, 0);
	push_fresh_snapshot();

	Rows *reads =
		query_read("SELECT * FROM incql_internal.standing_reads($1)", ARGS(arg_text(assertion)));

	for (int first = 0, row = 0; first < reads->count; first = row)
	{
		MemoryContext outer = MemoryContextSwitchTo(memory);
		RelationChange worst = UNCHANGED;

		for (; row < reads->count && is_same_relation(reads, first, row); row++)
			if (worst.status <= RELATION_UNKNOWN)
			{
				RelationChange change = change_since_read(reads, row);

				worst = change.status > worst.status ? change : worst;
			}
		put_row((ReturnSetInfo *) fcinfo->resultinfo, reads, first, worst);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(memory);
	}
	PopActiveSnapshot();
	MemoryContextDelete(memory);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(incql_changed_since);
Datum
incql_changed_since(PG_FUNCTION_ARGS)
{
	return remote_scope_call(changed_since, fcinfo);
}

PG_FUNCTION_INFO_V1(incql_catalog_change);
Datum
incql_catalog_change(PG_FUNCTION_ARGS)
{
	const Jsonb *mark = PG_GETARG_JSONB_P(2);
	bool has_new_storage;

	if (json_get(json_root(mark), "oid") == NULL)
		PG_RETURN_NULL();

	RelationChange change =
		catalog_change(optional_text(fcinfo, 0), PG_GETARG_JSONB_P(1), mark, &has_new_storage);

	if (change.status > RELATION_UNKNOWN)
		PG_RETURN_TEXT_P(cstring_to_text(relation_status_names[change.status]));
	if (has_new_storage)
		PG_RETURN_TEXT_P(cstring_to_text("truncated_or_rewritten"));
	PG_RETURN_NULL();
}
