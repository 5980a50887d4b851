/*
 * The store: finding its directory, and setting its database up.
 */
#include "postgres_fe.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "keeper.h"
#include "store.h"

static const char store_sql[] = {
#include "store.sql.inc"
	0};

static char *
default_directory(void)
{
	char home[MAXPGPATH];

	if (getenv("INCQL_STORE") != NULL)
		return getenv("INCQL_STORE");
	if (geteuid() == 0)
		return "/var/lib/incql";
	if (getenv("XDG_DATA_HOME") != NULL)
		return psprintf("%s/incql", getenv("XDG_DATA_HOME"));
	if (!get_home_path(home))
		fail("there is no home directory for the store, so name one with --store");
	return psprintf("%s/.local/share/incql", home);
}

/* A server refuses to run as root. It then runs as the store's owner, and for a new one as nobody.
 */
static void
choose_server_user(Keeping *keeping)
{
	struct stat status;

	if (stat(keeping->store, &status) != 0)
		fail("could not open the store \"%s\": %m", keeping->store);
	keeping->user = geteuid() != 0 ? geteuid() : status.st_uid;
	keeping->group = status.st_gid;
	if (keeping->user != 0)
		return;

	const struct passwd *nobody = getpwnam("nobody");

	if (nobody == NULL || pg_check_dir(keeping->store) != 1)
		fail("a server cannot run as root, so the store \"%s\" must be new, or another user's",
			 keeping->store);
	keeping->user = nobody->pw_uid;
	keeping->group = nobody->pw_gid;
	if (chown(keeping->store, keeping->user, keeping->group) != 0)
		fail("could not hand the store \"%s\" over: %m", keeping->store);
}

static void
create_directory(const char *path)
{
	char *parent = pg_strdup(path);

	get_parent_directory(parent);
	if (pg_mkdir_p(parent, S_IRWXU | S_IRWXG | S_IRWXO) != 0 ||
		(mkdir(path, S_IRWXU) != 0 && errno != EEXIST))
		fail("could not create the store \"%s\": %m", path);
}

static void
print_warning(void *argument, const PGresult *notice)
{
	const char *hint = PQresultErrorField(notice, PG_DIAG_MESSAGE_HINT);

	pg_log_warning("%s", PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY));
	if (hint != NULL)
		pg_log_warning_hint("%s", hint);
}

/* Every parameter that the environment could change is given. */
static PGconn *
connect_as(const char *socket, const char *role)
{
	PGconn *connection =
		PQconnectdbParams((const char *[]){"host", "port", "dbname", "user", "client_encoding",
										   "options", "target_session_attrs", NULL},
						  (const char *[]){socket, "5432", "postgres", role, "UTF8",
										   "-c client_min_messages=warning", "any", NULL},
						  0);

	if (PQstatus(connection) != CONNECTION_OK)
		fail("%s", PQerrorMessage(connection));
	PQsetNoticeReceiver(connection, print_warning, NULL);
	return connection;
}

PGconn *
store_open(const char *directory, bool may_create, Passwords passwords)
{
	char *path = make_absolute_path(directory != NULL ? directory : default_directory());
	Keeping keeping = {
		.store = path, .passwords = passwords.pgpass, .mysql_password = passwords.mysql};
	const struct passwd *login = getpwuid(geteuid());
	char *role = pg_strdup(login != NULL ? login->pw_name : "incql");

	if (may_create)
		create_directory(path);
	else if (access(psprintf("%s/data", path), F_OK) != 0)
		fail("there is no store in \"%s\"", path);
	choose_server_user(&keeping);

	char *socket = keeper_start(&keeping);

	/* They are for the user's servers, and would take precedence over the socket, or refuse it. */
	for (const char *const *name =
			 (const char *[]){"PGHOSTADDR", "PGSERVICE", "PGREQUIREAUTH", "PGCHANNELBINDING",
							  "PGREQUIREPEER", "PGGSSENCMODE", NULL};
		 *name != NULL; name++)
		unsetenv(*name);

	PGconn *connection = connect_as(socket, "incql");

	/* Records name the role that made them. */
	if (sql_is_true(connection, "SELECT to_regrole(quote_ident($1)) IS NULL", PARAMS(role)))
		sql_run(connection,
				sql_value(connection, "SELECT format('CREATE ROLE %I SUPERUSER LOGIN', $1::text)",
						  PARAMS(role)),
				NO_PARAMS);
	PQfinish(connection);
	connection = connect_as(socket, role);
	sql_run(connection, store_sql, NO_PARAMS);
	return connection;
}
