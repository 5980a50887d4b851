/*
 * Recording what a read saw: its snapshots, and each relation's layout.
 */
#ifndef INCQL_READ_POINTS_H
#define INCQL_READ_POINTS_H

#include "run/read.h"

/* The name of the snapshot that the reader's rows were of; for NULL, this database's. */
extern const char *snapshot_of_reader(Read *read, Reader *reader);

/* One name for all of a job's relations, for a verdict that has no sides. */
extern const char *snapshot_of_job(Read *read, const Job *job);

/* A row of incql.read_points for each of the job's relations. */
extern void read_points_record(Read *read, const Job *job);

#endif
