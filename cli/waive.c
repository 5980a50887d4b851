/*
 * incql waive.
 */
#include "postgres_fe.h"

#include "getopt_long.h"

#include "commands.h"
#include "store.h"

static const char help[] =
	"incql waive accepts what the last comparison found in a scope. The waiver holds for as long\n"
	"as later comparisons find the same.\n\n"
	"Usage:\n"
	"  incql waive SCOPE --reason=TEXT --evidence=TEXT [OPTION]...\n\n"
	"SCOPE is as \"incql compare\" prints it, in quotes if it has a space.\n\n"
	"Options:\n"
	"      --reason=TEXT        why the difference is acceptable\n"
	"      --evidence=TEXT      where that was decided, such as a ticket\n"
	"      --expires=TIME       when the waiver ends, such as 2030-01-31 or '2030-01-31 "
	"18:00+01'\n" STORE_HELP "  -?, --help               show this help, then exit\n";

ExitCode
waive_main(int argc, char **argv)
{
	enum
	{
		REASON,
		EVIDENCE,
		EXPIRES,
		STORE,
		HELP
	};
	static const struct option flags[] = {{"reason", required_argument, NULL, REASON},
										  {"evidence", required_argument, NULL, EVIDENCE},
										  {"expires", required_argument, NULL, EXPIRES},
										  {"store", required_argument, NULL, STORE},
										  {"help", no_argument, NULL, HELP},
										  {0}};
	const char *given[HELP] = {0};
	int flag;

	while ((flag = getopt_long(argc, argv, "", flags, NULL)) != -1)
	{
		if (flag == HELP)
			return show_help(help);
		if (flag > HELP)
			fail_usage("incql waive", NULL);
		given[flag] = optarg;
	}
	if (optind != argc - 1 || given[REASON] == NULL || given[EVIDENCE] == NULL)
		fail_usage("incql waive", "give one scope, --reason and --evidence");

	PGconn *store = store_open(given[STORE], false, (Passwords){.pgpass = ""});

	sql_print(store, stdout, "SELECT 'Waived ' || pg_temp.waive($1, $2, $3, $4)",
			  PARAMS(argv[optind], given[REASON], given[EVIDENCE], given[EXPIRES]));
	sql_run(store, "SELECT incql.seal()", NO_PARAMS);
	PQfinish(store);
	return EXIT_ACCEPTED;
}
