/*
 * For update scripts: GRANT and REVOKE on an administrator's behalf.
 *
 * While a script runs, the server records each object's privileges as the extension's own, and
 * pg_dump then leaves them out. Those that an administrator had given must stay in the dump.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/builtins.h"

static void
execute_grants(const char *statements)
{
	ListCell *cell;

	foreach(cell, pg_parse_query(statements))
	{
		Node *statement = lfirst_node(RawStmt, cell)->stmt;

		if (!IsA(statement, GrantStmt))
			elog(ERROR, "expected GRANT or REVOKE");
		ExecuteGrantStmt((GrantStmt *) statement);
		CommandCounterIncrement();
	}
}

PG_FUNCTION_INFO_V1(incql_grant_outside_script);
Datum
incql_grant_outside_script(PG_FUNCTION_ARGS)
{
	bool was_creating = creating_extension;

	creating_extension = false;
	PG_TRY();
	{
		execute_grants(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	}
	PG_FINALLY();
	{
		creating_extension = was_creating;
	}
	PG_END_TRY();
	PG_RETURN_VOID();
}
