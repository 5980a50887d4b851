/*
 * Marking a table of another PostgreSQL server, and telling what has happened to it since.
 */
#ifndef INCQL_REMOTE_MARK_H
#define INCQL_REMOTE_MARK_H

#include "compare/remote_table.h"

extern Jsonb *remote_table_mark(const RemoteTable *table, const ReadPoint *point);

extern RelationChange remote_table_change_since_mark(const RemoteTable *table, const Jsonb *layout,
													 const Jsonb *mark);

#endif
