/*
 * Telling how long something that a backend remembers about its own writes stays true.
 */
#include "postgres.h"

#include "access/xact.h"

#include "store/transaction.h"

static uint64 epoch;

static void
at_transaction_event(XactEvent event, void *argument)
{
	epoch++;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *argument)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		epoch++;
}

uint64
transaction_epoch(void)
{
	if (epoch == 0)
	{
		RegisterXactCallback(at_transaction_event, NULL);
		RegisterSubXactCallback(at_subtransaction_event, NULL);
		epoch++;
	}
	return epoch;
}
