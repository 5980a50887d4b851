/*
 * The one traversal behind every question: breadth first, bounded, and in a fixed order.
 *
 * It follows two sorts of edge. Stated ones are rows of incql_internal.edge_records, which
 * stated.c reads straight from the indexes. Implied ones follow from verification records, and
 * implied.c fetches them a level at a time.
 */
#ifndef INCQL_GRAPH_WALK_H
#define INCQL_GRAPH_WALK_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "utils/rangetypes.h"
#include "utils/tuplestore.h"

#include "common/compat.h"
#include "common/query.h"
#include "graph/ids.h"

/* The columns of incql.graph_answer. */
typedef enum AnswerColumn
{
	ANSWER_DEPTH,
	ANSWER_RESULT,
	ANSWER_EDGE_ID, /* the first of incql.graph_edge */
	ANSWER_EDGE_KIND,
	ANSWER_LAYER,
	ANSWER_SOURCE_ID,
	ANSWER_SOURCE_KIND,
	ANSWER_SOURCE_NAMESPACE,
	ANSWER_SOURCE_NAME,
	ANSWER_TARGET_ID,
	ANSWER_TARGET_KIND,
	ANSWER_TARGET_NAMESPACE,
	ANSWER_TARGET_NAME,
	ANSWER_DIRECTION,
	ANSWER_BASIS,
	ANSWER_SOURCE_ARTIFACT,
	ANSWER_ASSURANCE,
	ANSWER_ASSURANCE_SUMMARY,
	ANSWER_OUTCOME,
	ANSWER_STATUS,
	ANSWER_SCOPE,
	ANSWER_COVERAGE,
	ANSWER_PROFILE,
	ANSWER_SOURCE_SNAPSHOT,
	ANSWER_TARGET_SNAPSHOT,
	ANSWER_WATERMARK,
	ANSWER_EVENT_TIME,
	ANSWER_RECORDED_AT,
	ANSWER_EVIDENCE,
	ANSWER_VISIBILITY,
	ANSWER_DIAGNOSTICS, /* its last */
	ANSWER_VIA_ID,
	ANSWER_VIA_NAME,
	ANSWER_REACHED_ID,
	ANSWER_REACHED_KIND,
	ANSWER_REACHED_NAME,
	ANSWER_PROJECTION_RULE,
	ANSWER_SOURCE_VERIFICATION,
	ANSWER_TARGET_VERIFICATION,
	ANSWER_COLUMNS
} AnswerColumn;

typedef enum End
{
	END_SOURCE,
	END_TARGET
} End;

#define OTHER_END(end) ((end) == END_SOURCE ? END_TARGET : END_SOURCE)

/* One of ANSWER_SOURCE_ID to ANSWER_SOURCE_NAME, for either end. */
#define END_COLUMN(end, column) ((column) + (int) (end) * (ANSWER_TARGET_ID - ANSWER_SOURCE_ID))

/* A field is owned by its relation, and any other node by itself. */
typedef struct NodeKey
{
	int64 id;
	int64 owner;
} NodeKey;

/* An edge on offer. Its values belong to whoever offers it. */
typedef struct Edge
{
	NodeKey ends[2];
	bool is_summary;
	bool is_restricted;		 /* the statement is, whatever its ends are */
	int64 semantic_artifact; /* the one that states it, if it was read from a query tree */
	Datum values[ANSWER_COLUMNS];
	bool nulls[ANSWER_COLUMNS];
} Edge;

/* Which of a node's edges one step reads. */
typedef enum Reach
{
	REACH_NOTHING,
	REACH_FIELD,   /* a field's own */
	REACH_SHARED,  /* a relation's own, less those that are also stated field by field */
	REACH_WRITERS, /* the jobs that wrote a relation, for a field that has no lineage of its own */
	REACH_WHOLE	   /* a node's own, and all its fields' */
} Reach;

/* A node that the walk has reached, with the row of the answer that reached it. */
typedef struct Visit
{
	NodeKey node;
	text *name;
	Reach reach; /* how far the walk goes on from it */
	struct Visit *parent;
	int64 edge_id;
	NodeKey ends[2];
	HeapTuple row; /* NULL at a start, and where the answer has shown the edge */
} Visit;

typedef struct Step
{
	Visit *from;
	Reach reach;
	bool downstream;

	/* If set, the step only looks: it gives the edges to this function, and the walk takes none. */
	void (*look)(const Edge *edge, End near, void *argument);
	void *argument;
} Step;

typedef struct Question
{
	Arg selection; /* an incql_internal.selection, of which the next three are members */
	TimestampTz as_of;
	RangeType *during;
	List *families; /* each list is of char *, and NIL admits all */
	List *edge_kinds;
	List *layers;
	bool downstream;
	bool upstream;
	bool is_general; /* goes on into runs and observations, and filters bindings too */
	bool skips_fields;
	bool gives_every_run; /* rather than each job's latest */
	int max_depth;
	int max_rows;
	const NodeKey *destination; /* to answer with the shortest path there */
	Datum projection_rule;
} Question;

typedef enum WalkEnding
{
	WALK_COMPLETE,
	WALK_AT_MAX_DEPTH,
	WALK_AT_MAX_ROWS
} WalkEnding;

typedef struct Walk
{
	const Question *question;
	TupleDesc descriptor;
	Tuplestorestate *answer;
	MemoryContext memory;
	MemoryContext row_memory; /* of the level being found */
	struct StatedEdges *stated;
	struct ImpliedEdges *implied;
	struct Caveats *caveats;

	bool sees_restricted;
	IdMap *restricted_nodes;
	IdMap *hidden_artifacts;
	Datum found_word;
	Datum visibility_words[2];

	IdMap *edges_taken;
	IdMap *nodes_expanded;
	IdMap
		*relation_facts; /* of fields.c, for relations that a job wrote or that have another name */
	List *level;		 /* of Visit * */
	int depth;
	int rows;
	bool has_evidence; /* more than bindings */
	WalkEnding ending;
} Walk;

extern Walk *walk_begin(const Question *question, TupleDesc descriptor, Tuplestorestate *answer);

/* A walk starts either at nodes, or with edges that make its first level. */
extern void walk_start_at(Walk *walk, NodeKey node, text *name);
extern void walk_start_along(Walk *walk, Edge *edge);

/* Writes the rows that it finds to the answer. */
extern void walk_to_end(Walk *walk);

/* For those who find the edges. An offer tells whether the step wants edges such as this one. */
extern bool walk_admits(const List *words, Datum word);
extern bool walk_offer(Walk *walk, const Step *step, Edge *edge, End near);

static inline int
text_order(const text *a, const text *b)
{
	int a_length = VARSIZE_ANY_EXHDR(a);
	int b_length = VARSIZE_ANY_EXHDR(b);
	int order = memcmp(VARDATA_ANY(a), VARDATA_ANY(b), Min(a_length, b_length));

	return order != 0 ? order : a_length - b_length;
}

static inline bool
text_is(Datum value, const char *word)
{
	text *spelled = DatumGetTextPP(value);
	size_t length = VARSIZE_ANY_EXHDR(spelled);

	return strlen(word) == length && memcmp(word, VARDATA_ANY(spelled), length) == 0;
}

/* The first letter of forward, reverse or both. */
static inline char
direction_letter(Datum direction)
{
	return *VARDATA_ANY(DatumGetTextPP(direction));
}

#endif
