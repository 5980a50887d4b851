/*
 * What is stored of a scope beside its row, so that it can be reduced without those below it.
 */
#ifndef INCQL_MEMO_H
#define INCQL_MEMO_H

#include "reduce/tally.h"

typedef struct Memo
{
	Subtotal children; /* the sum of their shares */
	Subtotal share;	   /* what the scope adds to its parent's sum */
} Memo;

/* Equal memos have equal bytes. Both allocate in the current memory context. */
extern bytea *memo_pack(const Subtotal *children, const Subtotal *share);
extern Memo *memo_unpack(const bytea *packed);

#endif
