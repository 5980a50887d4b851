/*
 * Turning row_security off on the servers that a query reads through postgres_fdw, so that a policy
 * there raises an error where it would hide rows.
 */
#ifndef INCQL_REMOTE_SECURITY_H
#define INCQL_REMOTE_SECURITY_H

#include "executor/execdesc.h"
#include "utils/plancache.h"

/*
 * Call these around the statement's execution. The first gives NULL if there is nothing to restore.
 * After an error, the abort restores the setting.
 */
extern QueryDesc *remote_security_disable(CachedPlanSource *statement, ParamListInfo params);
extern void remote_security_restore(QueryDesc *query);

#endif
