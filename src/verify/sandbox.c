/*
 * Finding a user's tables, and surviving the errors of reading them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/varlena.h"

#include "verify/sandbox.h"

ErrorData *
attempt(void (*work)(void *), void *argument)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		work(argument);
		ReleaseCurrentSubTransaction();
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

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}

/* It has the same SQLSTATE as a missing privilege. */
bool
error_is_row_security(const ErrorData *error)
{
	return error->funcname != NULL && strcmp(error->funcname, "check_enable_rls") == 0;
}

Oid
relation_named(const char *qualified, bool missing_ok)
{
	return RangeVarGetRelid(
		makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(qualified))), NoLock,
		missing_ok);
}

Oid
require_column(const char *relation_name, const char *name)
{
	Oid relation = relation_named(relation_name, false);
	AttrNumber number = get_attnum(relation, name);

	if (number == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist", name),
				errdetail("The constraint names it, and it is not in %s.", relation_name),
				errhint("Give the name as it is stored, without quotes."));
	return getBaseType(get_atttype(relation, number));
}
