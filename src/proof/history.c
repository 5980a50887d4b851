/*
 * Records as their leaves, for an archive that can be held against the ledger after they are
 * pruned.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/pinned.h"
#include "proof/records.h"
#include "proof/values.h"

PG_FUNCTION_INFO_V1(incql_record_leaves);
Datum
incql_record_leaves(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	int nest_level = pin_value_settings();
	List *tables = record_tables_open();
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	RecordTable *table = record_table_named(tables, name);
	StringInfo leaf = makeStringInfo();

	if (table == NULL)
		elog(ERROR, "%s has lost its primary key", name);
	InitMaterializedSRF(fcinfo, 0);

	LeafFormat *format =
		record_format(table, PG_ARGISNULL(3) ? leaf_column_count(table->heap) : PG_GETARG_INT32(3));
	RecordScan scan = record_scan_begin(table, PG_GETARG_INT64(1), PG_GETARG_INT64(2));

	while (record_scan_next(&scan))
	{
		TimestampTz stamp = record_time(&scan);

		if (stamp < PG_GETARG_TIMESTAMPTZ(4) || stamp >= PG_GETARG_TIMESTAMPTZ(5))
			continue;
		resetStringInfo(leaf);
		(void) leaf_hash(format, scan.record, leaf);

		bytea *bytes = bytes_to_bytea(leaf->data, leaf->len);

		tuplestore_putvalues(
			result->setResult, result->setDesc,
			(Datum[]){Int64GetDatum(scan.id), TimestampTzGetDatum(stamp), PointerGetDatum(bytes)},
			(bool[]){false, false, false});
		pfree(bytes);
	}
	record_scan_end(&scan);
	record_tables_close(tables);
	unpin_settings(nest_level);
	return (Datum) 0;
}
