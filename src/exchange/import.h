/*
 * What a format's importer is given, and what it must provide.
 */
#ifndef INCQL_IMPORT_H
#define INCQL_IMPORT_H

#include "common/json.h"
#include "exchange/document.h"
#include "exchange/import_batch.h"

/* One document on its way in. */
typedef struct Import
{
	Value *root;
	ImportBatch *batch;
	const char *format;
	const char *space; /* the caller's "namespace", or NULL */
	List *diagnostics;
	bool has_origin;

	/* The importer sets these. */
	Artifact *artifact;
	const char *format_version;
	const char *invocation;			 /* of dbt */
	const char *project_fingerprint; /* of a dbt manifest, less what each command changes */
	void *state;					 /* for its follow_up */
	JsonBuilder restricted; /* an open object, for auditors, to which the document is added */
} Import;

typedef struct ImportFormat
{
	const char *name;
	bool (*detects)(const Value *root);
	void (*import)(Import *import);
	bool is_batched; /* its documents can be stored together, in any order */
	bool takes_namespace;

	/* Runs once the document is stored. It may be NULL. */
	void (*follow_up)(Import *import);
} ImportFormat;

extern const ImportFormat openlineage_format;
extern const ImportFormat odcs_format;
extern const ImportFormat data_contract_format;
extern const ImportFormat odps_format;
extern const ImportFormat dbt_manifest_format;
extern const ImportFormat dbt_results_format;
extern const ImportFormat dbt_freshness_format;

/* Begins the document's own artifact, which is finished for the importer. With no name, it goes by
 * its content. */
extern Artifact *import_begin(Import *import, const char *name, const char *family,
							  const char *layer, OptionalTime effective_at);

/* States that a node comes from the document. */
extern void import_state_origin(Import *import, NodeRef node);

/* The hint may be NULL. No message names a line, so that layout never changes a result. */
extern void import_note(Import *import, const char *code, const char *message, const char *hint);

/* A member that the schema requires, but that producers leave out. */
extern const char *import_expected(Import *import, const Value *object, const char *key);

/* Read it before import_begin(), since the fingerprint is of the instant. */
extern OptionalTime import_time(Import *import, const Value *object, const char *key);

#endif
