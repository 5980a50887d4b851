/*
 * Where a foreign server's MySQL is, who may connect to it, and the validator of incql_mysql.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "mysql/address.h"

#define DEFAULT_CONNECT_TIMEOUT 30

static const char *const tls_modes[] = {"disable", "prefer", "require", "verify-full"};

static const struct
{
	const char *name;
	Oid catalog;
	bool is_local; /* it names something on this server's machine */
} known_options[] = {
	{"host", ForeignServerRelationId, false},
	{"port", ForeignServerRelationId, false},
	{"socket", ForeignServerRelationId, true},
	{"dbname", ForeignServerRelationId, false},
	{"connect_timeout", ForeignServerRelationId, false},
	{"sslmode", ForeignServerRelationId, false},
	{"ssl_ca", ForeignServerRelationId, false},
	{"ssl_cert", ForeignServerRelationId, true},
	{"ssl_key", ForeignServerRelationId, true},
	{"user", UserMappingRelationId, false},
	{"password", UserMappingRelationId, false},
};

static bool
is_function(Oid function, const char *name)
{
	return OidIsValid(function) && same_text(get_func_name(function), name);
}

bool
is_mysql_fdw_server(Oid server)
{
	return is_function(GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler,
					   "mysql_fdw_handler");
}

bool
is_mysql_server(Oid server)
{
	return is_mysql_fdw_server(server) ||
		   is_function(GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwvalidator,
					   "validate_mysql_options");
}

const char *
option_named(const List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return NULL;
}

static int
number_option(const List *options, const char *name, int otherwise, int highest)
{
	const char *given = option_named(options, name);
	int number = otherwise;

	if (given != NULL && (!parse_int(given, &number, 0, NULL) || number < 0 || number > highest))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("invalid value for option \"%s\": %s", name, given),
				errhint("Give a whole number from 0 to %d.", highest));
	return number;
}

static MysqlTls
tls_option(const List *options)
{
	const char *given = option_named(options, "sslmode");

	if (given == NULL)
		return option_named(options, "ssl_ca") != NULL ? TLS_VERIFY_FULL : TLS_PREFER;
	for (size_t mode = 0; mode < lengthof(tls_modes); mode++)
		if (strcmp(given, tls_modes[mode]) == 0)
			return mode;
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("invalid value for option \"sslmode\": %s", given),
			errhint("Use disable, prefer, require or verify-full."));
}

static MysqlAddress
address_from(const List *options)
{
	int timeout = number_option(options, "connect_timeout", DEFAULT_CONNECT_TIMEOUT, SECS_PER_DAY);
	MysqlAddress address = {.host = option_named(options, "host"),
							.port = number_option(options, "port", 3306, PG_UINT16_MAX),
							.socket = option_named(options, "socket"),
							.database = option_named(options, "dbname"),
							.user = option_named(options, "user"),
							.password = option_named(options, "password"),
							.options_file = option_named(options, "mysql_default_file"),
							.tls = tls_option(options),
							.ssl_key = option_named(options, "ssl_key"),
							.ssl_cert = option_named(options, "ssl_cert"),
							.ssl_ca = option_named(options, "ssl_ca"),
							.ssl_capath = option_named(options, "ssl_capath"),
							.ssl_cipher = option_named(options, "ssl_cipher")};

	if (timeout > 0)
		address.deadline = GetCurrentTimestamp() + timeout * USECS_PER_SEC;
	if (address.socket != NULL)
		address.host = "localhost";
	else if (address.host == NULL && address.options_file == NULL)
		address.host = "127.0.0.1";
	address.is_tcp_only = address.socket == NULL;
	return address;
}

static void
require_password(const ForeignServer *server, bool condition, const char *detail)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("password is required to connect to server \"%s\"", server->servername),
				errdetail_internal("%s", detail),
				errhint("A role that is not a superuser must authenticate with the password in "
						"its user mapping."));
}

MysqlAddress
mysql_address(const ForeignServer *server, Oid user, bool is_by_name)
{
	List *options =
		list_concat_copy(server->options, GetUserMapping(user, server->serverid)->options);
	MysqlAddress address = address_from(options);

	if (is_mysql_fdw_server(server->serverid))
	{
		bool names_tls = address.ssl_key || address.ssl_cert || address.ssl_ca ||
						 address.ssl_capath || address.ssl_cipher;

		/* As that wrapper connects. */
		address.user = option_named(options, "username");
		address.tls = names_tls ? TLS_PREFER : TLS_DISABLE;
		address.is_tcp_only = false;
	}
	if (!is_by_name || superuser_arg(user))
		return address;

	/* An account that has no password refuses a login that gives one. */
	require_password(server, address.password != NULL && address.password[0] != '\0',
					 "The user mapping has none.");
	require_password(server, address.socket == NULL && address.options_file == NULL,
					 "Through a socket, MySQL may trust this server's system user instead.");
	address.is_tcp_only = address.needs_password = true;
	return address;
}

static void
validate_option(const char *name, Oid catalog)
{
	List *names = NIL;

	for (size_t i = 0; i < lengthof(known_options); i++)
	{
		if (known_options[i].catalog != catalog)
			continue;
		names = lappend(names, (char *) known_options[i].name);
		if (strcmp(known_options[i].name, name) != 0)
			continue;
		if (known_options[i].is_local && !superuser())
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("only a superuser may set the option \"%s\"", name),
					errdetail("It names a file that this server would use in the caller's stead."));
		return;
	}
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME), errmsg("invalid option \"%s\"", name),
			names != NIL ? errhint("The options here are: %s.", strings_join(names, ", "))
						 : errhint("Only a server and a user mapping have options."));
}

PG_FUNCTION_INFO_V1(incql_validate_mysql_options);
Datum
incql_validate_mysql_options(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	ListCell *cell;

	foreach(cell, options)
		validate_option(lfirst_node(DefElem, cell)->defname, PG_GETARG_OID(1));
	(void) address_from(options);
	PG_RETURN_VOID();
}
