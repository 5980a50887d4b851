/*
 * Recording an error when the caller's transaction can no longer commit.
 *
 * postgres_fdw refuses the commit once it has lost a connection in mid-transaction. The run would
 * vanish with it, and an earlier pass would go on opening the gate.
 */
#ifndef INCQL_STRANDED_H
#define INCQL_STRANDED_H

#include "run/job.h"

/* Has another process record an errored run of the job's assertion, and then raises the error. */
extern void stranded_fail(const Job *job, const ErrorData *error);

#endif
