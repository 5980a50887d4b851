/*
 * The JSON Canonicalization Scheme, RFC 8785. All text here is UTF-8.
 */
#ifndef INCQL_JCS_H
#define INCQL_JCS_H

#include "lib/stringinfo.h"

/* Appends part of a string, escaped and without quotes. */
extern void jcs_append_escaped(StringInfo out, const char *bytes, int length);

/* An object's key, and which member has it. */
typedef struct JcsKey
{
	const char *bytes;
	int length;
	const void *member;
} JcsKey;

/* For qsort(): the order of UTF-16 code units. */
extern int jcs_compare_keys(const void *a, const void *b);

#endif
