/*
 * A relation of another PostgreSQL server, as that side's snapshot has it in the catalog.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"

#include "common/arrays.h"
#include "common/json.h"
#include "common/relations.h"
#include "compare/remote_table.h"

/* The estimate is that of incql_internal.relation_size(). */
static const char *const select_table =
	"WITH RECURSIVE top AS ("
	"    SELECT c.oid, c.relkind FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
	"    WHERE n.nspname = $1 AND c.relname = $2 AND c.relkind IN ('r', 'p', 'm', 'v', 'f')"
	"), beneath (id) AS ("
	"    SELECT oid FROM top UNION SELECT next.id FROM beneath b, LATERAL ("
	"        SELECT inhrelid FROM pg_inherits WHERE inhparent = b.id"
	"        UNION ALL"
	"        SELECT d.refobjid FROM pg_class v JOIN pg_rewrite r ON r.ev_class = v.oid"
	"        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid"
	"        WHERE v.oid = b.id AND v.relkind = 'v' AND r.ev_type = '1'"
	"          AND d.refclassid = 'pg_class'::regclass) AS next (id))"
	" SELECT top.oid, top.relkind, row_security_active(top.oid), a.*, b.* FROM top, LATERAL ("
	"    SELECT array_agg(attname ORDER BY attnum),"
	"           string_agg(ROW(attname, atttypid, atttypmod)::text, '' ORDER BY attnum)"
	"    FROM pg_attribute WHERE attrelid = top.oid AND attnum > 0 AND NOT attisdropped) a, ("
	"    SELECT array_agg(c.oid ORDER BY c.oid),"
	"           array_agg(CASE WHEN is_stored THEN c.relfilenode ELSE 0 END ORDER BY c.oid),"
	"           bool_or(c.relkind = 'f'),"
	"           string_agg((SELECT r.xmin::text FROM pg_rewrite r WHERE r.ev_class = c.oid"
	"                       AND r.ev_type = '1' AND c.relkind = 'v'), ' ' ORDER BY c.oid),"
	"           sum(CASE WHEN c.reltuples > 0 AND c.relpages > 0 THEN c.reltuples::float8 * size"
	"                         / c.relpages / current_setting('block_size')::integer"
	"                    ELSE size / 100 END)::bigint,"
	"           sum(size)::bigint, every(c.relpages > 0 OR size = 0)"
	"    FROM beneath JOIN pg_class c ON c.oid = beneath.id,"
	"    LATERAL (SELECT c.relkind IN ('r', 'm')) AS s (is_stored),"
	"    coalesce(CASE WHEN is_stored THEN pg_relation_size(c.oid) END, 0) AS size) b";

/*
 * A query reads pg_class under the snapshot, and the functions give what is so now. A partition
 * that was created since has no row that the snapshot sees.
 */
static const char *const select_is_unchanged =
	"SELECT to_regclass($1)::oid = $2::oid AND NOT EXISTS ("
	"    SELECT FROM unnest($3::oid[], $4::oid[]) AS t (id, filenode)"
	"    WHERE filenode <> 0 AND pg_relation_filenode(id) IS DISTINCT FROM filenode)"
	" AND CASE WHEN $5 THEN $3::oid[] = ARRAY(SELECT c.oid FROM pg_partition_tree($2::oid) p"
	"                                         JOIN pg_class c ON c.oid = p.relid ORDER BY 1)"
	"          ELSE true END";

RemoteTable *
remote_table_find(Remote *remote, const char *schema, const char *name)
{
	RemoteRows *rows =
		remote_query(remote, select_table, list_make2((char *) schema, (char *) name));

	if (rows->count == 0)
		return NULL;

	RemoteTable *table = palloc(sizeof(RemoteTable));
	const char *columns = remote_text(rows, 0, 4);
	const char *views = remote_text(rows, 0, 8);

	*table = (RemoteTable){
		.remote = remote,
		.name = name_on_server(schema, name, NULL),
		.oid = psprintf("%lld", (long long) remote_int8(rows, 0, 0)),
		.kind = remote_char(rows, 0, 1),
		.hides_rows = remote_bool(rows, 0, 2),
		.columns = remote_texts(rows, 0, 3),
		.definition = psprintf("%s %s", columns != NULL ? columns : "", views != NULL ? views : ""),
		.oids = remote_texts(rows, 0, 5),
		.filenodes = remote_texts(rows, 0, 6),
		.has_foreign_tables = remote_bool(rows, 0, 7),
		.size = {remote_int8(rows, 0, 9), remote_int8(rows, 0, 10), remote_bool(rows, 0, 11)}};
	if (table->oids == NIL || list_length(table->oids) != list_length(table->filenodes))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the other server's catalog does not describe %s", table->name));
	return table;
}

/* TRUNCATE and rewrites are not MVCC-safe: to an older snapshot the table looks empty. */
void
remote_table_confirm(const RemoteTable *table)
{
	RemoteRows *rows =
		remote_query(table->remote, select_is_unchanged,
					 list_make5(table->name, table->oid, remote_array(table->oids),
								remote_array(table->filenodes),
								table->kind == RELKIND_PARTITIONED_TABLE ? "t" : "f"));

	remote_release_locks(table->remote);
	if (!remote_bool(rows, 0, 0))
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("%s on server \"%s\" was truncated, rewritten or replaced after the snapshot "
				   "was taken",
				   table->name, remote_state(table->remote)->server),
			errdetail("The snapshot may not see its rows."), errhint("Run the check again."));
}

/* A restored backup has its original's identifier and OIDs, so the address counts too. */
static char *
database_of(const RemoteTable *table)
{
	const RemoteState *state = remote_state(table->remote);
	List *parts = list_make1(state->system);
	ListCell *cell;

	foreach(cell, GetForeignServerByName(state->server, false)->options)
		parts = lappend(parts, defGetString(lfirst(cell)));
	return layout_hash(strings_join(parts, " "));
}

static Jsonb *
layout_up_to(const RemoteTable *table, Oid highest)
{
	int count = 0;

	while (count < list_length(table->oids) && atooid(list_nth(table->oids, count)) <= highest)
		count++;
	return layout_create(
		database_of(table), highest,
		psprintf("%s %s", table->oid, strings_join(list_copy_head(table->oids, count), " ")),
		table->definition, strings_join(list_copy_head(table->filenodes, count), " "));
}

Jsonb *
remote_table_layout(const RemoteTable *table)
{
	return layout_up_to(table, atooid(llast(table->oids)));
}

LayoutChange
remote_table_change(const RemoteTable *table, const Jsonb *earlier)
{
	return layouts_compare(layout_up_to(table, layout_highest(earlier)), atooid(llast(table->oids)),
						   earlier);
}
