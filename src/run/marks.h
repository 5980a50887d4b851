/*
 * Marking the relations of a read, for incql.changed_since().
 */
#ifndef INCQL_MARKS_H
#define INCQL_MARKS_H

#include "run/read.h"

/* The buffers that this backend and its parallel workers have used so far. */
extern int64 pages_touched(void);

/*
 * In the sandbox, once the kind has looked at the rows, for which it has touched so many pages.
 * Gives each reader its mark, and sets read->other_readers.
 */
extern void marks_take(Read *read, int64 pages);

#endif
