/*
 * The module pg_incql_evidence_mysql: mysql/client.h on MariaDB Connector/C.
 *
 * It uses the library's non-blocking calls, which run on a stack of their own and come back
 * whenever they would wait. So we wait on the latch, and raise errors, only outside the library.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include <errmsg.h>
#include <mysql.h>

#include "mysql/client.h"

PG_MODULE_MAGIC;

/* Name lookup and TLS run on it. */
#define LIBRARY_STACK_BYTES (1024 * 1024)
#define FIRST_BUFFER_BYTES 256
#define MOST_RESUMPTIONS 100

#define PASSWORD_METHODS                                                                           \
	"mysql_native_password,caching_sha2_password,sha256_password,client_ed25519,parsec"

/* Where the library leaves a column. */
typedef struct Cell
{
	MysqlForm form;
	my_bool isnull;
	my_bool is_cut;
	unsigned long length;
	MYSQL_TIME time;
} Cell;

/* Goes on with a call, given what has happened. Returns what it waits for next, or 0. */
typedef int (*Resume)(MysqlLink *link, int happened);

struct MysqlLink
{
	MYSQL *mysql;
	Resume suspended; /* NULL between calls */
	int result;		  /* of the last call; 0 is success */
	MysqlError error;

	MYSQL_STMT *statement;
	MemoryContext query_memory;
	int columns;
	MYSQL_BIND *binds;
	Cell *cells;
	MysqlValue *row;
	bool needs_binding;
};

static int
resume_connect(MysqlLink *link, int happened)
{
	MYSQL *connected = NULL;
	int awaited = mysql_real_connect_cont(&connected, link->mysql, happened);

	link->result = connected == NULL;
	return awaited;
}

static int
resume_command(MysqlLink *link, int happened)
{
	return mysql_real_query_cont(&link->result, link->mysql, happened);
}

static int
resume_prepare(MysqlLink *link, int happened)
{
	return mysql_stmt_prepare_cont(&link->result, link->statement, happened);
}

static int
resume_execute(MysqlLink *link, int happened)
{
	return mysql_stmt_execute_cont(&link->result, link->statement, happened);
}

static int
resume_fetch(MysqlLink *link, int happened)
{
	return mysql_stmt_fetch_cont(&link->result, link->statement, happened);
}

static bool
fail(MysqlLink *link, const char *message)
{
	link->error = (MysqlError){CR_UNKNOWN_ERROR, "HY000", message, true};
	return false;
}

/* The server closes the connection after an error of the class 08, or when it is killed. */
static bool
fail_as(MysqlLink *link, int number, const char *state, const char *message)
{
	bool is_library_error = (number >= CR_MIN_ERROR && number <= CR_MAX_ERROR) ||
							(number >= CER_MIN_ERROR && number <= CER_MAX_ERROR);

	link->error = (MysqlError){number, state, message,
							   number == 0 || is_library_error || strncmp(state, "08", 2) == 0};
	return false;
}

static bool
fail_as_connection(MysqlLink *link)
{
	return fail_as(link, (int) mysql_errno(link->mysql), mysql_sqlstate(link->mysql),
				   mysql_error(link->mysql));
}

/* An error in the middle of a result is left on the connection. */
static bool
fail_as_statement(MysqlLink *link)
{
	if (mysql_stmt_errno(link->statement) == 0)
		return fail_as_connection(link);
	return fail_as(link, (int) mysql_stmt_errno(link->statement),
				   mysql_stmt_sqlstate(link->statement), mysql_stmt_error(link->statement));
}

/* Takes a call that has been started to its end. Returns false if the deadline came first. */
static bool
finish_call(MysqlLink *link, int awaited, Resume resume, TimestampTz deadline)
{
	link->suspended = resume;
	while (awaited != 0)
	{
		long timeout =
			deadline != 0 ? TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline) : -1;

		CHECK_FOR_INTERRUPTS();
		if (timeout == 0)
			return fail(link, "The server did not answer within connect_timeout.");

		int events = WaitLatchOrSocket(MyLatch,
									   WL_LATCH_SET | WL_EXIT_ON_PM_DEATH |
										   (awaited & MYSQL_WAIT_READ ? WL_SOCKET_READABLE : 0) |
										   (awaited & MYSQL_WAIT_WRITE ? WL_SOCKET_WRITEABLE : 0) |
										   (timeout > 0 ? WL_TIMEOUT : 0),
									   mysql_get_socket(link->mysql), timeout, PG_WAIT_EXTENSION);
		int happened = (events & WL_SOCKET_READABLE ? MYSQL_WAIT_READ : 0) |
					   (events & WL_SOCKET_WRITEABLE ? MYSQL_WAIT_WRITE : 0);

		if (events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		if (happened != 0)
			awaited = resume(link, happened);
	}
	link->suspended = NULL;
	return true;
}

static bool
is_usable(MysqlLink *link)
{
	return link->suspended == NULL || fail(link, "An earlier call was interrupted.");
}

static MysqlLink *
create_link(void)
{
	MysqlLink *link = palloc0(sizeof(MysqlLink));

	link->query_memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql mysql row", ALLOCSET_DEFAULT_SIZES);
	return link;
}

