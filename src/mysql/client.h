/*
 * What the extension needs of a MySQL client library. The module pg_incql_evidence_mysql provides
 * it, and is the only code that links to one. So the extension builds and loads without it.
 */
#ifndef INCQL_MYSQL_CLIENT_H
#define INCQL_MYSQL_CLIENT_H

#include "datatype/timestamp.h"

typedef struct MysqlLink MysqlLink;

typedef enum MysqlTls
{
	TLS_DISABLE,
	TLS_PREFER,
	TLS_REQUIRE,
	TLS_VERIFY_FULL,
} MysqlTls;

typedef struct MysqlAddress
{
	const char *host;
	int port;
	const char *socket;
	const char *database;
	const char *user;
	const char *password;
	const char *options_file;
	MysqlTls tls;
	const char *ssl_key;
	const char *ssl_cert;
	const char *ssl_ca;
	const char *ssl_capath;
	const char *ssl_cipher;
	bool is_tcp_only;	  /* even for "localhost", which otherwise means the default socket */
	bool needs_password;  /* allow no method that could rest on this server's system user */
	TimestampTz deadline; /* or 0 */
} MysqlAddress;

/* The form in which a column is fetched. Any value can be fetched as bytes. */
typedef enum MysqlForm
{
	FORM_BYTES,
	FORM_SIGNED,
	FORM_UNSIGNED,
	FORM_FLOAT,
	FORM_DOUBLE,
	FORM_MOMENT,
	FORM_DURATION,
} MysqlForm;

/* Any part of the date may be zero, and the day need not exist. */
typedef struct MysqlMoment
{
	int year;
	int month;
	int day;
	int64 time; /* in microseconds. A duration has only this */
} MysqlMoment;

typedef struct MysqlValue
{
	bool isnull;
	int length; /* of the bytes, which a zero byte follows */
	union
	{
		char *bytes;
		int64 integer;
		float single;
		double real;
		MysqlMoment moment;
	};
} MysqlValue;

typedef struct MysqlError
{
	int number;
	const char *state;
	const char *message;
	bool is_fatal; /* the link is of no further use */
} MysqlError;

/* Every wait can be interrupted. After that, the link can only be closed. */
typedef struct MysqlClient
{
	const char *version; /* of the extension that it was built with */

	/* In the current memory context, which must last until close(). */
	MysqlLink *(*create)(void);
	void (*close)(MysqlLink *link);

	/* These return false on an error. */
	bool (*connect)(MysqlLink *link, const MysqlAddress *address);
	bool (*command)(MysqlLink *link, const char *sql);

	/* Starts a query in the binary protocol. Without forms, every column is fetched as bytes. */
	bool (*execute)(MysqlLink *link, const char *sql, const MysqlForm *forms, int *columns);

	/* The query's next row, valid until the next call; NULL at its end. It must be read to there.
	 */
	bool (*fetch)(MysqlLink *link, const MysqlValue **row);

	MysqlError (*error)(MysqlLink *link);
} MysqlClient;

#define MYSQL_MODULE "$libdir/pg_incql_evidence_mysql"

extern PGDLLEXPORT const MysqlClient *incql_mysql_client(void);

#endif
