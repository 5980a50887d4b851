/*
 * What a repair must know of the table that it writes to. The target may be another server, with
 * nothing installed, so the statements here use only what every supported version has built in.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"

#include "common/relations.h"
#include "compare/database.h"
#include "objects/catalog.h"
#include "repair/target.h"

#define NOT_POSTGRESQL "the target is not a PostgreSQL table"

#define WITH_TREE                                                                                  \
	"WITH RECURSIVE tree (id) AS (SELECT $1::regclass::oid"                                        \
	" UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id) "

/* The names of a relation's columns that have these numbers, in that order. */
#define NAMES(relation, numbers)                                                                   \
	"ARRAY(SELECT a.attname FROM unnest(" numbers ") WITH ORDINALITY AS k (attnum, place)"         \
	" JOIN pg_attribute a ON a.attrelid = " relation " AND a.attnum = k.attnum ORDER BY k.place)"

static const char *const table_query = WITH_TREE
	"SELECT c.oid::regclass::text AS name, c.relkind,"
	"  ARRAY(SELECT id::text FROM tree ORDER BY id <> c.oid) AS tree,"
	"  ARRAY(SELECT to_jsonb(ARRAY[n.nspname, x.relname]) FROM tree JOIN pg_class x ON x.oid = id"
	"        JOIN pg_namespace n ON n.oid = x.relnamespace"
	"        WHERE id <> c.oid AND NOT x.relispartition) AS children,"
	"  ARRAY(SELECT to_jsonb(ARRAY[n.nspname, x.relname]) FROM pg_inherits"
	"        JOIN pg_class x ON x.oid = inhparent JOIN pg_namespace n ON n.oid = x.relnamespace"
	"        WHERE inhrelid = c.oid) AS parents,"
	"  ARRAY(SELECT h.prosrc FROM tree JOIN pg_foreign_table f ON f.ftrelid = id"
	"        JOIN pg_foreign_server s ON s.oid = f.ftserver"
	"        JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw"
	"        JOIN pg_proc h ON h.oid = w.fdwhandler GROUP BY 1) AS wrappers"
	" FROM pg_class c WHERE c.oid = $1::regclass";

static const char *const columns_query =
	"WITH RECURSIVE typed (attnum, type, typmod, not_null, has_default) AS ("
	"  SELECT attnum, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> ''"
	"  FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped"
	"  UNION ALL"
	"  SELECT attnum, typbasetype, greatest(typmod, typtypmod), not_null OR typnotnull,"
	"         has_default OR typdefault IS NOT NULL"
	"  FROM typed JOIN pg_type t ON t.oid = type AND t.typtype = 'd') "
	"SELECT a.attname, format_type(type, -1) AS type, type::int8 AS type_id, typmod, not_null,"
	"  has_default, a.attgenerated <> '' AS is_generated, a.attidentity = 'a' AS is_always,"
	"  (SELECT s.seqrelid::regclass::text FROM pg_depend d JOIN pg_sequence s ON s.seqrelid = objid"
	"   WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i')"
	"     AND refobjid = a.attrelid AND refobjsubid = a.attnum AND s.seqincrement > 0"
	"     AND type = ANY ('{int2,int4,int8}'::regtype[]) LIMIT 1) AS sequence,"
	"  CASE WHEN t.typtype = 'e' OR type = 'varchar'::regtype THEN '=' ELSE ("
	"    SELECT CASE n.nspname WHEN 'pg_catalog' THEN o.oprname"
	"           ELSE format('OPERATOR(%I.%s)', n.nspname, o.oprname) COLLATE \"C\" END::text"
	"    FROM pg_opclass c JOIN pg_am m ON m.oid = c.opcmethod AND m.amname = 'btree'"
	"    JOIN pg_amop p ON (p.amopfamily, p.amoplefttype, p.amoprighttype, p.amopstrategy)"
	"                      = (c.opcfamily, type, type, 3)"
	"    JOIN pg_operator o ON o.oid = p.amopopr JOIN pg_namespace n ON n.oid = o.oprnamespace"
	"    WHERE c.opcdefault AND c.opcintype = type) END AS equals"
	" FROM typed JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'"
	" JOIN pg_attribute a ON a.attrelid = $1::regclass AND a.attnum = typed.attnum"
	" ORDER BY a.attnum";

