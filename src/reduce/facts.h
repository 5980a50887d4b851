/*
 * The reducer's input: one revision's observations, as plain structs on a tree of scopes.
 */
#ifndef INCQL_FACTS_H
#define INCQL_FACTS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "common/bytes.h"
#include "common/intern.h"
#include "types/label.h"

#define RULE_VERSION 2

/* The diagnostic by which an observation names, in "observations", the failures that it lifts. */
#define LIFTING_DIAGNOSTIC "failure_rechecked"

/* An absent watermark, position, count or expiry. It is lower than any real one. */
#define ABSENT PG_INT64_MIN

/* Its revision is the evidence's, and so is its profile when it is in view. */
typedef struct Context
{
	const char *source_snapshot;
	const char *target_snapshot;
	TimestampTz watermark;
	int64 position;
	bool in_view; /* if not, its facts only correct or replace those that are */
} Context;

typedef struct Diagnostics
{
	const Jsonb *json;
	List *codes;
	int lifted_count;
	int64 *lifted; /* sorted */
} Diagnostics;

typedef enum FactOrigin
{
	FROM_JOB, /* or from an approver */
	FROM_ENGINE,
	FROM_BUNDLE,
} FactOrigin;

typedef struct Waiver
{
	int named_count;
	int64 *named;
	List *absent_checks;
	TimestampTz expires_at;
} Waiver;

typedef struct Fact
{
	struct Fact *next; /* of the same scope, in no order */
	int64 id;
	int64 run;
	TimestampTz event_time;
	TimestampTz recorded_at;
	const Context *context;
	const char *check; /* interned: compare addresses */
	const char *fingerprint;
	const Diagnostics *diagnostics; /* NULL for none */
	const Waiver *waiver;			/* NULL unless it is one */
	int64 expected_children;
	int64 covered;
	int64 total;
	int64 supersedes;
	uint8 lifecycle;
	uint8 outcome;
	uint8 assurance;
	uint8 finality;
	uint8 origin;
	bool declares;	 /* that its run covers the scope */
	bool has_extent; /* and so lifts only the failures that it names */

	/* Set by history_read(). */
	bool was_revoked;
	int64 out_by; /* the first fact that superseded or revoked it, or 0 */
	TimestampTz order_watermark;
	int64 order_position;
} Fact;

typedef struct ScopeNode
{
	const char *scope;
	int length;
	int depth; /* 0 for the root */
	struct ScopeNode *parent;
	Fact *facts;
	const struct History *history;
	int64 whole_from;	 /* facts of earlier runs than this may have been left out; 0 if none is */
	int64 cover;		 /* the latest run that declared this scope or one above it */
	int64 outside_cover; /* the same, of declarations outside the view */
	bool has_children;
	bool is_visited_late; /* after a scope that sorts behind it */
	MemoryContext memory;
	struct ScopeNode *opened_within; /* the walk's stack */
	List *run_verdicts;				 /* population.c's memory of which runs were complete here */
	void *children;					 /* for the visitor, to gather what they give */
} ScopeNode;

typedef struct Evidence
{
	const char *assertion;
	int32 rule_version; /* earlier than RULE_VERSION only to replay a bundle */
	int64 assertion_id;
	int32 revision;
	List *members;			/* of a set, which has no facts */
	const Jsonb *omissions; /* diagnostics that name what a set leaves out, or NULL */
	List *required_checks;
	const char *profile; /* NULL before the first run */
	int32 profile_version;
	bool profile_is_exact;
	bool side_profiles_differ;
	int64 other_profiles_run;			/* just above the latest run under other profiles, or 0 */
	int64 counting_run;					/* the latest to count the root's children, or 0 */
	const struct ContextFilter *filter; /* if the caller asked for a context */
	const struct GivenRows *given;		/* read in place of the table, if it is not NULL */
	bool revision_replaced;
	TimestampTz now;   /* when expiry is judged */
	TimestampTz as_of; /* nothing recorded later is read */
	InternTable *checks;
	struct ShownContext *last_shown; /* context.c's memory */
	MemoryContext memory;

	/* If it is set, it hears of each verdict, or else each whole run, that has lifted a failure. */
	void (*note_lifter)(void *argument, int64 observation, int64 run);
	void *note_argument;
} Evidence;

static inline bool
same_context(const Context *a, const Context *b)
{
	return a->watermark == b->watermark && a->position == b->position &&
		   same_text(a->source_snapshot, b->source_snapshot) &&
		   same_text(a->target_snapshot, b->target_snapshot);
}

static inline bool
fact_is_checked_failure(const Fact *fact)
{
	return assurance_is_checked(fact->assurance) && outcome_is_failure(fact->outcome);
}

static inline bool
fact_is_verdict(const Fact *fact)
{
	return fact->assurance != ASSURANCE_UNKNOWN && fact->lifecycle == LIFECYCLE_COMPLETE &&
		   (fact->outcome == OUTCOME_PASSED || outcome_is_failure(fact->outcome));
}

static inline bool
fact_is_checked_verdict(const Fact *fact)
{
	return assurance_is_checked(fact->assurance) && fact_is_verdict(fact);
}

static inline bool
fact_has_passed(const Fact *fact)
{
	return fact->lifecycle == LIFECYCLE_COMPLETE && fact->outcome == OUTCOME_PASSED;
}

#endif
