/*
 * A query over a constraint's subject, as it is being written: its columns and its bound values.
 *
 * Values are equal when their encodings are, as in a comparison.
 */
#ifndef INCQL_DRAFT_H
#define INCQL_DRAFT_H

#include "compare/violations.h"

typedef struct Column
{
	const char *name;
	char *sql;
	Oid type;
	Jsonb *rules;
} Column;

typedef struct Draft
{
	const Subject *subject;
	Args args;
	List *read;			 /* the subject's columns, quoted, that "t" must have */
	const char *carried; /* ", a, b": more columns of "t" that must stay with their rows; or NULL */
} Draft;

extern Column *draft_column(const Draft *draft, const char *relation_name, const char *name,
							const char *alias);

/* Columns of the subject, which the query will then read. */
extern List *draft_columns(Draft *draft, const List *names);

/* The same, for columns to which a profile's rules cannot be applied. */
extern List *draft_exact_columns(Draft *draft, const List *names);

/* An expression that tells the subject's rows apart. */
extern char *draft_row_identity(Draft *draft);

extern char *columns_listed(const List *columns, const char *suffix, const char *separator);

/* The columns' encoding, as one bytea. */
extern char *draft_packed(Draft *draft, const List *columns);

/* The encoding of some text, read as a value of the column. */
extern char *draft_packed_as(Draft *draft, const Column *column, const char *text_sql);

/* What to group by. The columns themselves are quicker, where they mean the same. */
extern char *draft_group_terms(Draft *draft, const List *columns);

/* Unlike IS NULL, this does not look inside a composite value. */
extern char *draft_null_test(Draft *draft, const List *columns, const char *junction);

#endif
