/*
 * The edges that artifacts state.
 *
 * A query per level would have to fetch and sort all of a node's edges before it could stop. The
 * indexes already hold them in a fixed order, so a scan can stop at any row. The statements of one
 * series (see incql_internal.edge_series) are together, with the latest first. Once a scan has
 * found the one to show it skips the rest, and so costs the same however often a job has run.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/itup.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/owner.h"
#include "graph/stated.h"

/* After so many needless statements of one series, it is cheaper to descend the index again. */
#define STATEMENTS_BEFORE_SKIP 16

/* The most index entries of one relation that are remembered, to save a descent for each field. */
#define LISTING_CAPACITY 256

/* The columns of incql_internal.edge_records. */
typedef enum RecordColumn
{
	RECORD_ID,
	RECORD_RECORDED_AT,
	RECORD_ARTIFACT_ID,
	RECORD_EDGE_ID,
	RECORD_SOURCE_OWNER_ID,
	RECORD_SOURCE_ID,
	RECORD_TARGET_OWNER_ID,
	RECORD_TARGET_ID,
	RECORD_IS_RESTRICTED,
	RECORD_IS_SUMMARY,
	RECORD_DIRECTION,
	RECORD_EDGE_KIND,
	RECORD_LAYER,
	RECORD_FAMILY,
	RECORD_EVENT_TIME,
	RECORD_SOURCE_KIND,
	RECORD_SOURCE_NAMESPACE,
	RECORD_SOURCE_NAME,
	RECORD_TARGET_KIND,
	RECORD_TARGET_NAMESPACE,
	RECORD_TARGET_NAME,
	RECORD_BASIS,
	RECORD_SOURCE_ARTIFACT,
	RECORD_ASSURANCE,
	RECORD_OUTCOME,
	RECORD_STATUS,
	RECORD_SCOPE,
	RECORD_COVERAGE,
	RECORD_EVIDENCE,
	RECORD_DIAGNOSTICS,
	RECORD_COLUMNS
} RecordColumn;

#define ENDING_RECORDED_AT_ATTRIBUTE 2

#define SHOWN(name)                                                                                \
	{                                                                                              \
		RECORD_##name, ANSWER_##name                                                               \
	}

static const struct
{
	uint8 record;
	uint8 answer;
} shown_columns[] = {
	SHOWN(RECORDED_AT),		 SHOWN(EDGE_ID),		  SHOWN(SOURCE_ID),	  SHOWN(TARGET_ID),
	SHOWN(DIRECTION),		 SHOWN(EDGE_KIND),		  SHOWN(LAYER),		  SHOWN(EVENT_TIME),
	SHOWN(SOURCE_KIND),		 SHOWN(SOURCE_NAMESPACE), SHOWN(SOURCE_NAME), SHOWN(TARGET_KIND),
	SHOWN(TARGET_NAMESPACE), SHOWN(TARGET_NAME),	  SHOWN(BASIS),		  SHOWN(SOURCE_ARTIFACT),
	SHOWN(ASSURANCE),		 SHOWN(OUTCOME),		  SHOWN(STATUS),	  SHOWN(SCOPE),
	SHOWN(COVERAGE),		 SHOWN(EVIDENCE),		  SHOWN(DIAGNOSTICS),
};

typedef enum ArtifactState
{
	ARTIFACT_UNSEEN,
	ARTIFACT_LIVE,
	ARTIFACT_OUT
} ArtifactState;

/* An index scan whose keys are leading bigint columns. */
typedef struct Cursor
{
	Relation table;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *row;
	ScanKeyData keys[3];
	bool is_empty;
	IndexScanDesc owner_scan; /* on the first key alone */
	IdMap *listings;		  /* of Listing *, by owner */
} Cursor;

typedef struct Listed
{
	int64 node;
	int64 series;
	ItemPointerData row;
} Listed;

/* The index entries of one owner, in order. The count is -1 when there are too many. */
typedef struct Listing
{
	int count;
	Listed entries[FLEXIBLE_ARRAY_MEMBER];
} Listing;

struct StatedEdges
{
	Cursor edges[2]; /* upstream, then downstream */
	Cursor bindings[2];
	Cursor endings;
	IdMap *artifacts;
	IdMap *runs_offered; /* for an edge of a longer series, the last step that was offered it */
	Datum steps;
	TypeCacheEntry *range_type;
	FmgrInfo equal;
	FmgrInfo at_least;
	Edge edge;
};

