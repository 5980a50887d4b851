/*
 * The check that the target's sequences have caught up with the source's.
 */
#ifndef INCQL_CHECK_SEQUENCES_H
#define INCQL_CHECK_SEQUENCES_H

#include "run/job.h"

extern const CheckKind sequences_kind;

#endif
