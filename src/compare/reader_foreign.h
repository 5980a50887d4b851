/*
 * The reader of a relation that has foreign tables beneath it. It goes through their wrappers.
 */
#ifndef INCQL_READER_FOREIGN_H
#define INCQL_READER_FOREIGN_H

#include "compare/reader.h"

/* foreign_tables is a list of OIDs. */
extern Reader *foreign_reader_open(Oid relation, const List *foreign_tables);

#endif
