/*
 * Regular expressions as ECMA-262 defines them, which is what both contract standards use.
 *
 * In SQL, incql_internal.matches(value, pattern) searches a value. It raises
 * ERRCODE_PATTERN_TOO_COSTLY if that takes too many steps or too much memory.
 */
#ifndef INCQL_PATTERN_H
#define INCQL_PATTERN_H

#define ERRCODE_PATTERN_TOO_COSTLY ERRCODE_CONFIGURATION_LIMIT_EXCEEDED

/* Why the pattern cannot be used, as a phrase; or NULL if it can. */
extern const char *pattern_problem(const char *pattern);

extern bool pattern_matches(const char *value, const char *pattern);

#endif
