/*
 * incql_internal.encoded_value stands in for a type that only another server has. A value carries
 * its canonical encoding, by which it is compared, and the text by which it is shown.
 */
#ifndef INCQL_ENCODED_H
#define INCQL_ENCODED_H

#include "digest/encode.h"

/* What type_family() says of it. The true one is its ValueType's. */
#define ENCODED_FAMILY "encoded"

/* InvalidOid until the extension has been updated. */
extern Oid encoded_value_type(void);

/* Write the one field of its encoding between these two calls. */
extern void encoded_value_begin(StringInfo value, const char *shown, int length);
extern Datum encoded_value_end(StringInfo value);

extern void put_encoded(Encoder *encoder, Datum value, StringInfo out);

#endif
