/*
 * Marking a table of another PostgreSQL server, and telling what has happened to it since. It takes
 * no more than SELECT there.
 */
#include "postgres.h"

#include "catalog/pg_class.h"

#include "common/bytes.h"
#include "compare/remote_mark.h"

/* So small a table is counted if the check has not done that. */
#define BYTES_ALWAYS_COUNTED (8 * 1024 * 1024)

#define MOST_IDS_ASKED_ABOUT 100000
#define MOST_RUNNING 1000

/* As value_definitions_hash(), and whether all of its rows are in the heap. */
static const char *const select_definitions =
	"WITH RECURSIVE types (id) AS ("
	"    SELECT atttypid FROM pg_attribute WHERE attrelid = $1::oid AND atttypid >= 16384"
	"    UNION SELECT next FROM types JOIN pg_type t ON t.oid = id, LATERAL ("
	"        SELECT unnest(ARRAY[t.typbasetype, t.typelem])"
	"        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid"
	"        UNION ALL SELECT rngsubtype FROM pg_range r WHERE t.typtype IN ('r', 'm') AND"
	"            id::text IN (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid')) inner_types (next)"
	"    WHERE next >= 16384)"
	" SELECT ROW("
	"    ARRAY(SELECT ROW(oid, enumlabel) FROM pg_enum JOIN types ON id = enumtypid ORDER BY oid),"
	"    ARRAY(SELECT ROW(attname, atttypid) FROM types JOIN pg_type t ON t.oid = id"
	"          JOIN pg_attribute ON attrelid = t.typrelid AND attnum > 0 ORDER BY id, attnum),"
	"    ARRAY(SELECT ROW(attnum, d.adbin::text) FROM pg_attribute LEFT JOIN pg_attrdef d"
	"          ON (d.adrelid, d.adnum) = (attrelid, attnum) AND attgenerated <> ''"
	"          WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)),"
	" NOT EXISTS (SELECT FROM pg_class c JOIN pg_am a ON a.oid = c.relam"
	"             WHERE c.oid = ANY ($2::oid[]) AND a.amhandler <> "
	"'heap_tableam_handler'::regproc)";

static const char *const select_in_progress =
	"SELECT id FROM generate_series($1::bigint, $2::bigint - 1) id"
	" WHERE txid_status(id) = 'in progress' LIMIT " CppAsString2(MOST_RUNNING);

static const char *const select_first_committed =
	"SELECT min(id) FROM txid_snapshot_xip($1::txid_snapshot) id"
	" WHERE txid_status(id) IS NULL OR txid_status(id) = 'committed'";

static const char *
obstacle_of(const RemoteTable *table, const RemoteRows *definitions)
{
	if (table->kind == RELKIND_VIEW)
		return "It is a view of another server, which does not show its rows' versions.";
	if (table->has_foreign_tables || !remote_bool(definitions, 0, 1))
		return "Some of its rows are not those of an ordinary table.";
	return table->hides_rows ? "Row-level security applies to it." : NULL;
}

static RemoteRows *
definitions_of(const RemoteTable *table)
{
	return remote_query(table->remote, select_definitions,
						list_make2(table->oid, remote_array(table->oids)));
}

static char *
number(int64 value)
{
	return psprintf("%lld", (long long) value);
}

/* A snapshot is spelled xmin:xmax:running,running. */
static RowMark
bounds_of(const char *snapshot, List **running)
{
	char *at;
	RowMark mark = {.xmin = strtoi64(snapshot, &at, 10)};
	int64 xmax = *at == ':' ? strtoi64(at + 1, &at, 10) : 0;

	/* A slot's snapshot can have it below xmin. */
	mark.xmax = Max(xmax, mark.xmin);
	mark.doubtful_from = mark.xmin;
	while (running != NULL && *at != '\0' && isdigit((unsigned char) at[1]))
		*running = lappend(*running, number(strtoi64(at + 1, &at, 10)));
	return mark;
}

/*
 * SQL does not show a snapshot's subtransactions. But those of a transaction that is still running
 * are in progress too, so only one that has committed since the snapshot leaves a doubt. A
 * standby's snapshot lists no transaction at all.
 */
static RowMark
mark_of_snapshot(Remote *remote)
{
	const RemoteState *state = remote_state(remote);
	List *running = NIL;
	RowMark mark = bounds_of(state->snapshot, &running);

	if (running != NIL && !state->is_standby && mark.xmax - mark.xmin <= MOST_IDS_ASKED_ABOUT)
	{
		RemoteRows *open = remote_query(remote, select_in_progress,
										list_make2(number(mark.xmin), number(mark.xmax)));
		RemoteRows *first =
			remote_query(remote, select_first_committed, list_make1(state->snapshot));

		for (int i = 0; i < open->count; i++)
			running = lappend(running, remote_text(open, i, 0));
		if (open->count < MOST_RUNNING)
			mark.doubtful_from =
				remote_text(first, 0, 0) != NULL ? remote_int8(first, 0, 0) : mark.xmax;
	}
	mark.running = palloc(sizeof(int64) * list_length(running));
	for (; mark.running_count < list_length(running); mark.running_count++)
		mark.running[mark.running_count] =
			strtoi64(list_nth(running, mark.running_count), NULL, 10);
	return mark;
}

