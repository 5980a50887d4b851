/*
 * The rows of a query on another PostgreSQL server, as they come through binary COPY.
 */
#ifndef INCQL_COPY_STREAM_H
#define INCQL_COPY_STREAM_H

#include "compare/value_type.h"

typedef struct CopyStream CopyStream;

/* Takes a row, which lasts for the call. It may leave garbage in the current memory context. */
typedef void (*RowSink)(const NullableDatum *row, void *argument);

/* A value of that type as it is to be sent: as it is if that is quick to read, or else as text. */
extern char *copy_form(const char *sql, const ValueType *type);

/* Whether that form is text. */
extern bool copy_form_is_text(const ValueType *type);

/* Its rows have so many values. Those that are not selected stay NULL. */
extern CopyStream *copy_stream_create(Remote *remote, int width, RowSink sink, void *argument);

/* Sends this expression, for this position of the row. */
extern void copy_stream_select(CopyStream *stream, int position, const char *sql,
							   const ValueType *type, const Rules *rules);

/* Starts the query that has those expressions, and then this FROM clause and whatever follows. */
extern void copy_stream_start(CopyStream *stream, const char *from);

/* Gives the row in one of the server's messages to the sink. It overwrites the message. */
extern void copy_stream_read(CopyStream *stream, char *at, const char *end);

/* Gives some of the rows that have arrived to the sink, without waiting. */
extern RemoteProgress copy_stream_advance(CopyStream *stream);

/* Gives it all the rest. */
extern void copy_stream_finish(CopyStream *stream);

#endif
