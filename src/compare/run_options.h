/*
 * The options that say which rows to look at this time, and how. They are parsed once.
 */
#ifndef INCQL_RUN_OPTIONS_H
#define INCQL_RUN_OPTIONS_H

#include "common/json.h"
#include "common/query.h"
#include "plan/situation.h"

/* Keys that have a row above it are left out. */
typedef struct Watermark
{
	const char *column;	   /* NULL if there is no watermark */
	Arg value;			   /* a timestamptz or a bigint */
	const char *time_zone; /* in which a column that has none is read */
} Watermark;

typedef struct RunOptions
{
	const Jsonb *given; /* as they are recorded */
	int64 buckets;
	double sample; /* a fraction; 1 for all rows */
	Watermark watermark;
	bool incremental;
	bool recheck_failed;
	bool live;
	long settle_milliseconds;
	int64 keep_rows;
	Wishes wishes; /* for the planner, less the assurance */

	/* A constraint's. */
	const char *partition_by;
	List *partitions; /* scopes below the root */
} RunOptions;

/* From the run part of options_parse(). A watermark is read under the session's settings. */
extern RunOptions run_options_parse(const Jsonb *given);

/* From a run's binding, and the watermark or position that the run recorded. */
extern RunOptions run_options_recorded(const Jsonb *binding, Arg watermark, Arg position);

/* Adds the members that run_options_recorded() reads. */
extern void run_options_record(JsonBuilder *binding, const RunOptions *options);

/* Whether two watermarks are of the same column and zone, so that their values can be compared. */
extern bool watermarks_are_comparable(const Watermark *a, const Watermark *b);

#endif
