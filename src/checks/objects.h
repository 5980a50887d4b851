/*
 * The check that the target defines its objects as the source does.
 */
#ifndef INCQL_CHECK_OBJECTS_H
#define INCQL_CHECK_OBJECTS_H

#include "run/job.h"

extern const CheckKind objects_kind;

#endif
