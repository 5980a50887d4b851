/*
 * Whether the caller may run what another role has stored.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "common/query.h"
#include "compare/options.h"
#include "run/trust.h"

void
require_trusted_author(const char *author, const char *what)
{
	if (!is_trusted_author(author))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("%s would run another role's SQL with your rights", what),
			errdetail("\"%s\" defined it, and it has expressions, or reads a relation that can "
					  "run code or that they may not read.",
					  author),
			errhint(
				"Give the relations, the key, the partitions and the options yourself. For two "
				"schemas or databases, call incql.verify_schema() or incql.verify_database()."));
}

void
require_trusted_revision(const char *assertion)
{
	Rows *rows =
		query_write("SELECT * FROM incql_internal.author_to_trust($1)", ARGS(arg_text(assertion)));

	if (rows->count > 0)
		require_trusted_author(rows_text(rows, 0, 0), psprintf("assertion \"%s\"", assertion));
}

const Jsonb *
equality_to_use(const Jsonb *given, const char *profile)
{
	if (profile == NULL)
		return given;
	if (given != NULL && !options_are_empty(given))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a named profile takes no further equality options"),
				errdetail("The evidence would name a profile that it was not checked under."),
				errhint("Declare a profile that has them all, or leave profile out."));
	push_fresh_snapshot();

	Rows *rows =
		query_read("SELECT * FROM incql_internal.profile_to_run($1)", ARGS(arg_text(profile)));
	Jsonb *equality = rows_jsonb(rows, 0, 0);

	PopActiveSnapshot();
	if (options_hold_sql(equality) && !rows_bool(rows, 0, 2))
		require_trusted_author(rows_text(rows, 0, 1), psprintf("profile \"%s\"", profile));
	return equality;
}
