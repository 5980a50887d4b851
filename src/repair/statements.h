/*
 * The text of a repair's statements. Each ends in a semicolon. A row is an array of cells, one for
 * each of the table's columns, and those that are not known are left out.
 */
#ifndef INCQL_REPAIR_STATEMENTS_H
#define INCQL_REPAIR_STATEMENTS_H

#include "repair/columns.h"

/* These raise an error unless they find a row that has all the old values. They change one row. */
extern char *statement_delete(const TargetTable *table, const Cell *old);
extern char *statement_update(const TargetTable *table, const Cell *old, const Cell *changes);

/* It raises if more than so many rows have the same values in these columns. NIL is no limit. */
extern char *statement_insert(const TargetTable *table, const Cell *row, const List *columns,
							  int64 most);

/* It raises if more than so many rows refer to this one. */
extern char *statement_require_unreferenced(const TargetTable *table, const ForeignKey *key,
											const Cell *old, int most);

/* Moves the column's sequence past its values, unless it is there, or warns if it may not. */
extern char *statement_advance_sequence(const TargetTable *table, const TargetColumn *column);

extern char *statement_warning(const char *message);

/* Pins what the literals and the guards depend on, until the end of the transaction. */
extern const char *const statement_settings;

/* The first unique key whose values the row has, all known and not NULL; or NULL. */
extern const UniqueKey *identifying_key(const TargetTable *table, const Cell *row);

#endif
