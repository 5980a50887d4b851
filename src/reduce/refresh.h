/*
 * Bringing an assertion's stored state up to date.
 */
#ifndef INCQL_REFRESH_H
#define INCQL_REFRESH_H

typedef enum RefreshMode
{
	REFRESH_WAITING, /* for another transaction that is refreshing the assertion */
	REFRESH_UNLESS_BUSY,
	REFRESH_FROM_NOTHING, /* waits too */
} RefreshMode;

#define REFRESH_WAS_BUSY (-1)

/* Returns how many scopes it reduced, or REFRESH_WAS_BUSY. */
extern int64 refresh_assertion(const char *assertion, RefreshMode mode);

#endif
