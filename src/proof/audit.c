/*
 * Checking the records against the ledger, and the ledger against a checkpoint.
 *
 * The tree is rebuilt from the stored leaves, and each record is compared with its own. So a
 * changed record is one finding, and a rewritten ledger is another.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/pinned.h"
#include "common/query.h"
#include "proof/ledger.h"
#include "proof/values.h"

#define NO_NUMBER ((NullableDatum){.isnull = true})
#define NUMBER(number) ((NullableDatum){.value = Int64GetDatum(number)})

typedef struct Span
{
	int64 first_leaf;
	int64 first_id;
	int leaf_count;
	int column_count;
	TimestampTz complete_before;
	const char *records;
	const char *nodes;
	int64 node_bytes;
} Span;

typedef struct Audit
{
	ReturnSetInfo *findings;
	List *tables;
	MemoryContext scratch;
	bool lists_unsealed;
	int64 unsealed_count;

	bool has_checkpoint;
	LedgerHead checkpoint;
	MerkleHash checkpoint_root;
	bool checkpoint_holds;

	MerkleTree tree; /* it stops growing where leaves are missing */
	int64 next_leaf;
	TimestampTz complete_before; /* what the spans so far have said */
} Audit;

static const char *const select_spans =
	"SELECT first_leaf, first_id, leaf_count, column_count, complete_before, records, nodes"
	" FROM incql_internal.ledger ORDER BY first_leaf";

static void
report(Audit *audit, const char *kind, const char *records, NullableDatum id, NullableDatum leaf,
	   const char *detail)
{
	Datum values[] = {CStringGetTextDatum(kind), records ? CStringGetTextDatum(records) : (Datum) 0,
					  id.value, leaf.value, CStringGetTextDatum(detail)};
	bool nulls[] = {false, records == NULL, id.isnull, leaf.isnull, false};

	tuplestore_putvalues(audit->findings->setResult, audit->findings->setDesc, values, nulls);
}

/* Reports the record if the ledger or the checkpoint was complete for its time without it. */
static bool
report_if_back_dated(Audit *audit, const RecordScan *scan, NullableDatum leaf)
{
	TimestampTz earliest = audit->complete_before;
	TimestampTz stamp = record_time(scan);

	if (audit->has_checkpoint &&
		(leaf.isnull || DatumGetInt64(leaf.value) >= audit->checkpoint.size) &&
		audit->checkpoint_holds)
		earliest = Max(earliest, audit->checkpoint.complete_before);
	if (stamp >= earliest)
		return false;

	char *stamped = pstrdup(timestamptz_to_str(stamp));

	report(audit, "back_dated", scan->table->name, NUMBER(scan->id), leaf,
		   psprintf("It is stamped %s, but was not among the records sealed up to %s.", stamped,
					timestamptz_to_str(earliest)));
	return true;
}

static MerkleHash
stored_leaf(const Span *span, int offset)
{
	int64 node = merkle_node_count(span->first_leaf + offset) - merkle_node_count(span->first_leaf);
	MerkleHash hash;

	memcpy(hash.bytes, span->nodes + node * SHA256_BYTES, SHA256_BYTES);
	return hash;
}

static void
check_record(Audit *audit, const Span *span, int offset, const RecordScan *scan)
{
	LeafFormat *format = record_format(scan->table, span->column_count);
	MerkleHash actual = leaf_hash(format, scan->record, NULL);
	MerkleHash sealed = stored_leaf(span, offset);
	const char *column = leaf_altered_later_column(format, scan->record);
	NullableDatum leaf = NUMBER(span->first_leaf + offset);

	if (!merkle_equal(&actual, &sealed))
		report(audit, "changed", span->records, NUMBER(scan->id), leaf,
			   "It is not what was sealed.");
	else if (column != NULL)
		report(
			audit, "changed", span->records, NUMBER(scan->id), leaf,
			psprintf("It was sealed before the column %s existed, but has a value there.", column));
	else
		(void) report_if_back_dated(audit, scan, leaf);
}

