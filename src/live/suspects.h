/*
 * The keys that differed when a live comparison first read them, and reading those again.
 */
#ifndef INCQL_SUSPECTS_H
#define INCQL_SUSPECTS_H

#include "compare/differences.h"

/* Differences beyond so many keys are not read again, and stay unsettled. */
#define MOST_SUSPECTS 100000

typedef enum Settlement
{
	UNSETTLED,
	CLEARED,
	CONFIRMED,
} Settlement;

/* A key's rows on one side, as one read found them. */
typedef struct Sighting
{
	Digest digest;
	uint64 versions; /* a checksum of their xmin, where the side has that */
} Sighting;

/* Without a key, a row is its own. */
typedef struct Suspect
{
	int64 number;
	Settlement settlement;
	Jsonb *key;		/* to show; NULL if the comparison has none */
	char **terms;	/* its value in each of the columns that narrow a read */
	List *findings; /* suspects.c's: the differences that the first read found */

	Sighting latest[SIDES];
	Sighting previous[SIDES];
	StringInfo values[SIDES]; /* of its last row; kept only if there are tolerances */
	int changed_in[SIDES];	  /* the last round that found it otherwise than the one before */
	bool has_copies;		  /* a read has found more than one row of it */
} Suspect;

typedef struct Suspects Suspects;

/* example() may be NULL. Of what it gives, so many are put into the scan's partitions in the end.
 */
extern Suspects *suspects_begin(Comparison *comparison, Jsonb *(*example)(const Difference *),
								int64 most_examples);

/* The DifferenceCallback of the first read. */
extern bool suspects_note(const Difference *difference, void *suspects);

/* A new list of those that are unsettled. */
extern List *suspects_open(const Suspects *suspects);

/* Sets their "latest" on one side, from the reader's present snapshot. The first time, that must be
 * the snapshot of the first read. */
extern void suspects_read(Suspects *suspects, const List *open, SideIndex side);

/* Whether the two latest sightings are one row each, and equal within the tolerances. */
extern bool suspect_is_within_tolerance(const Suspects *suspects, const Suspect *suspect);

/* Unsettles each key that the source had and that is gone from both sides. False if none is. */
extern bool suspects_reopen_vanished(Suspects *suspects);

/* Leaves the differences of the confirmed in the scan, and counts the unsettled in it. */
extern void suspects_settle(const Suspects *suspects, PairScan *scan);

#endif
