/*
 * All that one pass over a relation yields: a digest per partition, and a sketch.
 *
 * The aggregate incql_internal.survey(shape, values...) makes one. It groups by itself, so that
 * partitions follow our equality and not a collation's, the planner cannot choose to sort the
 * table, and one sketch serves them all. With "count_only" in the shape it hashes nothing.
 */
#ifndef INCQL_SURVEY_H
#define INCQL_SURVEY_H

#include "datatype/timestamp.h"

#include "nodes/pg_list.h"

#include "common/intern.h"
#include "digest/digest.h"
#include "digest/sketch.h"

#define MAX_PARTITIONS 100000

typedef struct SurveyGroup
{
	const char *scope; /* below the root */
	int64 rows;		   /* those outside the sample too */
	Digest digest;
} SurveyGroup;

/* Which server computed a survey, and under what snapshot. */
typedef struct Origin
{
	char *system;  /* its system identifier and database */
	char *process; /* tells this backend from any other */
	char *snapshot;
	TimestampTz moment; /* not sent, as another server's clock is not ours */
} Origin;

typedef struct Survey
{
	List *groups;
	InternTable *by_scope;
	Sketch *sketch; /* NULL if there were no rows, or no sketch_cells */
	int64 left_out; /* rows with one of the skip_keys */
	Origin origin;	/* of the aggregate's result; NULLs otherwise */
	MemoryContext memory;
} Survey;

/* Other work, for which the aggregate pauses now and then. It may be in parallel mode. */
typedef struct Interlude
{
	void (*work)(void *argument); /* or NULL */
	void *argument;
} Interlude;

extern Interlude survey_interlude;

extern Survey *survey_create(void);

/* Adds the group if it is new. */
extern SurveyGroup *survey_group(Survey *survey, const char *scope);

/* Those outside a sample too. */
extern int64 survey_rows(const Survey *survey);

extern void survey_add(Survey *survey, const Survey *part);

/* Reads the aggregate's result, which may come from another server. */
extern Survey *survey_from_bytea(Datum bytes);

extern Origin origin_here(void);

#endif
