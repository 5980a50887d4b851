/*
 * The statements that read definitions from a catalog.
 *
 * One that describes objects gives a row for each, with these columns:
 *
 *	kind		as scopes name it
 *	schema		NULL or absent for what is in none
 *	parent		the relation or domain that it is a part of, if any
 *	name
 *	arguments	the types that tell it from its namesakes, if any
 *	sql			an object of those properties that the server prints as SQL
 *	plain		an object of the others. In both, NULL stands for what is usual
 *	owner, grants	where it has them
 *	is_inherited	it comes with one of the parent table's
 *	is_opaque	only its name is compared
 */
#ifndef INCQL_OBJECTS_QUERIES_H
#define INCQL_OBJECTS_QUERIES_H

/* Objects that are many, or whose printing takes locks, are described a batch at a time. */
typedef struct BatchedQueries
{
	const char *listing;		/* gives id, schema, name, and the wholes that it is part of */
	const char *describing[10]; /* take an array of those ids; the last is NULL */
} BatchedQueries;

extern const BatchedQueries relation_queries;
extern const BatchedQueries routine_queries;

/* These describe all that there is of their kinds. The last is NULL. */
extern const char *const other_queries[];

/* These give schema and name, for what a database has only if it is in use. The last is NULL. */
extern const char *const contents_queries[];

/* Gives extension, schema and name, for what extensions have made that a definition can name. */
extern const char *const extension_members_query;

/* Gives kind and name, for what belongs to a whole database and is not compared. */
extern const char *const uncompared_query;

#endif
