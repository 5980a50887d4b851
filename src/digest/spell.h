/*
 * Encoded values as text. Spelling from the encoding, not from the type, gives equal values one
 * spelling under every setting, and different values of one family different spellings.
 */
#ifndef INCQL_SPELL_H
#define INCQL_SPELL_H

#include "digest/field.h"

/* In the database's encoding; NULL for SQL NULL. The field must be one that we encoded. */
extern char *spell_field(Field field);

#endif
