/*
 * The queries of a comparison. Identifiers are quoted and values are bound. They are meant for the
 * sandbox, where only pg_catalog is on the search_path.
 */
#ifndef INCQL_DEPARSE_H
#define INCQL_DEPARSE_H

#include "nodes/parsenodes.h"

#include "common/query.h"
#include "verify/comparison.h"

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

	const char *shard;	   /* read this relation in the side's place */
	Arg past;			   /* if it has a type: only rows whose watermark column is above it */
	const char *time_zone; /* for a watermark column that has none */
	uint64 *locators;	   /* if not NULL: only rows with these */
	int locator_count;
} Selection;

/* Adds a parameter, and returns its placeholder. */
extern char *args_bind(Args *args, Arg arg);

extern bool is_integer(Oid type);

/* The partitions' values, and then the compared values. */
extern Statement deparse_rows(const Comparison *comparison, SideIndex side,
							  const Selection *selection);

/* The shape of those rows. */
extern Jsonb *describe_rows(const Comparison *comparison, const Selection *selection);

/* One row: the survey of those rows. */
extern Statement deparse_survey(const Comparison *comparison, SideIndex side,
								const Selection *selection);

/* Each row's encoded key. */
extern Statement deparse_keys(const Comparison *comparison, SideIndex side,
							  const Selection *selection);

/* Whether one of these queries, parsed, has a set-returning function above the relation itself. */
extern bool query_expands_rows(const Query *query);

#endif
