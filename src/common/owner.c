/*
 * Acting as the extension's owner, on behalf of a caller.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/owner.h"
#include "common/pinned.h"
#include "common/version.h"

typedef struct ForwardedCall
{
	FunctionCallInfo fcinfo;
	Datum result;
} ForwardedCall;

static Oid acting_for = InvalidOid;

static Oid
extension_owner(void)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum(INTERNAL_SCHEMA));

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"pg_incql_evidence\" is not installed in this database"));

	Oid owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;

	ReleaseSysCache(tuple);

	/* Otherwise anyone who made a schema of this name would run our statements. */
	if (!superuser_arg(owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("schema \"%s\" must be owned by a superuser", INTERNAL_SCHEMA));
	return owner;
}

void
owner_run(void (*work)(void *), void *argument)
{
	Oid outer_caller = acting_for;
	Oid owner = extension_owner();
	Oid user;
	int security_context;

	require_matching_version();

	/* After an error, the transaction's abort restores the user and the settings. */
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(owner, security_context | SECURITY_LOCAL_USERID_CHANGE);

	int nest_level = pin_search_path();

	if (!OidIsValid(acting_for))
		acting_for = user;
	PG_TRY();
	{
		work(argument);
	}
	PG_FINALLY();
	{
		acting_for = outer_caller;
	}
	PG_END_TRY();

	unpin_settings(nest_level);
	SetUserIdAndSecContext(user, security_context);
}

Oid
caller_id(void)
{
	return OidIsValid(acting_for) ? acting_for : GetUserId();
}

char *
caller_name(void)
{
	return GetUserNameFromId(caller_id(), false);
}

bool
caller_has_role(const char *role)
{
	Oid role_id = get_role_oid(role, true);

	return OidIsValid(role_id) ? has_privs_of_role(caller_id(), role_id)
							   : superuser_arg(caller_id());
}

Oid
extension_type(const char *schema, const char *name)
{
	Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
							   ObjectIdGetDatum(get_namespace_oid(schema, false)));

	if (!OidIsValid(type))
		elog(ERROR, "type %s.%s is missing", schema, name);
	return type;
}

Oid
extension_relation(const char *schema, const char *name)
{
	require_matching_version();

	Oid relation = get_relname_relid(name, get_namespace_oid(schema, false));

	if (!OidIsValid(relation))
		elog(ERROR, "relation %s.%s is missing", schema, name);
	return relation;
}

/* The function in the internal schema with the same name, arguments and result. */
static Oid
implementation_of(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);

	Form_pg_proc declared = (Form_pg_proc) GETSTRUCT(tuple);
	Oid found = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, NameGetDatum(&declared->proname),
								PointerGetDatum(&declared->proargtypes),
								ObjectIdGetDatum(get_namespace_oid(INTERNAL_SCHEMA, false)));

	if (!OidIsValid(found) || found == function ||
		get_func_rettype(found) != declared->prorettype ||
		get_func_retset(found) != declared->proretset || func_strict(found))
		elog(ERROR, "%s has no matching implementation", format_procedure(function));
	ReleaseSysCache(tuple);
	return found;
}

static void
invoke(void *argument)
{
	ForwardedCall *call = argument;

	call->result = FunctionCallInvoke(call->fcinfo);
}

/*
 * The body of every public function that is written in PL/pgSQL and needs the owner's rights.
 * It passes the call on to its namesake in the internal schema.
 */
PG_FUNCTION_INFO_V1(incql_as_owner);
Datum
incql_as_owner(PG_FUNCTION_ARGS)
{
	LOCAL_FCINFO(inner, FUNC_MAX_ARGS);
	FmgrInfo *implementation = fcinfo->flinfo->fn_extra;
	ForwardedCall call = {.fcinfo = inner};

	if (implementation == NULL)
	{
		implementation = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(FmgrInfo));
		fmgr_info_cxt(implementation_of(fcinfo->flinfo->fn_oid), implementation,
					  fcinfo->flinfo->fn_mcxt);
		fcinfo->flinfo->fn_extra = implementation;
	}
	memcpy(inner, fcinfo, SizeForFunctionCallInfo(PG_NARGS()));
	inner->flinfo = implementation;
	owner_run(invoke, &call);
	fcinfo->isnull = inner->isnull;
	return call.result;
}

/* The trigger on each of our tables. The owner is a superuser, as is whoever restores a dump. */
PG_FUNCTION_INFO_V1(incql_require_owner);
Datum
incql_require_owner(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "this function is a trigger");
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s",
					   RelationGetRelationName(((TriggerData *) fcinfo->context)->tg_relation)),
				errdetail("Only the extension's functions write its tables."),
				errhint("Report evidence with incql.observe(), or through incql.intake."));
	return PointerGetDatum(NULL);
}

PG_FUNCTION_INFO_V1(incql_caller);
Datum
incql_caller(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(caller_name()));
}

PG_FUNCTION_INFO_V1(incql_caller_has_role);
Datum
incql_caller_has_role(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(caller_has_role(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}
