/*
 * What a local relation's values depend on, other than the row versions of its tables.
 */
#ifndef INCQL_VALUE_SOURCES_H
#define INCQL_VALUE_SOURCES_H

/*
 * A hash of the definitions that change values without a write: the labels of enums, the fields of
 * composite types, and the expressions of virtual columns.
 */
extern char *value_definitions_hash(Oid relation);

/* A sentence, or NULL if the same row versions and definitions always give the same rows. */
extern const char *why_rows_cannot_be_followed(Oid relation);

#endif
