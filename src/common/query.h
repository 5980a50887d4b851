/*
 * The only door to SPI.
 *
 * Our own statements are string constants. They run as the extension's owner, with kept plans.
 * Statements over a user's tables go through query_as_caller().
 */
#ifndef INCQL_QUERY_H
#define INCQL_QUERY_H

#include "datatype/timestamp.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef struct Arg
{
	Oid type;
	Datum value;
	bool isnull;
	bool is_opaque; /* to the planner, which would copy it into the plan, and print that for workers
					 */
} Arg;

typedef struct Args
{
	int count;
	const Arg *items;
} Args;

#define NO_ARGS ((Args){0, NULL})
#define ARGS(...) ((Args){lengthof(((Arg[]){__VA_ARGS__})), (Arg[]){__VA_ARGS__}})

/* A NULL pointer, and the id 0, become SQL NULL. */
extern Arg arg_text(const char *value);
extern Arg arg_texts(const List *strings);
extern Arg arg_jsonb(const Jsonb *value);
extern Arg arg_id(int64 id);
extern Arg arg_int8(int64 value);
extern Arg arg_bool(bool value);
extern Arg arg_oid(Oid value);
extern Arg arg_timestamptz(TimestampTz value);
extern Arg arg_datum(Oid type, Datum value, bool isnull);

/* A result, copied into the caller's memory context. */
typedef struct Rows
{
	int count;
	TupleDesc descriptor;
	HeapTuple *tuples;
} Rows;

/* Reads under the active snapshot, as a STABLE function does. */
extern Rows *query_read(const char *sql, Args args);

/* May write, and sees all that the transaction has done, as a VOLATILE function does. */
extern Rows *query_write(const char *sql, Args args);

/* Columns count from 0. SQL NULL reads as NULL, NIL, 0 or false. */
extern Datum rows_datum(const Rows *rows, int row, int column, bool *isnull);
extern bool rows_isnull(const Rows *rows, int row, int column);
extern char *rows_text(const Rows *rows, int row, int column);
extern List *rows_texts(const Rows *rows, int row, int column);
extern Jsonb *rows_jsonb(const Rows *rows, int row, int column);
extern int64 rows_int8(const Rows *rows, int row, int column);
extern bool rows_bool(const Rows *rows, int row, int column);

/* Makes the rows the result of a set-returning function that has the same columns. */
extern Datum rows_return(FunctionCallInfo fcinfo, const Rows *rows);

/*
 * Takes one row, with tts_values filled. It runs in the memory context from which the query was
 * started, possibly in parallel mode, so it must not write or start another query.
 */
typedef void (*RowCallback)(TupleTableSlot *row, void *argument);

/* As query_read(), for results of any size. */
extern void query_each(const char *sql, Args args, RowCallback callback, void *argument);

/* Streams one SELECT with the current user's rights, under the active snapshot. */
extern void query_as_caller(const char *sql, Args args, RowCallback callback, void *argument);

/* The columns that a SELECT would return, without running it. */
extern TupleDesc query_describe(const char *sql, Args args);

/* Its tree, analyzed and rewritten. */
extern struct Query *query_parse(const char *sql, Args args);

/* What the planner expects of it, in one process. */
typedef struct QueryEstimate
{
	double cost;
	double rows;
} QueryEstimate;

extern QueryEstimate query_estimate(const char *sql, Args args);

/*
 * Calls a function, and has those of our own statements that it runs planned with indexes only. It
 * is for code that looks a few records up at a time. A plan that was made while the tables were
 * small would scan them, ever more slowly, and under SERIALIZABLE would lock them whole.
 */
extern Datum call_with_index_plans(PGFunction function, FunctionCallInfo fcinfo);

/* Makes the transaction's own writes visible to query_read(), until PopActiveSnapshot(). */
extern void push_fresh_snapshot(void);

#endif
