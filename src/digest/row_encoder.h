/*
 * Encoding the same columns of row after row.
 */
#ifndef INCQL_ROW_ENCODER_H
#define INCQL_ROW_ENCODER_H

#include "digest/encode.h"

typedef struct RowEncoder RowEncoder;

/* It has room for so many columns, and lives in the current memory context. */
extern RowEncoder *row_encoder_create(int capacity);

/* The column is at this position of each row. With no encoder, it is a bytea of fields. */
extern void row_encoder_add(RowEncoder *row_encoder, int position, Encoder *encoder);

/* Appends what encode_value() would for each column. */
extern void encode_row(const RowEncoder *row_encoder, const NullableDatum *row, StringInfo out);

#endif