static Oid
internal_relation(const char *name)
{
	Oid relation = get_relname_relid(name, get_namespace_oid(INTERNAL_SCHEMA, false));

	if (!OidIsValid(relation))
		elog(ERROR, "relation %s.%s is missing", INTERNAL_SCHEMA, name);
	return relation;
}

static void
set_key(StatedEdges *stated, Cursor *cursor, int position, bool is_exact, int64 value)
{
	ScanKey key = &cursor->keys[position];

	*key = (ScanKeyData){.sk_attno = position + 1,
						 .sk_strategy =
							 is_exact ? BTEqualStrategyNumber : BTGreaterEqualStrategyNumber,
						 .sk_func = is_exact ? stated->equal : stated->at_least,
						 .sk_argument = Int64GetDatum(value)};
}

static void
cursor_restart(Cursor *cursor)
{
	index_rescan(cursor->scan, cursor->keys, cursor->scan->numberOfKeys, NULL, 0);
}

static void
cursor_open(StatedEdges *stated, Cursor *cursor, const char *table, const char *index, int keys)
{
	cursor->table = table_open(internal_relation(table), AccessShareLock);
	cursor->index = index_open(internal_relation(index), AccessShareLock);
	cursor->row = table_slot_create(cursor->table, NULL);
	cursor->scan = begin_index_scan(cursor->table, cursor->index, GetActiveSnapshot(), keys);
	cursor->scan->xs_want_itup = true;
	cursor->owner_scan = begin_index_scan(cursor->table, cursor->index, GetActiveSnapshot(), 1);
	cursor->owner_scan->xs_want_itup = true;
	cursor->listings = ids_create(0);
	for (int position = 0; position < keys; position++)
		set_key(stated, cursor, position, false, PG_INT64_MIN);
	cursor_restart(cursor);
	cursor->is_empty = index_getnext_tid(cursor->scan, ForwardScanDirection) == NULL;
}

static void
cursor_close(Cursor *cursor)
{
	ExecDropSingleTupleTableSlot(cursor->row);
	index_endscan(cursor->scan);
	index_endscan(cursor->owner_scan);
	index_close(cursor->index, NoLock);
	table_close(cursor->table, NoLock);
}

StatedEdges *
stated_open(void)
{
	StatedEdges *stated = palloc0(sizeof(StatedEdges));

	fmgr_info(F_INT8EQ, &stated->equal);
	fmgr_info(F_INT8GE, &stated->at_least);
	cursor_open(stated, &stated->edges[false], "edge_records", "edges_upstream", 3);
	cursor_open(stated, &stated->edges[true], "edge_records", "edges_downstream", 3);
	cursor_open(stated, &stated->bindings[false], "edge_records", "bindings_upstream", 3);
	cursor_open(stated, &stated->bindings[true], "edge_records", "bindings_downstream", 3);
	cursor_open(stated, &stated->endings, "artifact_endings", "endings_by_artifact", 1);
	stated->artifacts = ids_create(0);
	stated->runs_offered = ids_create(0);
	stated->range_type = lookup_type_cache(TSTZRANGEOID, TYPECACHE_RANGE_INFO);
	memset(stated->edge.nulls, true, sizeof(stated->edge.nulls));
	return stated;
}

void
stated_close(StatedEdges *stated)
{
	for (int downstream = 0; downstream < 2; downstream++)
	{
		cursor_close(&stated->edges[downstream]);
		cursor_close(&stated->bindings[downstream]);
	}
	cursor_close(&stated->endings);
}

static bool
has_ended(StatedEdges *stated, int64 artifact, TimestampTz as_of)
{
	Cursor *endings = &stated->endings;
	bool isnull;

	if (endings->is_empty)
		return false;

	Datum *state = ids_enter(stated->artifacts, artifact);

	if (*state == ARTIFACT_UNSEEN)
	{
		set_key(stated, endings, 0, true, artifact);
		cursor_restart(endings);
		*state = ARTIFACT_LIVE;
		if (index_getnext_slot(endings->scan, ForwardScanDirection, endings->row) &&
			DatumGetTimestampTz(
				slot_getattr(endings->row, ENDING_RECORDED_AT_ATTRIBUTE, &isnull)) <= as_of)
			*state = ARTIFACT_OUT;
	}
	return *state == ARTIFACT_OUT;
}

