/*
 * What the importers of dbt's files share.
 */
#ifndef INCQL_IMPORT_DBT_H
#define INCQL_IMPORT_DBT_H

#include "exchange/import.h"

typedef struct Manifest
{
	Import *import;
	Artifact *artifact;
	OptionalTime written_at;
	const char *project;
	const char *space;
	const char *label; /* the project, with its namespace if the caller gave one */
	bool is_repeat;	   /* of the live manifest, but for what each command changes */
	List *checks;	   /* of Jsonb *: arrays, as dbt_add_checks() gives them */
} Manifest;

/* An entry of one of the manifest's sections. */
typedef struct Resource
{
	const Value *entry; /* NULL for one that the manifest refers to, but lacks */
	NodeRef node;
	NodeRef relation; /* its name is NULL if it has none */
} Resource;

/* import_dbt.c */
extern bool dbt_has_schema(const Value *root, const char *artifact);

/* Gives the time at which the file was written. */
extern OptionalTime dbt_read_metadata(Import *import, int newest);

extern Resource find_resource(const Manifest *manifest, const char *id);
extern Value *dbt_parents(const Value *entry);
extern bool is_ephemeral(const Value *entry);

/* The node and the column that a generic test is on, or NULL where that cannot be told. */
extern const char *tested_node(const Manifest *manifest, const Value *test);
extern const char *tested_column(const Value *test);

/* import_dbt_project.c. It begins the manifest's artifact. */
extern void dbt_begin_project(Manifest *manifest);

/* Describes the assertions that stand for a test or a source. NULL for anything else. */
extern const Jsonb *dbt_add_checks(Manifest *manifest, Resource resource);

/* Once the manifest is stored, declares those assertions and records its models' lineage. */
extern void dbt_adopt_project(Manifest *manifest);

/* import_dbt_results.c. Tells whether the invocation's manifest is there. */
extern bool dbt_join_results(const Import *import, const List *ids);

#endif
