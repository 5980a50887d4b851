/*
 * The foreign tables beneath a relation.
 */
#ifndef INCQL_FOREIGN_H
#define INCQL_FOREIGN_H

#include "verify/comparison.h"

/* Sets is_foreign, has_other_wrappers and shards. */
extern void foreign_inspect(Side *side);

/*
 * After an error: whether postgres_fdw has lost a connection, and so will refuse the commit. Older
 * minor releases forget such a connection when it is next used, so this does not ask, and says
 * no, if the transaction has written to a foreign table: then the commit must fail.
 */
extern bool foreign_blocks_commit(const Definition *definition);

#endif
