/*
 * incql compare.
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "getopt_long.h"

#include "commands.h"
#include "output.h"
#include "side.h"

#define LARGEST_OPTIONS_FILE (1024 * 1024)

static const char help[] =
	"incql compare checks that a database is a true copy of another. Neither needs an "
	"extension.\n\n"
	"Usage:\n"
	"  incql compare [OPTION]... SOURCE TARGET\n\n"
	"SOURCE and TARGET are URIs or connection strings, by default $INCQL_SOURCE and "
	"$INCQL_TARGET.\n"
	"The source may also be mysql://user@host/database.\n\n"
	"What to compare:\n"
	"      --include=PATTERN    only these tables, such as 'sales.*'; may be repeated\n"
	"      --exclude=PATTERN    all but these tables; may be repeated\n"
	"      --schema-map=OLD=NEW compare the source's schema OLD with the target's NEW\n"
	"      --no-objects         only data, and no definitions\n"
	"      --live               the target is following a source that is still written to\n"
	"      --preset=mysql       allow for what a migration from MySQL usually changes\n"
	"      --hash-at=WHERE      \"source\" has each server hash its rows, \"here\" fetches them\n"
	"      --option=NAME=VALUE  any option of incql.verify_database(); the value is JSON or a "
	"word\n"
	"      --options=FILE       a JSON object of those; the flags above override it\n"
	"      --accept=LABELS      what counts as accepted (default: verified,waived)\n\n"
	"What to write (\"-\" is standard output):\n"
	"      --report=FILE        the page to sign, as HTML, or as Markdown if it ends in .md\n"
	"      --junit=FILE         the results as JUnit XML\n"
	"      --json=FILE          the results as JSON\n"
	"      --differences=FILE   the rows and the definitions that differ, as each side has them\n"
	"      --repair=FILE        the SQL that would make the target equal the source\n\n"
	"Other options:\n"
	"      --name=NAME          the name of the comparison (default: the target's "
	"database)\n" STORE_HELP "  -w, --no-password        never prompt for a password\n"
	"  -?, --help               show this help, then exit\n\n"
	"The exit code is 0 if the target is accepted, 1 if there are differences, and 2 for an "
	"error.\n";

/* The first five are files to write, and the next eight become options of the check. */
typedef enum Flag
{
	REPORT,
	JUNIT,
	JSON,
	DIFFERENCES,
	REPAIR,
	INCLUDE,
	EXCLUDE,
	SCHEMA_MAP,
	NO_OBJECTS,
	LIVE,
	PRESET,
	HASH_AT,
	OPTION,
	OPTIONS,
	ACCEPT,
	NAME,
	STORE,
	HELP,
	FLAGS,
	NO_PASSWORD = 'w'
} Flag;

static const struct option flags[] = {[REPORT] = {"report", required_argument, NULL, REPORT},
									  {"junit", required_argument, NULL, JUNIT},
									  {"json", required_argument, NULL, JSON},
									  {"differences", required_argument, NULL, DIFFERENCES},
									  {"repair", required_argument, NULL, REPAIR},
									  {"include", required_argument, NULL, INCLUDE},
									  {"exclude", required_argument, NULL, EXCLUDE},
									  {"schema-map", required_argument, NULL, SCHEMA_MAP},
									  {"no-objects", no_argument, NULL, NO_OBJECTS},
									  {"live", no_argument, NULL, LIVE},
									  {"preset", required_argument, NULL, PRESET},
									  {"hash-at", required_argument, NULL, HASH_AT},
									  {"option", required_argument, NULL, OPTION},
									  {"options", required_argument, NULL, OPTIONS},
									  {"accept", required_argument, NULL, ACCEPT},
									  {"name", required_argument, NULL, NAME},
									  {"store", required_argument, NULL, STORE},
									  {"help", no_argument, NULL, HELP},
									  {"no-password", no_argument, NULL, NO_PASSWORD},
									  {0}};

typedef struct Given
{
	Flag flag;
	const char *value;
} Given;

typedef struct Arguments
{
	const char *last[FLAGS];
	Given *of_check; /* in their order */
	int of_check_count;
	bool never_prompts;
	char *source;
	char *target;
} Arguments;

/* Takes a URI out of sight: ps shows the command line of this process, and of those that it forks.
 */
static char *
take_uri(char *place)
{
	char *uri = pg_strdup(place);

	memset(place, 'x', strlen(place));
	return uri;
}

static Arguments
read_arguments(int argc, char **argv)
{
	Arguments arguments = {.last[ACCEPT] = "verified,waived",
						   .of_check = pg_malloc(sizeof(Given) * argc)};
	int flag;

	while ((flag = getopt_long(argc, argv, "w", flags, NULL)) != -1)
	{
		if (flag == HELP)
			exit(show_help(help));
		if (flag == NO_PASSWORD)
			arguments.never_prompts = true;
		else if (flag >= FLAGS)
			fail_usage("incql compare", NULL);
		else if (flag >= INCLUDE && flag <= OPTION)
			arguments.of_check[arguments.of_check_count++] = (Given){flag, optarg};
		else
			arguments.last[flag] = optarg;
	}

	char *source = optind == argc ? getenv("INCQL_SOURCE") : argv[optind];
	char *target = optind == argc		? getenv("INCQL_TARGET")
				   : optind + 2 == argc ? argv[optind + 1]
										: NULL;

	if (source == NULL || target == NULL || source[0] == '\0' || target[0] == '\0')
		fail_usage("incql compare", "give a source and a target");
	arguments.source = take_uri(source);
	arguments.target = take_uri(target);
	return arguments;
}

