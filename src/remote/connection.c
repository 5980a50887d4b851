/*
 * Connections to other PostgreSQL servers: their lifetime, their transaction, and their commands.
 *
 * The shared transaction sets a savepoint once it has its snapshot. Rolling back to that recovers
 * from an error and releases locks, and keeps the snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/owner.h"
#include "remote/address.h"
#include "remote/connection.h"
#include "remote/wire.h"

#define OLDEST_VERSION 100000

struct Remote
{
	RemoteState state;
	Oid server;
	Oid user;
	bool is_shared;
	TimestampTz transaction; /* the start of ours that it serves; 0 if it serves the whole scope */
	bool is_ready;			 /* it has been set up, and if it is shared it has its snapshot */

	PGconn *connection; /* NULL once it is closed or lost */
	char *loss;			/* libpq's reason */
	char *pid;
	char *started;

	int command_level; /* the transaction nesting level that awaits a command; 0 if none does */
	bool is_copying;
	bool needs_recovery; /* the last command failed, or was abandoned */

	/* libpq's memory is kept here while we use it, so that an error cannot leak it. */
	PGresult *result;
	char *copy_data;
};

/* Both are NULL outside a scope. */
static MemoryContext scope_memory;
static List *remotes;

static bool began_in_block;

static const char *const settings[] = {
	"search_path = pg_catalog, pg_temp",
	"row_security = off",
	"datestyle = 'ISO, YMD'",
	"intervalstyle = postgres",
	"timezone = 'UTC'",
	"extra_float_digits = 3",
	"bytea_output = hex",
	"lc_monetary = 'C'",
	"lc_numeric = 'C'",
	"lc_time = 'C'",
	"quote_all_identifiers = off",
	"standard_conforming_strings = on",
	"transform_null_equals = off",
	"array_nulls = on",
	"xmloption = content",
	"xmlbinary = base64",
	"gin_fuzzy_search_limit = 0",
	"constraint_exclusion = off",
	"default_transaction_read_only = on",
	/* The snapshot is held while this server reads its own side. */
	"idle_in_transaction_session_timeout = 0",
};

static void
free_buffers(Remote *remote)
{
	PQclear(remote->result);
	remote->result = NULL;
	PQfreemem(remote->copy_data);
	remote->copy_data = NULL;
}

static void
abandon_command(Remote *remote)
{
	if (remote->command_level == 0)
		return;
	remote->command_level = 0;
	remote->needs_recovery = true;
	if (remote->pid != NULL && PQstatus(remote->connection) == CONNECTION_OK)
		wire_cancel(remote->connection, remote->pid, remote->started);
}

void
remote_close(Remote *remote)
{
	if (remote->connection == NULL)
		return;
	abandon_command(remote);
	free_buffers(remote);
	PQfinish(remote->connection);
	remote->connection = NULL;
	ReleaseExternalFD();
}

static void
report_loss(const Remote *remote)
{
	const char *detail = remote->loss != NULL ? remote->loss : "An earlier error has closed it.";

	if (remote->pid == NULL)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", remote->state.server),
				errdetail_internal("%s", detail));
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost the connection to server \"%s\"", remote->state.server),
			errdetail_internal("%s", detail),
			errhint("Its snapshot went with it. Run the check again."));
}

/* libpq's own messages, and those from before the login, can be in any encoding. */
static char *
valid_text(const char *message)
{
	char *copy = pchomp(message);

	copy[pg_encoding_verifymbstr(GetDatabaseEncoding(), copy, (int) strlen(copy))] = '\0';
	return copy;
}

static void
lose(Remote *remote, const char *reason)
{
	remote->loss = MemoryContextStrdup(scope_memory, valid_text(reason));
	remote_close(remote);
	report_loss(remote);
}

static void
require_alive(Remote *remote, bool is_alive)
{
	if (!is_alive)
		lose(remote, PQerrorMessage(remote->connection));
}

static char *
error_field(const Remote *remote, int field)
{
	const char *value = PQresultErrorField(remote->result, field);

	return value != NULL ? valid_text(value) : NULL;
}

