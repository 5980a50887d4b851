/*
 * A foreign table is a declaration, which can be wrong. This holds it against the other catalog.
 */
#ifndef INCQL_DECLARATIONS_H
#define INCQL_DECLARATIONS_H

#include "compare/reader_remote.h"

/*
 * Adds the omissions and obstacles of each table of postgres_fdw beneath a side. If the side is one
 * such table, and a reader of our own would give the very same rows, it returns that reader.
 */
extern RemoteReader *declarations_inspect(Comparison *comparison, SideIndex side);

#endif
