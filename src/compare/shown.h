/*
 * A difference as JSON. No value makes these raise, and the two values of a changed column never
 * look alike. Call them in the sandbox, whose settings fix how values are printed.
 */
#ifndef INCQL_SHOWN_H
#define INCQL_SHOWN_H

#include "compare/differences.h"

/* An object for each side that has the row, with a member for each column. */
typedef struct Shown
{
	Jsonb *sides[SIDES];
} Shown;

/* Every compared column, as to_jsonb() gives it where that will do, and otherwise as text. */
extern Shown show_rows(const Difference *difference);

/* The changed columns as text; all of them for a row that only one side has. */
extern Shown show_changes(const Difference *difference);

/* NULL without a key. */
extern Jsonb *show_key(const Difference *difference);

/* The names of the changed columns. */
extern List *show_changed_columns(const Difference *difference);

#endif