static int64
rows_of(const RemoteTable *table, const ReadPoint *point)
{
	if (point->is_counted)
		return point->rows;
	if (table->size.bytes > BYTES_ALWAYS_COUNTED)
		return ROWS_UNCOUNTED;

	RemoteRows *rows =
		remote_query(table->remote, psprintf("SELECT count(*) FROM %s", table->name), NIL);

	remote_table_confirm(table);
	return remote_int8(rows, 0, 0);
}

Jsonb *
remote_table_mark(const RemoteTable *table, const ReadPoint *point)
{
	RemoteRows *definitions = definitions_of(table);
	const char *obstacle = point->was_reread ? REREAD_OBSTACLE : obstacle_of(table, definitions);
	JsonBuilder object = {0};

	json_begin_object(&object, NULL);
	json_add_text(&object, "instance", remote_state(table->remote)->instance);
	json_add_text(&object, "remote_oid", table->oid);
	json_add_text(&object, "remote_types", layout_hash(remote_text(definitions, 0, 0)));
	json_add_text(&object, "obstacle", obstacle);
	if (obstacle == NULL)
	{
		RowMark mark = mark_of_snapshot(table->remote);

		mark.rows = rows_of(table, point);
		row_mark_write(&object, &mark);
	}
	return json_finish(&object);
}

/*
 * Ids can be ordered only through age(). A row that was frozen long ago may have a negative one.
 * The second column stands for all new rows, and the array for the few that were written around the
 * mark.
 */
static RowCensus
take_census(const RemoteTable *table, const RowMark *mark, Oid highest, bool has_grown)
{
	int64 age = remote_int8(remote_query(table->remote, "SELECT age($1::xid)",
										 list_make1(psprintf("%u", (uint32) mark->xmin))),
							0, 0);
	int64 youngest_in_window = age - (mark->xmax - mark->xmin) + 1;
	char *window =
		mark->xmin == mark->xmax
			? "NULL::integer[]"
			: psprintf(
				  "array_agg(DISTINCT age(xmin)) FILTER (WHERE age(xmin) BETWEEN %lld AND %lld)",
				  (long long) youngest_in_window, (long long) age);
	RemoteRows *rows = remote_query(
		table->remote,
		psprintf("SELECT count(*), min(age(xmin)) FILTER (WHERE age(xmin) > 0), %s, %s FROM %s",
				 window, has_grown ? psprintf("bool_or(tableoid > %u::oid)", highest) : "false",
				 table->name),
		NIL);
	RowCensus census = {.rows = remote_int8(rows, 0, 0), .has_unseen = remote_bool(rows, 0, 3)};
	ListCell *cell;

	remote_table_confirm(table);
	if (remote_text(rows, 0, 1) != NULL && remote_int8(rows, 0, 1) <= age)
		census_note_writer(&census, mark, mark->xmin + age - remote_int8(rows, 0, 1));
	foreach(cell, remote_texts(rows, 0, 2))
		census_note_writer(&census, mark, mark->xmin + age - strtoi64(lfirst(cell), NULL, 10));
	return census;
}

static bool
mark_has(const Jsonb *mark, const char *name, const char *value)
{
	return same_text(json_text(json_get(json_root(mark), name)), value);
}

RelationChange
remote_table_change_since_mark(const RemoteTable *table, const Jsonb *layout, const Jsonb *json)
{
	const RemoteState *state = remote_state(table->remote);

	/* A server that was restored to an earlier time would use the same ids again. */
	if (!mark_has(json, "instance", state->instance))
		return CHANGE_UNKNOWN("The other server has been restarted since, or is not the same one.");
	if (!mark_has(json, "remote_oid", table->oid))
		return (RelationChange){RELATION_REPLACED, "Another relation has its name."};

	RemoteRows *definitions = definitions_of(table);
	const char *obstacle = json_text(json_get(json_root(json), "obstacle"));
	RowMark mark = row_mark_read(json_root(json));
	Jsonb *now = remote_table_layout(table);

	/* The foreign server's options are part of a layout, and would hide the rest. */
	if (!mark_has(now, "database", json_text(json_get(json_root(layout), "database"))))
		return CHANGE_UNKNOWN("The foreign server has other options.");
	if (remote_table_change(table, layout) == LAYOUT_REPLACED ||
		!mark_has(json, "remote_types", layout_hash(remote_text(definitions, 0, 0))))
		return (RelationChange){RELATION_DEFINITION_CHANGED,
								"It has other columns, types or partitions."};
	if (obstacle != NULL || (obstacle = obstacle_of(table, definitions)) != NULL)
		return CHANGE_UNKNOWN(obstacle);

	RowCensus census = take_census(table, &mark, layout_highest(layout),
								   layout_highest(now) > layout_highest(layout));

	return row_mark_is_legible(&mark, bounds_of(state->snapshot, NULL).xmax)
			   ? census_verdict(&census, &mark)
			   : TOO_OLD_TO_TELL;
}
