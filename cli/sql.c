/*
 * Running statements.
 */
#include "postgres_fe.h"

#include "commands.h"
#include "sql.h"

static PGresult *
checked(PGconn *connection, PGresult *result)
{
	ExecStatusType status = PQresultStatus(result);

	if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_SINGLE_TUPLE)
		return result;

	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

	pg_log_error("%s", message != NULL ? message : PQerrorMessage(connection));
	if (detail != NULL)
		pg_log_error_detail("%s", detail);
	if (hint != NULL)
		pg_log_error_hint("%s", hint);
	exit(EXIT_ERROR);
}

PGresult *
sql_rows(PGconn *connection, const char *statement, Params params)
{
	return checked(connection, params.count == 0
								   ? PQexec(connection, statement)
								   : PQexecParams(connection, statement, params.count, NULL,
												  params.values, NULL, NULL, 0));
}

void
sql_run(PGconn *connection, const char *statement, Params params)
{
	PQclear(sql_rows(connection, statement, params));
}

char *
sql_value(PGconn *connection, const char *statement, Params params)
{
	PGresult *result = sql_rows(connection, statement, params);
	char *value = PQntuples(result) > 0 && !PQgetisnull(result, 0, 0)
					  ? pg_strdup(PQgetvalue(result, 0, 0))
					  : NULL;

	PQclear(result);
	return value;
}

bool
sql_is_true(PGconn *connection, const char *statement, Params params)
{
	char *value = sql_value(connection, statement, params);
	bool is_true = value != NULL && strcmp(value, "t") == 0;

	pg_free(value);
	return is_true;
}

void
sql_print(PGconn *connection, FILE *file, const char *statement, Params params)
{
	PGresult *result;

	if (!PQsendQueryParams(connection, statement, params.count, NULL, params.values, NULL, NULL, 0))
		fail("%s", PQerrorMessage(connection));
	(void) PQsetSingleRowMode(connection);
	while ((result = PQgetResult(connection)) != NULL)
	{
		if (PQntuples(checked(connection, result)) > 0)
			fprintf(file, "%s\n", PQgetvalue(result, 0, 0));
		PQclear(result);
	}
}
