/*
 * From a caller's arguments to an assertion, a profile and an open run.
 */
#ifndef INCQL_REQUEST_H
#define INCQL_REQUEST_H

#include "types/label.h"
#include "verify/comparison.h"

typedef struct Request
{
	const char *assertion;
	Definition definition; /* with no relations, the assertion's stored one is meant */
	bool has_key;
	bool has_partition_by;
	const Jsonb *options;
	Label assurance;	 /* LABEL_NONE to go by the options */
	const char *profile; /* or NULL */
} Request;

/* Checks the request, declares its assertion and plans. Then request_open() opens the run. */
typedef struct Prepared Prepared;
extern Prepared *request_prepare(const Request *request);
extern int64 request_open(const Prepared *prepared, int64 set_run);

/* Stores the plan without a run, and returns its id. */
extern int64 request_plan_only(const Prepared *prepared);

/*
 * The equality options that a caller means: those given, or else the named profile's. It refuses
 * a profile with SQL that the caller has no reason to trust.
 */
extern const Jsonb *request_equality(const Jsonb *given, const char *profile);

/* Raises an error unless the caller may run SQL that this role has stored. */
extern void require_trusted_author(const char *author, const char *what);

#endif
