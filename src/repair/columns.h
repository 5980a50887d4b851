/*
 * Where the value for each of the target's columns comes from, and how it is to be spelled.
 */
#ifndef INCQL_REPAIR_COLUMNS_H
#define INCQL_REPAIR_COLUMNS_H

#include "compare/differences.h"
#include "repair/target.h"

typedef struct ColumnMatch
{
	List *carried[SIDES];	/* for differences_to_repair() */
	TargetColumn **written; /* for each compared value, the column that takes it, or NULL */
	List *key;			   /* the columns of the comparison's key; NIL unless all are as they are */
	char *insert_obstacle; /* why no row can be inserted, or NULL */
	bool reads_all;		   /* every column of the target can be read */
} ColumnMatch;

/* One column's value in one row, of the type that the target's reader gives it. */
typedef struct Cell
{
	bool is_known;
	Value value;
	char *text; /* NULL for SQL NULL */
} Cell;

/* Also sets the rest of each TargetColumn. */
extern ColumnMatch columns_match(const Comparison *comparison, TargetTable *table);

/* What the target has. It is unknown if the caller may not read it. */
extern Cell cell_of_target(const Difference *difference, const TargetColumn *column);

/* What it should have. It is unknown if the source has nothing that the column can hold. */
extern Cell cell_of_source(const Difference *difference, const TargetColumn *column);

#endif
