/*
 * Which failures stand until they are lifted, and whether a verdict has read their rows (rule 3).
 */
#ifndef INCQL_LIFTING_H
#define INCQL_LIFTING_H

#include "reduce/facts.h"

/* Whether the fact is a failure that no later run clears by merely covering its scope. */
extern bool must_be_lifted(const Evidence *evidence, const Fact *fact);

extern bool names_as_lifted(const Fact *fact, const Fact *failure);

/* Whether the verdict read the failing rows after they were found, as far as the records show. */
extern bool reread_failing_rows(const Evidence *evidence, const Fact *verdict, const Fact *failure);

/* Whether the watermark or position is before the failure's, where both have one. */
extern bool has_earlier_watermark(const Context *context, const Fact *failure);

/* Whether rows that were read at this time may lack what the failure was found in. */
extern bool was_read_before(TimestampTz event_time, const Fact *failure);

#endif
