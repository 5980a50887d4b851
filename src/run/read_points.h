/*
 * Recording what a read saw: its snapshots, and each relation's layout.
 */
#ifndef INCQL_READ_POINTS_H
#define INCQL_READ_POINTS_H

#include "remote/connection.h"
#include "run/read.h"

/* The name of the snapshot that the reader's rows were of; for NULL, this database's. */
extern const char *snapshot_of_reader(Read *read, Reader *reader);

/* That of another server which was asked without a reader. It has no state unless it is PostgreSQL.
 */
extern const char *snapshot_of_server(Read *read, const char *server, const RemoteState *state);

/* One name for all of a job's relations, for a verdict that has no sides. */
extern const char *snapshot_of_job(Read *read, const Job *job);

/* A row of incql.read_points for each of the job's relations. */
extern void read_points_record(Read *read, const Job *job);

#endif