static void
check_records(Audit *audit, const Span *span)
{
	RecordTable *table = record_table_named(audit->tables, span->records);

	if (table == NULL)
	{
		report(audit, "unreadable", span->records, NUMBER(span->first_id), NUMBER(span->first_leaf),
			   psprintf("The table of these %d records is gone, or has lost its primary key or "
						"its stamps.",
						span->leaf_count));
		return;
	}

	RecordScan scan =
		record_scan_begin(table, span->first_id, span->first_id + (span->leaf_count - 1));
	bool has_record = record_scan_next(&scan);

	for (int offset = 0; offset < span->leaf_count; offset++)
	{
		int64 id = span->first_id + offset;

		if (!has_record || scan.id != id)
			report(audit, "removed", span->records, NUMBER(id), NUMBER(span->first_leaf + offset),
				   "It was sealed, and is no longer there.");
		for (; has_record && scan.id == id; has_record = record_scan_next(&scan))
			check_record(audit, span, offset, &scan);
	}
	record_scan_end(&scan);
}

static void
compare_with_checkpoint(Audit *audit)
{
	if (audit->has_checkpoint && audit->tree.size == audit->checkpoint.size)
	{
		MerkleHash root = merkle_root(&audit->tree);

		audit->checkpoint_holds = merkle_equal(&root, &audit->checkpoint_root);
	}
}

static void
check_nodes(Audit *audit, const Span *span)
{
	StringInfo nodes = makeStringInfo();

	if (audit->tree.size != span->first_leaf)
		return;
	for (int offset = 0; offset < span->leaf_count;)
	{
		MerkleHash leaves[BATCH_MESSAGES];
		int count = 0;

		/* The tree must stop at the checkpoint's size, if that lies in this span. */
		do
			leaves[count++] = stored_leaf(span, offset++);
		while (offset < span->leaf_count && count < BATCH_MESSAGES &&
			   span->first_leaf + offset != audit->checkpoint.size);
		merkle_push_leaves(&audit->tree, leaves, count, nodes);
		compare_with_checkpoint(audit);
	}
	if (memcmp(nodes->data, span->nodes, nodes->len) != 0)
		report(audit, "ledger_damaged", NULL, NO_NUMBER, NUMBER(span->first_leaf),
			   "The tree's stored nodes do not follow from its leaves.");
}

static bool
span_is_well_formed(const Span *span)
{
	return span->leaf_count > 0 && span->first_leaf >= 0 && span->first_leaf < PG_INT64_MAX / 4 &&
		   span->first_id <= PG_INT64_MAX - (span->leaf_count - 1) &&
		   span->node_bytes ==
			   SHA256_BYTES * (merkle_node_count(span->first_leaf + span->leaf_count) -
							   merkle_node_count(span->first_leaf));
}

/* A span with a NULL in it reads as one with no leaves. */
static Span
read_span(const TupleTableSlot *row)
{
	const Datum *values = row->tts_values;

	if (memchr(row->tts_isnull, true, row->tts_nvalid) != NULL)
		return (Span){0};

	bytea *nodes = DatumGetByteaPP(values[6]);

	return (Span){
		DatumGetInt64(values[0]), DatumGetInt64(values[1]),		  DatumGetInt32(values[2]),
		DatumGetInt32(values[3]), DatumGetTimestampTz(values[4]), TextDatumGetCString(values[5]),
		VARDATA_ANY(nodes),		  VARSIZE_ANY_EXHDR(nodes)};
}

