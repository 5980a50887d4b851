/*
 * What the catalogs of both sides say of the logical replication between them. Any role may read
 * all that is asked for here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/acl.h"
#include "utils/fmgrprotos.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "common/arrays.h"
#include "common/owner.h"
#include "compare/inputs.h"
#include "live/subscriptions.h"

#define POLL_MILLISECONDS 20

/* The tables that $1 names, those beneath them through inheritance and views, and their parents. */
#define WITH_FAMILY                                                                                \
	"WITH RECURSIVE beneath (id) AS (SELECT to_regclass(name)::oid FROM unnest($1::text[]) name"   \
	" UNION SELECT next FROM beneath, LATERAL (SELECT inhrelid FROM pg_inherits"                   \
	" WHERE inhparent = id UNION ALL SELECT d.refobjid FROM pg_rewrite w JOIN pg_depend d"         \
	" ON (d.classid, d.objid, d.refclassid) = (w.tableoid, w.oid, 'pg_class'::regclass)"           \
	" WHERE w.ev_class = id AND w.ev_type = '1') below (next)),"                                   \
	" family (id) AS (SELECT id FROM beneath"                                                      \
	" UNION SELECT pg_partition_ancestors(id)::oid FROM beneath) "

/* Before version 14, only the view tells other roles a subscription's OID. */
#define FROM_SUBSCRIPTIONS                                                                         \
	" FROM pg_subscription_rel r"                                                                  \
	" JOIN (SELECT DISTINCT subid, subname FROM pg_stat_subscription) w ON w.subid = r.srsubid"    \
	" JOIN pg_subscription s ON s.subname = w.subname"                                             \
	" AND s.subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())"            \
	" WHERE r.srrelid = ANY (ARRAY(SELECT id FROM family))"

static const char *const select_subscriptions = WITH_FAMILY
	"SELECT w.subid, s.subname, s.subslotname, s.subpublications, s.subenabled, s.subowner,"
	" bool_or(r.srsubstate <> 'r'), max(r.srsublsn - '0/0')" FROM_SUBSCRIPTIONS
	" GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1";

static const char *const select_any_subscription =
	WITH_FAMILY "SELECT true" FROM_SUBSCRIPTIONS " AND s.subenabled LIMIT 1";

/*
 * Most roles are not shown a standby's sync_state. We then go by the setting, and take any mention
 * of its name for a yes.
 *
 * A slot's name need not be unique among servers. It is not this subscription's if that has got
 * further than the source's log, or if it is only a standby's copy.
 */
static const char *const select_slot =
	"SELECT coalesce(w.sync_state <> 'async', names ~ '\\*'"
	" OR strpos(lower(names), lower(coalesce(nullif(w.application_name, ''), $2::text))) > 0)"
	" FROM pg_replication_slots s LEFT JOIN pg_stat_replication w ON w.pid = s.active_pid,"
	" current_setting('synchronous_standby_names') names"
	" WHERE s.slot_name = $1::text AND s.database = current_database()"
	" AND CASE WHEN pg_is_in_recovery() THEN to_jsonb(s) ->> 'synced' IS DISTINCT FROM 'true'"
	" ELSE $3::numeric <= pg_current_wal_insert_lsn() - '0/0' END";

/* The leader handles messages in order, and notes the position of each keepalive. */
static const char *const select_position =
	"SELECT max(latest_end_lsn - '0/0'), count(pid) > 0 FROM pg_stat_subscription"
	" WHERE subid = $1::oid AND relid IS NULL";

static const char *const select_flushed =
	"SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()"
	" ELSE pg_current_wal_flush_lsn() END";

static const char *const select_restrictions =
	WITH_FAMILY "SELECT CASE WHEN every(t.rowfilter IS NOT NULL) THEN string_agg(DISTINCT "
				"t.rowfilter, ' OR ') END,"
				" max(t.attnames::text)"
				" FROM pg_publication_tables t WHERE t.pubname = ANY ($2::text[])"
				" AND (t.schemaname, t.tablename) IN (SELECT n.nspname, c.relname FROM family"
				" JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = c.relnamespace)"
				" AND EXISTS (SELECT FROM pg_publication_rel r JOIN family ON id = r.prrelid"
				" WHERE r.prqual IS NOT NULL OR r.prattrs IS NOT NULL)";

#define WRITERS                                                                                    \
	"SELECT transactionid::text FROM pg_locks WHERE locktype = 'transactionid'"                    \
	" AND mode = 'ExclusiveLock' AND granted"

XLogRecPtr
lsn_parse(const char *text)
{
	return text != NULL ? DatumGetLSN(DirectFunctionCall1(pg_lsn_in, CStringGetDatum(text)))
						: InvalidXLogRecPtr;
}

char *
lsn_text(XLogRecPtr position)
{
	return DatumGetCString(DirectFunctionCall1(pg_lsn_out, LSNGetDatum(position)));
}

