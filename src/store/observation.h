/*
 * Appending observations. Jobs and the engine share this one way in.
 */
#ifndef INCQL_OBSERVATION_H
#define INCQL_OBSERVATION_H

#include "datatype/timestamp.h"
#include "fmgr.h"

#include "store/run.h"
#include "types/label.h"

#define POPULATION_CHECK "population"

typedef struct OptionalInt
{
	bool present;
	int64 value;
} OptionalInt;

#define SOME(number) ((OptionalInt){true, (number)})

/* A claim on its way in. Zero means absent, for every field. */
typedef struct Observation
{
	const char *scope;
	Label lifecycle;
	Label outcome;
	Label assurance;
	Label finality;
	const char *check_name;
	const char *basis;
	OptionalInt expected_children;
	OptionalInt covered;
	OptionalInt total;
	OptionalInt watermark;	/* a TimestampTz */
	OptionalInt event_time; /* a TimestampTz */
	OptionalInt stream_position;
	OptionalInt supersedes;
	const char *fingerprint;
	const char *idempotency_key;
	const char *source_snapshot;
	const char *target_snapshot;
	const char *source_commitment;
	const char *target_commitment;
	const char *digest_algorithm;
	List *evidence; /* of char * */
	const Jsonb *diagnostics;
	const Jsonb *details;
	const char *sample_reference;
	OptionalInt quality_observation;
	OptionalInt execution;
	int64 restricted_id;
	const char *extent;
} Observation;

/*
 * Fills in the run's defaults, checks that the claim is supported, and stores it. Whether the
 * caller may make such a claim is for claims_require_allowed().
 */
extern int64 observation_append(const Run *run, Observation *observation);

/* The same short of storing it, for a caller that has a batch. */
extern void observation_prepare(const Run *run, Observation *observation);

/* Reads the arguments of incql.observe(), all but the first, which is the run. */
#define OBSERVE_ARGUMENTS 28
extern Observation observation_from_arguments(FunctionCallInfo fcinfo);

#endif
