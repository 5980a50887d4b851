/*
 * A PostgreSQL database as a side of a comparison. One query lists the tables, here or elsewhere.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "common/user_tables.h"
#include "compare/database_postgres.h"
#include "compare/reader_remote.h"

typedef struct PostgresDatabase
{
	Database database;
	Remote *remote; /* NULL for this one */
} PostgresDatabase;

/*
 * The third column is a TableKind. An extension's view has no rows of its own, and its definition
 * follows from the extension's version, so it is not worth a mention. A dump has the rows of a
 * partition that a user has added to an extension's table, so that table is a plain one.
 */
static const char *const select_tables =
	"WITH RECURSIVE above (id, ancestor) AS ("
	"    SELECT inhrelid, inhparent FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid"
	"    WHERE c.relispartition AND c.relkind IN ('r', 'p', 'f')"
	"    UNION ALL"
	"    SELECT a.id, i.inhparent FROM above a JOIN pg_inherits i ON i.inhrelid = a.ancestor"
	"), ancestors (id, schemas, names) AS ("
	"    SELECT a.id, array_agg(n.nspname ORDER BY c.oid), array_agg(c.relname ORDER BY c.oid)"
	"    FROM above a JOIN pg_class c ON c.oid = a.ancestor"
	"    JOIN pg_namespace n ON n.oid = c.relnamespace GROUP BY a.id)"
	" SELECT n.nspname, c.relname,"
	"    CASE WHEN c.relkind = 'v' THEN 1 WHEN c.relkind = 'f' THEN 2"
	"         WHEN EXISTS (SELECT FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid"
	"                      WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid"
	"                        AND d.deptype = 'e' AND (c.oid = ANY (e.extconfig)) IS NOT TRUE)"
	"          AND NOT EXISTS (SELECT FROM above a WHERE a.ancestor = c.oid AND NOT EXISTS ("
	"              SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass"
	"                AND d.objid = a.id AND d.deptype = 'e')) THEN 3"
	"         WHEN NOT c.relispopulated THEN 4 ELSE 0 END,"
	"    ARRAY(SELECT attname FROM pg_attribute"
	"          WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),"
	"    (SELECT array_agg(a.attname ORDER BY k.place) FROM pg_index i"
	"     CROSS JOIN LATERAL unnest(i.indkey::smallint[]) WITH ORDINALITY AS k (attnum, place)"
	"     LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum"
	"     WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL"
	"       AND k.place <= i.indnkeyatts"
	"     GROUP BY i.indexrelid, i.indisprimary HAVING every(a.attnotnull IS TRUE)"
	"     ORDER BY i.indisprimary DESC, count(*), 1 LIMIT 1),"
	"    ancestors.schemas, ancestors.names"
	" FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
	" LEFT JOIN ancestors ON ancestors.id = c.oid"
	" WHERE c.relkind IN ('r', 'p', 'm', 'v', 'f') AND coalesce(n.nspname = $1::text,"
	"    n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'incql', "
	"'incql_internal'))"
	"   AND NOT (c.relkind = 'v' AND EXISTS (SELECT FROM pg_depend d WHERE d.objid = c.oid"
	"            AND d.classid = 'pg_class'::regclass AND d.deptype = 'e'))";

static List *
postgres_tables(Database *database, const char *schema)
{
	List *tables = NIL;

	push_check_snapshot();

	RemoteRows *rows = remote_or_local_query(((PostgresDatabase *) database)->remote, select_tables,
											 list_make1((char *) schema));

	PopActiveSnapshot();
	for (int i = 0; i < rows->count; i++)
	{
		DatabaseTable *table = palloc(sizeof(DatabaseTable));

		*table = (DatabaseTable){remote_text(rows, i, 0),
								 remote_text(rows, i, 1),
								 (TableKind) ((uint64) remote_int8(rows, i, 2) % TABLE_KINDS),
								 remote_texts(rows, i, 3),
								 remote_texts(rows, i, 4),
								 remote_texts(rows, i, 5),
								 remote_texts(rows, i, 6)};
		tables = lappend(tables, table);
	}
	return tables;
}

static Reader *
postgres_open_reader(Database *database, const char *schema, const char *table)
{
	Remote *remote = ((PostgresDatabase *) database)->remote;
	char *name = name_on_server(schema, table, NULL);

	if (remote != NULL)
		return (Reader *) remote_reader_open(remote, schema, table);
	return OidIsValid(find_relation(name)) ? reader_open(name) : NULL;
}

static const DatabaseMethods postgres_methods = {.tables = postgres_tables,
												 .open_reader = postgres_open_reader};

static Database *
postgres_open(const char *server)
{
	PostgresDatabase *postgres = palloc(sizeof(PostgresDatabase));
	Remote *remote = server != NULL ? remote_open(server) : NULL;

	if (remote != NULL && remote_state(remote)->version < OLDEST_VERSION_TO_READ)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("server \"%s\" is older than PostgreSQL 12", server),
				errhint("Import its tables, and call incql.verify_schema()."));
	*postgres = (PostgresDatabase){
		{&postgres_methods, server,
		 remote != NULL ? remote_state(remote)->instance : remote_instance_here(), true},
		remote};
	return &postgres->database;
}

const DatabaseKind postgres_database_kind = {remote_accepts_server, postgres_open};
