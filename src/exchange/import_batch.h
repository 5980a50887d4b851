/*
 * What imported documents state, on its way to the graph's records.
 */
#ifndef INCQL_IMPORT_BATCH_H
#define INCQL_IMPORT_BATCH_H

#include "access/tupdesc.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "common/intern.h"
#include "common/query.h"

typedef struct OptionalTime
{
	bool present;
	TimestampTz value;
} OptionalTime;

extern Arg arg_time(OptionalTime time);

typedef struct Artifact
{
	const char *name;
	const char *family;
	const char *format;
	const char *fingerprint;
	OptionalTime effective_at; /* of revisions, the latest is live; without it, the last to come */

	/* Its statements take these. */
	const char *layer;
	OptionalTime event_time;

	/* Only for a document's own artifact. Others hold a part of it that has revisions of its own.
	 */
	const Jsonb *restricted;
	const Jsonb *details;
	const Jsonb *diagnostics;
	bool is_partial;

	struct ImportBatch *batch;
	struct Slot *slot; /* NULL if the batch has a later revision */
} Artifact;

typedef struct ImportBatch
{
	bool is_restricted;
	MemoryContext memory;
	InternTable *slots_by_name;
	List *slots;
	int64 bytes;
	TupleDesc artifact_type;
	TupleDesc statement_type;

	/* Of the documents stored so far. */
	int64 recorded;
	int64 outdated;
	int64 superseding;
	int64 last_id;
} ImportBatch;

/* A node, as incql_internal.node() takes it. */
typedef struct NodeRef
{
	const char *kind;
	const char *space;
	const char *name;
	const char *field;
} NodeRef;

typedef struct EdgeFacts
{
	const char *outcome;
	const char *status;
	bool is_summary;
} EdgeFacts;

static inline NodeRef
node_ref(const char *kind, const char *space, const char *name)
{
	return (NodeRef){kind, space, name, NULL};
}

static inline NodeRef
field_of(NodeRef relation, const char *field)
{
	relation.field = field;
	return relation;
}

extern ImportBatch *import_batch_create(bool is_restricted);
extern bool import_batch_is_full(const ImportBatch *batch);
extern void import_batch_store(ImportBatch *batch);

/* Copies the artifact, but not its strings. artifact_finish() follows its last statement. */
extern Artifact *artifact_begin(ImportBatch *batch, Artifact artifact);
extern void artifact_finish(const Artifact *artifact);

/* The ends of an edge need no statement of their own. */
extern void state_node(Artifact *artifact, NodeRef node, const char *status,
					   const Jsonb *attributes);
extern void state_edge(Artifact *artifact, NodeRef source, const char *kind, NodeRef target);
extern void state_edge_with(Artifact *artifact, NodeRef source, const char *kind, NodeRef target,
							EdgeFacts facts);

/* An object of texts, given as key, value, ... A NULL value is left out. */
#define TEXTS(...) texts_object((const char *[]){__VA_ARGS__, NULL})
extern Jsonb *texts_object(const char *const *pairs);

#endif
