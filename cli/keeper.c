/*
 * The process that runs the store's server.
 *
 * It reads a pipe that only the main process can write to. The kernel closes that however the main
 * process ends, by SIGKILL too, so there is one way in which the server is stopped and the
 * passwords are removed. It has a session of its own, so that signals from the terminal do not
 * reach it.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libpq-fe.h"

#include "commands.h"
#include "keeper.h"

#define POLL_MICROSECONDS 10000

extern char **environ;

static pid_t keeper;
static int lifeline = -1;

static char *
server_program(const char *name)
{
	char path[MAXPGPATH];

	if (find_my_exec(own_path, path) != 0)
		fail("could not find the path of this program");
	get_parent_directory(path);
	return psprintf("%s/%s", path, name);
}

/* The libpq in the server would otherwise apply the caller's defaults to both sides. */
static void
clear_libpq_environment(void)
{
	for (char **entry = environ; *entry != NULL;)
		if (strncmp(*entry, "PG", 2) != 0 || strchr(*entry, '=') == NULL ||
			unsetenv(pnstrdup(*entry, strcspn(*entry, "="))) != 0)
			entry++;
}

static pid_t
spawn(char *const *command, int log)
{
	pid_t child = fork();

	if (child < 0)
		fail("could not start a process: %m");
	if (child > 0)
		return child;
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	execv(command[0], command);
	fail("could not run \"%s\": %m", command[0]);
}

static void
fail_with_log(const char *store, const char *problem)
{
	char text[2000];
	FILE *log = fopen("server.log", "r");

	pg_log_error("%s for the store \"%s\"", problem, store);
	if (log != NULL)
		pg_log_error_detail("%.*s", (int) fread(text, 1, sizeof(text), log), text);
	exit(EXIT_ERROR);
}

/* Under another name, so that a store which was left half made is never taken for a whole one. */
static void
create_cluster(const char *store, char *initdb, int log)
{
	int status;

	if (access("data.new", F_OK) == 0)
		(void) rmtree("data.new", true);
	waitpid(spawn((char *[]){initdb, "-D", "data.new", "-U", "incql", "-A", "trust", "-E", "UTF8",
							 "--no-locale", NULL},
				  log),
			&status, 0);
	if (status != 0 || rename("data.new", "data") != 0)
		fail_with_log(store, "could not create a database");
}

static int
open_private(const char *path, int flags)
{
	int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, S_IRUSR | S_IWUSR);

	if (file < 0)
		fail("could not create \"%s\": %m", path);
	return file;
}

static char runtime[] =
	"/tmp/incql-XXXXXX"; /* not under TMPDIR, as a socket's path must be short */
static pid_t server;

static void
stop_server(void)
{
	if (getpid() != keeper)
		return;
	if (server > 0 && kill(server, SIGINT) == 0)
		waitpid(server, NULL, 0);
	(void) rmtree(runtime, true);
}

static void
give_passwords(const Keeping *keeping)
{
	char *path = psprintf("%s/pgpass", runtime);
	int file = open_private(path, O_EXCL);

	if (write(file, keeping->passwords, strlen(keeping->passwords)) < 0 || close(file) != 0)
		fail("could not write \"%s\": %m", path);
	clear_libpq_environment();
	setenv("PGPASSFILE", path, 1);
	if (keeping->mysql_password != NULL)
		setenv("MYSQL_PWD", keeping->mysql_password, 1);
}

static void
enter_store(const Keeping *keeping)
{
	if (geteuid() != keeping->user &&
		(setgroups(0, NULL) != 0 || setgid(keeping->group) != 0 || setuid(keeping->user) != 0))
		fail("could not give up the rights of root: %m");
	if (chdir(keeping->store) != 0)
		fail("the server cannot run as root, and user %d cannot enter the store \"%s\": %m",
			 (int) keeping->user, keeping->store);

	int lock = open_private("lock", 0);

	if (flock(lock, LOCK_EX | LOCK_NB) == 0)
		return;
	pg_log_info("waiting for another incql to finish with the store \"%s\"", keeping->store);
	(void) flock(lock, LOCK_EX);
}

static void
on_termination(int signal_number)
{
}

static void
keep(const Keeping *keeping, int from_main, int to_main)
{
	char *initdb = server_program("initdb");
	char *postgres = server_program("postgres");
	char byte;

	keeper = getpid();
	setsid();
	enter_store(keeping);

	/* Without SA_RESTART, so that it ends the read below. A child gets the default back. */
	sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_termination}, NULL);
	sigaction(SIGPIPE, &(struct sigaction){.sa_handler = on_termination}, NULL);
	if (mkdtemp(runtime) == NULL)
		fail("could not create a directory in /tmp: %m");
	atexit(stop_server);
	give_passwords(keeping);

	int log = open_private("server.log", O_TRUNC | O_APPEND);

	if (access("data", F_OK) != 0)
		create_cluster(keeping->store, initdb, log);
	server = spawn((char *[]){postgres, "-D", "data", "-k", runtime, "-h", "", "-p", "5432", "-c",
							  "jit=off", "-c", "log_min_error_statement=panic", NULL},
				   log);
	while (PQping(psprintf("host=%s port=5432 user=incql dbname=postgres", runtime)) != PQPING_OK)
	{
		if (waitpid(server, NULL, WNOHANG) != 0)
		{
			server = 0;
			fail_with_log(keeping->store, "could not start the server");
		}
		pg_usleep(POLL_MICROSECONDS);
	}
	if (write(to_main, runtime, sizeof(runtime)) > 0)
		(void) !read(from_main, &byte, 1);
	exit(EXIT_ACCEPTED);
}

/* So that the store is free by the time this program has ended. It is safe in a signal handler. */
static void
await_keeper(void)
{
	close(lifeline);
	waitpid(keeper, NULL, 0);
}

static void
on_interrupt(int signal_number)
{
	await_keeper();
	_exit(EXIT_ERROR);
}

static void
private_pipe(int ends[2])
{
	if (pipe(ends) != 0 || fcntl(ends[0], F_SETFD, FD_CLOEXEC) != 0 ||
		fcntl(ends[1], F_SETFD, FD_CLOEXEC) != 0)
		fail("could not create a pipe: %m");
}

char *
keeper_start(const Keeping *keeping)
{
	int down[2];
	int up[2];

	private_pipe(down);
	private_pipe(up);
	fflush(NULL);
	if ((keeper = fork()) < 0)
		fail("could not start a process: %m");
	close(keeper == 0 ? down[1] : down[0]);
	close(keeper == 0 ? up[0] : up[1]);
	if (keeper == 0)
		keep(keeping, down[0], up[1]);
	lifeline = down[1];
	atexit(await_keeper);

	/* Otherwise the keeper has said what went wrong. */
	if (read(up[0], runtime, sizeof(runtime)) != sizeof(runtime))
		exit(EXIT_ERROR);
	signal(SIGINT, on_interrupt);
	signal(SIGTERM, on_interrupt);
	signal(SIGHUP, on_interrupt);
	return runtime;
}
