/*
 * Lineage through a session's temporary tables.
 *
 * Two jobs may each have a temporary table named t, so such a table can be no node of the graph.
 * The session remembers where its contents came from instead, and a statement that reads it is
 * described as reading those sources. What is remembered is rolled back with the transaction.
 */
#ifndef INCQL_GRAPH_TEMP_TABLES_H
#define INCQL_GRAPH_TEMP_TABLES_H

#include "utils/jsonb.h"

/* What a caller merely says of a table is kept apart, and never passes for what was seen to run. */
typedef enum StatementBasis
{
	STATEMENT_CLAIMED,
	STATEMENT_RUN
} StatementBasis;

extern bool is_temp_name(const char *relation);

/* Whether a description of describe_lineage()'s reads or writes a temporary table. */
extern bool names_temp_table(const Jsonb *description);

/* Remembers what the statement writes to temporary tables, and describes the rest without them. */
extern const Jsonb *through_temp_tables(const Jsonb *description, StatementBasis basis);

/* The table was dropped or truncated. */
extern void temp_tables_forget(const char *relation);

/* Any relation, or with a field one of its columns, was renamed. A dropped column has no name. */
extern void temp_tables_rename(const char *relation, const char *field, const char *new_name);

extern bool temp_tables_exist(void);

/* It grows whenever through_temp_tables() may give another result than before. */
extern uint64 temp_tables_version(void);

/* Ends the (sub)transaction of this nesting level. */
extern void temp_tables_end_level(int level, bool is_commit);

#endif
