/*
 * The worker's task of sealing records into the ledger.
 */
#include "postgres.h"

#include "proof/seal.h"
#include "worker/process.h"
#include "worker/tasks.h"

#define BUSY_RETRY_MILLISECONDS 1000

static void
seal_some(void *result)
{
	*(SealResult *) result = seal_in_background();
}

/* Once a second is soon enough, and makes for long spans. */
void
task_sealing(Round *round)
{
	static SealResult result = SEAL_DONE;

	if (!round->is_thorough && result != SEAL_STOPPED_EARLY)
		return;
	if (round_attempt(round, "", seal_some, &result) && result != SEAL_DONE)
		round_due(round, in_milliseconds(result == SEAL_WAS_BUSY ? BUSY_RETRY_MILLISECONDS : 0));
}
