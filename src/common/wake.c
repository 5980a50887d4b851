/*
 * Telling this database's background worker that there is work for it.
 */
#include "postgres.h"

#include "access/xact.h"

#include "common/wake.h"

static void (*wake_worker)(void);
static bool is_wanted;

void
wake_worker_at_commit(void)
{
	is_wanted = true;
}

/* By these events, other sessions can see the transaction's work, or see that it is prepared. */
static void
at_transaction_end(XactEvent event, void *argument)
{
	if (is_wanted && (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE))
		wake_worker();
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT)
		is_wanted = false;
}

void
wake_install(void (*wake)(void))
{
	wake_worker = wake;
	RegisterXactCallback(at_transaction_end, NULL);
}
