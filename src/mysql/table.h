/*
 * What MySQL's catalog says of a table.
 */
#ifndef INCQL_MYSQL_TABLE_H
#define INCQL_MYSQL_TABLE_H

#include "mysql/session.h"

typedef enum MysqlType
{
	TYPE_INTEGER,
	TYPE_UNSIGNED_BIGINT,
	TYPE_YEAR,
	TYPE_DECIMAL,
	TYPE_FLOAT,
	TYPE_DOUBLE,
	TYPE_BIT,
	TYPE_DATE,
	TYPE_DATETIME,
	TYPE_TIMESTAMP,
	TYPE_TIME,
	TYPE_TEXT,
	TYPE_JSON,
	TYPE_BYTES,
	TYPE_GEOMETRY,
} MysqlType;

typedef struct MysqlColumn
{
	char *name;
	char *definition; /* its type, as MySQL prints it */
	MysqlType type;
	Oid own_type;  /* the PostgreSQL type that holds its values */
	int bits;	   /* of a BIT */
	char *charset; /* or NULL */
	bool is_auto_increment;
} MysqlColumn;

typedef struct MysqlTable
{
	char *database;
	char *name;
	char *sql; /* qualified and quoted */
	List *columns;
	bool is_view;
	bool keeps_snapshot;
	bool keeps_history; /* MariaDB's WITH SYSTEM VERSIONING */
	char *engine;
	char *created; /* changes when the table is rebuilt */
	int64 rows;	   /* estimates */
	int64 bytes;
} MysqlTable;

/* By its exact name, among those that the user may see. */
extern bool mysql_table_exists(MysqlSession *session, const char *database, const char *name);

/* It raises if there is no such table. It lists only the columns that the user may see. */
extern MysqlTable *mysql_table_describe(MysqlSession *session, const char *database,
										const char *name);

/* As MySQL finds one, in any case; NULL if there is none. */
extern MysqlColumn *mysql_table_column(const MysqlTable *table, const char *name);

#endif
