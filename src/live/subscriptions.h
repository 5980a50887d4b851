/*
 * What the catalogs of both sides say of the logical replication between them.
 */
#ifndef INCQL_SUBSCRIPTIONS_H
#define INCQL_SUBSCRIPTIONS_H

#include "access/xlogdefs.h"

#include "compare/scan.h"
#include "remote/connection.h"

/* A pair of PostgreSQL databases. NULL is this one. */
typedef struct Link
{
	Remote *servers[SIDES];
} Link;

typedef struct Subscription
{
	char *oid;
	char *name;
	char *slot;
	List *publications;
	bool is_enabled;
	bool is_manageable;	 /* by the caller; only known for one in this database */
	bool is_synchronous; /* the source's commits may be waiting for it */

	/* Of the tables that were asked about. */
	bool is_copying;
	XLogRecPtr copied_at;
} Subscription;

extern XLogRecPtr lsn_parse(const char *text);
extern char *lsn_text(XLogRecPtr position);

/* Those that read from a slot of the source, and write into one of these tables or beneath it. */
extern List *subscriptions_into(Link link, const List *tables);

/* Whether any subscription that is enabled writes there, from whatever source. */
extern bool table_is_subscribed(Remote *server, const char *table);

/* All that the source had committed up to this position is visible in the target. */
extern XLogRecPtr subscription_position(Link link, const Subscription *subscription);

extern XLogRecPtr source_flushed(Link link);

/* Waits until they have applied what the source has flushed by now, or raises after so many
 * milliseconds. */
extern void subscriptions_catch_up(Link link, const List *subscriptions, long patience);

/* Raises if the differences are in rows or columns that the subscription is not sent. */
extern void require_published(Link link, const Subscription *subscription, const char *source_table,
							  const PairScan *scan);

/* The ids of the transactions that are writing on a server now, and whether they have all ended. */
extern char *writers_now(Remote *server);
extern bool writers_have_ended(Remote *server, const char *writers);

/* Sleeps, and can be interrupted. */
extern void live_pause(long milliseconds);

#endif
