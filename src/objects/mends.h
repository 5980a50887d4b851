/*
 * Statements that bring the target's sequences and definitions into line with the source's.
 */
#ifndef INCQL_OBJECTS_MENDS_H
#define INCQL_OBJECTS_MENDS_H

#include "objects/definitions.h"

/*
 * A list of these is in the order in which to run them, after the rows have been mended. ALTER
 * TABLE refuses a table that has deferred checks outstanding, so SET CONSTRAINTS ALL IMMEDIATE goes
 * first.
 */
typedef struct Mend
{
	const char *kind; /* with the label, the difference's scope: /kind=label */
	const char *label;

	/* With qualified names, and no semicolon. NULL where no statement is offered. */
	char *statement;
} Mend;

/*
 * In the sandbox. A call of setval() for each sequence that lags, which does nothing if that has
 * caught up in the meantime. One that is held against a column's values may only come to lag when
 * rows are added, and so is included whenever rows_will_change.
 */
extern List *mends_of_sequences(const Pairing *pairing, bool rows_will_change);

/*
 * In the sandbox. They add what is missing among indexes and constraints, validate constraints, and
 * set columns' defaults and NOT NULL. Nothing is dropped or replaced, except a default.
 */
extern List *mends_of_definitions(const Pairing *pairing, DefinitionsWanted wanted);

/* In the sandbox. No statement is offered, so it gives one Mend if any differ or cannot be read. */
extern List *mends_of_large_objects(const Pairing *pairing, DefinitionsWanted wanted);

#endif
