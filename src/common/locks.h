/*
 * The extension's advisory locks. pg_locks shows the kind as objsubid, which the server's own
 * functions set to 1 or 2, so no user can take one or collide with one.
 */
#ifndef INCQL_LOCKS_H
#define INCQL_LOCKS_H

#include "miscadmin.h"
#include "storage/lock.h"

/* The view incql_internal.locks names these numbers. */
typedef enum LockKind
{
	LOCK_RUN_WRITER = 18769,  /* a run, and an id below any that the holder will give to a row */
	LOCK_RUNNER = 18770,	  /* the high and low halves of a submitted run's id */
	LOCK_RUNNER_SLOT = 18771, /* of no database: 0, and the slot's number */
	LOCK_LOADER = 18772,	  /* the high and low halves of an assertion's id */
	LOCK_TURN = 18773,		  /* 0, and the Turn */
} LockKind;

/* Work that the sessions of a database take turns at. */
typedef enum Turn
{
	TURN_SERIALIZABLE_CHECK,
	TURN_REFRESH,
} Turn;

static inline LOCKTAG
lock_tag(Oid database, LockKind kind, uint32 first, uint32 second)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, database, first, second, kind);
	return tag;
}

/* For the kinds whose key is the two halves of an id. */
static inline LOCKTAG
id_lock_tag(LockKind kind, int64 id)
{
	return lock_tag(MyDatabaseId, kind, (uint32) (id >> 32), (uint32) id);
}

#endif