static const char *const unique_keys_query = WITH_TREE
	"SELECT i.indexrelid::text AS id, to_jsonb(i) -> 'indnullsnotdistinct' AS nulls_conflict,"
	"  ARRAY(SELECT a.attname FROM generate_series(0, i.indnkeyatts - 1) k"
	"        JOIN pg_attribute a ON a.attrelid = i.indrelid AND (a.attnum = i.indkey[k]"
	"          OR pg_get_indexdef(i.indexrelid, k + 1, true) IN ("
	"            SELECT format(call, a.attname)"
	"            FROM unnest('{lower(%I),upper(%I),lower(%I::text),upper(%I::text)}'::text[]) "
	"call))"
	"        WHERE NOT i.indisexclusion AND NOT EXISTS (SELECT FROM pg_collation c"
	"          WHERE c.oid = i.indcollation[k] AND NOT c.collisdeterministic)"
	"        ORDER BY k) AS columns,"
	"  ARRAY(SELECT a.attname FROM pg_attribute a WHERE a.attrelid = i.indrelid"
	"          AND (a.attnum = ANY (i.indkey) OR a.attnum IN (SELECT refobjsubid FROM pg_depend"
	"            WHERE classid = 'pg_class'::regclass AND objid = i.indexrelid"
	"              AND refclassid = classid AND refobjid = i.indrelid))) AS depends_on,"
	"  i.indisvalid AND i.indexprs IS NULL AND i.indpred IS NULL AND i.indrelid = $1::regclass"
	"    AND (x.relkind = 'I' OR (SELECT count(*) FROM tree) = 1) AS is_whole,"
	"  i.indnkeyatts AS width"
	" FROM pg_index i JOIN tree ON id = i.indrelid JOIN pg_class x ON x.oid = i.indexrelid"
	" WHERE (i.indisunique OR i.indisexclusion)"
	"   AND (i.indrelid = $1::regclass OR NOT x.relispartition)"
	" ORDER BY i.indisprimary DESC, i.indnkeyatts, x.relname";

static const char *const foreign_keys_query = WITH_TREE
	", family AS (SELECT id FROM tree UNION SELECT pg_partition_ancestors($1::regclass)::oid) "
	"SELECT c.oid::text AS id, c.conrelid::regclass::text AS referring_table,"
	"  " NAMES("c.conrelid",
			   "c.conkey") " AS referring, c.conrelid IN (TABLE family) AS refers,"
						   "  CASE WHEN c.confrelid IN (TABLE family)"
						   "    THEN " NAMES(
							   "c.confrelid",
							   "c.confkey") " END AS referenced,"
											"  c.confdeltype NOT IN ('a', 'r') AS acts_on_delete,"
											"  c.confupdtype NOT IN ('a', 'r') AS acts_on_update,"
											"  c.condeferrable AND c.confdeltype = 'a' AND "
											"c.confupdtype = 'a' AS can_defer,"
											"  format('ALTER TABLE %s DROP CONSTRAINT %I;', "
											"c.conrelid::regclass, c.conname) AS drop,"
											"  ARRAY[format('ALTER TABLE %s ADD CONSTRAINT %I "
											"%s;', c.conrelid::regclass, c.conname,"
											"               pg_get_constraintdef(c.oid))]"
											"  || ARRAY(SELECT format('COMMENT ON CONSTRAINT %I ON "
											"%s IS %L;', c.conname,"
											"                         c.conrelid::regclass, "
											"description) COLLATE \"default\""
											"           FROM pg_description WHERE objoid = c.oid "
											"AND classoid = c.tableoid) AS add"
											" FROM pg_constraint c WHERE c.contype = 'f' AND "
											"c.conparentid = 0"
											"   AND (c.conrelid IN (TABLE family) OR c.confrelid "
											"IN (TABLE family))"
											" ORDER BY c.conname";

/* A partition's copy of its parent's trigger is internal before 15, and so is a foreign key's. */
static const char *const triggers_query = WITH_TREE
	"SELECT format('ALTER TABLE ONLY %s DISABLE %s %I;', id::regclass, kind, name) AS disable,"
	"  format('ALTER TABLE ONLY %s ENABLE %s%s %I;', id::regclass,"
	"         CASE enabled WHEN 'A' THEN 'ALWAYS ' WHEN 'R' THEN 'REPLICA ' END, kind, name) AS "
	"enable"
	" FROM tree JOIN ("
	"   SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger t"
	"   WHERE NOT EXISTS (SELECT FROM pg_constraint c WHERE c.oid = tgconstraint AND contype <> "
	"'t')"
	"   UNION ALL"
	"   SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_type <> '1'"
	" ) hooks (id, kind, name, enabled) USING (id)"
	" WHERE enabled <> 'D' ORDER BY 1";

