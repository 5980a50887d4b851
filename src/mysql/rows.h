/*
 * The rows of a MySQL table, one at a time.
 */
#ifndef INCQL_MYSQL_ROWS_H
#define INCQL_MYSQL_ROWS_H

#include "executor/tuptable.h"

#include "mysql/values.h"

typedef struct MysqlRows MysqlRows;

/*
 * There is a field for each attribute of the descriptor. One without a column is left NULL. The
 * conditions are a scan's, and only narrow it. It lasts as long as the current memory context.
 */
extern MysqlRows *mysql_rows_begin(MysqlSession *session, const MysqlTable *table, Source *source,
								   TupleDesc descriptor, MysqlField *fields, List *conditions);

/* Fills a virtual slot, with values in the current memory context. Returns false at the end. */
extern bool mysql_rows_next(MysqlRows *rows, TupleTableSlot *slot);

extern void mysql_rows_end(MysqlRows *rows);

#endif
