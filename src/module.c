/*
 * Library initialisation and settings.
 */
#include "postgres.h"

#include <limits.h>

#include "fmgr.h"
#include "utils/guc.h"

#include "checks/comparison.h"
#include "checks/kinds.h"
#include "common/user_tables.h"
#include "digest/sha256.h"
#include "graph/identity.h"
#include "graph/tracking.h"
#include "live/hold.h"
#include "mysql/database.h"
#include "proof/signature.h"
#include "reduce/walk.h"
#include "remote/foreign_tables.h"
#include "store/intake.h"
#include "worker/dispatch.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static const struct config_enum_entry batch_choices[] = {{"auto", BATCHES_AUTO, false},
														 {"off", BATCHES_OFF, false},
														 {"on", BATCHES_ON, false},
														 {NULL, 0, false}};

void
_PG_init(void)
{
	DefineCustomIntVariable(
		"incql.max_scope_memory",
		"The most memory that one scope's observations may take in a projection.", NULL,
		&max_scope_memory, max_scope_memory, 64, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL,
		NULL);
	DefineCustomIntVariable("incql.max_concurrent_runs",
							"The most submitted runs that the server works on at one time.",
							"With 0, they all stay queued.", &max_concurrent_runs,
							max_concurrent_runs, 0, 1024, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable(
		"incql.run_in_batches", "Whether a submitted run commits its scopes a few at a time.",
		"With auto, it does if an index or partitions make that cheap.", &run_in_batches,
		BATCHES_AUTO, batch_choices, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("incql.hide_restricted",
							 "Shows an auditor the evidence graph as a reader sees it.", NULL,
							 &hide_restricted, hide_restricted, PGC_USERSET, 0, NULL, NULL, NULL);
	check_kinds_init();
	sandbox_init(require_no_hidden_rows);
	mysql_init_readers();
	remote_init();
	intake_init();
	tracking_init();
	launcher_init();
	hold_init();
	sha256_define_settings();
	signature_define_settings();
	MarkGUCPrefixReserved("incql");
}
