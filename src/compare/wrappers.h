/*
 * How far a foreign data wrapper is trusted in the sandbox.
 *
 * postgres_fdw is left alone. Any other is asked only for rows, never to join, group or sort them,
 * since its server would do that under its own collations. This is done in the planner, so it holds
 * for every query of every kind of check, and for foreign tables beneath views and partitions.
 */
#ifndef INCQL_WRAPPERS_H
#define INCQL_WRAPPERS_H

#include "datatype/timestamp.h"
#include "nodes/extensible.h"
#include "nodes/pathnodes.h"

typedef enum WrapperKind
{
	WRAPPER_POSTGRES,
	WRAPPER_FILE,
	WRAPPER_BYPASSED, /* we read its server ourselves */
	WRAPPER_OTHER,
} WrapperKind;

extern WrapperKind wrapper_kind(Oid server);

/* A scan of our own, to be used in place of a wrapper's. */
typedef struct Bypass
{
	bool (*reads_server)(Oid server);

	/* A function that stands in a FROM clause for a table that has no foreign table. */
	bool (*reads_function)(Oid function);

	const CustomPathMethods *methods;
	TimestampTz (*earliest_snapshot)(void);
} Bypass;

/* Its path has a list of the attribute numbers that are needed, as its custom_private. */
extern void wrappers_init(const Bypass *bypass);

/* A scan of our own keeps its snapshot for the whole scope, which may outlast a transaction. */
extern TimestampTz wrappers_earliest_snapshot(void);

/* Plans a query that a wrapper may do as it likes with. */
extern PlannedStmt *wrappers_plan_freely(Query *query);

#endif
