/*
 * Marking a relation of this database, and telling what has happened to it since.
 *
 * Usually the check has counted the rows, and the mark is that count and the snapshot. If it has
 * not, or there are too many subtransactions to list, we go over the rows once more. We then also
 * sum up the ids of the recent writers, which leaves no doubt about subtransactions.
 *
 * We do the same for a transaction that checks what it has written, since it may write again under
 * the same id. The new row version then has another ctid, or after a TRUNCATE in place a higher
 * command id.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/bytes.h"
#include "common/relations.h"
#include "compare/local_mark.h"
#include "compare/value_sources.h"

/* So few pages are counted whatever the check itself has read. */
#define PAGES_ALWAYS_COUNTED 1024

/* Over the rows whose writers have an id from the mark's xmin up to its xmax. */
typedef struct Checksums
{
	uint64 writers;
	uint64 places;
	uint64 commands;
} Checksums;

typedef struct LocalCensus
{
	RowCensus found;
	Checksums sums;
} LocalCensus;

static bool
stores_rows(Oid relation)
{
	char kind = get_rel_relkind(relation);

	return kind == RELKIND_RELATION || kind == RELKIND_MATVIEW;
}

static int64
next_xid(void)
{
	return (int64) U64FromFullTransactionId(ReadNextFullTransactionId());
}

static int64
with_epoch(TransactionId xid, int64 next)
{
	return next - (uint32) ((uint32) next - xid);
}

static uint64
scramble(uint64 value)
{
	return hash_bytes_extended((const unsigned char *) &value, sizeof(value), 0);
}

/* It stops at the first row that the mark's snapshot did not see. */
static void
count_table(LocalCensus *census, const RowMark *mark, Oid table_id, Snapshot snapshot)
{
	Relation table = table_open(table_id, AccessShareLock);
	TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
	uint32 ids_since = (uint32) (next_xid() - mark->xmin);
	HeapTuple row;

	while (!census->found.has_unseen && (row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		TransactionId writer = HeapTupleHeaderGetRawXmin(row->t_data);
		uint32 distance = writer - (uint32) mark->xmin;

		census->found.rows++;
		if (distance >= ids_since || !TransactionIdIsNormal(writer))
			continue;
		census_note_writer(&census->found, mark, mark->xmin + distance);
		census->sums.writers += scramble(writer);
		census->sums.places += scramble(((uint64) ItemPointerGetBlockNumber(&row->t_self) << 16 |
										 ItemPointerGetOffsetNumber(&row->t_self)) ^
										(uint64) table_id << 32);
		census->sums.commands += scramble(HeapTupleHeaderGetRawCommandId(row->t_data));
	}
	table_endscan(scan);
	table_close(table, NoLock);
}

static LocalCensus
count_tables(const RowMark *mark, const List *relations, Snapshot snapshot)
{
	LocalCensus census = {0};
	ListCell *cell;

	foreach(cell, relations)
		if (stores_rows(lfirst_oid(cell)))
			count_table(&census, mark, lfirst_oid(cell), snapshot);
	return census;
}

static int64
pages_of(const List *relations)
{
	int64 pages = 0;
	ListCell *cell;

	foreach(cell, relations)
		if (stores_rows(lfirst_oid(cell)))
		{
			Relation table = table_open(lfirst_oid(cell), AccessShareLock);

			pages += RelationGetNumberOfBlocks(table);
			table_close(table, NoLock);
		}
	return pages;
}

/* A snapshot leaves our own transaction out of those that run, but we may yet write. */
static RowMark
mark_of_snapshot(Snapshot snapshot, int64 rows)
{
	int64 next = next_xid();
	TransactionId own = GetTopTransactionIdIfAny();
	RowMark mark = {.xmin = with_epoch(snapshot->xmin, next),
					.xmax = with_epoch(snapshot->xmax, next),
					.running = palloc(sizeof(int64) * (snapshot->xcnt + snapshot->subxcnt +
													   PGPROC_MAX_CACHED_SUBXIDS + 1)),
					.rows = rows};

	for (uint32 i = 0; i < snapshot->xcnt; i++)
		mark.running[mark.running_count++] = with_epoch(snapshot->xip[i], next);
	for (int i = 0; i < snapshot->subxcnt; i++)
		mark.running[mark.running_count++] = with_epoch(snapshot->subxip[i], next);
	mark.doubtful_from = mark.xmax;
	if (!TransactionIdIsValid(own) || with_epoch(own, next) >= mark.xmax)
		return mark;
	mark.running[mark.running_count++] = with_epoch(own, next);
	for (int i = 0; i < MyProc->subxidStatus.count; i++)
		mark.running[mark.running_count++] = with_epoch(MyProc->subxids.xids[i], next);
	return mark;
}

static char *
sum_text(uint64 sum)
{
	return psprintf("%llx", (unsigned long long) sum);
}

static void
mark_rows(JsonBuilder *object, const Reader *reader, int64 page_budget)
{
	List *beneath = relations_beneath(reader->relation, NoLock);
	Snapshot snapshot = GetActiveSnapshot();
	bool is_loader = false;
	ListCell *cell;

	foreach(cell, beneath)
		is_loader |= may_have_written(lfirst_oid(cell));

	/* A view's rows are not its tables'. */
	if (reader->point.is_counted && !is_loader && !snapshot->suboverflowed &&
		!MyProc->subxidStatus.overflowed && get_rel_relkind(reader->relation) != RELKIND_VIEW)
	{
		RowMark mark = mark_of_snapshot(snapshot, reader->point.rows);

		row_mark_write(object, &mark);
		return;
	}

	int64 next = next_xid();
	RowMark mark = {.xmin = with_epoch(snapshot->xmin, next),
					.xmax = next,
					.doubtful_from = next,
					.rows = ROWS_UNCOUNTED};

	if (pages_of(beneath) <= Max(page_budget, PAGES_ALWAYS_COUNTED))
	{
		LocalCensus census = count_tables(&mark, beneath, snapshot);

		/* It has stopped early if a frozen row is so old that its id has come round again. */
		if (!census.found.has_unseen)
			mark.rows = census.found.rows;
		json_add_text(object, "writers", sum_text(census.sums.writers));
		json_add_text(object, "places", is_loader ? sum_text(census.sums.places) : NULL);
		json_add_text(object, "commands", is_loader ? sum_text(census.sums.commands) : NULL);
	}
	row_mark_write(object, &mark);
}

static void
begin_mark(JsonBuilder *object, Oid relation)
{
	ListCell *cell;

	json_begin_object(object, NULL);
	json_add_int(object, "oid", relation);
	json_add_text(object, "types", value_definitions_hash(relation));
	json_begin_array(object, "views");
	foreach(cell, relations_beneath(relation, NoLock))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_VIEW)
			json_add_int(object, NULL, lfirst_oid(cell));
	json_end(object);
}