/* The rule of incql_internal.stated_edges(), for one row. */
static bool
is_selected(Walk *walk, const TupleTableSlot *row)
{
	const Question *question = walk->question;
	const Datum *values = row->tts_values;
	int64 artifact = DatumGetInt64(values[RECORD_ARTIFACT_ID]);

	if (DatumGetTimestampTz(values[RECORD_RECORDED_AT]) > question->as_of ||
		!walk_admits(question->families, values[RECORD_FAMILY]))
		return false;
	if (!walk->sees_restricted &&
		(DatumGetBool(values[RECORD_IS_RESTRICTED]) || ids_get(walk->hidden_artifacts, artifact)))
		return false;
	if (question->during != NULL && !row->tts_isnull[RECORD_EVENT_TIME] &&
		!range_contains_elem_internal(walk->stated->range_type, question->during,
									  values[RECORD_EVENT_TIME]))
		return false;
	return !has_ended(walk->stated, artifact, question->as_of);
}

static Edge *
edge_of(StatedEdges *stated, const TupleTableSlot *row)
{
	const Datum *values = row->tts_values;
	Edge *edge = &stated->edge;

	for (size_t i = 0; i < lengthof(shown_columns); i++)
	{
		edge->values[shown_columns[i].answer] = values[shown_columns[i].record];
		edge->nulls[shown_columns[i].answer] = row->tts_isnull[shown_columns[i].record];
	}
	edge->ends[END_SOURCE] = (NodeKey){DatumGetInt64(values[RECORD_SOURCE_ID]),
									   DatumGetInt64(values[RECORD_SOURCE_OWNER_ID])};
	edge->ends[END_TARGET] = (NodeKey){DatumGetInt64(values[RECORD_TARGET_ID]),
									   DatumGetInt64(values[RECORD_TARGET_OWNER_ID])};
	edge->is_summary = DatumGetBool(values[RECORD_IS_SUMMARY]);
	edge->is_restricted = DatumGetBool(values[RECORD_IS_RESTRICTED]);
	edge->semantic_artifact = text_is(values[RECORD_FAMILY], "semantic_lineage")
								  ? DatumGetInt64(values[RECORD_ARTIFACT_ID])
								  : 0;
	return edge;
}

static End
near_end(const Walk *walk, const Step *step, const Cursor *cursor)
{
	bool is_reverse = cursor == &walk->stated->bindings[step->downstream] ||
					  direction_letter(cursor->row->tts_values[RECORD_DIRECTION]) == 'r';

	return step->downstream != is_reverse ? END_SOURCE : END_TARGET;
}

/* Reads the cursor's row. Returns whether the rest of its series could still matter. */
static bool
read_statement(Walk *walk, const Step *step, Cursor *cursor, int64 series)
{
	TupleTableSlot *row = cursor->row;

	CHECK_FOR_INTERRUPTS();
	ids_prefetch(walk->edges_taken, series);
	slot_getsomeattrs(row, RECORD_COLUMNS);
	if (!is_selected(walk, row))
		return true;

	int64 edge_id = DatumGetInt64(row->tts_values[RECORD_EDGE_ID]);
	Edge *edge = edge_of(walk->stated, row);
	End near = near_end(walk, step, cursor);

	if (step->look != NULL)
		step->look(edge, near, step->argument);
	else if (series == edge_id || !walk->question->gives_every_run)
		(void) walk_offer(walk, step, edge, near);
	else
	{
		/* Runs overlap, so the statements of one run's edge need not come together. */
		Datum *offered_in = ids_enter(walk->stated->runs_offered, edge_id);

		if (*offered_in == walk->stated->steps)
			return true;
		*offered_in = walk->stated->steps;
		return walk_offer(walk, step, edge, near);
	}
	return false;
}

static int64
current_key(IndexScanDesc scan, int position)
{
	bool isnull;

	return DatumGetInt64(index_getattr(scan->xs_itup, position + 1, scan->xs_itupdesc, &isnull));
}

/*
 * Reads the owner's edges from a node id and a series on. Returns true when it has moved those two
 * past a series with many statements, and wants to be called again.
 */
