/*
 * What a writer needs to know of a run.
 */
#ifndef INCQL_RUN_H
#define INCQL_RUN_H

#include "common/query.h"

/* So that a run's many verdicts under the same snapshots ask about them once. */
typedef struct LastCapture
{
	char *source;
	char *target;
	bool is_known;
	TimestampTz captured_at;
} LastCapture;

typedef struct Run
{
	int64 id;
	int64 set_run_id; /* or 0 */
	int64 assertion_id;
	char *assertion;
	bool is_set;
	bool has_one_subject; /* so there is no target, and no target snapshot */
	char *owner;
	char *origin;
	bool has_ended;
	char *profile;
	int64 profile_version;
	char *adapter;

	/* Defaults for its observations. */
	char *digest_algorithm;
	char *source_snapshot;
	char *target_snapshot;
	char *source_commitment;
	char *target_commitment;
	Arg watermark;
	Arg stream_position;

	struct Seen *seen;
	LastCapture *last_capture;
} Run;

/* Raises an error if there is no such run. */
extern Run *run_load(int64 id);

/* The run that takes observations of this scope: the same one, or for a set its member's. */
extern Run *run_for_scope(Run *run, const char *scope);

/*
 * A Run remembers a bounded number of things that its claims have
 * been checked for, so that a bulk load asks about each once.
 */
extern bool run_has_seen(const Run *run, const char *kind, const char *name);
extern void run_note_seen(const Run *run, const char *kind, const char *name);

/* Raises an error unless the caller may report observations to it. */
extern void run_require_own(const Run *run);

/* The first raises the error for a run that has ended, and the second does if any of these has. */
extern void run_refuse_ended(int64 id);
extern void run_require_open(const int64 *ids, int count);

extern void run_end(int64 id, const char *status);

#endif
