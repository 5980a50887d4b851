/*
 * A record's canonical form, which is its leaf in the ledger. docs/ledger.md defines it.
 */
#ifndef INCQL_LEAF_H
#define INCQL_LEAF_H

#include "access/htup.h"
#include "utils/relcache.h"

#include "proof/merkle.h"

/* How to write the first so many columns of a table. Use it under pin_value_settings(). */
typedef struct LeafFormat LeafFormat;

extern LeafFormat *leaf_format(Relation table, const char *name, int column_count);
extern int leaf_column_count(Relation table);

/* Also appends the leaf to copy, unless that is NULL. */
extern MerkleHash leaf_hash(LeafFormat *format, HeapTuple record, StringInfo copy);

/* A column that the leaf leaves out, and that holds something other than its default; or NULL. */
extern const char *leaf_altered_later_column(LeafFormat *format, HeapTuple record);

#endif
