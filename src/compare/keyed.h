/*
 * Comparing the digest of each key's row, which is all that has to be sorted.
 */
#ifndef INCQL_KEYED_H
#define INCQL_KEYED_H

#include "compare/scan.h"

/*
 * Takes a scan that has counted the rows. Sets its digests, and the locators of the keys that
 * differ. Returns the names of the sides on which it met a key twice.
 */
extern List *keyed_compare(PairScan *scan);

#endif
