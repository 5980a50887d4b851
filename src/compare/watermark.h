/*
 * The rows that a watermark leaves out, and those that are newer than one. Call these in the
 * sandbox.
 */
#ifndef INCQL_WATERMARK_H
#define INCQL_WATERMARK_H

#include "common/intern.h"
#include "compare/run_options.h"
#include "compare/scan.h"

/* The rows that a sample and a watermark leave. */
extern Selection selection_for_options(Comparison *comparison, const RunOptions *options);

/* The root's children that have a selected row, on either side, above an earlier watermark. */
extern List *scopes_newer_than(Comparison *comparison, Selection selection,
							   const Watermark *earlier);

/* What the keys that a selection skips hide. Each table has scopes, and all above them. */
typedef struct LeftOut
{
	InternTable *with_rows;
	InternTable *in_doubt; /* rows are left out there, and the sides differ when they are not */
} LeftOut;

/* It reads the selected scopes twice. */
extern LeftOut left_out_of(Comparison *comparison, Selection selection);

/*
 * Twenty bits of a hash of an encoded key, in hexadecimal. That is enough to tell, most of the
 * time, that two sets of keys have none in common, and too little to name a key.
 */
#define KEY_MARK_LENGTH 5
extern char *key_mark(const Comparison *comparison, const char *hex_key);

#endif