static void
report_error(Remote *remote)
{
	char *state = error_field(remote, PG_DIAG_SQLSTATE);
	char *severity = error_field(remote, PG_DIAG_SEVERITY_NONLOCALIZED);
	char *message = error_field(remote, PG_DIAG_MESSAGE_PRIMARY);
	char *detail = error_field(remote, PG_DIAG_MESSAGE_DETAIL);
	char *hint = error_field(remote, PG_DIAG_MESSAGE_HINT);

	if (state == NULL || strlen(state) != 5 || severity == NULL || strcmp(severity, "ERROR") != 0 ||
		message == NULL)
		lose(remote, message != NULL ? message : PQerrorMessage(remote->connection));

	int code = MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);

	remote->command_level = 0;
	remote->needs_recovery = true;
	/* A timeout there must not pass for a request to cancel the statement here. */
	ereport(ERROR, errcode(code == ERRCODE_QUERY_CANCELED ? ERRCODE_OPERATOR_INTERVENTION : code),
			errmsg("server \"%s\": %s", remote->state.server, message),
			detail != NULL ? errdetail_internal("%s", detail) : 0,
			hint != NULL ? errhint("%s", hint) : 0);
}

/* Takes the command's next result, if it has one more. Otherwise the last one stays. */
static bool
next_result(Remote *remote)
{
	require_alive(remote, wire_await_result(remote->connection, 0));

	PGresult *result = PQgetResult(remote->connection);

	if (result == NULL)
		return false;
	PQclear(remote->result);
	remote->result = result;
	remote->is_copying = PQresultStatus(result) == PGRES_COPY_OUT;
	if (PQresultStatus(result) == PGRES_COPY_IN || PQresultStatus(result) == PGRES_COPY_BOTH)
		lose(remote, "The server asked for data.");
	return true;
}

/* Goes on to the command's end, or to the start of its COPY data. */
static void
await_results(Remote *remote)
{
	while (next_result(remote) && !remote->is_copying)
		if (PQresultStatus(remote->result) == PGRES_FATAL_ERROR ||
			PQresultStatus(remote->result) == PGRES_BAD_RESPONSE)
			report_error(remote);
	if (!remote->is_copying)
		remote->command_level = 0;
}

/* Gives its length, 0 if none has arrived, or -1 at the end of the data. */
static int
next_copy_data(Remote *remote)
{
	PQfreemem(remote->copy_data);
	remote->copy_data = NULL;
	CHECK_FOR_INTERRUPTS();

	int length = PQgetCopyData(remote->connection, &remote->copy_data, true);

	if (length == 0)
	{
		require_alive(remote, PQconsumeInput(remote->connection));
		length = PQgetCopyData(remote->connection, &remote->copy_data, true);
	}
	require_alive(remote, length >= -1);
	remote->is_copying = length >= 0;
	return length;
}

void
remote_await(Remote *remote)
{
	require_alive(remote, wire_read(remote->connection, 0));
}

pgsocket
remote_socket(const Remote *remote)
{
	return PQsocket(remote->connection);
}

static void
recover(Remote *remote)
{
	require_alive(remote, wire_flush(remote->connection, 0));
	do
	{
		while (remote->is_copying)
			if (next_copy_data(remote) == 0)
				remote_await(remote);
	} while (next_result(remote));
	remote->needs_recovery = false;
	if (remote->is_shared)
		remote_release_locks(remote);
}

static void
require_open(const Remote *remote)
{
	if (remote->connection == NULL)
		report_loss(remote);
}

void
remote_send(Remote *remote, const char *sql, const List *parameters)
{
	const char **values = palloc(sizeof(char *) * list_length(parameters));

	require_open(remote);
	if (remote->command_level != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("server \"%s\" is already being read", remote->state.server));
	if (remote->needs_recovery)
		recover(remote);
	free_buffers(remote);
	for (int i = 0; i < list_length(parameters); i++)
		values[i] = list_nth(parameters, i);
	remote->command_level = Max(GetCurrentTransactionNestLevel(), 1);
	require_alive(remote, parameters == NIL
							  ? PQsendQuery(remote->connection, sql)
							  : PQsendQueryParams(remote->connection, sql, list_length(parameters),
												  NULL, values, NULL, NULL, 0));
	require_alive(remote, wire_flush(remote->connection, 0));
	pfree(values);
}

