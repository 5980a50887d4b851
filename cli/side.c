/*
 * One side of a comparison.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "common/string.h"

#include "commands.h"
#include "side.h"

#define MYSQL_SCHEME "mysql://"

static char *
copy(const char *text)
{
	return text != NULL && text[0] != '\0' ? pg_strdup(text) : NULL;
}

/*
 * libpq ends the user's part at the first "@" or "/". If that was in the password, it takes the
 * rest of the password for a host or a database, which it would look up and print.
 */
static bool
has_stray_at_sign(const char *uri)
{
	const char *rest = uri + strspn(uri, "abcdefghijklmnopqrstuvwxyz");

	if (strncmp(rest, "://", 3) != 0)
		return false;
	rest += 3;
	if (rest[strcspn(rest, "@/")] == '@')
		rest = strchr(rest, '@') + 1;
	return rest[strcspn(rest, "@?")] == '@';
}

/* libpq's own message would quote the text, password and all. */
static PQconninfoOption *
parse(const char *role, const char *scheme, const char *uri)
{
	PQconninfoOption *options = PQconninfoParse(uri, NULL);

	if (options == NULL || has_stray_at_sign(uri))
		fail("the %s is no valid URI or connection string; it should look like "
			 "%s://user@host/database, with any of \"@:/?%%\" in a password or a name "
			 "percent-encoded",
			 role, scheme);
	return options;
}

static char *
take(const PQconninfoOption *options, const char *keyword)
{
	for (; options->keyword != NULL; options++)
		if (strcmp(options->keyword, keyword) == 0)
			return copy(options->val);
	return NULL;
}

static void
add_option(Side *side, const char *keyword, const char *value)
{
	side->options = pg_realloc(side->options, sizeof(char *) * (side->option_count + 2));
	side->options[side->option_count++] = pg_strdup(keyword);
	side->options[side->option_count++] = pg_strdup(value);
}

/* The side has members for these, or they are about this program's own connection. */
static bool
is_passed_on(const PQconninfoOption *option)
{
	static const char *const others[] = {"host",
										 "hostaddr",
										 "port",
										 "dbname",
										 "user",
										 "passfile",
										 "service",
										 "servicefile",
										 "client_encoding",
										 "fallback_application_name",
										 "application_name"};

	for (size_t i = 0; i < lengthof(others); i++)
		if (strcmp(option->keyword, others[i]) == 0)
			return false;
	return option->val != NULL && option->val[0] != '\0' &&
		   strpbrk(option->dispchar, "*D") == NULL &&
		   (option->compiled == NULL || strcmp(option->val, option->compiled) != 0);
}

static Side
side_from(PQconninfoOption *options)
{
	Side side = {.host = take(options, "host"),
				 .port = take(options, "port"),
				 .database = take(options, "dbname"),
				 .user = take(options, "user"),
				 .password = take(options, "password")};

	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
		if (is_passed_on(option))
			add_option(&side, option->keyword, option->val);
	return side;
}

/* Its URI has the same parts as libpq's. */
static Side
resolve_mysql(const char *role, const char *uri)
{
	Side side =
		side_from(parse(role, "mysql", psprintf("postgresql://%s", uri + strlen(MYSQL_SCHEME))));

	if (side.host == NULL || side.database == NULL || side.user == NULL)
		fail("the %s should look like mysql://user@host/database", role);
	side.is_mysql = true;
	for (int i = 0; i < side.option_count; i += 2)
		if (strcmp(side.options[i], "sslrootcert") == 0)
			side.options[i] = "ssl_ca";
	if (side.port == NULL)
		side.port = "3306";
	if (side.password == NULL)
		side.password = copy(getenv("MYSQL_PWD"));
	return side;
}

static PGconn *
connect_with(const char *uri, const char *password)
{
	return PQconnectdbParams(
		(const char *[]){"dbname", "password", "fallback_application_name", NULL},
		(const char *[]){uri, password, "incql", NULL}, 1);
}

Side
side_resolve(const char *role, const char *uri, bool may_prompt)
{
	if (strncmp(uri, MYSQL_SCHEME, strlen(MYSQL_SCHEME)) == 0)
		return resolve_mysql(role, uri);

	/* libpq takes anything else for a database's name, which a failure would then print. */
	if (strpbrk(uri, "=:") != NULL)
		PQconninfoFree(parse(role, "postgresql", uri));

	PGconn *connection = connect_with(uri, NULL);

	if (PQconnectionNeedsPassword(connection) && may_prompt && isatty(STDIN_FILENO))
	{
		PQfinish(connection);
		connection =
			connect_with(uri, simple_prompt(psprintf("Password for the %s: ", role), false));
	}
	if (PQstatus(connection) != CONNECTION_OK)
		fail("could not connect to the %s: %s", role, PQerrorMessage(connection));

	PQconninfoOption *options = PQconninfo(connection);
	Side side = side_from(options);

	if (take(options, "sslpassword") != NULL)
		fail("the %s has an sslpassword, which could not be kept out of the store", role);

	/* Of several hosts, the one that answered. */
	side.host = copy(PQhost(connection));
	side.port = copy(PQport(connection)) != NULL ? copy(PQport(connection)) : DEF_PGPORT_STR;
	side.password = PQconnectionUsedPassword(connection) ? copy(PQpass(connection)) : NULL;
	if (take(options, "hostaddr") != NULL)
		add_option(&side, "hostaddr", PQhostaddr(connection));
	PQconninfoFree(options);
	PQfinish(connection);
	return side;
}

static void
add_pgpass_line(PQExpBuffer file, const char *host, const Side *side)
{
	const char *fields[] = {host, side->port, side->database, side->user, side->password};

	for (size_t i = 0; i < lengthof(fields); i++)
	{
		for (const char *c = fields[i]; *c != '\0'; c++)
			appendPQExpBuffer(file, strchr(":\\*", *c) != NULL ? "\\%c" : "%c", *c);
		appendPQExpBufferChar(file, i + 1 < lengthof(fields) ? ':' : '\n');
	}
}

Passwords
sides_passwords(const Side *source, const Side *target)
{
	const Side *sides[] = {source, target};
	PQExpBuffer file = createPQExpBuffer();
	Passwords passwords = {0};

	for (size_t i = 0; i < lengthof(sides); i++)
	{
		const Side *side = sides[i];

		if (side->password == NULL)
			continue;
		if (side->is_mysql)
		{
			passwords.mysql = side->password;
			continue;
		}
		add_pgpass_line(file, side->host, side);

		/* libpq looks its default socket directory up under this name. */
		if (is_absolute_path(side->host))
			add_pgpass_line(file, "localhost", side);
	}
	passwords.pgpass = file->data;
	return passwords;
}

char *
side_declare(PGconn *store, const Side *side)
{
	char *options = "{}";

	for (int i = 0; i < side->option_count; i += 2)
		options = sql_value(store, "SELECT $1::jsonb || jsonb_build_object($2::text, $3::text)",
							PARAMS(options, side->options[i], side->options[i + 1]));
	return sql_value(store, "SELECT pg_temp.declare_server($1, $2, $3, $4, $5, $6)",
					 PARAMS(side->is_mysql ? "t" : "f", side->host, side->port, side->database,
							side->user, options));
}