/* As a bytea, since it is for the server to say what is wrong with it. */
static char *
read_options_file(const char *path)
{
	unsigned char *content = pg_malloc(LARGEST_OPTIONS_FILE + 1);
	FILE *file = fopen(path, "rb");
	size_t length = file != NULL ? fread(content, 1, LARGEST_OPTIONS_FILE + 1, file) : 0;
	PQExpBuffer hex = createPQExpBuffer();

	if (file == NULL || ferror(file))
		fail("could not read \"%s\": %m", path);
	if (length > LARGEST_OPTIONS_FILE)
		fail("\"%s\" is larger than the 1 MB that options may take", path);
	fclose(file);
	appendPQExpBufferStr(hex, "\\x");
	for (size_t i = 0; i < length; i++)
		appendPQExpBuffer(hex, "%02x", content[i]);
	pg_free(content);
	return hex->data;
}

static char *
gather_options(PGconn *store, const Arguments *arguments, const char *file_content)
{
	char *options = file_content == NULL
						? "{}"
						: sql_value(store, "SELECT pg_temp.options_in_file($1, $2)",
									PARAMS(arguments->last[OPTIONS], file_content));

	for (int i = 0; i < arguments->of_check_count; i++)
		options = sql_value(
			store, "SELECT pg_temp.with_flag($1, $2, $3)",
			PARAMS(options, flags[arguments->of_check[i].flag].name, arguments->of_check[i].value));
	return options;
}

/* Takes the arguments of incql.submit_database(). */
static void
run_check(PGconn *store, Params request)
{
	bool shows_progress = isatty(STDERR_FILENO);

	if (shows_progress)
		fprintf(stderr, "Reading the catalogs\r");

	char *run = sql_value(store, "SELECT incql.submit_database($1, $2, $3, $4)", request);

	while (!sql_is_true(store, "SELECT incql.wait($1, '200 ms')", PARAMS(run)))
		if (shows_progress)
		{
			char *line = sql_value(store, "SELECT pg_temp.progress($1)", PARAMS(run));

			fprintf(stderr, "\r%s\033[K", line != NULL ? line : "");
			pg_free(line);
		}
	if (shows_progress)
		fprintf(stderr, "\r\033[K");
}

/* Returns whether any went to standard output. */
static bool
write_files(PGconn *store, const Arguments *arguments, Params result)
{
	const char *report = arguments->last[REPORT];
	bool is_markdown =
		report != NULL && strlen(report) > 3 && strcmp(report + strlen(report) - 3, ".md") == 0;
	const char *queries[] = {
		[REPORT] = is_markdown ? "SELECT incql.report($1, 'markdown', $2)"
							   : "SELECT incql.report($1, 'html', $2)",
		[JUNIT] = "SELECT incql.report($1, 'junit', $2)",
		[JSON] = "SELECT jsonb_pretty(pg_temp.results($1, $2))",
		[DIFFERENCES] = "SELECT pg_temp.differences($1) WHERE $2::text IS NOT NULL",
		[REPAIR] = "SELECT pg_temp.repair_script($1) WHERE $2::text IS NOT NULL"};
	bool used_stdout = false;

	for (Flag flag = REPORT; flag <= REPAIR; flag++)
		if (arguments->last[flag] != NULL)
		{
			/* Only the differences and the repair hold the values of rows. */
			output_write(store, arguments->last[flag], flag >= DIFFERENCES, queries[flag], result);
			used_stdout |= strcmp(arguments->last[flag], "-") == 0;
		}
	return used_stdout;
}

ExitCode
compare_main(int argc, char **argv)
{
	Arguments arguments = read_arguments(argc, argv);
	char *file_content =
		arguments.last[OPTIONS] != NULL ? read_options_file(arguments.last[OPTIONS]) : NULL;

	for (Flag flag = REPORT; flag <= REPAIR; flag++)
		if (arguments.last[flag] != NULL)
			output_require_writable(arguments.last[flag]);

	Side source = side_resolve("source", arguments.source, !arguments.never_prompts);
	Side target = side_resolve("target", arguments.target, !arguments.never_prompts);

	if (target.is_mysql)
		fail("only the source can be a MySQL database");

	PGconn *store = store_open(arguments.last[STORE], true, sides_passwords(&source, &target));
	char *accept =
		sql_value(store, "SELECT string_to_array(replace($1, ' ', ''), ',')::incql.assurance[]",
				  PARAMS(arguments.last[ACCEPT]));
	char *options = gather_options(store, &arguments, file_content);
	char *servers[] = {side_declare(store, &source), side_declare(store, &target)};
	char *name = sql_value(store, "SELECT pg_temp.name_comparison($1, $2, $3, $4)",
						   PARAMS(arguments.last[NAME], target.database, servers[0], servers[1]));

	run_check(store, PARAMS(name, servers[0], servers[1], options));
	sql_run(store, "SELECT incql.seal()", NO_PARAMS);

	Params result = PARAMS(name, accept);
	bool used_stdout = write_files(store, &arguments, result);

	sql_print(store, used_stdout ? stderr : stdout, "SELECT pg_temp.summary($1, $2, $3)",
			  PARAMS(name, accept, options));

	ExitCode code = sql_is_true(store, "SELECT incql.passes($1, $2)", result) ? EXIT_ACCEPTED
					: sql_is_true(store, "SELECT pg_temp.has_errors($1)", PARAMS(name))
						? EXIT_ERROR
						: EXIT_DIFFERENCES;

	PQfinish(store);
	if (fflush(stdout) != 0)
		fail("could not write to standard output: %m");
	return code;
}
