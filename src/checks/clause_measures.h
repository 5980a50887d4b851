/*
 * Holding what was measured against a clause's limits, and saying both where it fails.
 *
 * Each of these sets the clause's verdict. Call them in the sandbox.
 */
#ifndef INCQL_CLAUSE_MEASURES_H
#define INCQL_CLAUSE_MEASURES_H

#include "checks/clause_rules.h"

/* So many of the rule's rows, or values, counted. It leaves the fingerprint to the caller. */
extern void judge_count(const Rule *rule, int64 counted, int64 total);

/* The time is a timestamptz's text, or NULL if no row has one. */
extern void judge_newest(BoundClause *clause, const char *newest, int64 rows);

/* Runs an SQL rule. */
extern void judge_query(BoundClause *clause);

#endif
