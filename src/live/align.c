/*
 * Aligned snapshots.
 *
 * An ordinary snapshot corresponds to no position in the log, since transactions do not become
 * visible in the order of their commit records. The snapshot of a new logical slot does: it sees
 * exactly the commits up to the slot's consistent point. So we stop apply, create a slot, let apply
 * go on to that point and no further, and take our own snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "replication/origin.h"
#include "utils/timestamp.h"

#include "common/bytes.h"
#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "live/align.h"
#include "live/hold.h"

#define MOST_ATTEMPTS 20

typedef struct Aligner
{
	Link link;
	const List *subscriptions;
	List *origins; /* one for each */
	Remote *walsender;
	char *slot;

	/* Of the current attempt. */
	const char *exported;
	Alignment result;
	bool has_overshot;
} Aligner;

static void
connect_for_replication(void *argument)
{
	Aligner *aligner = argument;

	aligner->walsender =
		remote_open_separate(remote_state(aligner->link.servers[SOURCE])->server, true);
}

static bool
is_this_cluster(const Remote *server)
{
	const char *here = remote_instance_here();

	return strncmp(remote_state(server)->instance, here, strcspn(here, "/") + 1) == 0;
}

static const char *
obstacle_here(const Aligner *aligner)
{
	ListCell *cell;

	if (aligner->link.servers[TARGET] != NULL)
		return "The check does not run in the subscriber's database.";
	if (aligner->link.servers[SOURCE] == NULL || is_this_cluster(aligner->link.servers[SOURCE]))
		return "The publisher is on this server, where a new slot would wait for the check itself.";
	if (!hold_is_available())
		return "pg_incql_evidence is not in shared_preload_libraries.";
	foreach(cell, aligner->subscriptions)
	{
		const Subscription *subscription = lfirst(cell);

		if (!subscription->is_manageable)
			return psprintf("Only the owner of subscription \"%s\" may hold it.",
							subscription->name);
		if (subscription->is_synchronous)
			return psprintf("Subscription \"%s\" is a synchronous standby, so holding it would "
							"block commits on the source.",
							subscription->name);
	}
	return NULL;
}

/* A new slot waits for the transactions that are writing. Apply need not wait with it. */
static bool
outwait_writers(Remote *source, long patience)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), patience);
	char *writers = writers_now(source);

	while (!writers_have_ended(source, writers))
	{
		if (GetCurrentTimestamp() >= deadline)
			return false;
		live_pause(20);
	}
	return true;
}

/* A managed server may grant replication through a role of its own, so only trying tells. */
static const char *
obstacle_there(Aligner *aligner, long patience)
{
	Remote *source = aligner->link.servers[SOURCE];

	if (remote_state(source)->is_standby)
		return "The source is a standby.";
	if (!remote_bool(remote_query(source,
								  "SELECT count(*) < current_setting('max_replication_slots')::int"
								  " FROM pg_replication_slots",
								  NIL),
					 0, 0))
		return "The source has no free replication slot.";
	if (run_in_subtransaction(connect_for_replication, aligner) != NULL)
		return "There is no replication connection to the source. That takes REPLICATION there, "
			   "and USAGE on the foreign server here.";
	if (!same_text(remote_state(aligner->walsender)->instance, remote_state(source)->instance))
		return "A second connection to the source reached another server.";
	if (!outwait_writers(source, patience))
		return "A transaction on the source stayed open for longer than settle_seconds.";
	return NULL;
}

static bool
has_arrived(const Aligner *aligner)
{
	for (int i = 0; i < list_length(aligner->origins); i++)
		if (!hold_has_stopped((RepOriginId) list_nth_int(aligner->origins, i)) &&
			subscription_position(aligner->link, list_nth(aligner->subscriptions, i)) <
				aligner->result.position)
			return false;
	return true;
}

static void
create_slot(void *argument)
{
	Aligner *aligner = argument;
	RemoteRows *slot = remote_query(
		aligner->walsender,
		psprintf("CREATE_REPLICATION_SLOT %s TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT",
				 aligner->slot),
		NIL);

	aligner->result.position = lsn_parse(remote_text(slot, 0, 1));
	aligner->exported = remote_text(slot, 0, 2);
}

