/*
 * Connections to MySQL and MariaDB.
 *
 * They follow remote/connection.h. Within a scope, all who open a server share one read-only
 * transaction there, and so one snapshot, until the scope ends or the connection is lost. Outside
 * a scope, a session ends with the memory context in which it was opened.
 */
#ifndef INCQL_MYSQL_SESSION_H
#define INCQL_MYSQL_SESSION_H

#include "nodes/pg_list.h"

#include "mysql/client.h"

#define ER_TABLEACCESS_DENIED_ERROR 1142
#define ER_NO_SUCH_TABLE 1146

typedef struct MysqlSession MysqlSession;

/* Which server a session reads, and as of when. */
typedef struct MysqlState
{
	char *server;	/* the foreign server's name */
	char *database; /* its option dbname, or NULL */
	char *version;
	bool is_mariadb;
	char *system;		/* tells it from other servers, without naming its host */
	char *position;		/* no commit that the snapshot sees lies beyond these GTIDs; may be empty */
	TimestampTz moment; /* by our clock, just before the snapshot was taken */
} MysqlState;

/* The caller needs USAGE on the server. */
extern MysqlSession *mysql_session_open(const char *server);

/* For a foreign table, on which the one who calls this has checked the privileges. */
extern MysqlSession *mysql_session_open_as(Oid server, Oid user);

extern const MysqlState *mysql_session_state(const MysqlSession *session);

/* Each row is a list of char *, in which NULL is SQL NULL. SQL is in this database's encoding. */
extern List *mysql_session_rows(MysqlSession *session, const char *sql);

/* Lets go of the metadata locks, which keep others from altering the tables. The snapshot stays. */
extern void mysql_session_release_locks(MysqlSession *session);

/* Ends its transaction, and begins one with a new snapshot. Its state stays that of the first. */
extern void mysql_session_renew_snapshot(MysqlSession *session);

/* No session of this scope has an older snapshot. */
extern TimestampTz mysql_earliest_snapshot(void);

/* The number of the error that a query meets, or 0. */
extern int mysql_session_try(MysqlSession *session, const char *sql);

/*
 * A connection carries one result at a time. So the one who reads it may be told to read it to its
 * end, when another query needs the connection. A result whose memory has gone is thrown away.
 */
typedef struct MysqlResult MysqlResult;

extern MysqlResult *mysql_result_begin(MysqlSession *session, const char *sql,
									   const MysqlForm *forms, int columns,
									   void (*make_way)(void *), void *argument);

/* NULL at the end. */
extern const MysqlValue *mysql_result_next(MysqlResult *result);
extern void mysql_result_abandon(MysqlResult *result);

extern char *mysql_identifier(const char *name);
extern char *mysql_literal(const char *string);

#endif
