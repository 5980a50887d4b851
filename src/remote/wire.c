/*
 * libpq without blocking.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "remote/wire.h"

#define CANCEL_TIMEOUT_MS 3000
#define MOST_OPTIONS 128

/* Gives the socket's events, or 0 at the deadline. */
static int
await_socket(PGconn *connection, int events, TimestampTz deadline)
{
	if (PQsocket(connection) == PGINVALID_SOCKET)
		return 0;
	for (;;)
	{
		long timeout =
			deadline != 0 ? TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline) : -1;

		CHECK_FOR_INTERRUPTS();
		if (timeout == 0)
			return 0;

		int happened = WaitLatchOrSocket(
			MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | events | (timeout > 0 ? WL_TIMEOUT : 0),
			PQsocket(connection), timeout, PG_WAIT_EXTENSION);

		if (happened & WL_LATCH_SET)
			ResetLatch(MyLatch);
		if (happened & events)
			return happened & events;
	}
}

bool
wire_connect(PGconn *connection, TimestampTz deadline)
{
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;

	if (PQstatus(connection) == CONNECTION_BAD)
		return false;
	while (status != PGRES_POLLING_OK)
	{
		int event = status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;

		if (status == PGRES_POLLING_FAILED || await_socket(connection, event, deadline) == 0)
			return false;
		status = PQconnectPoll(connection);
	}
	return PQsetnonblocking(connection, 1) == 0;
}

bool
wire_flush(PGconn *connection, TimestampTz deadline)
{
	int left;

	while ((left = PQflush(connection)) > 0)
		if (await_socket(connection, WL_SOCKET_READABLE | WL_SOCKET_WRITEABLE, deadline) == 0 ||
			!PQconsumeInput(connection))
			return false;
	return left == 0;
}

bool
wire_read(PGconn *connection, TimestampTz deadline)
{
	return await_socket(connection, WL_SOCKET_READABLE, deadline) != 0 &&
		   PQconsumeInput(connection);
}

bool
wire_await_result(PGconn *connection, TimestampTz deadline)
{
	while (PQisBusy(connection))
		if (!wire_read(connection, deadline))
			return false;
	return true;
}

static PGconn *
start_like(PGconn *connection)
{
	PQconninfoOption *options = PQconninfo(connection);
	const char *keywords[MOST_OPTIONS + 1] = {0};
	const char *values[MOST_OPTIONS + 1] = {0};
	int count = 0;

	if (options == NULL)
		return NULL;
	for (PQconninfoOption *option = options; option->keyword && count < MOST_OPTIONS; option++)
		if (option->val != NULL && strcmp(option->keyword, "replication") != 0)
		{
			keywords[count] = option->keyword;
			values[count++] = option->val;
		}

	PGconn *other = PQconnectStartParams(keywords, values, false);

	PQconninfoFree(options);
	return other;
}

/*
 * Before version 17, libpq's own request to cancel blocks without a time limit, and the usual
 * reason to cancel is a server that has stopped answering. So a second connection asks in SQL. An
 * address may lead to several servers, which is why the pid alone does not name the backend.
 */
void
wire_cancel(PGconn *connection, const char *pid, const char *started)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CANCEL_TIMEOUT_MS);
	PGconn *other = start_like(connection);

	if (other == NULL)
		return;
	HOLD_INTERRUPTS();
	if (wire_connect(other, deadline) &&
		PQsendQueryParams(other,
						  "SELECT pg_catalog.pg_cancel_backend(pid)"
						  " FROM pg_catalog.pg_stat_get_activity($1)"
						  " WHERE backend_start OPERATOR(pg_catalog.=) $2",
						  2, NULL, (const char *[]){pid, started}, NULL, NULL, 0) &&
		wire_flush(other, deadline))
		(void) wire_await_result(other, deadline);
	PQfinish(other);
	RESUME_INTERRUPTS();
}
