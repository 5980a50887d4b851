/*
 * The tables of two schemas or two databases, paired and drafted as the members of a set.
 */
#ifndef INCQL_CHECKS_TABLES_H
#define INCQL_CHECKS_TABLES_H

#include "checks/request.h"
#include "compare/database.h"

/* What is stored of a set that is run again by its name. */
typedef struct StoredSet
{
	int64 id;
	List *members;
	const JsonbValue *definition; /* NULL for one that a user has put together */
	const char *author;
	bool is_familiar; /* the caller has run this revision */
	bool has_options;
} StoredSet;

/* NULL if there is no set of that name. */
extern const StoredSet *stored_set(const char *assertion);

typedef struct TableSet
{
	const Request *request; /* for its name, assurance and profile */
	const Jsonb *options;
	const Jsonb *declared;	 /* the options that the set goes on being defined by */
	const StoredSet *stored; /* NULL unless this is a rerun */
	const char *servers[SIDES];
	bool is_of_databases;

	/* Filled in by table_set_add(). */
	JsonBuilder tables;

	/* And by table_set_draft(). */
	List *drafts;
	List *members;	 /* their names */
	List *omissions; /* diagnostics */
	List *views;	 /* those that are not compared */
} TableSet;

/* With no stored set, the options are those given. With one, they are a rerun's. */
extern TableSet table_set_begin(const Request *request, const StoredSet *stored);

/* The table lies in one of these schemas, and is to be paired with one in the other. */
extern void table_set_add(TableSet *set, SideIndex side, const DatabaseTable *table,
						  const char *const schemas[SIDES], const List *ancestors);

extern void table_set_draft(TableSet *set);

/* In its place, for a stored set: by side, the names of the tables that would be new members. */
extern void table_set_find_new(TableSet *set, List *names[SIDES]);

extern RunDraft *draft_of_members(const char *assertion, int64 set_id, List *members);

/* Of the members as they are stored. */
extern RunDraft *draft_of_stored_set(const Request *request, const StoredSet *stored);

#endif
