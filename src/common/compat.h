/*
 * Every difference between the supported server versions.
 */
#ifndef INCQL_COMPAT_H
#define INCQL_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "pg_incql_evidence needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* The next datum of a sort, copied into the current memory context. */
#if PG_VERSION_NUM >= 160000
#define tuplesort_copy_datum(sort, value, isnull)                                                  \
	tuplesort_getdatum(sort, true, true, value, isnull, NULL)
#else
#define tuplesort_copy_datum(sort, value, isnull)                                                  \
	tuplesort_getdatum(sort, true, value, isnull, NULL)
#endif

#endif
