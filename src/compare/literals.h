/*
 * Listed values and bounds, as values of the column that they are held against.
 *
 * Literals are lists of char *. The conditions are SQL, and say nothing of a NULL.
 */
#ifndef INCQL_LITERALS_H
#define INCQL_LITERALS_H

#include "compare/draft.h"

/* The texts of an array's elements, less its nulls. */
extern List *literals_in(const JsonbValue *array);

/* Those of min, max, exclusive_min and exclusive_max. */
extern List *literals_of_bounds(const Jsonb *params);

/* Raises an error if one would become another value, so that another claim would be checked. */
extern void literals_require_exact(const char *column, Oid type, const List *literals);

/* Those that are exactly values of the type. No value can equal the others. */
extern List *literals_of_type(Oid type, const List *literals);

extern char *is_listed_sql(Draft *draft, const Column *column, const List *literals);

/* It is NULL or false for a NULL. */
extern char *is_out_of_bounds_sql(Draft *draft, const Column *column, const Jsonb *params);

/* Whether the type's values are text or JSON, which may or may not spell numbers. */
extern bool is_untyped(Oid type);

extern bool is_number_literal(const char *literal);

/* The value as a numeric, which is NULL if it spells none. NULL if the type holds no numbers. */
extern char *number_sql(const Column *column);

#endif
