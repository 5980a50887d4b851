/*
 * A comparison's rows in SQL that any PostgreSQL server can run: it has none of our functions, and
 * no parameters, since COPY takes none. A user's filter and expressions run where the rows are.
 */
#ifndef INCQL_DEPARSE_REMOTE_H
#define INCQL_DEPARSE_REMOTE_H

#include "compare/deparse.h"
#include "compare/value_type.h"
#include "digest/shape.h"

/* Columns that a query may have besides the outputs' aliases. */
#define RANK_COLUMN "rank" /* bigint: equal for rows that tie in the comparison's order */
#define MARK_COLUMN "mark" /* the watermark column */
#define CTID_COLUMN "place"

typedef struct PlainQuery
{
	const Comparison *comparison;
	SideIndex side;
	const char *from; /* the relation */
	bool has_ctid;
	bool is_probe; /* it is only to be described, and fails if an expression returns a set */
} PlainQuery;

/* The partitions, and then the values. */
extern List *comparison_outputs(const Comparison *comparison);

/* Their types on one side. One that the reader has not described is taken for this database's. */
extern const ValueType **output_value_types(const Comparison *comparison, SideIndex side);

/* The shape of one side's outputs. */
extern Shape *shape_of_rows(const RowSet *rows, const Selection *selection);

/* Whether this side's rows have a rank, by which they must be sorted here before they are used. */
extern bool side_is_ranked(const Comparison *comparison, SideIndex side);

/* A subquery for a FROM clause. */
extern char *deparse_plain_outputs(const PlainQuery *query);

/*
 * A condition on that, which holds at least for the selection's scopes and locators. The outputs
 * have these types there.
 */
extern char *deparse_plain_narrowing(const RowSet *rows, const ValueType *const *types);

/* The condition that a row is past the selection's watermark, whose column has this type. */
extern char *deparse_plain_past(const RowSet *rows, Oid type);

#endif
