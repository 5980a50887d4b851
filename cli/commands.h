/*
 * The subcommands of incql, and how they end.
 */
#ifndef INCQL_COMMANDS_H
#define INCQL_COMMANDS_H

#include "common/logging.h"

typedef enum ExitCode
{
	EXIT_ACCEPTED,
	EXIT_DIFFERENCES,
	EXIT_ERROR,
} ExitCode;

/* argv[0], by which the server's programs are found. */
extern const char *own_path;

/* Each takes the arguments after its name, as main() would. */
extern ExitCode compare_main(int argc, char **argv);
extern ExitCode mcp_main(int argc, char **argv);
extern ExitCode waive_main(int argc, char **argv);

extern ExitCode show_help(const char *text);

/* As pg_fatal(), whose exit code would say that there are differences. */
extern void fail(const char *format, ...) pg_attribute_printf(1, 2) __attribute__((noreturn));

/* The problem is NULL if getopt_long() has named it. */
extern void fail_usage(const char *command, const char *problem) __attribute__((noreturn));

#endif
