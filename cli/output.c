/*
 * The files that the command writes.
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "output.h"

static char *unfinished; /* a temporary file */

static void
remove_unfinished(void)
{
	if (unfinished != NULL)
		unlink(unfinished);
}

static FILE *
create_beside(const char *path)
{
	struct stat status;

	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		fail("\"%s\" is not a regular file", path);
	unfinished = psprintf("%s.XXXXXX", path);

	int file = mkstemp(unfinished);

	if (file < 0)
		fail("could not write \"%s\": %m", path);
	return fdopen(file, "w");
}

void
output_require_writable(const char *path)
{
	if (strcmp(path, "-") == 0)
		return;
	fclose(create_beside(path));
	remove_unfinished();
	unfinished = NULL;
}

void
output_write(PGconn *store, const char *path, bool is_private, const char *query, Params params)
{
	if (strcmp(path, "-") == 0)
	{
		sql_print(store, stdout, query, params);
		return;
	}

	FILE *file = create_beside(path);
	mode_t mask = umask(0);

	umask(mask);
	atexit(remove_unfinished);
	sql_print(store, file, query, params);
	if ((!is_private && fchmod(fileno(file), 0666 & ~mask) != 0) || ferror(file) ||
		fclose(file) != 0 || rename(unfinished, path) != 0)
		fail("could not write \"%s\": %m", path);
	unfinished = NULL;
}
