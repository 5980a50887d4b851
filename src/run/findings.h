/*
 * Turning what a check has found into observations. This is the engine's only way to them.
 *
 * Scopes are given as their part below the root, such as "/day=2026-06-19", or "" for the root.
 */
#ifndef INCQL_FINDINGS_H
#define INCQL_FINDINGS_H

#include "common/intern.h"
#include "run/read.h"
#include "store/observation.h"

typedef struct Findings
{
	Job *job;
	Read *read;					 /* NULL if nothing was read */
	const char *source_snapshot; /* the kind sets these, for all that it reports afterwards */
	const char *target_snapshot;
	InternTable *failures; /* by scope, lists of OpenFailure */
} Findings;

typedef struct Declaration
{
	const char *root;  /* the scope that it is of; NULL for the assertion's */
	List *leaves;	   /* all that the run covers there; NIL if that scope is the only leaf */
	List *diagnostics; /* for that scope */
	bool is_uncounted; /* the check cannot tell whether the scope has children */
} Declaration;

extern Findings findings_begin(Job *job, Read *read);

/* Cites one snapshot for all of the job's relations. */
extern void findings_cite_snapshot(Findings *findings);

/* Declares the parents of the leaves, as far as the run's extent covers them. */
extern void findings_declare(Findings *findings, Declaration declaration);

/*
 * Appends a result, by default complete and of the job's check, and returns its id. A verdict names
 * the failures of its scope that it lifts.
 */
extern int64 findings_add(Findings *findings, Observation result);

/* The same for a result that is all that the run has to say. */
extern int64 findings_add_whole(Findings *findings, Observation result);

/* For a run whose extent has turned out to be empty. */
extern void findings_say_nothing_to_check(const Job *job);

/*
 * For a failure whose fingerprint 0.1.0 made from less, so that it fitted other discrepancies too.
 * Call it before findings_add(). If a waiver rests on that old fingerprint, the first discrepancy
 * that is found under it keeps it, and no other does.
 */
extern void findings_keep_old_waiver(Findings *findings, Observation *failure,
									 const char *old_fingerprint);

/* For the driver. */

/* Declares the run pending, or blocked, which closes the gate. */
extern void findings_announce(Job *job);

/* Whether declaring these scopes (of ScopeWork) would lift a failure that lies elsewhere. */
extern bool findings_listing_lifts(Findings *findings, const List *scopes);

/* Declares the listed scopes, and records each as pending. */
extern void findings_list(Findings *findings, const Listing *listing);

/* At the scopes that are still pending, or else at the job's roots. */
extern void findings_add_error(Job *job, const ErrorData *error);

#endif
