/*
 * An engine run, as read back from its records.
 */
#ifndef INCQL_JOB_H
#define INCQL_JOB_H

#include "plan/situation.h"
#include "store/run.h"
#include "verify/deparse.h"

/* What a run needs of its plan. */
typedef struct JobPlan
{
	List *evidence;	   /* references to the plan and its approval; NIL for a run that has none */
	Strategy strategy; /* NO_STRATEGY if the assurance is unavailable */
	bool checks_key;
	int64 proof_artifact;
	bool is_blocked;
	bool is_approved;
	const Jsonb *diagnostics;
} JobPlan;

typedef struct Job
{
	Run *run;
	Definition definition;
	bool is_of_sequences;  /* the definition's relations are then schemas */
	const Jsonb *options;  /* the run's own */
	const char *time_zone; /* the caller's, for a watermark */
	bool covers_all;	   /* or else it adds to what is there */
	JobPlan plan;
} Job;

extern Job *job_load(int64 run);

extern const JsonbValue *job_option(const Job *job, const char *name);

/* The name of the check that the engine reports, and requires. */
extern const char *definition_check(const Definition *definition);
extern const char *job_check(const Job *job);

/* Whether its strategy can show that the rows differ, but not that they are equal. */
extern bool job_takes_shortcut(const Job *job);

/* Everything but the equality options, which are the profile's. */
extern Jsonb *definition_to_json(const Definition *definition);
extern Definition definition_from_json(const Jsonb *json);

extern double options_number(const Jsonb *run_options, const char *name, double otherwise);

/* The watermark among run options, as a timestamptz or a bigint; of no type if there is none. */
extern Arg options_watermark(const Jsonb *run_options);

/* The rows that a sample and a watermark leave. Call it in the sandbox. */
extern Selection options_selection(Comparison *comparison, const Jsonb *run_options, Arg watermark,
								   const char *time_zone);

/* Raises an error for run options that contradict each other or the definition. */
extern void options_require_consistent(const Jsonb *run_options, const Definition *definition);

#endif
