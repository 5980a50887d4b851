/*
 * The cost model. Its constants are fitted to test/bench/bench_planner.py.
 */
#include "postgres.h"

#include "plan/costs.h"

#define NANO 1e-9

#define PER_QUERY 0.001
#define SCAN_PER_ROW (80 * NANO)
#define SCAN_PER_BYTE (0.2 * NANO)
#define HASH_PER_ROW (60 * NANO)
#define HASH_PER_VALUE (12 * NANO)
#define HASH_PER_BYTE (0.6 * NANO)
#define AGGREGATE_PER_VALUE (15 * NANO)
#define GROUP_PER_ROW (220 * NANO)
#define SORT_PER_ROW (750 * NANO)
#define SORT_PER_BYTE (2 * NANO)
#define PROOF_PER_ROW (1000 * NANO)
#define FETCH_PER_ROW (900 * NANO)
#define FETCH_PER_BYTE (6 * NANO)

/* COPY takes this share of the time that postgres_fdw does. */
#define STREAM_SHARE 0.15

/* The server's default min_parallel_table_scan_size, and what a worker adds to the leader's pace.
 */
#define PARALLEL_BYTES (8.0 * 1024 * 1024)
#define PACE_PER_WORKER 0.4

static double
scanning(const PlanSide *side)
{
	return side->rows * SCAN_PER_ROW + side->bytes * SCAN_PER_BYTE;
}

static double
hashing(const Situation *situation, const PlanSide *side)
{
	return side->rows * (HASH_PER_ROW + situation->columns * HASH_PER_VALUE) +
		   side->bytes * HASH_PER_BYTE;
}

static double
fetching(const PlanSide *side)
{
	double share = side->access == ACCESS_LOCAL	   ? 0
				   : side->access == ACCESS_STREAM ? STREAM_SHARE
												   : 1;

	return share * (side->rows * FETCH_PER_ROW + side->bytes * FETCH_PER_BYTE);
}

/* A scan and this much more work, in an aggregate that workers or another server can compute. */
static double
aggregating(const Situation *situation, const PlanSide *side, double work)
{
	if (side->access == ACCESS_FETCH_ONLY || side->access == ACCESS_STREAM)
		return PER_QUERY + scanning(side) + fetching(side) + work;

	double pace = side->bytes < PARALLEL_BYTES ? 1 : 1 + PACE_PER_WORKER * situation->workers;

	return PER_QUERY + (scanning(side) + work) / pace;
}

/* Counting the rows, and then hashing and sorting them in this process. */
static double
sorting(const Situation *situation, const PlanSide *side, double sorted_bytes)
{
	return aggregating(situation, side, 0) + PER_QUERY + scanning(side) + fetching(side) +
		   hashing(situation, side) + side->rows * SORT_PER_ROW + sorted_bytes * SORT_PER_BYTE;
}

static double
side_seconds(const Situation *situation, const PlanSide *side, Strategy strategy, double fraction)
{
	switch (strategy)
	{
		case ROW_COUNT:
			return aggregating(situation, side, 0);
		case AGGREGATE:
			return aggregating(situation, side,
							   side->rows * situation->columns * AGGREGATE_PER_VALUE);
		case SAMPLE:
			return aggregating(situation, side,
							   hashing(situation, side) * (situation->key != NIL ? fraction : 1));
		case STAGED:
			return aggregating(situation, side, 0) +
				   aggregating(situation, side, hashing(situation, side));
		case KEYED_DIGEST:
			return sorting(situation, side, 0);
		case FULL_MATERIALIZATION:
			return sorting(situation, side, side->bytes);
		default:
			return aggregating(situation, side, hashing(situation, side));
	}
}

double
strategy_seconds(const Situation *situation, Strategy strategy, double fraction)
{
	const PlanSide *target = &situation->sides[1];

	if (strategy == PROOF_VERIFICATION)
		return PER_QUERY + scanning(target) + fetching(target) + hashing(situation, target) +
			   target->rows * PROOF_PER_ROW;
	return side_seconds(situation, &situation->sides[0], strategy, fraction) +
		   side_seconds(situation, target, strategy, fraction);
}

double
uniqueness_seconds(const Situation *situation, const PlanSide *side)
{
	return PER_QUERY + scanning(side) + side->rows * GROUP_PER_ROW +
		   fetching(side) / Max(situation->columns, 1) * list_length(situation->key);
}
