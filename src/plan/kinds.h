/*
 * The kinds of constraint, and what each takes.
 */
#ifndef INCQL_KINDS_H
#define INCQL_KINDS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef enum ConstraintKind
{
	UNIQUE_KEY,
	PRIMARY_KEY_SHAPE,
	FOREIGN_KEY_RELATIONSHIP,
	NON_NULL,
	ACCEPTED_VALUES,
	RANGE_BOUND,
	ROW_COUNT_BOUND,
	PARTITION_COVERAGE,
	SORTED_BY,
	MONOTONIC_BY,
	ONE_TO_ONE_MAPPING,
	ONE_TO_MANY_MAPPING,
	REFERENTIAL_COMPLETENESS,
	CONSTRAINT_KINDS
} ConstraintKind;

#define MAX_CONSTRAINT_COLUMNS 64

typedef struct Claim
{
	ConstraintKind kind;
	List *columns; /* of char * */
	Jsonb *params; /* an object, without the members that say what is the default anyway */
} Claim;

/* Raises an error unless the columns and params, which may be NULL, fit the kind. */
extern Claim claim_make(const char *kind, List *columns, const Jsonb *params);

extern const char *claim_kind_name(const Claim *claim);
extern JsonbValue *claim_param(const Claim *claim, const char *name);

/* A param that lists columns, as a list of char *. */
extern List *claim_names(const Claim *claim, const char *name);

/* Whether it can be counted in one plain pass, and so share a scan. */
extern bool kind_shares_scan(const char *kind);

/* Whether a violation among some of the rows is a violation of the whole. */
extern bool claim_can_be_sampled(const Claim *claim);

/* Whether it holds of the relation if it holds of each partition by this column. */
extern bool claim_rolls_up(const Claim *claim, const char *partition_column);

#endif
