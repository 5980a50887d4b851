/*
 * Which rows a run covers, and which earlier failures that lets it lift. These are rules over plain
 * structs, and run no query.
 */
#ifndef INCQL_EXTENT_H
#define INCQL_EXTENT_H

#include "compare/layout.h"
#include "compare/run_options.h"

/* The scopes that a run covers. Within them, a sample or a watermark may leave rows out. */
typedef enum ExtentKind
{
	EXTENT_ALL,
	EXTENT_FAILED_SCOPES, /* the leaves that did not pass */
	EXTENT_NEWER_SCOPES,  /* the root's children that have a row above an earlier watermark */
	EXTENT_NAMED_SCOPES,  /* those that the caller listed */
	EXTENT_KINDS
} ExtentKind;

extern const char *const extent_names[EXTENT_KINDS];

typedef struct Extent
{
	ExtentKind kind;
	List *scopes;	 /* failed or named ones, below the root */
	Watermark since; /* for the newer ones */
} Extent;

/* One of the engine's runs, as far as the rules care. */
typedef struct PriorRun
{
	int64 id;
	ExtentKind extent;
	RunOptions options;
	bool is_complete;
} PriorRun;

/* What earlier runs of the same revision and profile have left for a run to add to. */
typedef struct PriorRuns
{
	List *runs;				   /* of PriorRun, newest first, as far back as a rule looks */
	const PriorRun *last_read; /* NULL if none has read the relations */
	LayoutChange change; /* since then, or since the run whose watermark would be gone on from */
	bool has_listed_all; /* the engine has a result for every leaf, and no error at the root */
	List *failed_scopes; /* the leaves, below the root, where its result is not a pass */
} PriorRuns;

/* Whether the options ask for less than every scope. If not, there is no need to load the runs. */
extern bool extent_may_be_partial(const RunOptions *options);

/* Whether the rule needs to look past this run, at those before it. */
extern bool extent_looks_past(const RunOptions *options, const PriorRun *run);

/* It is EXTENT_ALL if there is nothing sound to add to. Named scopes then raise an error. */
extern Extent extent_choose(const char *assertion, const RunOptions *options,
							const PriorRuns *prior);

typedef enum Reach
{
	OUT_OF_REACH,
	IN_REACH,
	IN_REACH_UNLESS_LATE, /* it depends on which keys are past the watermark */
} Reach;

/*
 * Whether a run that reads a failure's scope, under these options, reads the failing rows. The
 * finder's options are NULL for a job's failure. Samples nest if a larger one holds all the rows of
 * a smaller one.
 */
extern Reach extent_reach(const RunOptions *options, const RunOptions *finder, bool samples_nest);

#endif
