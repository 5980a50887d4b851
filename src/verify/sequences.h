/*
 * Whether a target schema's sequences have caught up with the source's.
 */
#ifndef INCQL_SEQUENCES_H
#define INCQL_SEQUENCES_H

#include "verify/job.h"

/* Records a leaf for each of the source's sequences. */
extern void sequences_check(const Job *job);

#endif
