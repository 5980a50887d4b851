/*
 * The options argument of verify() and diff(): checking it, and sorting it by where it is kept.
 */
#ifndef INCQL_OPTIONS_H
#define INCQL_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* Both are objects, without the members that say what is the default anyway. */
typedef struct Options
{
	Jsonb *equality; /* what equal means: the profile */
	Jsonb *run;		 /* which rows to look at this time */
} Options;

/* With the options that a preset stands for, where they are not given. It checks nothing. */
extern const Jsonb *options_expanded(const Jsonb *given);

/* NULL is no options. Raises an error for a name or a value that is wrong. */
extern Options options_parse(const Jsonb *given);

/* Without those that are for one run only. The object may have members that are no options. */
extern Jsonb *options_lasting(const JsonbValue *given);

/* The first of the run options that is not among the allowed ones, which end with NULL; or NULL. */
extern const char *options_other_than(const Jsonb *run, const char *const *allowed);

extern bool options_are_empty(const Jsonb *options);

/* Whether equal under these options means identical rows. */
extern bool options_are_exact(const Jsonb *equality);

extern bool options_hold_sql(const Jsonb *equality);

/* The same with SQL text and salt replaced by their hashes, for any reader to see. */
extern Jsonb *options_redacted(const Jsonb *equality);
extern char *redacted_text(const char *secret);

/* The options for one column's values: the table's, overridden by the column's own. */
extern Jsonb *options_for_values(const Jsonb *equality, const JsonbValue *of_column);

/* A hint that names the nearest of these words, or else the given one. */
extern const char *suggestion(const char *word, const List *known, const char *otherwise);

#endif