static bool
scan_from(Walk *walk, const Step *step, Cursor *cursor, bool one_node, int64 *node, int64 *series)
{
	bool is_settled = false;
	int needless = 0;

	set_key(walk->stated, cursor, 0, true, step->from->node.owner);
	set_key(walk->stated, cursor, 1, one_node, *node);
	set_key(walk->stated, cursor, 2, false, *series);
	cursor_restart(cursor);
	while (walk->ending == WALK_COMPLETE &&
		   index_getnext_tid(cursor->scan, ForwardScanDirection) != NULL)
	{
		if (current_key(cursor->scan, 1) != *node || current_key(cursor->scan, 2) != *series)
		{
			*node = current_key(cursor->scan, 1);
			*series = current_key(cursor->scan, 2);
			is_settled = false;
			needless = 0;
		}
		if (!is_settled)
			is_settled = index_fetch_heap(cursor->scan, cursor->row) &&
						 !read_statement(walk, step, cursor, *series);
		else if (++needless > STATEMENTS_BEFORE_SKIP && *series < PG_INT64_MAX)
		{
			++*series;
			return true;
		}
	}
	return false;
}

static void
scan_node(Walk *walk, const Step *step, Cursor *cursor, int64 node, int64 series)
{
	while (scan_from(walk, step, cursor, true, &node, &series))
		;
}

static void
scan_owner(Walk *walk, const Step *step, Cursor *cursor)
{
	int64 node = 0;
	int64 series = 0;

	while (scan_from(walk, step, cursor, false, &node, &series))
	{
		scan_node(walk, step, cursor, node, series);
		if (node == PG_INT64_MAX)
			break;
		node++;
		series = 0;
	}
}

static const Listing *
listing_of(Walk *walk, Cursor *cursor, int64 owner)
{
	Datum *known = ids_enter(cursor->listings, owner);
	Listed entries[LISTING_CAPACITY];
	ItemPointer row;
	int count = 0;

	if (*known != 0)
		return (Listing *) DatumGetPointer(*known);
	set_key(walk->stated, cursor, 0, true, owner);
	index_rescan(cursor->owner_scan, cursor->keys, 1, NULL, 0);
	while ((row = index_getnext_tid(cursor->owner_scan, ForwardScanDirection)) != NULL &&
		   count < LISTING_CAPACITY)
		entries[count++] =
			(Listed){current_key(cursor->owner_scan, 1), current_key(cursor->owner_scan, 2), *row};

	Size size = row == NULL ? sizeof(Listed) * count : 0;
	Listing *listing = palloc(offsetof(Listing, entries) + size);

	listing->count = row == NULL ? count : -1;
	memcpy(listing->entries, entries, size);
	*known = PointerGetDatum(listing);
	return listing;
}

/* As in a bitmap scan, a row's place stays good without a pin, since the snapshot is MVCC. */
static void
read_listed(Walk *walk, const Step *step, Cursor *cursor, const Listing *listing, int64 node)
{
	int64 settled = -1;

	for (int i = 0; i < listing->count && walk->ending == WALK_COMPLETE; i++)
	{
		Listed entry = listing->entries[i];
		bool call_again = false;

		if (entry.node == node && entry.series != settled &&
			table_index_fetch_tuple(cursor->scan->xs_heapfetch, &entry.row,
									cursor->scan->xs_snapshot, cursor->row, &call_again, NULL) &&
			!read_statement(walk, step, cursor, entry.series))
			settled = entry.series;
	}
}

static void
scan_step(Walk *walk, const Step *step, Cursor *cursor)
{
	NodeKey from = step->from->node;
	int64 node = step->reach == REACH_FIELD ? from.id : from.owner;

	if (cursor->is_empty)
		return;
	if (step->reach == REACH_WHOLE && !walk->question->skips_fields)
	{
		scan_owner(walk, step, cursor);
		return;
	}

	const Listing *listing = listing_of(walk, cursor, from.owner);

	if (listing->count >= 0)
		read_listed(walk, step, cursor, listing, node);
	else
		scan_node(walk, step, cursor, node, 0);
}

void
stated_offer(Walk *walk, const Step *step)
{
	walk->stated->steps++;
	scan_step(walk, step, &walk->stated->edges[step->downstream]);
	scan_step(walk, step, &walk->stated->bindings[step->downstream]);
}
