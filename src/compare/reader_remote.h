/*
 * The reader of a relation on another PostgreSQL server, through a connection of our own.
 */
#ifndef INCQL_READER_REMOTE_H
#define INCQL_READER_REMOTE_H

#include "compare/deparse_remote.h"
#include "compare/remote_table.h"

typedef struct RemoteReader
{
	Reader reader;
	RemoteTable *table;
	const char *from; /* the table's name, or a subquery that renames its columns */
	List *known_types;

	/* Once hashing there has shown it: a condition that all the rows which differ meet. */
	const char *suspects;
	const Comparison *suspects_of;
} RemoteReader;

/* NULL if there is no such relation. */
extern RemoteReader *remote_reader_open(Remote *remote, const char *schema, const char *table);

/* NULL if the reader is of another kind. */
extern RemoteReader *as_remote_reader(Reader *reader);

/* The survey of those rows that also meet a condition on deparse_plain_outputs(). */
extern Survey *remote_survey_where(RemoteReader *reader, const RowSet *rows, const char *condition);

/* Whether remote_count() would bring whole rows here. */
extern bool counting_takes_whole_rows(const RowSet *rows);

/* A survey without sums or sketch, for which as little as possible travels. */
extern Survey *remote_count(RemoteReader *reader, const RowSet *rows);

#endif
