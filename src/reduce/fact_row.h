/*
 * From a row of incql.observations to a fact.
 */
#ifndef INCQL_FACT_ROW_H
#define INCQL_FACT_ROW_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "reduce/facts.h"

/* The table's first columns, which have a fixed width and are never NULL. */
typedef struct FixedColumns
{
	int64 id;
	TimestampTz recorded_at;
	int64 run_id;
	int64 assertion_id;
	TimestampTz event_time;
	int32 profile_version;
	uint8 lifecycle;
	uint8 outcome;
	uint8 assurance;
	uint8 finality;
} FixedColumns;

/* A place among the columns after those. */
typedef struct ColumnCursor
{
	const char *at;
	uint32 present; /* a bit for each column that is not NULL, the next one's lowest */
} ColumnCursor;

/* It points into the tuple. */
typedef struct FactRow
{
	const FixedColumns *fixed;
	const char *scope; /* not terminated */
	int scope_length;
	bool has_extent;
	ColumnCursor rest;
} FactRow;

typedef struct FactDecoder FactDecoder;

/* Rows are read by position, so this refuses a table that was altered. */
extern void require_fact_columns(TupleDesc descriptor);

extern FactRow fact_row(HeapTupleHeader tuple);

extern FactDecoder *fact_decoder(const Evidence *evidence);

/* Allocates in the current memory context. next is the same scope's previous fact, or NULL. */
extern Fact *fact_from_row(FactDecoder *decoder, const FactRow *row, Fact *next);

#endif
