/*
 * The canonical form of numeric, which is an integer's wherever the value is one.
 */
#ifndef INCQL_NUMBER_H
#define INCQL_NUMBER_H

#include "digest/field.h"

extern void encode_numeric(Datum numeric, StringInfo out);

/* The same for one with a one-byte header, as the writers of field.h do it. */
extern char *write_short_numeric(char *at, const struct varlena *stored);

/* A decimal field in plain notation, without trailing zeros. */
extern void spell_decimal(Field field, StringInfo out);

#endif
