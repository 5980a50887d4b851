/*
 * Library initialisation and settings.
 */
#include "postgres.h"

#include <limits.h>

#include "fmgr.h"
#include "utils/guc.h"

#include "proof/signature.h"
#include "reduce/walk.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	DefineCustomIntVariable(
		"incql.max_scope_memory",
		"The most memory that one scope's observations may take in a projection.", NULL,
		&max_scope_memory, max_scope_memory, 64, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL,
		NULL);
	launcher_init();
	signature_define_settings();
	MarkGUCPrefixReserved("incql");
}
