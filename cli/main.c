/*
 * The incql command. It only asks and prints: the extension does the work.
 */
#include "postgres_fe.h"

#include "commands.h"

static const struct
{
	const char *name;
	ExitCode (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{"compare", compare_main, "compare two databases, which need nothing installed"},
	{"waive", waive_main, "accept a difference that a comparison has found"},
	{"mcp", mcp_main, "serve a database's evidence to an agent, read-only"},
};

const char *own_path;

static void
usage(void)
{
	printf("incql checks that data is right, and keeps the evidence.\n\n"
		   "Usage:\n"
		   "  incql COMMAND [OPTION]...\n\n"
		   "Commands:\n");
	for (size_t i = 0; i < lengthof(commands); i++)
		printf("  %-10s %s\n", commands[i].name, commands[i].summary);
	printf("\nOptions:\n"
		   "  -V, --version  show the version, then exit\n"
		   "  -?, --help     show this help, then exit; each command has its own too\n");
}

ExitCode
show_help(const char *text)
{
	fputs(text, stdout);
	return EXIT_ACCEPTED;
}

void
fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	pg_log_generic_v(PG_LOG_ERROR, PG_LOG_PRIMARY, format, arguments);
	va_end(arguments);
	exit(EXIT_ERROR);
}

void
fail_usage(const char *command, const char *problem)
{
	if (problem != NULL)
		pg_log_error("%s", problem);
	pg_log_error_hint("Try \"%s --help\" for more information.", command);
	exit(EXIT_ERROR);
}

int
main(int argc, char **argv)
{
	const char *first = argc > 1 ? argv[1] : "";

	own_path = argv[0];
	pg_logging_init(argv[0]);
	if (strcmp(first, "--help") == 0 || strcmp(first, "-?") == 0)
	{
		usage();
		return EXIT_ACCEPTED;
	}
	if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0)
	{
		puts("incql " INCQL_VERSION " (PostgreSQL " PG_MAJORVERSION ")");
		return EXIT_ACCEPTED;
	}
	for (size_t i = 0; i < lengthof(commands); i++)
		if (strcmp(first, commands[i].name) == 0)
		{
			argv[1] = "incql";
			if (argc > 2 && strcmp(argv[2], "-?") == 0)
				argv[2] = "--help";
			return commands[i].run(argc - 1, argv + 1);
		}

	/* What stands there is not repeated, as it could be a URI with a password. */
	fail_usage("incql", "the first argument must be a command");
}
