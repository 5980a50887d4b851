/*
 * The check that the target has the source's large objects.
 */
#ifndef INCQL_CHECK_LARGE_OBJECTS_H
#define INCQL_CHECK_LARGE_OBJECTS_H

#include "run/job.h"

extern const CheckKind large_objects_kind;

#endif
