/*
 * What a caller of verify() or submit() asks for.
 */
#ifndef INCQL_REQUEST_H
#define INCQL_REQUEST_H

#include "compare/comparison.h"
#include "run/driver.h"

typedef struct Request
{
	const char *assertion;
	Definition definition; /* with no relations, the assertion's stored one is meant */
	bool has_key;
	bool has_partition_by;
	const Jsonb *options;
	Label assurance;	 /* LABEL_NONE to go by the options */
	const char *profile; /* or NULL */
	bool is_for_set;	 /* all the members get it, so each passes over what does not fit it */
} Request;

/* The positions are those of source, which the next four follow, and of assurance. */
extern Request request_from_arguments(FunctionCallInfo fcinfo, int source, int assurance);

/*
 * For a kind of check that is not a comparison: its run options, of which it takes only these,
 * which end with NULL. It refuses a request that says anything else.
 */
extern RunOptions request_options_among(const Request *request, const char *kind,
										const char *const *taken);

#endif