static void
check_span(TupleTableSlot *row, void *argument)
{
	Audit *audit = argument;
	MemoryContext outer = MemoryContextSwitchTo(audit->scratch);
	Span span = read_span(row);

	if (!span_is_well_formed(&span))
		report(audit, "ledger_damaged", span.records, NO_NUMBER, NUMBER(span.first_leaf),
			   "A row of the ledger is malformed.");
	else
	{
		if (span.first_leaf != audit->next_leaf)
			report(audit, "ledger_damaged", NULL, NO_NUMBER, NUMBER(audit->next_leaf),
				   psprintf("The next leaf in the ledger is %lld.", (long long) span.first_leaf));
		check_nodes(audit, &span);
		check_records(audit, &span);
		audit->next_leaf = span.first_leaf + span.leaf_count;
		audit->complete_before = Max(audit->complete_before, span.complete_before);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(audit->scratch);
}

static void
check_gap(const LedgerGap *gap, void *argument)
{
	Audit *audit = argument;
	RecordScan scan = record_scan_begin(gap->table, gap->first, gap->last);

	while (record_scan_next(&scan))
	{
		MemoryContext outer = MemoryContextSwitchTo(audit->scratch);

		if (!report_if_back_dated(audit, &scan, NO_NUMBER))
		{
			audit->unsealed_count++;
			if (audit->lists_unsealed)
				report(audit, "unsealed", gap->table->name, NUMBER(scan.id), NO_NUMBER,
					   "It is not in the ledger yet, so a change to it would not be seen.");
		}
		MemoryContextSwitchTo(outer);
		MemoryContextReset(audit->scratch);
	}
	record_scan_end(&scan);
}

/* The audit finds records by their primary key, and readers can find them without it. */
static void
check_index(Audit *audit, RecordTable *table)
{
	int64 count = record_count_unindexed(table);

	if (count != 0)
		report(audit, "unreadable", table->name, NO_NUMBER, NO_NUMBER,
			   psprintf(
				   "Its primary key's index misses %lld of its rows. REINDEX it, and audit again.",
				   (long long) count));
}

static void
report_checkpoint(Audit *audit)
{
	long long size = audit->checkpoint.size;

	if (!audit->has_checkpoint || audit->checkpoint_holds)
		return;
	if (audit->next_leaf < size)
		report(audit, "tree_truncated", NULL, NO_NUMBER, NUMBER(audit->next_leaf),
			   psprintf("The checkpoint has %lld leaves, and the ledger only %lld.", size,
						(long long) audit->next_leaf));
	else
		report(audit, "tree_rebuilt", NULL, NO_NUMBER, NO_NUMBER,
			   psprintf("The ledger's first %lld leaves do not give the checkpoint's root.", size));
}

/* Takes the checkpoint's size, root and time, or NULLs; and whether to list unsealed records. */
PG_FUNCTION_INFO_V1(incql_audit_records);
Datum
incql_audit_records(PG_FUNCTION_ARGS)
{
	int nest_level = pin_value_settings();
	Audit audit = {.findings = (ReturnSetInfo *) fcinfo->resultinfo,
				   .lists_unsealed = !PG_ARGISNULL(3) && PG_GETARG_BOOL(3),
				   .complete_before = DT_NOBEGIN};

	InitMaterializedSRF(fcinfo, 0);
	audit.has_checkpoint = !PG_ARGISNULL(0) && !PG_ARGISNULL(1) && !PG_ARGISNULL(2) &&
						   hash_from_bytea(PG_GETARG_BYTEA_PP(1), &audit.checkpoint_root);
	if (audit.has_checkpoint)
		audit.checkpoint = (LedgerHead){PG_GETARG_INT64(0), PG_GETARG_TIMESTAMPTZ(2)};
	audit.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "incql audit", ALLOCSET_DEFAULT_SIZES);
	audit.tables = record_tables_open();

	compare_with_checkpoint(&audit);
	query_each(select_spans, NO_ARGS, check_span, &audit);
	report_checkpoint(&audit);
	ledger_each_gap(audit.tables, DT_NOBEGIN, check_gap, &audit);
	for (int i = 0; i < list_length(audit.tables); i++)
		check_index(&audit, list_nth(audit.tables, i));
	if (audit.unsealed_count > 0 && !audit.lists_unsealed)
		ereport(NOTICE,
				errmsg_plural("%lld record is not sealed yet", "%lld records are not sealed yet",
							  audit.unsealed_count, (long long) audit.unsealed_count),
				errhint("incql.seal() seals them, and include_unsealed => true lists them."));

	record_tables_close(audit.tables);
	MemoryContextDelete(audit.scratch);
	unpin_settings(nest_level);
	return (Datum) 0;
}
