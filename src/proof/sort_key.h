/*
 * Keys as bytes that sort as their values do, under every collation and setting. No key's bytes
 * are a prefix of another's, so keys of several columns are simply joined.
 */
#ifndef INCQL_SORT_KEY_H
#define INCQL_SORT_KEY_H

#include "digest/field.h"

/* The type that holds every key of a family, or InvalidOid if the family cannot be a key. */
extern Oid sort_key_type(const char *family);

/* Takes a field in the canonical encoding. */
extern void sort_key_append(Field field, StringInfo out);

#endif
