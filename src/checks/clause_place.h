/*
 * Where a clause's values are: in a column, or within one, in JSON, a composite or an array.
 */
#ifndef INCQL_CLAUSE_PLACE_H
#define INCQL_CLAUSE_PLACE_H

#include "checks/clauses.h"

typedef struct Place
{
	Column value; /* JSON is always jsonb here, and its null is NULL */
	int32 modifier;
	Oid declared_type; /* a domain, where value.type is its base */
	int32 declared_modifier;
	bool is_within_json;

	const char *joins;	/* what follows "FROM t" to give a row for each value; it binds nothing */
	const char *parent; /* what it is a field of, or NULL */
	const char *array;	/* the server's array that it is an element of, or NULL */

	const char *obstacle; /* a sentence, if the relation has no such place */
} Place;

/* Of a clause's columns, the one at this position. */
extern Place clause_place(Draft *draft, const BoundClause *clause, int position);

/* The same for the columns that it refers to. The draft is of the referenced relation. */
extern Place referenced_place(Draft *draft, const BoundClause *clause, int position);

extern char type_category(Oid type);
extern bool place_is_json(const Place *place);

/*
 * Each gives SQL for the value as that, or NULL if the place's type never holds one. The SQL is
 * NULL for a value that is not one.
 */
extern char *place_as_text(const Place *place);
extern char *place_as_time(Draft *draft, const Place *place, const char *zone); /* timestamptz */
extern char *place_as_array(const Place *place);								/* jsonb */
extern char *place_as_object(const Place *place);								/* jsonb */

/* Unlike IS NOT NULL, this does not look inside a composite value. */
extern char *place_is_present(const Place *place);

/* Whether some text matches a regular expression of ECMA-262. */
extern char *matches_sql(Draft *draft, const char *text_sql, const char *pattern);

#endif
