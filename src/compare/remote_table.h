/*
 * A relation of another PostgreSQL server, as that side's snapshot has it in the catalog.
 */
#ifndef INCQL_REMOTE_TABLE_H
#define INCQL_REMOTE_TABLE_H

#include "compare/reader.h"
#include "remote/connection.h"

#define OLDEST_VERSION_TO_READ 120000

typedef struct RemoteTable
{
	Remote *remote;
	char *name; /* qualified and quoted, without the server */
	char *oid;
	char kind; /* as in pg_class */
	List *columns;
	char *definition;
	bool hides_rows;		 /* by row-level security */
	bool has_foreign_tables; /* beneath it */
	RelationSize size;

	/* Of it and all beneath it, by OID. */
	List *oids;
	List *filenodes;
} RemoteTable;

/* NULL if there is none. It keeps no lock. */
extern RemoteTable *remote_table_find(Remote *remote, const char *schema, const char *name);

/*
 * After a scan, under its locks, which this then releases. It raises an error unless the scan read
 * the tables that the snapshot knows.
 */
extern void remote_table_confirm(const RemoteTable *table);

extern Jsonb *remote_table_layout(const RemoteTable *table);
extern LayoutChange remote_table_change(const RemoteTable *table, const Jsonb *earlier);

#endif
