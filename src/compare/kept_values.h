/*
 * The values of fetched rows, kept so that those which turn out to differ can be shown.
 *
 * Short values travel with their row through the sort. Long ones wait in a temporary file, as they
 * were stored, and are read back only if somebody asks for them.
 */
#ifndef INCQL_KEPT_VALUES_H
#define INCQL_KEPT_VALUES_H

#include "digest/field.h"

typedef struct KeptValues KeptValues;

typedef struct Value
{
	Oid type;
	Datum datum; /* it may be compressed */
	bool isnull;
} Value;

/* For rows of these types. */
extern KeptValues *kept_values_begin(int count, const Oid *types);

/* Appends a row's values, or where to find them. It may leave garbage. */
extern void kept_values_append(KeptValues *kept, const NullableDatum *values, StringInfo out);

/* One of the values, from what was appended. It is copied into the current memory context. */
extern Value kept_value(KeptValues *kept, Fields row, int place);

extern Oid kept_type(const KeptValues *kept, int place);

extern void kept_values_end(KeptValues *kept);

/* The type's own text form, under the current settings; NULL for SQL NULL. */
extern char *value_output(Value value);

#endif
