/*
 * Connections to other PostgreSQL servers, which need nothing installed.
 *
 * A foreign server holds the address, and the caller's user mapping the credentials. Connections
 * exist only inside a scope, which closes them when it ends, by an error too. Within a scope, all
 * who open a server share one read-only transaction there, and so one snapshot. It outlasts this
 * server's subtransactions and transactions, and errors on either side. It does not outlast the
 * connection: once that is lost, every further use in the scope is an error.
 *
 * Every wait can be interrupted. An abort here cancels the command that is running there.
 */
#ifndef INCQL_REMOTE_CONNECTION_H
#define INCQL_REMOTE_CONNECTION_H

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef struct Remote Remote;

/* Which database a connection reads, and as of when. */
typedef struct RemoteState
{
	char *server; /* the foreign server's name */
	int version;  /* as server_version_num */
	char *encoding;
	bool is_standby;
	char *system;	/* its system identifier and database, spelled as in an Origin */
	char *instance; /* see remote_instance_here() */

	int64 round_trip; /* the quickest so far, in microseconds */

	char *snapshot;		/* as pg_snapshot prints it */
	char *log_position; /* no commit that the snapshot sees lies beyond it */
	TimestampTz moment; /* by our clock, just before the snapshot was taken */
} RemoteState;

/* A result as text, in the caller's memory context. */
typedef struct RemoteRows
{
	int count;
	int columns;
	char **values;
	Oid *types; /* of the columns, as that server numbers them */
} RemoteRows;

typedef enum RemoteProgress
{
	REMOTE_ADVANCED,
	REMOTE_WAITING,
	REMOTE_ENDED,
} RemoteProgress;

/* Scopes nest, and only the outermost closes connections. driver_call() and runners open one. */
extern void remote_scope_run(void (*work)(void *), void *argument);
extern Datum remote_scope_call(PGFunction work, FunctionCallInfo fcinfo);

/* It is deleted when the scope ends. NULL outside one. */
extern MemoryContext remote_scope_memory(void);

/* Whether it began in a transaction block. Inside it, our own subtransactions would look like one.
 */
extern bool remote_scope_is_in_block(void);

/* Whether the foreign server's options are libpq's: it is of postgres_fdw or dblink_fdw. */
extern bool remote_accepts_server(Oid server);

/*
 * The scope's connection to a foreign server, on which the caller needs USAGE. Only pg_catalog is
 * on its search_path, row_security is off, and values are spelled as under pin_value_settings().
 */
extern Remote *remote_open(const char *server);

/*
 * The same for a user mapping that the caller reaches through a foreign table. That takes a
 * privilege on the table and none on the server, so the one who calls this has checked it. Like
 * postgres_fdw, it gives each of this server's transactions a snapshot, and a new try at
 * connecting.
 */
extern Remote *remote_open_as(Oid server, Oid user);

/*
 * A connection that nobody shares, and that is in no transaction. Its state has no snapshot. One
 * for replication also takes replication commands, but no parameters.
 */
extern Remote *remote_open_separate(const char *server, bool for_replication);
extern void remote_close(Remote *separate);

extern const RemoteState *remote_state(const Remote *remote);

/*
 * Tells this database of this running server from every other. A system identifier does not, since
 * standbys and restored backups have their original's.
 */
extern char *remote_instance_here(void);

/* Ends the shared transaction, and begins one with a new snapshot. */
extern void remote_renew_snapshot(Remote *remote);

/* The same with an exported snapshot, which was taken at that position, and not before moment. */
extern void remote_import_snapshot(Remote *remote, const char *name, const char *log_position,
								   TimestampTz moment);

/* Lets go of the locks, and undoes the SET LOCALs, of the commands so far. The snapshot stays. */
extern void remote_release_locks(Remote *remote);

/*
 * Parameters are a list of char *, in which NULL is SQL NULL. Without any, there may be several
 * statements, and the result is the last one's. An error there is raised here, with its SQLSTATE.
 */
extern RemoteRows *remote_query(Remote *remote, const char *sql, const List *parameters);

/* The same in two steps, so that both servers can work in the meantime. */
extern void remote_send(Remote *remote, const char *sql, const List *parameters);
extern RemoteRows *remote_receive(Remote *remote);

/*
 * After remote_send() of a COPY TO STDOUT: gives its next message, if that has arrived. The data
 * may be written to, and is valid until the connection is next used.
 */
extern RemoteProgress remote_poll_copy(Remote *remote, StringInfo message);

/* After REMOTE_WAITING: waits until more has arrived, or gives the socket to wait on. */
extern void remote_await(Remote *remote);
extern pgsocket remote_socket(const Remote *remote);

/* With no connection, it runs the constant as query_read() does. Its parameters are of type text.
 */
extern RemoteRows *remote_or_local_query(Remote *remote, const char *sql, const List *parameters);

/* Rows and columns count from 0. SQL NULL reads as NULL, 0, false or NIL. */
extern char *remote_text(const RemoteRows *rows, int row, int column);
extern int64 remote_int8(const RemoteRows *rows, int row, int column);
extern bool remote_bool(const RemoteRows *rows, int row, int column);
extern char remote_char(const RemoteRows *rows, int row, int column);
extern List *remote_texts(const RemoteRows *rows, int row, int column);

/* A list of char * as a parameter of an array type. */
extern char *remote_array(const List *strings);

extern void remote_init(void);

#endif
