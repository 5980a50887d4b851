/*
 * libpq without blocking. For src/remote only.
 *
 * A deadline of 0 is none. These report a failure by their result, so that they can also be used
 * during an abort. At other times an interrupt is raised from within them.
 */
#ifndef INCQL_REMOTE_WIRE_H
#define INCQL_REMOTE_WIRE_H

#include "datatype/timestamp.h"
#include "libpq-fe.h"

/* Completes what PQconnectStartParams() began. */
extern bool wire_connect(PGconn *connection, TimestampTz deadline);

/* Sends what is queued. */
extern bool wire_flush(PGconn *connection, TimestampTz deadline);

/* Waits for more input, and takes it in. */
extern bool wire_read(PGconn *connection, TimestampTz deadline);

/* Waits until PQgetResult() will not block. */
extern bool wire_await_result(PGconn *connection, TimestampTz deadline);

/* Cancels the command of the backend that has this pid, and started at this time. */
extern void wire_cancel(PGconn *connection, const char *pid, const char *started);

#endif
