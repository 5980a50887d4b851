/*
 * Diagnostics: a jsonb array of objects, each with a "code".
 */
#ifndef INCQL_DIAGNOSTICS_H
#define INCQL_DIAGNOSTICS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#define DIAGNOSTICS_MAX_COUNT 100
#define DIAGNOSTICS_MAX_BYTES 65536

/* Raises an error unless the value has that shape and is within the limits. */
extern void diagnostics_validate(const Jsonb *diagnostics);

/* One diagnostic. The hint may be NULL. */
extern Jsonb *diagnostic(const char *code, const char *message, const char *hint);

/* One that lists the first of some names, in its message after "lead: " and as a member. */
extern Jsonb *diagnostic_of_names(const char *code, const char *lead, const char *member,
								  const List *names, const char *hint);

/* The same, as the member "columns". */
extern Jsonb *diagnostic_of_columns(const char *code, const char *lead, const List *columns,
									const char *hint);

/* The empty array. It is static. */
extern const Jsonb *no_diagnostics(void);

/* A list of diagnostics as their array. */
extern Jsonb *diagnostics_array(const List *diagnostics);

#endif
