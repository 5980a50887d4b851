/*
 * The kinds of check. A new one needs a line here, and one in incql_internal.check_kind().
 */
#include "postgres.h"

#include "checks/catalog_members.h"
#include "checks/comparison.h"
#include "checks/constraint.h"
#include "checks/contract.h"
#include "checks/kinds.h"
#include "checks/large_objects.h"
#include "checks/objects.h"
#include "checks/proof.h"
#include "checks/sequences.h"
#include "checks/set.h"
#include "common/arguments.h"

static const struct
{
	const CheckKind *kind;
	RunDraft *(*draft_by_name)(const Request *request);
} kinds[] = {
	{&comparison_kind, comparison_draft},
	{&constraint_kind, constraint_draft_by_name},
	{&contract_kind, contract_draft_by_name},
	{&proof_kind, proof_draft_by_name},
	{&sequences_kind, catalog_member_draft_by_name},
	{&objects_kind, catalog_member_draft_by_name},
	{&large_objects_kind, catalog_member_draft_by_name},
};

void
check_kinds_init(void)
{
	for (size_t i = 0; i < lengthof(kinds); i++)
		check_kind_register(kinds[i].kind);
}

RunDraft *
draft_for_request(const Request *request)
{
	require_name(request->assertion, "assertion");
	if (request->definition.relations[SOURCE] != NULL)
		return comparison_draft(request);

	const char *kind = rows_text(
		query_write("SELECT incql_internal.kind_to_run($1)", ARGS(arg_text(request->assertion))), 0,
		0);

	for (size_t i = 0; i < lengthof(kinds); i++)
		if (strcmp(kinds[i].kind->name, kind) == 0)
			return kinds[i].draft_by_name(request);
	return set_draft_by_name(request);
}