static void
while_held(void *argument)
{
	Aligner *aligner = argument;
	ErrorData *error = run_in_subtransaction(create_slot, aligner);
	ListCell *cell;

	if (hold_has_expired())
		return;
	if (error != NULL)
		ReThrowError(error);
	hold_admit_up_to(aligner->result.position);
	while (!has_arrived(aligner))
	{
		if (hold_has_expired())
			return;
		live_pause(1);
	}
	sandbox_hold_snapshot();
	aligner->result.moments[TARGET] = snapshot_moment();

	/*
	 * COMMIT PREPARED runs no callback in which it could wait. But like any commit, it advances the
	 * origin before it becomes visible.
	 */
	foreach(cell, aligner->origins)
		aligner->has_overshot |= replorigin_get_progress((RepOriginId) lfirst_int(cell), false) >
								 aligner->result.position;
}

static void
report_expiry(const Aligner *aligner)
{
	ereport(
		ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
		errmsg("the snapshots could not be aligned within incql.max_apply_hold"),
		aligner->exported == NULL
			? errdetail("The source was waiting for a transaction to end. Replication has gone on.")
			: errdetail(
				  "The subscriber had not reached the source's position. Replication has gone on."),
		errhint("Run the check again, or raise the setting."));
}

/* Returns false if a prepared transaction has slipped past. */
static bool
attempt(Aligner *aligner)
{
	TimestampTz began = GetCurrentTimestamp();

	aligner->exported = NULL;
	aligner->has_overshot = false;
	aligner->result = (Alignment){.moments[SOURCE] = began};

	bool has_lasted = hold_during(aligner->origins, while_held, aligner);

	aligner->result.held_milliseconds =
		TimestampDifferenceMilliseconds(began, GetCurrentTimestamp());
	if (!has_lasted || aligner->result.moments[TARGET] == 0)
		report_expiry(aligner);
	if (!aligner->has_overshot)
		remote_import_snapshot(aligner->link.servers[SOURCE], aligner->exported,
							   lsn_text(aligner->result.position), began);
	(void) remote_query(aligner->walsender, psprintf("DROP_REPLICATION_SLOT %s", aligner->slot),
						NIL);
	return !aligner->has_overshot;
}

static Alignment
align(Aligner *aligner, long patience)
{
	const char *obstacle = obstacle_here(aligner);
	ListCell *cell;

	if (obstacle == NULL)
		obstacle = obstacle_there(aligner, patience);
	if (obstacle != NULL)
		return (Alignment){.obstacle = obstacle};
	foreach(cell, aligner->subscriptions)
		aligner->origins = lappend_int(
			aligner->origins,
			replorigin_by_name(psprintf("pg_%s", ((Subscription *) lfirst(cell))->oid), false));

	/* While it waits for a transaction, a walsender does not notice that its client has gone. */
	aligner->slot =
		psprintf("incql_%s",
				 remote_text(remote_query(aligner->walsender,
										  psprintf("SET lock_timeout = %d; SELECT pg_backend_pid()",
												   max_apply_hold),
										  NIL),
							 0, 0));
	for (int i = 0; i < MOST_ATTEMPTS; i++)
	{
		subscriptions_catch_up(aligner->link, aligner->subscriptions, patience);
		if (attempt(aligner))
			return aligner->result;
	}
	return (Alignment){.obstacle = "Each time, the subscriber committed a prepared transaction "
								   "beyond the source's position."};
}

Alignment
align_snapshots(Link link, const List *subscriptions, long patience)
{
	Aligner *aligner = palloc(sizeof(Aligner));
	Alignment *result = &aligner->result;

	*aligner = (Aligner){.link = link, .subscriptions = subscriptions};

	/* The slot is temporary, so it goes with the connection. */
	PG_TRY();
	{
		*result = align(aligner, patience);
	}
	PG_FINALLY();
	{
		if (aligner->walsender != NULL)
			remote_close(aligner->walsender);
	}
	PG_END_TRY();
	return *result;
}

bool
alignment_holds(Link link, const Alignment *alignment)
{
	return remote_state(link.servers[SOURCE])->moment == alignment->moments[SOURCE] &&
		   snapshot_moment() == alignment->moments[TARGET];
}
