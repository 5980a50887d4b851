/*
 * incql mcp. The protocol is in incql.mcp_reply(); this only carries lines there and back.
 */
#include "postgres_fe.h"

#include "common/string.h"
#include "getopt_long.h"
#include "lib/stringinfo.h"

#include "commands.h"
#include "sql.h"

static const char help[] = "incql mcp serves a database's evidence and lineage to an agent, by the "
						   "Model Context Protocol\n"
						   "on standard input and output. It changes nothing.\n\n"
						   "Usage:\n"
						   "  incql mcp [DATABASE]\n\n"
						   "DATABASE is a name, a URI or a connection string, as for psql. It must "
						   "have the extension, and\n"
						   "the role must be a member of incql_reader. The PG... variables and the "
						   "password file apply.\n\n"
						   "Options:\n"
						   "  -?, --help               show this help, then exit\n";

static const char unreadable[] =
	"{\"jsonrpc\": \"2.0\", \"id\": null, \"error\": "
	"{\"code\": -32700, \"message\": \"The message cannot be read.\"}}";

/* Standard input belongs to the protocol, so there is no asking for a password. */
static PGconn *
connect_read_only(const char *database)
{
	const char *keywords[] = {"dbname", "client_encoding", "fallback_application_name", NULL};
	const char *values[] = {database, "UTF8", "incql mcp", NULL};
	PGconn *connection = PQconnectdbParams(keywords, values, true);

	if (PQstatus(connection) != CONNECTION_OK)
		fail("%s", PQerrorMessage(connection));
	sql_run(connection, "SET search_path = ''; SET default_transaction_read_only = on", NO_PARAMS);

	/* A missing extension or right is better told now than as each request's failure. */
	sql_run(connection, "SELECT incql.mcp_reply('')", NO_PARAMS);
	return connection;
}

static PGresult *
ask(PGconn *connection, const char *message)
{
	return PQexecParams(connection, "SELECT incql.mcp_reply($1)", 1, NULL, &message, NULL, NULL, 0);
}

static void
serve(const char *database)
{
	PGconn *connection = connect_read_only(database);
	StringInfoData line;

	initStringInfo(&line);
	while (pg_get_line_buf(stdin, &line))
	{
		if (pg_strip_crlf(line.data) == 0)
			continue;

		PGresult *result = ask(connection, line.data);

		/* An agent may be idle for longer than a connection lasts. Asking twice does no harm. */
		if (PQstatus(connection) == CONNECTION_BAD)
		{
			PQclear(result);
			PQfinish(connection);
			connection = connect_read_only(database);
			result = ask(connection, line.data);
		}

		/* Class 22 is for data, such as bytes that are no UTF-8. */
		const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);

		if (state != NULL && strncmp(state, "22", 2) == 0)
			puts(unreadable);
		else if (PQresultStatus(result) != PGRES_TUPLES_OK)
			fail("%s", PQerrorMessage(connection));
		else if (!PQgetisnull(result, 0, 0))
			puts(PQgetvalue(result, 0, 0));
		PQclear(result);
		if (fflush(stdout) != 0)
			fail("could not write to standard output: %m");
	}
	PQfinish(connection);
}

ExitCode
mcp_main(int argc, char **argv)
{
	static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
	int flag = getopt_long(argc, argv, "", flags, NULL);

	if (flag == 'h')
		return show_help(help);
	if (flag != -1)
		fail_usage("incql mcp", NULL);
	if (optind < argc - 1)
		fail_usage("incql mcp", "give at most one database");
	serve(optind < argc ? argv[optind] : NULL);
	return EXIT_ACCEPTED;
}
