/*
 * The reader of a MySQL table that has no foreign table. Its columns have their own types.
 */
#ifndef INCQL_MYSQL_READER_H
#define INCQL_MYSQL_READER_H

#include "compare/reader.h"
#include "mysql/table.h"

extern Reader *mysql_reader_open(MysqlSession *session, MysqlTable *table);

/* MySQL's names may be longer than ours. This cuts one as the parser, and so a migration, does. */
extern char *mysql_name_here(const char *name);

#endif
