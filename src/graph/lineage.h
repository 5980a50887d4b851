/*
 * Column lineage from an analysed query tree. Nothing is planned or run.
 */
#ifndef INCQL_GRAPH_LINEAGE_H
#define INCQL_GRAPH_LINEAGE_H

#include "nodes/bitmapset.h"
#include "nodes/parsenodes.h"

#include "common/intern.h"

/* The first four lead to a field. The rest decide which rows there are, and lead to a relation. */
typedef enum LineageKind
{
	LINEAGE_VALUE,
	LINEAGE_WINDOW,
	LINEAGE_CONDITIONAL,
	LINEAGE_UNKNOWN,
	LINEAGE_CONTROL,
	LINEAGE_GROUPING,
	LINEAGE_ORDERING,
	LINEAGE_JOIN,
	LINEAGE_READ,
	LINEAGE_KINDS
} LineageKind;

#define LEADS_TO_FIELD(kind) ((kind) < LINEAGE_CONTROL)

/* A column, a relation's rows (column 0), or a function that cannot be seen through. */
typedef struct Origin
{
	Oid relation;
	int32 column;
	Oid function;
} Origin;

/* As an origin's function: a variable of a procedure, which may hold what was read from anywhere.
 */
#define VARIABLE_ORIGIN ((Oid) PG_UINT32_MAX)

/* A set of uses, each of one origin in one way. It is never changed once it is shared. */
typedef Bitmapset Uses;

#define USE(origin, kind, is_conservative)                                                         \
	(((origin) *LINEAGE_KINDS + (kind)) * 2 + (is_conservative))
#define USE_ORIGIN(use) ((use) / 2 / LINEAGE_KINDS)
#define USE_KIND(use) ((LineageKind) ((use) / 2 % LINEAGE_KINDS))
#define USE_IS_CONSERVATIVE(use) ((use) % 2)

/* What a query returns, or what it writes to a relation. */
typedef struct Output
{
	Oid relation;  /* that is written */
	List *columns; /* of Uses *, by position; for a relation, by attribute number */
	Uses *rows;
} Output;

typedef struct Lineage
{
	Output *result;
	List *writes;  /* of Output *, one for each statement that writes */
	List *origins; /* of Origin *, every one that the query mentions */
	InternTable *origin_numbers;
	int calls_followed;
	bool
		has_variables; /* its parameters are a procedure's variables, and not the client's values */
} Lineage;

/* The tree may have been rewritten. A view still counts as a relation then. */
extern Lineage *lineage_of(Query *query);

/* For a statement that a function or a procedure runs. */
extern Lineage *lineage_with_variables(Query *query);
extern bool has_parameter(Node *tree);

/* Leaves a variable only where it gives a column its value. Tells whether it does so anywhere. */
extern bool keep_variables_as_values(Lineage *lineage);

/* Whether a tree reads a relation other than the given one, or calls a function that might. */
extern bool may_read_other_relation(Node *tree, Oid relation);

/* Whether a write may give a column a value from another column or row of the same relation. */
extern bool may_move_values(Query *query);

#endif
