/*
 * Connections to MySQL and MariaDB: their lifetime, their transaction, and their queries.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/bytes.h"
#include "common/errors.h"
#include "common/owner.h"
#include "mysql/address.h"
#include "mysql/session.h"
#include "remote/connection.h"

#define ER_DBACCESS_DENIED_ERROR 1044
#define ER_COLUMNACCESS_DENIED_ERROR 1143
#define ER_TABLE_DEF_CHANGED 1412

/* The process list shows a statement's comment. */
#define SIGNATURE "/* pg_incql_evidence */ "

struct MysqlSession
{
	MysqlState state;
	Oid server;
	Oid user;
	bool needs_password;
	MemoryContext memory;
	MemoryContextCallback end;

	MysqlLink *link; /* NULL once it is lost */
	char *loss;
	bool is_connected;
	bool is_ready;		  /* it has its snapshot */
	bool has_unread_rows; /* of the last query */
	MysqlResult *result;  /* that is being read, if any */
};

struct MysqlResult
{
	MysqlSession *session; /* NULL once it has been read or abandoned */
	bool is_complete;
	void (*make_way)(void *);
	void *argument;
	MemoryContextCallback end;
};

static const MysqlClient *client;
static List *shared_sessions;

/*
 * The server's own defaults could cut a result short, pad or move its values, or hang up while we
 * read the other side.
 */
static const char *const set_up[] = {
	"SET NAMES utf8mb4",
	"SET SESSION sql_mode = '', time_zone = '+00:00', sql_select_limit = 18446744073709551615,"
	" sql_big_selects = 1, sql_auto_is_null = 0, net_write_timeout = 2000000,"
	" wait_timeout = 2000000",
	"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
};

static void
load_client(void)
{
	struct stat status;

	if (client != NULL)
		return;
	if (stat(psprintf("%s/%s%s", pkglib_path, last_dir_separator(MYSQL_MODULE) + 1, DLSUFFIX),
			 &status) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errpublic(),
				errmsg("this installation cannot read MySQL"),
				errdetail("The module pg_incql_evidence_mysql, which reads MySQL, is missing."),
				errhint("Install MariaDB Connector/C (libmariadb-dev), and then build and install "
						"the extension again."));

	const MysqlClient *loaded = ((const MysqlClient *(*) (void) ) load_external_function(
		MYSQL_MODULE, "incql_mysql_client", true, NULL))();

	if (strcmp(loaded->version, INCQL_VERSION) != 0)
		ereport(ERROR, errcode(ERRCODE_INCQL_VERSION_MISMATCH), errpublic(),
				errmsg("the module pg_incql_evidence_mysql is of another version"),
				errdetail("The module that reads MySQL is of version %s, and the extension of %s.",
						  loaded->version, INCQL_VERSION),
				errhint("Build and install both, and then connect again."));
	client = loaded;
}

static void
detach_result(MysqlSession *session)
{
	if (session->result != NULL)
		session->result->session = NULL;
	session->result = NULL;
}

static void
disconnect(MysqlSession *session)
{
	detach_result(session);
	if (session->link == NULL)
		return;
	client->close(session->link);
	session->link = NULL;
	ReleaseExternalFD();
}

static void
end_session(void *session)
{
	disconnect(session);
	shared_sessions = list_delete_ptr(shared_sessions, session);
}

static void
report_loss(const MysqlSession *session)
{
	const char *detail = session->loss != NULL ? session->loss : "An earlier error has closed it.";

	if (!session->is_connected)
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\": %s", session->state.server, detail));
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost the connection to server \"%s\": %s", session->state.server, detail),
			errhint("Its snapshot went with it. Run the check again."));
}

static int
sqlstate_for(int number)
{
	switch (number)
	{
		case ER_DBACCESS_DENIED_ERROR:
		case ER_TABLEACCESS_DENIED_ERROR:
		case ER_COLUMNACCESS_DENIED_ERROR:
			return ERRCODE_INSUFFICIENT_PRIVILEGE;
		case ER_NO_SUCH_TABLE:
			return ERRCODE_UNDEFINED_TABLE;
		case ER_TABLE_DEF_CHANGED:
			return ERRCODE_T_R_SERIALIZATION_FAILURE;
		default:
			return ERRCODE_FDW_ERROR;
	}
}

static void
report_error(MysqlSession *session)
{
	MysqlError error = client->error(session->link);
	char *message = pstrdup(error.message);

	/* Before the login, a message can be in any encoding. */
	message[pg_encoding_verifymbstr(GetDatabaseEncoding(), message, (int) strlen(message))] = '\0';
	session->has_unread_rows = false;
	detach_result(session);
	if (error.is_fatal || !session->is_ready)
	{
		session->loss = MemoryContextStrdup(session->memory, message);
		disconnect(session);
		report_loss(session);
	}
	ereport(ERROR, errcode(sqlstate_for(error.number)),
			errmsg("server \"%s\": %s", session->state.server, message),
			errdetail("Its error number is %d.", error.number));
}

