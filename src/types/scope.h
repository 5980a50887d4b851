/*
 * Scopes: paths such as orders/order_date=2026-06-19, with one spelling each.
 *
 * A segment is a name, or name=value. In both, '/', '=', '%' and control characters are written
 * as %XX. The value %NULL is SQL NULL. A long name or value is cut, and ends in %# and a hash.
 */
#ifndef INCQL_SCOPE_H
#define INCQL_SCOPE_H

#include "lib/stringinfo.h"

#define SCOPE_MAX_BYTES 2000
#define SCOPE_MAX_DEPTH 16

/* Raises an error unless the scope is well formed. */
extern void scope_validate(const char *scope, int length);

/* The length of the first segment, which is the assertion's name. */
extern int scope_root_length(const char *scope, int length);

/* The length of the parent's scope, or 0 for a root. */
extern int scope_parent_length(const char *scope, int length);

/* Appends "/name=value". A NULL value is SQL NULL. */
extern void scope_append_segment(StringInfo scope, const char *name, const char *value);

/* The text of an escaped value; NULL for SQL NULL. *cut says that its end is lost. */
extern char *scope_unescape(const char *escaped, int length, bool *cut);

#endif
