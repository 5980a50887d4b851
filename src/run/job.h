/*
 * An engine run as it is read back from its records, and the kind of check that it makes.
 */
#ifndef INCQL_JOB_H
#define INCQL_JOB_H

#include "compare/reader.h"
#include "run/extent.h"
#include "store/run.h"

struct Findings;
struct Read;

/* What a run needs of its plan. Only comparisons have one. */
typedef struct JobPlan
{
	List *evidence;	   /* references to the plan and its approval */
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
	const struct CheckKind *kind;
	const Jsonb *definition; /* the assertion's, with its SQL text */
	const Jsonb *equality;	 /* the profile's options; NULL for an outside tool's */
	const Jsonb *binding;
	RunOptions options;
	Extent extent; /* its scopes are known once a read has confirmed it */
	JobPlan plan;

	/* Set by the kind's load(). */
	const char *check;	  /* the name under which it reports */
	List *relations;	  /* the qualified names of those to read */
	List *roots;		  /* the scopes, below the root, that it is about; by default "" */
	bool samples_nest;	  /* as extent_reach() takes it */
	bool records_refusal; /* a missing privilege is evidence, and not the caller's error */
	bool reports_absence; /* so is a table that another server does not have */
	void *state;		  /* the kind's own */

	/* Set for a read. */
	List *readers;				 /* one for each relation */
	const char *absent_relation; /* one of those that was not there. It then has no readers */
	List *servers;				 /* of const RemoteState: those that it asks without a reader */
	List *failures;				 /* of OpenFailure: those that the read's snapshot sees */
	bool has_erred;				 /* the kind has reported an error as its result */
} Job;

/* A scope below the root, with its rows when it was listed; 0 if they are unknown. */
typedef struct ScopeWork
{
	char *scope;
	int64 rows;
} ScopeWork;

typedef struct Listing
{
	List *scopes;	   /* of ScopeWork: the leaves that the run will check */
	List *diagnostics; /* what their verdicts will leave unsaid */
} Listing;

/* All that differs between comparisons, constraints, contracts, proofs and sequences. */
typedef struct CheckKind
{
	const char *name; /* as incql_internal.check_kind() gives it */

	/* Reads the records and the catalogs. It must not raise, since ending a run takes it too. */
	void (*load)(Job *job);

	/*
	 * In the sandbox: counts the rows of each scope, so that they can be checked in batches. With
	 * no scopes, or the root alone, the run is checked in one piece. It is NULL for a kind that
	 * always is.
	 */
	Listing (*list)(Job *job, struct Read *read);

	/* In the sandbox: looks at the rows for each of the read's jobs, and writes nothing. */
	void (*examine)(struct Read *read);

	/* Afterwards: says what it found for one of them. */
	void (*report)(Job *job, struct Findings *findings);

	/* Whether the job is so small that it is better read with others. It may be NULL for never. */
	bool (*joins_others)(const Job *job);
} CheckKind;

extern void check_kind_register(const CheckKind *kind);

extern Job *job_load(int64 run);

/* The whole scope, from the part below the root. */
extern char *job_scope(const Job *job, const char *below_root);

extern ScopeWork *scope_work(const char *scope, int64 rows);

/* The scopes that the run has listed and not checked. *has_listed is false until it has any. */
extern List *job_pending_scopes(const Job *job, bool *has_listed);

/* Every scope that it has listed. */
extern List *job_listed_scopes(const Job *job);

#endif
