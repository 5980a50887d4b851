/*
 * Inspecting, declaring and checking the constraints of a relation, with the caller's rights.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "checks/constraint.h"
#include "common/arguments.h"
#include "common/relations.h"
#include "compare/options.h"
#include "run/trust.h"

/* One call's checks, which share a relation and a snapshot. */
typedef struct Checkup
{
	Oid relation;
	const char *profile;
	RunOptions options;
	List *drafts;
} Checkup;

static Oid
subject_argument(FunctionCallInfo fcinfo)
{
	require_argument(PG_ARGISNULL(0), "relation");

	Oid relation = PG_GETARG_OID(0);
	char *name = qualified_name(relation);
	char kind = get_rel_relkind(relation);

	if (!relkind_has_rows(kind))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s has no rows to constrain", name), errdetail_relkind_not_supported(kind),
				errhint("Name a table, a view, a materialized view or a foreign table."));
	require_readable(relation);
	return relation;
}

/* Names the referenced relation as records do. */
static Claim *
resolved_claim(const char *kind, List *columns, const Jsonb *params)
{
	Claim *claim = palloc(sizeof(Claim));
	JsonBuilder builder = {0};
	ListCell *cell;

	*claim = claim_make(kind, columns, params);
	if (claim_param(claim, "references") == NULL)
		return claim;

	Oid referenced = relation_named(json_text(claim_param(claim, "references")), false);

	json_begin_object(&builder, NULL);
	foreach(cell, json_members(json_root(claim->params)))
	{
		const JsonMember *member = lfirst(cell);

		if (strcmp(member->key, "references") == 0)
			json_add_text(&builder, member->key, qualified_name(referenced));
		else
			json_add_value(&builder, member->key, &member->value);
	}
	claim->params = json_finish(&builder);
	return claim;
}

static void
require_usable_profile(const char *profile)
{
	require_valid(!options_hold_sql(equality_to_use(NULL, profile)),
				  "a constraint cannot take a profile that holds SQL",
				  "Its filters and expressions are for the two sides of a comparison.",
				  "Check a view, or declare a profile with only the options for values.");
}

/* From the relation, and the arguments profile, sample, partition_by and partitions. */
static Checkup
checkup_begin(FunctionCallInfo fcinfo, int first)
{
	Oid relation = subject_argument(fcinfo);
	const char *profile = PG_ARGISNULL(first) ? "exact" : optional_text(fcinfo, first);
	List *partition_by = optional_texts(fcinfo, first + 2, "partition_by");
	double sample = PG_ARGISNULL(first + 1) ? 1 : PG_GETARG_FLOAT8(first + 1);
	ListCell *cell;

	require_usable_profile(profile);
	require_valid(list_length(partition_by) <= 1, "invalid partition_by",
				  "A constraint is checked by one column at most.", "Name only the first.");
	require_valid(sample > 0 && sample <= 1, "invalid sample",
				  "sample is a fraction above 0, and at most 1.",
				  "For one row in a hundred, give 0.01.");

	RunOptions options = run_options_parse(
		sample < 1 ? json_parse(psprintf("{\"sample\": %s}", float8out_internal(sample))) : NULL);

	options.partition_by = partition_by != NIL ? linitial(partition_by) : NULL;
	foreach(cell, optional_texts(fcinfo, first + 3, "partitions"))
		options.partitions = lappend(options.partitions, psprintf("/%s", (char *) lfirst(cell)));
	require_valid(
		PG_ARGISNULL(first + 3) || (options.partitions != NIL && options.partition_by != NULL),
		"invalid partitions", "It names at least one partition, and goes with partition_by.",
		"For example: partition_by => '{day}', partitions => '{day=2026-06-19}'.");
	return (Checkup){relation, profile, options, NIL};
}

static void
checkup_add(Checkup *checkup, const char *kind, List *columns, const Jsonb *params)
{
	checkup->drafts = lappend(
		checkup->drafts, constraint_draft(checkup->relation, resolved_claim(kind, columns, params),
										  checkup->profile, checkup->options));
}

static Datum
first_row(const Rows *rows)
{
	bool isnull;

	return PointerGetDatum(PG_DETOAST_DATUM_COPY(rows_datum(rows, 0, 0, &isnull)));
}

