/*
 * The kinds of work that a database's worker does. worker.c lists them.
 */
#ifndef INCQL_TASKS_H
#define INCQL_TASKS_H

#include "worker/round.h"

extern void task_projection(Round *round);
extern void task_lineage(Round *round);
extern void task_runs(Round *round);
extern void task_sealing(Round *round);

#endif