static const MysqlValue *
next_row(MysqlSession *session)
{
	const MysqlValue *row;

	CHECK_FOR_INTERRUPTS();
	if (!client->fetch(session->link, &row))
		report_error(session);
	session->has_unread_rows = row != NULL;
	return row;
}

/* Hanging up would be quicker than reading what nobody wants, but would lose the snapshot. */
static const char *
prepare_to_send(MysqlSession *session, const char *sql)
{
	const MysqlValue *row;

	if (session->result != NULL)
		session->result->make_way(session->result->argument);
	if (session->link == NULL)
		report_loss(session);
	while (session->has_unread_rows)
	{
		CHECK_FOR_INTERRUPTS();
		session->has_unread_rows = client->fetch(session->link, &row) && row != NULL;
	}
	sql = psprintf(SIGNATURE "%s", sql);
	return to_utf8(sql, &(int){(int) strlen(sql)});
}

static void
run_command(MysqlSession *session, const char *sql)
{
	sql = prepare_to_send(session, sql);
	if (!client->command(session->link, sql))
		report_error(session);
}

static bool
start_query(MysqlSession *session, const char *sql, const MysqlForm *forms, int *columns)
{
	sql = prepare_to_send(session, sql);
	session->has_unread_rows = client->execute(session->link, sql, forms, columns);
	return session->has_unread_rows;
}

List *
mysql_session_rows(MysqlSession *session, const char *sql)
{
	const MysqlValue *values;
	List *rows = NIL;
	int columns = 0;

	if (!start_query(session, sql, NULL, &columns))
		report_error(session);
	while ((values = next_row(session)) != NULL)
	{
		List *row = NIL;

		for (int i = 0; i < columns; i++)
			row = lappend(row, values[i].isnull ? NULL
												: pstrdup(pg_any_to_server(
													  values[i].bytes, values[i].length, PG_UTF8)));
		rows = lappend(rows, row);
	}
	return rows;
}

int
mysql_session_try(MysqlSession *session, const char *sql)
{
	if (start_query(session, sql, NULL, &(int){0}))
		return 0;
	if (client->error(session->link).is_fatal)
		report_error(session);
	return client->error(session->link).number;
}

void
mysql_session_release_locks(MysqlSession *session)
{
	run_command(session, "ROLLBACK TO SAVEPOINT incql");
}

TimestampTz
mysql_earliest_snapshot(void)
{
	TimestampTz earliest = DT_NOEND;
	ListCell *cell;

	foreach(cell, shared_sessions)
		if (((MysqlSession *) lfirst(cell))->is_ready)
			earliest = Min(earliest, ((MysqlSession *) lfirst(cell))->state.moment);
	return earliest;
}

void
mysql_result_abandon(MysqlResult *result)
{
	if (result->session != NULL)
		detach_result(result->session);
}

static void
end_result(void *result)
{
	mysql_result_abandon(result);
}

MysqlResult *
mysql_result_begin(MysqlSession *session, const char *sql, const MysqlForm *forms, int columns,
				   void (*make_way)(void *), void *argument)
{
	MysqlResult *result = palloc(sizeof(MysqlResult));

	if (!start_query(session, sql, forms, &columns))
		report_error(session);
	*result =
		(MysqlResult){session, false, make_way, argument, {.func = end_result, .arg = result}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &result->end);
	session->result = result;
	return result;
}

const MysqlValue *
mysql_result_next(MysqlResult *result)
{
	MysqlSession *session = result->session;

	if (result->is_complete)
		return NULL;
	if (session == NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("an earlier error has ended a scan of MySQL"));

	const MysqlValue *row = next_row(session);

	if (row == NULL)
	{
		result->is_complete = true;
		detach_result(session);
		mysql_session_release_locks(session);
	}
	return row;
}

static char *
only_value(MysqlSession *session, const char *sql)
{
	List *rows = mysql_session_rows(session, sql);
	const char *value = rows != NIL && linitial(rows) != NIL ? linitial(linitial(rows)) : NULL;

	return MemoryContextStrdup(session->memory, value != NULL ? value : "");
}

