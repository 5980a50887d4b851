/*
 * All that the planner is told: what is wanted, what is compared, and what is known of it.
 */
#ifndef INCQL_SITUATION_H
#define INCQL_SITUATION_H

#include "nodes/pg_list.h"

#include "types/label.h"

/* In order of preference, where estimates tie. */
typedef enum Strategy
{
	NO_STRATEGY,
	ROW_COUNT,
	PARTITION_DIGEST,
	AGGREGATE,
	STAGED,
	KEYED_DIGEST,
	FULL_MATERIALIZATION,
	SAMPLE,
	PROOF_VERIFICATION,
	STRATEGIES
} Strategy;

/* From the most to the least. */
typedef enum Coverage
{
	COVERS_ROWS,
	COVERS_AGGREGATES,
	COVERS_COUNTS,
	COVERAGES
} Coverage;

/* What to do about a precondition whose evidence is too weak. */
typedef enum Remedy
{
	REMEDY_CHECK,
	REMEDY_AVOID,
	REMEDY_ASK,
	REMEDY_REFUSE,
	REMEDIES
} Remedy;

typedef enum Access
{
	ACCESS_LOCAL,
	ACCESS_PUSHDOWN, /* another server hashes its own rows */
	ACCESS_FETCH_ONLY,
	ACCESS_STREAM, /* rows come over a connection of our own */
	ACCESSES
} Access;

/* Where the rows of a side that can be streamed are hashed. */
typedef enum HashAt
{
	HASH_ANYWHERE,
	HASH_HERE,
	HASH_AT_SOURCE,
	HASH_PLACES
} HashAt;

extern const char *const strategy_names[STRATEGIES];
extern const char *const coverage_names[COVERAGES];
extern const char *const remedy_names[REMEDIES];
extern const char *const access_names[ACCESSES];
extern const char *const hash_at_names[HASH_PLACES];

/* The word's place among the names; 0 for NULL. */
extern int word_position(const char *word, const char *const *names, int count);

/* Something that has been said of a key's uniqueness. */
typedef struct KeyEvidence
{
	const char *constraint;
	Label outcome;
	Label assurance; /* LABEL_NONE if its partitions have several */
	const char *source;
	const char *profile;
	bool applies; /* it is under the equality by which this comparison pairs rows */
} KeyEvidence;

typedef struct PlanSide
{
	const char *role; /* source or target */
	const char *name;
	Access access;
	double rows;
	double bytes;
	bool has_statistics;

	List *key;					/* its own names for the key's columns */
	const char *key_constraint; /* the name of the claim that it is unique */
	List *key_evidence;			/* of KeyEvidence, the most telling first */
} PlanSide;

typedef struct Wishes
{
	Label assurance;
	Strategy strategy;
	Coverage coverage; /* the least that will do */
	double sample;	   /* 0 leaves the fraction to the planner */
	bool has_budget;
	double max_seconds;
	bool asks_over_budget;
	Remedy remedy;
	HashAt hash_at;
} Wishes;

typedef struct Situation
{
	Wishes wishes;
	PlanSide sides[2];
	int workers; /* parallel workers that a scan may have */

	List *key;			   /* NIL unless rows as they are stored can be paired by it */
	bool is_keyed;		   /* the profile asks for a keyed comparison */
	bool is_aggregate;	   /* the assertion itself is only about aggregates */
	bool is_set;		   /* how often a row occurs does not matter */
	bool is_partitioned;   /* into scopes that roll up */
	bool is_partial;	   /* by a watermark, or as a recheck */
	bool sums_show_rows;   /* rows that are equal under the profile have equal aggregates */
	bool is_of_all_values; /* the profile is exact, and pairs columns by name */
	int columns;

	int64 proof_artifact; /* or 0, and then why not */
	const char *proof_code;
	const char *proof_reason;

	List *omissions; /* diagnostics */
	List *obstacles;
} Situation;

#endif
