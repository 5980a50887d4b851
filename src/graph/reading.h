/*
 * What the readers of a query tree share. They call each other, as queries and expressions nest.
 */
#ifndef INCQL_GRAPH_READING_H
#define INCQL_GRAPH_READING_H

#include "graph/uses.h"

/* One level of a query. */
typedef struct Scope
{
	Lineage *lineage;
	struct Scope *outer;
	Query *query;
	Output **entries;  /* by range table index, once needed */
	List *ctes;		   /* of Output *, as far as they have been read */
	List *assignments; /* the SET list being read */
	Uses *rows;

	/* The scope around a function's body has no query, but these. */
	Oid function;
	Uses **arguments;
} Scope;

/* lineage.c */
extern Output *read_query(Lineage *lineage, Scope *outer, Query *query);
extern Scope *scope_at(Scope *scope, Index levels_up);
extern void decides_rows(Scope *scope, const Uses *uses, LineageKind kind);

/* Column 0 is the whole row. */
extern Uses *column_uses(Scope *scope, int entry_number, int column);

/* expressions.c */
extern Uses *uses_of(Scope *scope, void *expression);

/* functions.c */
extern bool is_opaque(Oid function);

/* What a call returns, if it is of a function whose body can be read. Otherwise NULL. */
extern Output *read_call(Scope *scope, Node *call);
extern Uses *argument_uses(Scope *scope, const Param *parameter);

/* writes.c. It notes what the statement writes, and gives what it returns. */
extern Output *read_write(Scope *scope);

#endif
