/*
 * The reader of a relation whose rows all lie in this database.
 */
#ifndef INCQL_READER_LOCAL_H
#define INCQL_READER_LOCAL_H

#include "compare/deparse.h"

extern Reader *local_reader_open(Oid relation);

extern bool reader_is_local(const Reader *reader);

/* The surveys of several RowSets of such readers. One query makes them, so workers can share them.
 */
extern Survey **local_surveys(const List *row_sets);

/* Those of its methods that serve for any relation that this server can query. */
extern List *local_columns(Reader *reader);
extern Oid *local_describe(Reader *reader, const RowSet *rows);
extern void local_fetch_rows(Reader *reader, const RowSet *rows, RowCallback callback,
							 void *argument);
extern RelationSize local_estimate(Reader *reader);
extern Jsonb *local_layout(Reader *reader);
extern LayoutChange local_changed_since(Reader *reader, const Jsonb *layout);

/* Takes the one row of deparse_survey(), and sets a Survey pointer. */
extern void keep_survey(TupleTableSlot *row, void *survey);

#endif
