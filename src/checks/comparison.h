/*
 * The check that compares two relations.
 */
#ifndef INCQL_CHECK_COMPARISON_H
#define INCQL_CHECK_COMPARISON_H

#include "checks/request.h"

extern const CheckKind comparison_kind;

extern RunDraft *comparison_draft(const Request *request);

/* The name of the check that the engine reports, and requires. */
extern const char *comparison_check_name(const Definition *definition);

/* Raises an error for run options that the definition rules out. */
extern void comparison_require_fit(const Definition *definition, const RunOptions *options);

typedef enum RunInBatches
{
	BATCHES_AUTO,
	BATCHES_OFF,
	BATCHES_ON,
} RunInBatches;

/* incql.run_in_batches. */
extern int run_in_batches;

#endif
