/*
 * Where a foreign server is, and who may connect to it. The rules are those of dblink and
 * postgres_fdw, so a role reaches nothing through us that it could not reach through them.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "datatype/timestamp.h"
#include "libpq-fe.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "common/owner.h"
#include "common/relations.h"
#include "remote/address.h"
#include "remote/connection.h"

/* For session_scram_key(). It needs Kerberos's headers, which older versions are spared. */
#if PG_VERSION_NUM >= 180000
#include "libpq/libpq-be.h"
#endif

#define DEFAULT_CONNECT_TIMEOUT 30
#define MOST_OWN_OPTIONS 8

/* Their validators keep from users the options that name this server's files. */
bool
remote_accepts_server(Oid server)
{
	Oid validator = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwvalidator;

	return is_postgres_fdw_server(server) ||
		   (OidIsValid(validator) && strcmp(get_func_name(validator), "dblink_fdw_validator") == 0);
}

ForeignServer *
server_to_use(const char *name)
{
	ForeignServer *server = GetForeignServerByName(name, false);

	if (!DatumGetBool(DirectFunctionCall3(has_server_privilege_id_id, ObjectIdGetDatum(caller_id()),
										  ObjectIdGetDatum(server->serverid),
										  CStringGetTextDatum("USAGE"))))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_SERVER, server->servername);
	if (!remote_accepts_server(server->serverid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("server \"%s\" is not a PostgreSQL server", name),
				errhint("Create it with FOREIGN DATA WRAPPER postgres_fdw."));
	return server;
}

void
report_password_required(const char *server, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
			errmsg("password is required to connect to server \"%s\"", server),
			errdetail_internal("%s", detail),
			errhint("A role that is not a superuser must authenticate with the password in its "
					"user mapping."));
}

/* The wrapper has options of its own, which libpq would refuse. */
static bool
is_libpq_option(const char *keyword)
{
	static PQconninfoOption *known;

	if (known == NULL && (known = PQconndefaults()) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
				errdetail("Could not get libpq's default connection options."));
	for (PQconninfoOption *option = known; option->keyword != NULL; option++)
		if (strcmp(option->keyword, keyword) == 0)
			return strchr(option->dispchar, 'D') == NULL;
	return false;
}

static void
add_option(Address *address, int *count, const char *keyword, const char *value)
{
	address->keywords[*count] = keyword;
	address->values[(*count)++] = value;
}

/* The option use_scram_passthrough: the role logs in there with the keys that it showed here. */
static bool
add_scram_keys(Address *address, int *count)
{
	const void *keys[] = {session_scram_key(ClientKey), session_scram_key(ServerKey)};

	if (keys[0] == NULL)
		return false;
	for (size_t i = 0; i < lengthof(keys); i++)
		add_option(
			address, count, i == 0 ? "scram_client_key" : "scram_server_key",
			TextDatumGetCString(DirectFunctionCall2(
				binary_encode, PointerGetDatum(cstring_to_text_with_len(keys[i], SHA256_BYTES)),
				CStringGetTextDatum("base64"))));
	add_option(address, count, "require_auth", "scram-sha-256");
	return true;
}

Address
address_of(const ForeignServer *server, Oid user, bool for_replication)
{
	List *options =
		list_concat_copy(server->options, GetUserMapping(user, server->serverid)->options);
	Size size = sizeof(char *) * (list_length(options) + MOST_OWN_OPTIONS + 1);
	Address address = {palloc0(size), palloc0(size), DEFAULT_CONNECT_TIMEOUT, !superuser_arg(user)};
	bool has_password = false;
	bool passes_keys = false;
	int count = 0;
	ListCell *cell;

	/* Of two values for a keyword, libpq takes the later. These notice a host that has gone. */
	add_option(&address, &count, "keepalives_idle", "60");
	add_option(&address, &count, "keepalives_interval", "10");
	add_option(&address, &count, "application_name", "pg_incql_evidence");
	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (is_libpq_option(option->defname))
			add_option(&address, &count, option->defname, defGetString(option));
		if (strcmp(option->defname, "password") == 0)
			has_password = defGetString(option)[0] != '\0';
		else if (strcmp(option->defname, "connect_timeout") == 0)
			address.timeout = (int) Min(strtol(defGetString(option), NULL, 10), SECS_PER_DAY);
		else if (strcmp(option->defname, "use_scram_passthrough") == 0)
			passes_keys = defGetBoolean(option);
		/* Only a superuser can set this. */
		else if (strcmp(option->defname, "password_required") == 0 && !defGetBoolean(option))
			address.needs_password = false;
	}
	if (passes_keys && add_scram_keys(&address, &count))
		address.needs_password = false;
	add_option(&address, &count, "client_encoding", GetDatabaseEncodingName());
	if (for_replication)
		add_option(&address, &count, "replication", "database");

	/* Otherwise libpq would look for one in the files of this server's system user. */
	if (address.needs_password && !has_password)
		report_password_required(server->servername, "The user mapping has none.");
	return address;
}
