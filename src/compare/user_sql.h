/*
 * Checking that SQL from a user is what it should be, before it goes into a query.
 */
#ifndef INCQL_USER_SQL_H
#define INCQL_USER_SQL_H

#include "nodes/pg_list.h"

/* One expression, returned in parentheses. "what" names it in an error. */
extern char *user_expression(const char *sql, const char *what);

/* The same, but it may end in "AS name". Otherwise *name is what a SELECT would call it. */
extern char *user_named_expression(const char *sql, const char *what, char **name);

/* The names by which an expression, already checked, refers to columns. */
extern List *expression_columns(const char *sql);

/* Whether the text is a single unquoted word, and so can only have been meant as a name. */
extern bool is_bare_word(const char *sql);

extern char *user_type_name(const char *sql);

#endif