/* Returns the state of each constraint. */
static List *
checkup_run(Checkup *checkup)
{
	List *states = NIL;
	ListCell *cell;

	foreach(cell, driver_run_at_once(checkup->drafts))
		states = lappend(states, DatumGetPointer(first_row(query_write(
									 "SELECT incql_internal.constraint_state(id) FROM "
									 "incql.constraints WHERE assertion_id = $1",
									 ARGS(arg_int8(((Job *) lfirst(cell))->run->assertion_id))))));
	return states;
}

static void
put_row(FunctionCallInfo fcinfo, Datum row)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};

	tuplestore_puttuple(((ReturnSetInfo *) fcinfo->resultinfo)->setResult, &tuple);
}

static Datum
check_constraint(PG_FUNCTION_ARGS)
{
	Checkup checkup = checkup_begin(fcinfo, 4);

	checkup_add(&checkup, required_text(fcinfo, 1, "kind"), optional_texts(fcinfo, 2, "columns"),
				optional_jsonb(fcinfo, 3));
	return PointerGetDatum(linitial(checkup_run(&checkup)));
}

PG_FUNCTION_INFO_V1(incql_check_constraint);
Datum
incql_check_constraint(PG_FUNCTION_ARGS)
{
	return driver_call(check_constraint, fcinfo);
}

static Datum
check_constraints(PG_FUNCTION_ARGS)
{
	Checkup checkup = checkup_begin(fcinfo, 2);
	Rows *wanted =
		query_write("SELECT * FROM incql_internal.constraints_to_check($1, $2, $3)",
					ARGS(arg_text(qualified_name(checkup.relation)),
						 arg_jsonb(optional_jsonb(fcinfo, 1)), arg_text(checkup.profile)));
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < wanted->count; i++)
	{
		checkup_add(&checkup, rows_text(wanted, i, 0), rows_texts(wanted, i, 1),
					rows_jsonb(wanted, i, 2));
		if (!rows_isnull(wanted, i, 3))
			require_trusted_author(rows_text(wanted, i, 3),
								   psprintf("a recorded %s", rows_text(wanted, i, 0)));
	}
	foreach(cell, checkup_run(&checkup))
		put_row(fcinfo, PointerGetDatum(lfirst(cell)));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(incql_check_constraints);
Datum
incql_check_constraints(PG_FUNCTION_ARGS)
{
	return driver_call(check_constraints, fcinfo);
}

PG_FUNCTION_INFO_V1(incql_inspect_constraints);
Datum
incql_inspect_constraints(PG_FUNCTION_ARGS)
{
	return rows_return(fcinfo, query_write("SELECT * FROM incql_internal.inspect_catalog($1)",
										   ARGS(arg_oid(subject_argument(fcinfo)))));
}

PG_FUNCTION_INFO_V1(incql_declare_constraint);
Datum
incql_declare_constraint(PG_FUNCTION_ARGS)
{
	Oid relation = subject_argument(fcinfo);
	const char *profile = PG_ARGISNULL(6) ? "exact" : optional_text(fcinfo, 6);
	Claim *claim = resolved_claim(required_text(fcinfo, 1, "kind"),
								  optional_texts(fcinfo, 2, "columns"), optional_jsonb(fcinfo, 3));
	ListCell *cell;

	require_usable_profile(profile);
	foreach(cell, claim->columns)
		require_column(qualified_name(relation), lfirst(cell));
	return first_row(query_write(
		"SELECT incql_internal.declare_constraint($1, $2, $3, $4, $5, $6, $7, $8)",
		ARGS(arg_text(claim_kind_name(claim)), arg_text(qualified_name(relation)),
			 arg_texts(claim->columns), arg_jsonb(claim->params),
			 arg_text(optional_text(fcinfo, 4)), arg_texts(optional_texts(fcinfo, 5, "evidence")),
			 arg_text(profile), arg_datum(INT8OID, PG_GETARG_DATUM(7), PG_ARGISNULL(7)))));
}

PG_FUNCTION_INFO_V1(incql_subject_name);
Datum
incql_subject_name(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(qualified_name(PG_GETARG_OID(0))));
}
