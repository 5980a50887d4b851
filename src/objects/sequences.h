/*
 * Whether the target's sequences have caught up. One that lags would hand out keys that are taken.
 */
#ifndef INCQL_OBJECTS_SEQUENCES_H
#define INCQL_OBJECTS_SEQUENCES_H

#include "objects/pairing.h"

/* As a sequence shows it. A counter that holds its next value, as MySQL's do, is not called. */
typedef struct SequencePosition
{
	int64 last_value;
	bool is_called;
	bool exists; /* a column with no values has none */
} SequencePosition;

typedef struct SequenceColumn
{
	char *schema;
	char *table;
	char *name;
	bool is_filled;	   /* by its default or identity; otherwise it only owns the sequence */
	bool holds_values; /* it is a number, and takes the sequence's values as they are */
	bool is_readable;

	bool is_accounted_for; /* set while pairing: one of the source's sequences stands for it */
} SequenceColumn;

/* One that a catalog supplies starts zeroed, and needs the fields down to the position. */
typedef struct Sequence
{
	struct Sequence *namesake; /* first, for pair_by_key() */
	char *schema;
	char *name;
	int64 step;
	List *columns; /* of SequenceColumn */
	SequencePosition position;

	int64 limit; /* the last value that it can give */
	bool has_limit;
	bool is_unreadable;
	bool is_owned;
	SideIndex side;
	struct SequenceCheck *check; /* on the target: the first that it is part of */
} Sequence;

/* A position that one of the target's sequences must have passed. */
typedef struct SequenceDemand
{
	Sequence *target;
	const SequenceColumn *column; /* the target's, whose values give it; NULL for the source's */
	SequencePosition position;
	int64 step; /* its sign says which way is forward */
} SequenceDemand;

/* All that is asked for one of the source's sequences, or of one that only the target has. */
typedef struct SequenceCheck
{
	char *label;
	Sequence *source; /* or NULL */
	List *demands;	  /* NIL if the target has nothing for the source's */
	bool is_unreadable;
} SequenceCheck;

typedef struct Sequences
{
	List *checks;	 /* by label */
	List *unchecked; /* of Sequence: the target's, with nothing to hold them against */
} Sequences;

typedef enum DemandStatus
{
	DEMAND_MET,
	DEMAND_LAGS,
	DEMAND_OPPOSED,	  /* it counts the other way */
	DEMAND_EXHAUSTED, /* it has no value left, though the source's has */
} DemandStatus;

/* These three run in the sandbox. Pairing reads only the catalogs. */
extern List *sequences_of(Catalog *catalog);
extern Sequences sequences_pair(const Pairing *pairing);
extern void sequences_read_positions(const Pairing *pairing, const List *checks);

extern DemandStatus demand_status(const SequenceCheck *check, const SequenceDemand *demand);

/* The arguments for setval() that meet a demand which lags. */
extern SequencePosition demand_remedy(const SequenceDemand *demand);

/* A SELECT of the position that the column's values have reached. It has no row if there are none.
 */
extern char *demand_column_query(const SequenceDemand *demand);

#endif
