/*
 * An assertion's observations, in the order of their scopes.
 */
#ifndef INCQL_FACT_READER_H
#define INCQL_FACT_READER_H

#include "reduce/fact_row.h"
#include "reduce/recent.h"

typedef struct FactReader FactReader;

/* The row lasts only for the call. */
typedef void (*FactRowCallback)(const FactRow *row, void *argument);

/* Rows of the type of incql.observations that are in no table, in the order of their scopes. */
typedef struct GivenRows
{
	int count;
	Datum *rows;
} GivenRows;

extern FactReader *fact_reader_open(const Evidence *evidence, FactRowCallback callback,
									void *argument);

/* The scopes from low up to, but not including, high. */
extern void fact_reader_range(FactReader *reader, const char *low, const char *high);

/* Those that recent_evidence() has chosen. */
extern void fact_reader_recent(FactReader *reader, const Recent *recent);

/* What the runs from first up to, but not including, end reported at one scope. */
extern void fact_reader_runs(FactReader *reader, const char *scope, int64 first, int64 end);

/* What one run reported at and below a scope, and every correction there. */
extern void fact_reader_run(FactReader *reader, const char *scope, int64 run);

extern void fact_reader_close(FactReader *reader);

#endif
