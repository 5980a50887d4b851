/*
 * Fixing the settings that could change a name's meaning or a value's spelling.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/pg_locale.h"

#include "common/pinned.h"

#define SAFE_SEARCH_PATH "pg_catalog, pg_temp"

void
pin_setting(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

int
pin_search_path(void)
{
	int nest_level = NewGUCNestLevel();

	if (strcmp(namespace_search_path, SAFE_SEARCH_PATH) != 0)
		pin_setting("search_path", SAFE_SEARCH_PATH);
	return nest_level;
}

int
pin_index_plans(void)
{
	int nest_level = pin_search_path();

	pin_setting("enable_seqscan", "off");
	pin_setting("enable_bitmapscan", "off");
	pin_setting("jit", "off");
	pin_setting("plan_cache_mode", "force_generic_plan");
	return nest_level;
}

/* This can run once per value, so it sets only what differs. */
int
pin_value_settings(void)
{
	int nest_level = pin_search_path();

	if (DateStyle != USE_ISO_DATES || DateOrder != DATEORDER_YMD)
		pin_setting("datestyle", "ISO, YMD");
	if (IntervalStyle != INTSTYLE_POSTGRES)
		pin_setting("intervalstyle", "postgres");
	if (strcmp(pg_get_timezone_name(session_timezone), "UTC") != 0)
		pin_setting("timezone", "UTC");
	if (extra_float_digits <= 0)
		pin_setting("extra_float_digits", "1");
	if (bytea_output != BYTEA_OUTPUT_HEX)
		pin_setting("bytea_output", "hex");
	if (strcmp(locale_monetary, "C") != 0)
		pin_setting("lc_monetary", "C");
	if (quote_all_identifiers)
		pin_setting("quote_all_identifiers", "off");
	return nest_level;
}

void
unpin_settings(int nest_level)
{
	AtEOXact_GUC(true, nest_level);
}