Jsonb *
catalog_mark(Oid relation, const char *obstacle)
{
	JsonBuilder object = {0};

	begin_mark(&object, relation);
	json_add_text(&object, "obstacle", obstacle);
	return json_finish(&object);
}

Jsonb *
local_mark(Reader *reader, int64 page_budget)
{
	const char *obstacle = why_rows_cannot_be_followed(reader->relation);
	JsonBuilder object = {0};

	if (reader->point.was_reread)
		obstacle = REREAD_OBSTACLE;
	if (obstacle != NULL)
		return catalog_mark(reader->relation, obstacle);
	begin_mark(&object, reader->relation);
	mark_rows(&object, reader, page_budget);
	return json_finish(&object);
}

/* The caller holds the locks that opening the relation and its views takes. */
static RelationChange
definition_change(Oid relation, const Jsonb *layout, const Jsonb *mark, bool *has_new_storage)
{
	LayoutChange change = layout_change(relation, layout);

	if (change == LAYOUT_REPLACED)
		return (RelationChange){RELATION_DEFINITION_CHANGED,
								"It has other columns, other partitions or another query."};
	if (!same_text(value_definitions_hash(relation), json_text(json_get(json_root(mark), "types"))))
		return (RelationChange){RELATION_DEFINITION_CHANGED,
								"The type or the expression of a column was altered."};
	*has_new_storage = change == LAYOUT_REWRITTEN;
	return UNCHANGED;
}

static RelationChange
identity_change(const char *name, const Jsonb *layout, const Jsonb *mark)
{
	Oid marked = (Oid) json_int(json_get(json_root(mark), "oid"), InvalidOid);
	Oid relation = find_relation(name);

	if (!layout_is_of_this_database(layout))
		return CHANGE_UNKNOWN(
			"The check was made in another database, from whose dump this was restored.");
	if (relation == marked)
		return UNCHANGED;
	if (get_rel_name(marked) != NULL && get_rel_persistence(marked) == RELPERSISTENCE_TEMP)
		return CHANGE_UNKNOWN("It is another session's temporary table.");
	if (OidIsValid(relation))
		return (RelationChange){RELATION_REPLACED, "Another relation has its name."};
	if (get_rel_name(marked) != NULL)
		return (RelationChange){RELATION_DEFINITION_CHANGED,
								"It was renamed, or moved to another schema."};
	return (RelationChange){RELATION_DROPPED, NULL};
}

