/*
 * Contexts as jsonb: how a projection row shows one, and how project() is asked for one.
 */
#ifndef INCQL_CONTEXT_H
#define INCQL_CONTEXT_H

#include "reduce/facts.h"

/* A member that is left out matches anything, and a JSON null matches only its absence. */
typedef struct ContextFilter
{
	int64 revision; /* ABSENT for the current one, as is profile_version */
	const char *profile;
	int64 profile_version;
	const JsonbValue *source_snapshot;
	const JsonbValue *target_snapshot;
	bool has_watermark;
	TimestampTz watermark;
	bool has_position;
	int64 position;
} ContextFilter;

/* NULL gives a filter that matches everything under the current profile. */
extern ContextFilter context_filter(const Jsonb *context);

/* The profile is not a Context's to tell. */
extern bool context_matches(const ContextFilter *filter, const Context *context);

/* Neighbouring rows mostly show the same context, so the last one is kept. Starts zeroed. */
typedef struct ShownContext
{
	Context context;
	Jsonb *json;
} ShownContext;

/*
 * With NULL, only what all the evidence has in common: revision and profile. The result lasts
 * until the next call.
 */
extern const Jsonb *context_json(const Evidence *evidence, const Context *context);

#endif
