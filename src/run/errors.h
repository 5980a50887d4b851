/*
 * An error of a check, as evidence.
 */
#ifndef INCQL_RUN_ERRORS_H
#define INCQL_RUN_ERRORS_H

#include "store/observation.h"

/* Whether it came from row-level security on one of these relations, given by qualified name. */
extern bool error_is_row_security(const ErrorData *error, const List *relations);

/* An errored result, still without scope and check. The message is kept for auditors. */
extern Observation error_observation(const ErrorData *error, const List *relations);

/* Stores something that only auditors may read, and returns its id. */
extern int64 restrict_detail(const char *kind, const Jsonb *content);

#endif
