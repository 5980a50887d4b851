/*
 * The queries of a comparison. Identifiers are quoted and values are bound. They are meant for the
 * sandbox, where only pg_catalog is on the search_path.
 */
#ifndef INCQL_DEPARSE_H
#define INCQL_DEPARSE_H

#include "nodes/parsenodes.h"

#include "common/query.h"
#include "compare/comparison.h"

typedef struct Statement
{
	char *sql;
	Args args;
} Statement;

/* Which rows a pass is about. All zero is every row. */
typedef struct Selection
{
	/* For the shape: see digest/shape.h. */
	List *only; /* NIL for all */
	List *skip_keys;
	int64 buckets;
	int64 sample;
	int64 sketch_cells;
	bool count_only;
	int64 folds_below; /* with fewer rows than this, the buckets will be added up and need not be
						  made */

	Arg past;			   /* if it has a type: only rows whose watermark column is above it */
	const char *time_zone; /* for a watermark column that has none */
	uint64 *locators;	   /* if not NULL: only rows with these */
	int locator_count;
} Selection;

/* Some of the rows of one side. */
typedef struct RowSet
{
	const Comparison *comparison;
	SideIndex side;
	Selection selection;

	/* For the reader to set. */
	const char *shard;	/* read this relation in the side's place */
	bool computes_here; /* keep a wrapper from sending our functions to its server */
} RowSet;

/* The condition that an output has one of some values, which an index can find. */
typedef struct ValueSearch
{
	const Output *output;
	Arg values; /* an array */
	bool or_null;
} ValueSearch;

/* Of ValueSearch: those that hold for all the selection's rows. */
extern List *deparse_searches(const RowSet *rows);

/* The selection's watermark, as it is to be compared with a column of this type. */
extern Arg watermark_to_compare(const RowSet *rows, Oid type);

/* Adds a parameter, and returns its placeholder. */
extern char *args_bind(Args *args, Arg arg);

extern bool is_integer(Oid type);

/* The partitions' values, and then the compared values. */
extern Statement deparse_rows(const RowSet *rows);

/* The shape of those rows. */
extern Jsonb *describe_rows(const Comparison *comparison, const Selection *selection);

/* One row: the survey of those rows. */
extern Statement deparse_survey(const RowSet *rows);

/* A row for each of these, in any order: its place in the list, and its survey. */
extern Statement deparse_surveys(const List *row_sets);

/* Whether a selection's "only" becomes a condition on the first partition level. */
extern bool partitions_can_be_searched(const Comparison *comparison, SideIndex side);

/* At most one row: a value of that level which is not NULL. And the rows that have such a value. */
extern Statement deparse_any_partition_value(const RowSet *rows);
extern Statement deparse_rows_with_partition_value(const RowSet *rows, Arg value);

/* Each row's encoded key. */
extern Statement deparse_keys(const RowSet *rows);

/* Whether one of these queries, parsed, has a set-returning function above the relation itself. */
extern bool query_expands_rows(const Query *query);

#endif
