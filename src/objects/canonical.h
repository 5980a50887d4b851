/*
 * One spelling for the ways in which servers print the same definition.
 */
#ifndef INCQL_OBJECTS_CANONICAL_H
#define INCQL_OBJECTS_CANONICAL_H

/*
 * Texts that give the same result mean the same, but for the name of an index. The result is for
 * comparing and hashing, and is no SQL. Fingerprints are made from it, so it must not change.
 */
extern char *canonical_sql(const char *sql, bool fold_names);

#endif