static void
set_up_session(MysqlSession *session)
{
	MysqlState *state = &session->state;

	for (size_t i = 0; i < lengthof(set_up); i++)
		run_command(session, set_up[i]);
	state->version = only_value(session, "SELECT @@version");
	state->is_mariadb = strstr(state->version, "MariaDB") != NULL;
	if (state->is_mariadb)
		state->system = only_value(session, "SELECT concat('mariadb:', left(sha2(concat_ws(':',"
											" @@hostname, @@port, @@datadir), 256), 32))");
	else
		state->system = only_value(session, "SELECT concat('mysql:', @@server_uuid)");

	/* Otherwise the catalog's AUTO_INCREMENT may be a day old. */
	if (!state->is_mariadb && strtol(state->version, NULL, 10) >= 8)
		run_command(session, "SET SESSION information_schema_stats_expiry = 0");
}

/* Starting a transaction ends the one before. The position is read after the snapshot is taken. */
void
mysql_session_renew_snapshot(MysqlSession *session)
{
	MysqlState *state = &session->state;

	session->is_ready = false;
	state->moment = GetCurrentTimestamp();
	run_command(session, "START TRANSACTION WITH CONSISTENT SNAPSHOT");
	run_command(session, "SAVEPOINT incql");
	state->position = only_value(session, state->is_mariadb ? "SELECT @@global.gtid_binlog_pos"
															: "SELECT @@global.gtid_executed");
	session->is_ready = true;
}

static MysqlSession *
create_session(const ForeignServer *server, Oid user, const MysqlAddress *address)
{
	MemoryContext scope = remote_scope_memory();
	MemoryContext outer = MemoryContextSwitchTo(scope != NULL ? scope : CurrentMemoryContext);
	MysqlSession *session = palloc(sizeof(MysqlSession));

	*session =
		(MysqlSession){.state.server = pstrdup(server->servername),
					   .state.database = address->database ? pstrdup(address->database) : NULL,
					   .server = server->serverid,
					   .user = user,
					   .needs_password = address->needs_password,
					   .memory = CurrentMemoryContext,
					   .end = {end_session, session}};
	MemoryContextRegisterResetCallback(session->memory, &session->end);

	MysqlLink *link = client->create();

	if (!AcquireExternalFD())
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", server->servername),
				errdetail("There are too many open files on this server."));
	session->link = link;
	MemoryContextSwitchTo(TopMemoryContext);
	if (scope != NULL)
		shared_sessions = lappend(shared_sessions, session);
	MemoryContextSwitchTo(outer);
	return session;
}

static MysqlSession *
open_session(const ForeignServer *server, Oid user, bool is_by_name)
{
	MysqlAddress address = mysql_address(server, user, is_by_name);
	const char *first_command = option_named(server->options, "init_command");
	ListCell *cell;

	foreach(cell, shared_sessions)
	{
		MysqlSession *session = lfirst(cell);

		if (session->server != server->serverid || session->user != user ||
			session->needs_password != address.needs_password)
			continue;
		if (!session->is_ready || session->link == NULL)
			report_loss(session);
		return session;
	}
	load_client();

	MysqlSession *session = create_session(server, user, &address);

	if (!client->connect(session->link, &address))
		report_error(session);
	session->is_connected = true;
	if (first_command != NULL)
		run_command(session, first_command);
	set_up_session(session);
	mysql_session_renew_snapshot(session);
	return session;
}

MysqlSession *
mysql_session_open(const char *name)
{
	ForeignServer *server = GetForeignServerByName(name, false);

	if (!DatumGetBool(DirectFunctionCall3(has_server_privilege_id_id, ObjectIdGetDatum(caller_id()),
										  ObjectIdGetDatum(server->serverid),
										  CStringGetTextDatum("USAGE"))))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, server->servername);
	if (!is_mysql_server(server->serverid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("server \"%s\" is not a MySQL server", name),
				errhint("Create it with FOREIGN DATA WRAPPER incql_mysql."));
	return open_session(server, caller_id(), true);
}

MysqlSession *
mysql_session_open_as(Oid server, Oid user)
{
	return open_session(GetForeignServer(server), user, false);
}

const MysqlState *
mysql_session_state(const MysqlSession *session)
{
	return &session->state;
}

static char *
quoted(const char *string, char quote, const char *doubled)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoChar(&sql, quote);
	for (; *string != '\0'; string++)
	{
		if (strchr(doubled, *string) != NULL)
			appendStringInfoChar(&sql, *string);
		appendStringInfoChar(&sql, *string);
	}
	appendStringInfoChar(&sql, quote);
	return sql.data;
}

char *
mysql_identifier(const char *name)
{
	return quoted(name, '`', "`");
}

/* For the sql_mode that we have set, in which a backslash escapes. */
char *
mysql_literal(const char *string)
{
	return quoted(string, '\'', "'\\");
}