/* Once the socket is shut down nothing can wait, not even for the rest of a result. */
static void
close_link(MysqlLink *link)
{
	if (link->mysql == NULL)
		return;
	if (link->suspended != NULL || link->statement != NULL)
		(void) shutdown(mysql_get_socket(link->mysql), SHUT_RDWR);

	/* A call holds memory, and while connecting the socket, until it has failed. */
	for (int i = 0; link->suspended != NULL && i < MOST_RESUMPTIONS; i++)
		if (link->suspended(link, MYSQL_WAIT_TIMEOUT) == 0)
			link->suspended = NULL;
	mysql_close(link->mysql);
	if (link->statement != NULL)
		(void) mysql_stmt_close(link->statement);
	link->mysql = NULL;
	link->statement = NULL;
}

static bool
set_options(MYSQL *mysql, const MysqlAddress *address)
{
	my_bool uses_tls = address->tls != TLS_DISABLE;
	my_bool verifies = address->tls == TLS_VERIFY_FULL;
	int failed = mysql_optionsv(mysql, MYSQL_OPT_NONBLOCK, &(size_t){LIBRARY_STACK_BYTES});

	/* Otherwise the other server could ask for any file that this one can read. */
	failed |= mysql_optionsv(mysql, MYSQL_OPT_LOCAL_INFILE, &(unsigned int){0});
	failed |= mysql_optionsv(mysql, MYSQL_OPT_RECONNECT, &(my_bool){false});
	failed |= mysql_optionsv(mysql, MYSQL_REPORT_DATA_TRUNCATION, &(my_bool){true});
	failed |= mysql_optionsv(mysql, MYSQL_OPT_MAX_ALLOWED_PACKET, &(size_t){MaxAllocSize});
	failed |= mysql_optionsv(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
	failed |=
		mysql_optionsv(mysql, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "pg_incql_evidence");
	if (address->options_file != NULL)
		failed |= mysql_optionsv(mysql, MYSQL_READ_DEFAULT_FILE, address->options_file);
	if (address->is_tcp_only)
		failed |= mysql_optionsv(mysql, MYSQL_OPT_PROTOCOL, &(unsigned int){MYSQL_PROTOCOL_TCP});
	if (address->needs_password)
		failed |= mysql_optionsv(mysql, MARIADB_OPT_RESTRICTED_AUTH, PASSWORD_METHODS);
	if (uses_tls)
		failed |= mysql_ssl_set(mysql, address->ssl_key, address->ssl_cert, address->ssl_ca,
								address->ssl_capath, address->ssl_cipher);
	failed |= mysql_optionsv(mysql, MYSQL_OPT_SSL_ENFORCE, &uses_tls);
	failed |= mysql_optionsv(mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
	return failed == 0;
}

static bool
connect_link(MysqlLink *link, const MysqlAddress *address)
{
	MYSQL *connected = NULL;

	if ((link->mysql = mysql_init(NULL)) == NULL)
		return fail(link, "Out of memory.");
	if (!set_options(link->mysql, address))
		return fail(link, "The client library refused an option.");

	int awaited = mysql_real_connect_start(&connected, link->mysql, address->host, address->user,
										   address->password, address->database,
										   (unsigned int) address->port, address->socket, 0);

	link->result = connected == NULL;
	if (!finish_call(link, awaited, resume_connect, address->deadline))
		return false;
	if (link->result != 0)
		return fail_as_connection(link);
	return address->tls < TLS_REQUIRE || mysql_get_ssl_cipher(link->mysql) != NULL ||
		   fail(link, "The server does not support TLS.");
}

/* Its result has been read, so this only writes a few bytes to a socket that has room. */
static void
close_statement(MysqlLink *link)
{
	if (link->statement != NULL)
		(void) mysql_stmt_close(link->statement);
	link->statement = NULL;
	MemoryContextReset(link->query_memory);
}

static bool
run_command(MysqlLink *link, const char *sql)
{
	if (!is_usable(link))
		return false;
	close_statement(link);
	(void) finish_call(link, mysql_real_query_start(&link->result, link->mysql, sql, strlen(sql)),
					   resume_command, 0);
	if (link->result != 0)
		return fail_as_connection(link);
	return mysql_field_count(link->mysql) == 0 || fail(link, "A command returned rows.");
}

static void
bind_column(MysqlLink *link, int column, MysqlForm form)
{
	static const enum enum_field_types types[] = {
		[FORM_BYTES] = MYSQL_TYPE_STRING,	   [FORM_SIGNED] = MYSQL_TYPE_LONGLONG,
		[FORM_UNSIGNED] = MYSQL_TYPE_LONGLONG, [FORM_FLOAT] = MYSQL_TYPE_FLOAT,
		[FORM_DOUBLE] = MYSQL_TYPE_DOUBLE,	   [FORM_MOMENT] = MYSQL_TYPE_DATETIME,
		[FORM_DURATION] = MYSQL_TYPE_TIME};
	Cell *cell = &link->cells[column];
	MYSQL_BIND *bind = &link->binds[column];

	cell->form = form;
	*bind = (MYSQL_BIND){.buffer_type = types[form],
						 .buffer = &link->row[column].integer,
						 .is_unsigned = form == FORM_UNSIGNED,
						 .is_null = &cell->isnull,
						 .error = &cell->is_cut,
						 .length = &cell->length};
	if (form == FORM_MOMENT || form == FORM_DURATION)
		bind->buffer = &cell->time;
	else if (form == FORM_BYTES)
	{
		bind->buffer = MemoryContextAlloc(link->query_memory, FIRST_BUFFER_BYTES);
		bind->buffer_length = FIRST_BUFFER_BYTES - 1;
	}
}

static bool
execute_query(MysqlLink *link, const char *sql, const MysqlForm *forms, int *columns)
{
	if (!is_usable(link))
		return false;
	close_statement(link);
	if ((link->statement = mysql_stmt_init(link->mysql)) == NULL)
		return fail(link, "Out of memory.");
	(void) finish_call(link,
					   mysql_stmt_prepare_start(&link->result, link->statement, sql, strlen(sql)),
					   resume_prepare, 0);
	if (link->result == 0)
		(void) finish_call(link, mysql_stmt_execute_start(&link->result, link->statement),
						   resume_execute, 0);
	if (link->result != 0)
		return fail_as_statement(link);

	int count = (int) mysql_stmt_field_count(link->statement);

	if (forms != NULL && count != *columns)
		return fail(link, "The server sent other columns than were asked for.");

	MemoryContext outer = MemoryContextSwitchTo(link->query_memory);

	link->columns = *columns = count;
	link->binds = palloc(sizeof(MYSQL_BIND) * count);
	link->cells = palloc0(sizeof(Cell) * count);
	link->row = palloc0(sizeof(MysqlValue) * count);
	MemoryContextSwitchTo(outer);
	for (int i = 0; i < count; i++)
		bind_column(link, i, forms != NULL ? forms[i] : FORM_BYTES);
	link->needs_binding = true;
	return true;
}

/* The library has the whole row, and has copied as much of the value as there was room for. */
static bool
fetch_long_value(MysqlLink *link, int column)
{
	MYSQL_BIND *bind = &link->binds[column];
	Size length = link->cells[column].length;
	Size size = Max(length + 1, Min(2 * bind->buffer_length, MaxAllocSize));

	if (length >= MaxAllocSize - VARHDRSZ)
		return fail(link, "A value is larger than 1 GB.");
	link->needs_binding = true;
	bind->buffer = repalloc(bind->buffer, size);
	bind->buffer_length = size - 1;
	return mysql_stmt_fetch_column(link->statement, bind, column, 0) == 0 ||
		   fail_as_statement(link);
}

static bool
take_cell(MysqlLink *link, int column)
{
	const Cell *cell = &link->cells[column];
	MysqlValue *value = &link->row[column];

	if ((value->isnull = cell->isnull))
		return true;
	if (cell->form == FORM_BYTES)
	{
		if (cell->length > link->binds[column].buffer_length && !fetch_long_value(link, column))
			return false;
		value->bytes = link->binds[column].buffer;
		value->length = (int) cell->length;
		value->bytes[value->length] = '\0';
	}
	else if (cell->is_cut)
		return fail(link, "A column's type has changed since its definition was read.");
	else if (cell->form == FORM_MOMENT || cell->form == FORM_DURATION)
	{
		const MYSQL_TIME *time = &cell->time;
		int64 hours = time->hour + (cell->form == FORM_DURATION ? (int64) time->day * 24 : 0);
		int64 microseconds = hours * USECS_PER_HOUR + time->minute * USECS_PER_MINUTE +
							 time->second * USECS_PER_SEC + (int64) time->second_part;

		value->moment = (MysqlMoment){(int) time->year, (int) time->month, (int) time->day,
									  time->neg ? -microseconds : microseconds};
	}
	return true;
}

static bool
fetch_row(MysqlLink *link, const MysqlValue **row)
{
	*row = NULL;
	if (!is_usable(link))
		return false;
	if (link->needs_binding && mysql_stmt_bind_result(link->statement, link->binds) != 0)
		return fail_as_statement(link);
	link->needs_binding = false;
	(void) finish_call(link, mysql_stmt_fetch_start(&link->result, link->statement), resume_fetch,
					   0);
	if (link->result == MYSQL_NO_DATA)
	{
		close_statement(link);
		return true;
	}
	if (link->result != 0 && link->result != MYSQL_DATA_TRUNCATED)
		return fail_as_statement(link);
	for (int i = 0; i < link->columns; i++)
		if (!take_cell(link, i))
			return false;
	*row = link->row;
	return true;
}

static MysqlError
last_error(MysqlLink *link)
{
	return link->error;
}

const MysqlClient *
incql_mysql_client(void)
{
	static const MysqlClient client = {.version = INCQL_VERSION,
									   .create = create_link,
									   .close = close_link,
									   .connect = connect_link,
									   .command = run_command,
									   .execute = execute_query,
									   .fetch = fetch_row,
									   .error = last_error};

	return &client;
}
