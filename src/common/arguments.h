/*
 * Reading the arguments of a function that is not STRICT.
 */
#ifndef INCQL_ARGUMENTS_H
#define INCQL_ARGUMENTS_H

#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* Raises the error for a required argument that is NULL. */
extern void require_argument(bool isnull, const char *name);

/* Raises invalid_parameter_value unless the condition holds. */
extern void require_valid(bool condition, const char *message, const char *detail,
						  const char *hint);

/* Names are indexed, so they are limited to this. */
#define NAME_MAX_BYTES 500

/* Raises an error unless the text is there, not empty, and within the limit. */
extern void require_name(const char *value, const char *name);

extern char *required_text(FunctionCallInfo fcinfo, int position, const char *name);

/* NULL or NIL when the argument is NULL. */
extern char *optional_text(FunctionCallInfo fcinfo, int position);
extern List *optional_texts(FunctionCallInfo fcinfo, int position, const char *name);
extern Jsonb *optional_jsonb(FunctionCallInfo fcinfo, int position);

#endif
