/*
 * incql.track_lineage: recording lineage as statements run.
 *
 * tracking.c sees the statements that write, and tracking_ddl.c what happens to relations. Each
 * describes what it saw as an event. tracking_queue.c holds a transaction's events, and adds them
 * to the table incql_internal.lineage_queue as it commits. None of this may fail or make the
 * user's statement wait. Later, in another transaction, tracking_flush.c applies the queued events
 * to the graph.
 *
 * An event is an object whose member "event" is one of these:
 *
 *     write      a statement's description, with "outputs" and "views"
 *     create     the table "relation" is new
 *     truncate   it was emptied
 *     drop       it is gone; or with a "field", that column is
 *     rename     it, or its "field", is now called "to"
 *     view       the view "relation" has a new definition
 */
#ifndef INCQL_GRAPH_TRACKING_H
#define INCQL_GRAPH_TRACKING_H

#include "utils/jsonb.h"

extern void tracking_init(void);

/* Whether the setting is on, and this is a session that it applies to. */
extern bool tracking_is_on(void);

/* False for the server's own schemas, and for ours. */
extern bool schema_is_tracked(Oid schema);

/*
 * tracking_ddl.c. The server looks names up more slowly while there is any hook for objects, so
 * this one is installed only in a process that comes to need it.
 */
extern void tracking_watch_ddl(void);

/* tracking_queue.c */
extern void tracking_queue_init(void);

/* Copies the event. It is queued if the current subtransaction commits, and all around it do. */
extern void queue_event(const Jsonb *event);

/* Has the graph say that something in this transaction could not be recorded. */
extern void queue_loss(void);

/*
 * A statement that was queued need not be queued again while this number stays the same. It grows
 * when queued events are rolled back, and with queue_forget().
 */
extern uint64 queue_epoch(void);
extern void queue_forget(void);

/* tracking_flush.c. Gives the number of transactions whose events it applied. */
extern int64 tracking_flush(void);

#endif