TargetColumn *
target_column(const TargetTable *table, const char *name)
{
	ListCell *cell;

	foreach(cell, name != NULL ? table->columns : NIL)
		if (strcmp(((TargetColumn *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

/* An index on an inheritance child may have a column that the parent lacks. */
static List *
columns_named(const TargetTable *table, const JsonbValue *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, json_texts(names))
		if (target_column(table, lfirst(cell)) != NULL)
			columns = lappend(columns, target_column(table, lfirst(cell)));
	return columns;
}

static void
add_column(TargetTable *table, const JsonbValue *row)
{
	TargetColumn *column = palloc(sizeof(TargetColumn));
	int64 type = json_int(json_get(row, "type_id"), 0);

	*column = (TargetColumn){.name = row_text(row, "attname"),
							 .number = list_length(table->columns),
							 .type = row_text(row, "type"),
							 .builtin_type = type < FirstGenbkiObjectId ? (Oid) type : InvalidOid,
							 .typmod = (int32) json_int(json_get(row, "typmod"), -1),
							 .equals = row_text(row, "equals"),
							 .sequence = row_text(row, "sequence"),
							 .is_generated = row_is(row, "is_generated"),
							 .is_always_identity = row_is(row, "is_always"),
							 .is_not_null = row_is(row, "not_null"),
							 .has_default = row_is(row, "has_default"),
							 .places = {NO_PLACE, NO_PLACE},
							 .is_ignored = true};
	table->columns = lappend(table->columns, column);
}

static void
add_unique_key(TargetTable *table, const JsonbValue *row)
{
	UniqueKey *key = palloc(sizeof(UniqueKey));

	*key = (UniqueKey){.id = row_text(row, "id"),
					   .columns = columns_named(table, json_get(row, "columns")),
					   .depends_on = columns_named(table, json_get(row, "depends_on")),
					   .nulls_conflict = row_is(row, "nulls_conflict")};
	key->identifies_rows =
		row_is(row, "is_whole") && list_length(key->columns) == json_int(json_get(row, "width"), 0);
	table->unique_keys = lappend(table->unique_keys, key);
}

static void
add_foreign_key(TargetTable *table, const JsonbValue *row)
{
	ForeignKey *key = palloc(sizeof(ForeignKey));

	*key = (ForeignKey){
		.id = row_text(row, "id"),
		.table = row_text(row, "referring_table"),
		.referring_names = json_texts(json_get(row, "referring")),
		.referring = row_is(row, "refers") ? columns_named(table, json_get(row, "referring")) : NIL,
		.referenced = columns_named(table, json_get(row, "referenced")),
		.acts_on_delete = row_is(row, "acts_on_delete"),
		.acts_on_update = row_is(row, "acts_on_update"),
		.can_defer = row_is(row, "can_defer"),
		.drop = row_text(row, "drop"),
		.add = json_texts(json_get(row, "add"))};
	table->foreign_keys = lappend(table->foreign_keys, key);
}

static char *
obstacle_of(char kind, const List *wrappers)
{
	ListCell *cell;

	if (kind == RELKIND_VIEW)
		return "the target is a view, so compare and repair the tables beneath it";
	if (kind == RELKIND_MATVIEW)
		return "the target is a materialized view, so refresh it once its tables are right";
	foreach(cell, wrappers)
		if (strcmp(lfirst(cell), "postgres_fdw_handler") != 0)
			return NOT_POSTGRESQL;
	return NULL;
}

/* From pairs of a schema and a name. */
static List *
relations_named(const JsonbValue *pairs, const char *server)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, json_elements(pairs))
	{
		List *parts = json_texts(lfirst(cell));

		require_sound_answer(list_length(parts) == 2 && !list_member_ptr(parts, NULL));
		names = lappend(names, name_on_server(linitial(parts), lsecond(parts), server));
	}
	return names;
}

static void
read_catalog(TargetTable *table, Catalog *catalog, const char *name, const char *server)
{
	const JsonbValue *row = linitial(catalog_rows(catalog, table_query, name));
	List *wrappers = json_texts(json_get(row, "wrappers"));
	ListCell *cell;

	table->name = row_text(row, "name");
	table->tree = json_texts(json_get(row, "tree"));
	table->children = relations_named(json_get(row, "children"), server);
	table->parents = relations_named(json_get(row, "parents"), server);
	table->obstacle = obstacle_of(row_text(row, "relkind")[0], wrappers);
	table->is_foreign = wrappers != NIL;
	if (table->obstacle != NULL)
		return;
	foreach(cell, catalog_rows(catalog, columns_query, name))
		add_column(table, lfirst(cell));
	foreach(cell, catalog_rows(catalog, unique_keys_query, name))
		add_unique_key(table, lfirst(cell));
	foreach(cell, catalog_rows(catalog, foreign_keys_query, name))
		add_foreign_key(table, lfirst(cell));
	foreach(cell, catalog_rows(catalog, triggers_query, name))
	{
		table->disable = lappend(table->disable, row_text(lfirst(cell), "disable"));
		table->enable = lappend(table->enable, row_text(lfirst(cell), "enable"));
	}
}

TargetTable *
target_describe(Reader *reader)
{
	TargetTable *table = palloc0(sizeof(TargetTable));
	char *schema;
	char *name;
	char *server;

	if (!split_name_on_server(reader->name, &schema, &name, &server))
		read_catalog(table, catalog_local(), reader->name, NULL);
	else if (database_open(server)->is_postgres)
		read_catalog(table, catalog_of_server(server), quote_qualified_identifier(schema, name),
					 server);
	else
		table->obstacle = NOT_POSTGRESQL;
	return table;
}
