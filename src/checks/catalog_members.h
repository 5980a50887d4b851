/*
 * The members of a set of schemas or databases that are about no table: NAME:sequences,
 * NAME:objects and NAME:large_objects.
 */
#ifndef INCQL_CHECK_CATALOG_MEMBERS_H
#define INCQL_CHECK_CATALOG_MEMBERS_H

#include "checks/request.h"
#include "objects/mends.h"

typedef struct CatalogMembers
{
	List *drafts;	 /* of RunDraft */
	List *names;	 /* of their assertions */
	List *omissions; /* diagnostics for the set's root */
} CatalogMembers;

/* Declares those that the options ask for, and that have something to compare. */
extern CatalogMembers catalog_members_of_schemas(const char *set, const char *source,
												 const char *target, const Jsonb *options,
												 const char *profile);

/* The same for foreign servers, where NULL is this database. */
extern CatalogMembers catalog_members_of_databases(const char *set,
												   const char *const servers[SIDES],
												   const Jsonb *options, const char *profile);

/* A set's options without those that only these members take. NULL stays NULL. */
extern const Jsonb *catalog_options_removed(const Jsonb *options);

extern RunDraft *catalog_member_draft_by_name(const Request *request);

/* Whether an assertion is such a member. */
extern bool is_catalog_member(const char *assertion);

/*
 * Compares such a member afresh with the caller's rights, stores nothing, and gives a list of Mend.
 * Large objects that differ are one Mend with no statement. Call it outside the sandbox, and inside
 * a scope for connections.
 */
extern List *catalog_member_mends(const char *assertion, bool rows_will_change);

/* For the three kinds. */

extern void catalog_member_load(Job *job, const char *check);

/* In examine(): opens both sides. */
extern Pairing *catalog_member_pairing(Read *read, Job *job);

extern DefinitionsWanted catalog_member_wants(const Jsonb *definition);

/* In report(): cites what both sides were read under, and declares the leaves. */
extern void catalog_member_declare(Findings *findings, const Pairing *pairing,
								   Declaration declaration);

/* "/kind=label" */
extern char *catalog_scope(const char *kind, const char *label);

/* That a scope could not be compared. A waiver of it holds while "what" stays the same. */
extern Observation catalog_obstacle(const char *scope, Label outcome, Jsonb *diagnostic,
									const char *what);

#endif
