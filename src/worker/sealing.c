/*
 * The worker's task of sealing records into the ledger.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "proof/seal.h"
#include "common/process.h"
#include "worker/tasks.h"

#define BUSY_RETRY_MILLISECONDS 1000

static void
seal_some(void *result)
{
	*(SealResult *) result = seal_in_background();
}

/*
 * Once a second is soon enough, and makes for long spans. With a backlog it goes on for as long as
 * it had to wait for its turn, so that neither it nor the other tasks fall ever further behind.
 */
void
task_sealing(Round *round)
{
	static SealResult result = SEAL_DONE;
	static TimestampTz last_turn = 0;

	if (!round->is_thorough && result != SEAL_STOPPED_EARLY)
		return;

	TimestampTz now = GetCurrentTimestamp();
	TimestampTz until = last_turn == 0 ? now : now + (now - last_turn);
	bool committed;

	do
	{
		committed = round_attempt(round, "", seal_some, &result);
		last_turn = GetCurrentTimestamp();
	} while (committed && result == SEAL_STOPPED_EARLY && last_turn < until);

	if (committed && result != SEAL_DONE)
		round_due(round, in_milliseconds(result == SEAL_WAS_BUSY ? BUSY_RETRY_MILLISECONDS : 0));
}