static void
require_command(const Remote *remote)
{
	require_open(remote);
	if (remote->command_level == 0)
		elog(ERROR, "no command is running on server \"%s\"", remote->state.server);
}

RemoteRows *
remote_receive(Remote *remote)
{
	RemoteRows *rows = palloc(sizeof(RemoteRows));

	require_command(remote);
	await_results(remote);
	if (remote->is_copying)
		lose(remote, "The server sent COPY data that was not asked for.");
	rows->count = PQntuples(remote->result);
	rows->columns = PQnfields(remote->result);
	rows->values = palloc_extended(sizeof(char *) * rows->count * rows->columns, MCXT_ALLOC_HUGE);

	char **value = rows->values;

	rows->types = palloc(sizeof(Oid) * rows->columns);
	for (int column = 0; column < rows->columns; column++)
		rows->types[column] = PQftype(remote->result, column);
	for (int row = 0; row < rows->count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int column = 0; column < rows->columns; column++)
		{
			const char *text = PQgetvalue(remote->result, row, column);

			(void) pg_verifymbstr(text, PQgetlength(remote->result, row, column), false);
			*value++ = PQgetisnull(remote->result, row, column) ? NULL : pstrdup(text);
		}
	}
	free_buffers(remote);
	return rows;
}

RemoteProgress
remote_poll_copy(Remote *remote, StringInfo message)
{
	require_command(remote);
	if (!remote->is_copying)
	{
		require_alive(remote, PQconsumeInput(remote->connection));
		if (PQisBusy(remote->connection))
			return REMOTE_WAITING;
		await_results(remote);
		if (!remote->is_copying)
			lose(remote, "The server sent no COPY data.");
	}

	int length = next_copy_data(remote);

	if (length < 0)
		await_results(remote);
	*message = (StringInfoData){.data = remote->copy_data, .len = length, .maxlen = length + 1};
	return length < 0 ? REMOTE_ENDED : length == 0 ? REMOTE_WAITING : REMOTE_ADVANCED;
}

RemoteRows *
remote_query(Remote *remote, const char *sql, const List *parameters)
{
	TimestampTz sent = GetCurrentTimestamp();

	remote_send(remote, sql, parameters);

	RemoteRows *rows = remote_receive(remote);

	remote->state.round_trip = Min(remote->state.round_trip, GetCurrentTimestamp() - sent);
	return rows;
}

void
remote_release_locks(Remote *remote)
{
	(void) remote_query(remote, "ROLLBACK TO SAVEPOINT incql", NIL);
}

static char *
kept(const char *string)
{
	return string != NULL ? MemoryContextStrdup(scope_memory, string) : NULL;
}

/* In a transaction they are local to it, since a pooler may hand the session to another client. */
static char *
settings_sql(const Remote *remote)
{
	const char *set = remote->is_shared ? "SET LOCAL" : "SET";
	StringInfoData sql;

	initStringInfo(&sql);
	if (remote->state.version >= 110000)
		appendStringInfo(&sql, "%s jit = off; ", set);
	for (size_t i = 0; i < lengthof(settings); i++)
		appendStringInfo(&sql, "%s %s; ", set, settings[i]);
	return sql.data;
}

static char *
instance_name(TimestampTz server_start, int64 database)
{
	return psprintf("%lld/%lld", (long long) server_start, (long long) database);
}

char *
remote_instance_here(void)
{
	return instance_name(PgStartTime, MyDatabaseId);
}

