/*
 * Running work in a subtransaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "common/subtransaction.h"

static ErrorData *
run_and_end(void (*work)(void *), void *argument, void (*end)(void))
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		work(argument);
		end();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;
	return error;
}

ErrorData *
run_in_subtransaction(void (*work)(void *), void *argument)
{
	ErrorData *error = run_and_end(work, argument, ReleaseCurrentSubTransaction);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}

void
run_and_roll_back(void (*work)(void *), void *argument)
{
	ErrorData *error = run_and_end(work, argument, RollbackAndReleaseCurrentSubTransaction);

	if (error != NULL)
		ReThrowError(error);
}
