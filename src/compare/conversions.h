/*
 * Bringing a column of two types into one: by a cast that the user names, or by an option that says
 * what a migration between engines has made of a type.
 */
#ifndef INCQL_CONVERSIONS_H
#define INCQL_CONVERSIONS_H

#include "compare/comparison.h"

/* SQL that casts a side's expression to a type, also where the server has no such cast. */
extern char *conversion_cast(const Comparison *comparison, SideIndex side, const char *sql,
							 const char *type_name);

/* Changes the inputs that such an option fits. Returns whether there were any. */
extern bool conversions_apply(Comparison *comparison);

/* The option that fits the column's two types, or NULL. */
extern const char *conversion_option_for(const Output *output);

/* The SQL, with the column in place of each question mark. */
extern char *sql_with_column(const char *pattern, const char *column);

#endif
