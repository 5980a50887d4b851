/*
 * The encoders of values that hold other values.
 */
#ifndef INCQL_CONTAINERS_H
#define INCQL_CONTAINERS_H

#include "digest/encode.h"

extern void put_array(Encoder *encoder, Datum value, StringInfo out);
extern void put_range(Encoder *encoder, Datum value, StringInfo out);
extern void put_multirange(Encoder *encoder, Datum value, StringInfo out);
extern void put_composite(Encoder *encoder, Datum value, StringInfo out);
extern void put_json(Encoder *encoder, Datum value, StringInfo out);
extern void put_jsonb(Encoder *encoder, Datum value, StringInfo out);

/* A composite's fields, without a frame around them. */
extern void put_composite_fields(Encoder *encoder, Datum value, StringInfo out);

#endif
