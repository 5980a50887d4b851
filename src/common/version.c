/*
 * Whether this library belongs with the extension's SQL objects in this database.
 *
 * Only code that touches our tables asks. Loading the library and type I/O do not, so that pg_dump,
 * ALTER EXTENSION and DROP EXTENSION work whatever the versions.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "common/errors.h"
#include "common/version.h"

/* NULL if the extension is not installed. */
static char *
installed_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("pg_incql_evidence"));

	SysScanDesc scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	HeapTuple tuple = systable_getnext(scan);

	if (HeapTupleIsValid(tuple))
		version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version;
}

void
require_matching_version(void)
{
	/* No invalidation announces a change to pg_extension, so each statement looks once. */
	static TimestampTz matched_in_statement;

	if (creating_extension || matched_in_statement == GetCurrentStatementStartTimestamp())
		return;

	char *installed = installed_version();

	if (installed == NULL)
		return;
	if (strcmp(installed, INCQL_VERSION) != 0)
		ereport(
			ERROR, errcode(ERRCODE_INCQL_VERSION_MISMATCH),
			errmsg("the library and the SQL objects of pg_incql_evidence differ in version"),
			errdetail("The loaded library is version %s, and this database has version %s.",
					  INCQL_VERSION, installed),
			errhint("Run ALTER EXTENSION pg_incql_evidence UPDATE. If the library is the older, "
					"install the newer and reconnect, or restart a server that preloads it."));
	pfree(installed);
	matched_in_statement = GetCurrentStatementStartTimestamp();
}