List *
subscriptions_into(Link link, const List *tables)
{
	RemoteRows *rows = remote_or_local_query(link.servers[TARGET], select_subscriptions,
											 list_make1(remote_array(tables)));
	List *subscriptions = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		XLogRecPtr applied =
			subscription_position(link, &(Subscription){.oid = remote_text(rows, i, 0)});
		RemoteRows *slot =
			remote_or_local_query(link.servers[SOURCE], select_slot,
								  list_make3(remote_text(rows, i, 2), remote_text(rows, i, 1),
											 psprintf("%llu", (unsigned long long) applied)));

		if (slot->count == 0)
			continue;

		Subscription *subscription = palloc(sizeof(Subscription));

		*subscription = (Subscription){
			.oid = remote_text(rows, i, 0),
			.name = remote_text(rows, i, 1),
			.slot = remote_text(rows, i, 2),
			.publications = remote_texts(rows, i, 3),
			.is_enabled = remote_bool(rows, i, 4),
			.is_manageable = link.servers[TARGET] == NULL &&
							 has_privs_of_role(caller_id(), (Oid) remote_int8(rows, i, 5)),
			.is_synchronous = remote_bool(slot, 0, 0),
			.is_copying = remote_bool(rows, i, 6),
			.copied_at = (XLogRecPtr) remote_int8(rows, i, 7)};
		subscriptions = lappend(subscriptions, subscription);
	}
	return subscriptions;
}

bool
table_is_subscribed(Remote *server, const char *table)
{
	return remote_or_local_query(server, select_any_subscription,
								 list_make1(remote_array(list_make1((char *) table))))
			   ->count > 0;
}

static RemoteRows *
progress_of(Link link, const Subscription *subscription)
{
	return remote_or_local_query(link.servers[TARGET], select_position,
								 list_make1(subscription->oid));
}

XLogRecPtr
subscription_position(Link link, const Subscription *subscription)
{
	return (XLogRecPtr) remote_int8(progress_of(link, subscription), 0, 0);
}

XLogRecPtr
source_flushed(Link link)
{
	return lsn_parse(
		remote_text(remote_or_local_query(link.servers[SOURCE], select_flushed, NIL), 0, 0));
}

void
subscriptions_catch_up(Link link, const List *subscriptions, long patience)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), patience);
	XLogRecPtr wanted = source_flushed(link);
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		const Subscription *subscription = lfirst(cell);

		while (subscription_position(link, subscription) < wanted)
		{
			if (GetCurrentTimestamp() >= deadline)
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("subscription \"%s\" is too far behind", subscription->name),
						remote_bool(progress_of(link, subscription), 0, 1)
							? errdetail("It did not reach the source's position %s in time.",
										lsn_text(wanted))
							: errdetail("Its apply worker is not running."),
						errhint("Look at pg_stat_subscription and the subscriber's log, or give a "
								"larger settle_seconds."));
			live_pause(POLL_MILLISECONDS);
		}
	}
}

/* The names of those that differ, and that the publication leaves out. */
static List *
unpublished_columns(const PairScan *scan, const List *published)
{
	List *names = NIL;
	ListCell *value;
	ListCell *cell;

	foreach(value, published != NIL ? scan->comparison->values : NIL)
	{
		const Input *input = input_find(scan->comparison, ((Output *) lfirst(value))->name);
		bool differs = false;

		foreach(cell, scan->partitions)
		{
			const int64 *changed = ((Partition *) lfirst(cell))->changed_by_column;

			differs |= changed != NULL && changed[foreach_current_index(value)] > 0;
		}
		if (differs && input != NULL && input->columns[SOURCE] != NULL &&
			strings_position(published, input->columns[SOURCE]) < 0)
			names = lappend(names, input->columns[SOURCE]);
	}
	return names;
}

void
require_published(Link link, const Subscription *subscription, const char *source_table,
				  const PairScan *scan)
{
	Remote *source = link.servers[SOURCE];
	bool lacks_rows = false;
	ListCell *cell;

	if (source != NULL && remote_state(source)->version < 150000)
		return;

	RemoteRows *rows =
		remote_or_local_query(source, select_restrictions,
							  list_make2(remote_array(list_make1((char *) source_table)),
										 remote_array(subscription->publications)));
	List *columns = unpublished_columns(scan, remote_texts(rows, 0, 1));

	foreach(cell, scan->partitions)
		lacks_rows |= ((Partition *) lfirst(cell))->missing > 0;
	if (lacks_rows && remote_text(rows, 0, 0) != NULL &&
		scan->comparison->sides[SOURCE].filter == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("subscription \"%s\" is sent only some rows of %s", subscription->name,
					   source_table),
				errdetail("The target lacks rows, and the publication has the row filter %s.",
						  remote_text(rows, 0, 0)),
				errhint("Give that condition as the option source_filter."));
	if (columns != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("subscription \"%s\" is sent only some columns of %s", subscription->name,
					   source_table),
				errdetail("These differ, and are not in the publication's column list: %s.",
						  strings_join(columns, ", ")),
				errhint("Name them in the option ignore_columns."));
}

/* The source may be another database of this server, where we are writing ourselves. */
char *
writers_now(Remote *server)
{
	return remote_text(remote_or_local_query(
						   server, "SELECT ARRAY(" WRITERS " AND transactionid::text <> $1::text)",
						   list_make1(psprintf("%u", GetTopTransactionIdIfAny()))),
					   0, 0);
}

bool
writers_have_ended(Remote *server, const char *writers)
{
	return remote_or_local_query(server,
								 WRITERS " AND transactionid::text = ANY ($1::text[]) LIMIT 1",
								 list_make1((char *) writers))
			   ->count == 0;
}

void
live_pause(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
