/*
 * A temporary file of byte strings, which are read back in any order.
 */
#ifndef INCQL_SPILL_H
#define INCQL_SPILL_H

typedef struct Spill Spill;

/* Where a string lies. */
typedef struct Spilled
{
	int32 segment;
	int32 offset;
	int32 length;
} Spilled;

/*
 * The file is made by the first write. It belongs to the memory context and the resource owner that
 * are current here, so it outlasts a subtransaction that writes to it.
 */
extern Spill *spill_begin(void);

extern Spilled spill_write(Spill *spill, const void *bytes, Size length);

/* A copy in the current memory context, followed by a NUL. */
extern char *spill_read(Spill *spill, Spilled place);

extern void spill_end(Spill *spill);

#endif
