/*
 * incql.changed_since(), and what the catalogs alone can say of the same.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "checks/recorded.h"
#include "checks/set.h"
#include "common/arguments.h"
#include "common/bytes.h"
#include "common/relations.h"
#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "compare/local_mark.h"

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

/* What a row of the result is about. All but the member may be NULL. */
typedef struct Subject
{
	const char *relation;
	const char *side;
	const char *member;
	NullableDatum checked_at;
} Subject;

static Subject
subject_of_read(const Rows *reads, int row)
{
	Subject subject = {.relation = rows_text(reads, row, READ_RELATION),
					   .side = rows_text(reads, row, READ_SIDE),
					   .member = rows_text(reads, row, READ_ASSERTION)};

	subject.checked_at.value = rows_datum(reads, row, READ_AT, &subject.checked_at.isnull);
	return subject;
}

static void
put_row(const ReturnSetInfo *result, Subject subject, RelationChange change)
{
	const char *texts[] = {
		subject.relation, subject.side, relation_status_names[change.status], NULL,
		subject.member,	  change.detail};
	Datum values[lengthof(texts)];
	bool nulls[lengthof(texts)];

	for (size_t i = 0; i < lengthof(texts); i++)
	{
		nulls[i] = texts[i] == NULL;
		values[i] = nulls[i] ? (Datum) 0 : CStringGetTextDatum(texts[i]);
	}
	values[3] = subject.checked_at.value;
	nulls[3] = subject.checked_at.isnull;
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

typedef struct NewTables
{
	const char *assertion;
	List *names[SIDES];
} NewTables;

static void
find_new_tables(void *argument)
{
	NewTables *found = argument;

	set_find_new_tables(found->assertion, found->names);
}

/* No read has left a mark on a table that was not there, so the catalogs are listed again. */
static void
put_new_tables(const ReturnSetInfo *result, const char *assertion)
{
	NewTables found = {.assertion = assertion};
	Subject subject = {.member = assertion, .checked_at.isnull = true};
	ListCell *cell;

	/* The transaction's own snapshot may be older than they are. */
	if (held_log_position() == NULL)
		sandbox_hold_earlier_snapshot(GetLatestSnapshot(), GetCurrentTimestamp(),
									  InvalidXLogRecPtr);

	ErrorData *error = run_in_subtransaction(find_new_tables, &found);

	if (error != NULL)
	{
		put_row(result, subject,
				CHANGE_UNKNOWN(psprintf("Its tables could not be listed: %s.", error->message)));
		return;
	}
	for_each_side(side)
		foreach(cell, found.names[side])
		{
			subject.relation = lfirst(cell);
			subject.side = side_names[side];
			put_row(result, subject,
					(RelationChange){RELATION_CREATED, "It has not been checked."});
		}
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
		put_row((ReturnSetInfo *) fcinfo->resultinfo, subject_of_read(reads, first), worst);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(memory);
	}
	put_new_tables((ReturnSetInfo *) fcinfo->resultinfo, assertion);
	PopActiveSnapshot();
	MemoryContextDelete(memory);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(incql_changed_since);
Datum
incql_changed_since(PG_FUNCTION_ARGS)
{
	return recorded_call(changed_since, fcinfo);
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