static void
identify(Remote *remote)
{
	RemoteState *state = &remote->state;
	RemoteRows *rows =
		remote_query(remote,
					 "SELECT a.pid, a.backend_start, d.datname, d.oid, pg_postmaster_start_time(),"
					 " pg_is_in_recovery(), pg_encoding_to_char(d.encoding),"
					 " has_function_privilege('pg_control_system()', 'EXECUTE')"
					 " FROM pg_stat_get_activity(pg_backend_pid()) a, pg_database d"
					 " WHERE d.datname = current_database()",
					 NIL);
	Datum server_start =
		DirectFunctionCall3(timestamptz_in, CStringGetDatum(remote_text(rows, 0, 4)),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	const char *system = "unknown";

	remote->pid = kept(remote_text(rows, 0, 0));
	remote->started = kept(remote_text(rows, 0, 1));
	if (remote_bool(rows, 0, 7))
		system = remote_text(remote_query(remote,
										  "SELECT mod(system_identifier + 2 ^ 64::numeric,"
										  " 2 ^ 64::numeric)::numeric(20) FROM pg_control_system()",
										  NIL),
							 0, 0);
	state->system = kept(psprintf("postgresql:%s/%s", system, remote_text(rows, 0, 2)));
	state->instance =
		kept(instance_name(DatumGetTimestampTz(server_start), remote_int8(rows, 0, 3)));
	state->is_standby = remote_bool(rows, 0, 5);
	state->encoding = kept(remote_text(rows, 0, 6));
}

/* The position is read after the snapshot is taken. Commits that are not yet flushed count too. */
static void
begin_transaction(Remote *remote, const char *imported, TimestampTz moment)
{
	const char *end = remote->is_ready ? "ROLLBACK; " : "";

	remote->is_ready = false;

	RemoteRows *rows =
		remote_query(remote,
					 psprintf("%sBEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; %s%s"
							  "SELECT txid_current_snapshot(), CASE WHEN pg_is_in_recovery()"
							  " THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END",
							  end, settings_sql(remote),
							  imported != NULL ? psprintf("SET TRANSACTION SNAPSHOT %s; ",
														  quote_literal_cstr(imported))
											   : ""),
					 NIL);

	remote->state.snapshot = kept(remote_text(rows, 0, 0));
	remote->state.log_position = kept(remote_text(rows, 0, 1));
	remote->state.moment = moment;
	identify(remote);
	(void) remote_query(remote, "SAVEPOINT incql", NIL);
	remote->is_ready = true;
}

void
remote_renew_snapshot(Remote *remote)
{
	begin_transaction(remote, NULL, GetCurrentTimestamp());
}

void
remote_import_snapshot(Remote *remote, const char *name, const char *log_position,
					   TimestampTz moment)
{
	begin_transaction(remote, name, moment);
	remote->state.log_position = kept(log_position);
}

static void
ignore_notice(void *argument, const char *message)
{
}

static Remote *
connect_to(const ForeignServer *server, Remote wanted, bool for_replication)
{
	if (scope_memory == NULL)
		elog(ERROR, "a connection was opened outside remote_scope_run()");

	Address address = address_of(server, wanted.user, for_replication);
	TimestampTz deadline =
		address.timeout > 0 ? GetCurrentTimestamp() + address.timeout * USECS_PER_SEC : 0;
	MemoryContext outer = MemoryContextSwitchTo(scope_memory);
	Remote *remote = palloc(sizeof(Remote));

	*remote = wanted;
	remote->server = server->serverid;
	remote->state =
		(RemoteState){.server = pstrdup(server->servername), .round_trip = PG_INT64_MAX};
	remotes = lappend(remotes, remote);
	MemoryContextSwitchTo(outer);

	if (!AcquireExternalFD())
		lose(remote, "There are too many open files on this server.");
	remote->connection = PQconnectStartParams(address.keywords, address.values, false);
	if (remote->connection == NULL)
	{
		ReleaseExternalFD();
		lose(remote, "Out of memory.");
	}
	(void) PQsetNoticeProcessor(remote->connection, ignore_notice, NULL);
	if (!wire_connect(remote->connection, deadline))
		lose(remote, PQstatus(remote->connection) == CONNECTION_BAD
						 ? PQerrorMessage(remote->connection)
						 : "The server did not answer within connect_timeout.");
	if (address.needs_password && !PQconnectionUsedPassword(remote->connection))
	{
		remote_close(remote);
		report_password_required(server->servername, "The server did not ask for one.");
	}
	remote->state.version = PQserverVersion(remote->connection);
	if (remote->state.version < OLDEST_VERSION)
		lose(remote, "It is older than PostgreSQL 10.");
	return remote;
}

static Remote *
open_shared(Oid server, Oid user, TimestampTz transaction)
{
	ListCell *cell;

	foreach(cell, remotes)
	{
		Remote *remote = lfirst(cell);

		if (!remote->is_shared || remote->server != server || remote->user != user ||
			(remote->transaction == 0) != (transaction == 0))
			continue;
		if (!remote->is_ready)
			remote_close(remote);
		if (remote->transaction != transaction && remote->connection == NULL)
		{
			remotes = foreach_delete_current(remotes, cell);
			break;
		}
		require_open(remote);
		if (remote->transaction != transaction)
		{
			remote->transaction = transaction;
			remote_renew_snapshot(remote);
		}
		return remote;
	}

	Remote *remote =
		connect_to(GetForeignServer(server),
				   (Remote){.user = user, .is_shared = true, .transaction = transaction}, false);

	remote_renew_snapshot(remote);
	return remote;
}

Remote *
remote_open_as(Oid server, Oid user)
{
	return open_shared(server, user, GetCurrentTransactionStartTimestamp());
}

Remote *
remote_open(const char *server)
{
	return open_shared(server_to_use(server)->serverid, caller_id(), 0);
}

Remote *
remote_open_separate(const char *server, bool for_replication)
{
	Remote *remote =
		connect_to(server_to_use(server), (Remote){.user = caller_id()}, for_replication);

	(void) remote_query(remote, settings_sql(remote), NIL);
	identify(remote);
	remote->is_ready = true;
	return remote;
}

const RemoteState *
remote_state(const Remote *remote)
{
	return &remote->state;
}

static void
end_scope(void)
{
	ListCell *cell;

	foreach(cell, remotes)
		remote_close(lfirst(cell));
	remotes = NIL;
	MemoryContextDelete(scope_memory);
	scope_memory = NULL;
}

void
remote_scope_run(void (*work)(void *), void *argument)
{
	if (scope_memory != NULL)
	{
		work(argument);
		return;
	}
	began_in_block = IsTransactionBlock();
	scope_memory =
		AllocSetContextCreate(TopMemoryContext, "incql connections", ALLOCSET_SMALL_SIZES);
	PG_TRY();
	{
		work(argument);
	}
	PG_FINALLY();
	{
		end_scope();
	}
	PG_END_TRY();
}

MemoryContext
remote_scope_memory(void)
{
	return scope_memory;
}

bool
remote_scope_is_in_block(void)
{
	return began_in_block;
}

typedef struct ScopedCall
{
	PGFunction work;
	FunctionCallInfo fcinfo;
	Datum result;
} ScopedCall;

static void
make_call(void *argument)
{
	ScopedCall *call = argument;

	call->result = call->work(call->fcinfo);
}

Datum
remote_scope_call(PGFunction work, FunctionCallInfo fcinfo)
{
	ScopedCall call = {work, fcinfo, 0};

	remote_scope_run(make_call, &call);
	return call.result;
}

/* Nobody is left to await what the aborted work has sent. A FATAL error comes this way too. */
static void
abandon_from_level(int level)
{
	ListCell *cell;

	foreach(cell, remotes)
	{
		Remote *remote = lfirst(cell);

		if (!remote->is_ready)
			remote_close(remote);
		else if (remote->command_level >= level)
			abandon_command(remote);
	}
}

static void
at_transaction_end(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_ABORT)
		abandon_from_level(1);
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
					  void *argument)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		abandon_from_level(GetCurrentTransactionNestLevel());
}

void
remote_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
}