RelationChange
catalog_change(const char *name, const Jsonb *layout, const Jsonb *mark, bool *has_new_storage)
{
	RelationChange change = identity_change(name, layout, mark);
	List *wanted =
		lcons(json_get(json_root(mark), "oid"), json_elements(json_get(json_root(mark), "views")));
	List *locked = NIL;
	ListCell *cell;

	*has_new_storage = false;
	if (change.status != RELATION_UNCHANGED)
		return change;
	foreach(cell, wanted)
		if (ConditionalLockRelationOid((Oid) json_int(lfirst(cell), InvalidOid), AccessShareLock))
			locked = lappend_oid(locked, (Oid) json_int(lfirst(cell), InvalidOid));

	/* Locking has brought in what was committed in the meantime. */
	change = identity_change(name, layout, mark);
	if (change.status == RELATION_UNCHANGED && list_length(locked) == list_length(wanted))
		change = definition_change(find_relation(name), layout, mark, has_new_storage);
	foreach(cell, locked)
		UnlockRelationOid(lfirst_oid(cell), AccessShareLock);
	return change;
}

static bool
sum_differs(const Jsonb *mark, const char *name, uint64 sum)
{
	const char *marked = json_text(json_get(json_root(mark), name));

	return marked != NULL && strcmp(marked, sum_text(sum)) != 0;
}

static RelationChange
checksums_verdict(const Checksums *sums, const Jsonb *mark, bool has_new_storage)
{
	bool was_loader = json_get(json_root(mark), "places") != NULL;

	if (sum_differs(mark, "writers", sums->writers) ||
		(!has_new_storage && sum_differs(mark, "places", sums->places)))
		return (RelationChange){RELATION_ROWS_CHANGED, "A row was inserted or updated."};

	/* A rewrite moves the rows, and a write that was rolled back overwrites their command ids. */
	if ((was_loader && has_new_storage) || sum_differs(mark, "commands", sums->commands))
		return CHANGE_UNKNOWN(
			"The transaction that checked it had written to it, and may have done so again.");
	return UNCHANGED;
}

static RelationChange
rows_change(Oid relation, const Jsonb *layout, const Jsonb *json, bool has_new_storage)
{
	RowMark mark = row_mark_read(json_root(json));
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	List *marked = NIL;
	List *attached = NIL;
	ListCell *cell;

	foreach(cell, relations_beneath(relation, NoLock))
		if (layout_includes(layout, lfirst_oid(cell)))
			marked = lappend_oid(marked, lfirst_oid(cell));
		else
			attached = lappend_oid(attached, lfirst_oid(cell));

	/* However old the rows of a new partition are, the check did not see them. */
	bool has_gained = count_tables(&mark, attached, snapshot).found.rows > 0;
	LocalCensus census = has_gained ? (LocalCensus){0} : count_tables(&mark, marked, snapshot);

	UnregisterSnapshot(snapshot);
	if (has_gained)
		return (RelationChange){RELATION_ROWS_CHANGED, "It has a new partition with rows."};
	if (!row_mark_is_legible(&mark, next_xid()))
		return TOO_OLD_TO_TELL;

	RelationChange change = census_verdict(&census.found, &mark);

	return change.status != RELATION_UNCHANGED
			   ? change
			   : checksums_verdict(&census.sums, json, has_new_storage);
}

RelationChange
local_change_since_mark(Reader *reader, const Jsonb *layout, const Jsonb *mark)
{
	bool has_new_storage = false;
	RelationChange change = identity_change(reader->name, layout, mark);
	const char *obstacle = json_text(json_get(json_root(mark), "obstacle"));

	if (change.status == RELATION_UNCHANGED)
		change = definition_change(reader->relation, layout, mark, &has_new_storage);
	if (change.status != RELATION_UNCHANGED)
		return change;
	if (obstacle == NULL)
		obstacle = why_rows_cannot_be_followed(reader->relation);
	return obstacle != NULL ? CHANGE_UNKNOWN(obstacle)
							: rows_change(reader->relation, layout, mark, has_new_storage);
}
