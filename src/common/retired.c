/*
 * Entry points that only earlier releases' SQL objects name.
 *
 * pg_upgrade creates those objects against this library, and the server looks each function up as
 * it does so. Until ALTER EXTENSION UPDATE has dropped them, a call gets the usual refusal.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/errors.h"
#include "common/version.h"

#define RETIRED(name)                                                                              \
	PG_FUNCTION_INFO_V1(name);                                                                     \
	Datum name(PG_FUNCTION_ARGS)                                                                   \
	{                                                                                              \
		require_matching_version();                                                                \
		ereport(ERROR, errcode(ERRCODE_INCQL_VERSION_MISMATCH),                                    \
				errmsg("%s() belongs to an earlier release of pg_incql_evidence", #name));         \
	}

RETIRED(incql_await_loaders)
RETIRED(incql_lock_if_loading)
