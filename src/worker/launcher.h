/*
 * The launcher: one process per server, which starts a worker for each database that has work.
 */
#ifndef INCQL_LAUNCHER_H
#define INCQL_LAUNCHER_H

/* Defines its settings, and registers it if the library is being preloaded. */
extern void launcher_init(void);

#endif
