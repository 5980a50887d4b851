/*
 * Inspecting, declaring and checking the constraints of a relation, with the caller's rights.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/arguments.h"
#include "common/bytes.h"
#include "common/json.h"
#include "store/observation.h"
#include "types/diagnostics.h"
#include "verify/capture.h"
#include "verify/constraints.h"
#include "verify/options.h"
#include "verify/request.h"
#include "verify/sandbox.h"

typedef struct Checkup
{
	Subject subject;
	const char *profile;
	List *relations; /* OIDs */
	List *checks;	 /* of ConstraintCheck */
	Origin here;
} Checkup;

static Observation
tally_observation(const ConstraintCheck *check, const Run *run, const ViolationTally *tally)
{
	JsonBuilder details = {0};
	Observation observation = {.scope = psprintf("%s%s", run->assertion, tally->scope),
							   .check_name = "constraint",
							   .basis = "check",
							   .lifecycle = LIFECYCLE_COMPLETE,
							   .outcome = tally->violations > 0 ? OUTCOME_FAILED : OUTCOME_PASSED,
							   .assurance = check->subject->sample < 1 ? ASSURANCE_SAMPLED
																	   : ASSURANCE_VERIFIED,
							   .covered = SOME(tally->rows),
							   .total = SOME(tally->total),
							   .evidence = check->evidence,
							   .source_snapshot = check->snapshot,
							   .target_snapshot = run->has_one_subject ? NULL : check->snapshot};

	json_begin_object(&details, NULL);
	json_add_int(&details, "violations", tally->violations);
	json_add_int(&details, "constraints_in_scan", check->shared_by);
	observation.details = json_finish(&details);
	if (tally->violations > 0)
		observation.fingerprint = text_sha256(tally->witness, (int) strlen(tally->witness));
	if (tally->rows == 0)
		observation.diagnostics = diagnostics_array(
			list_make1(diagnostic("no_rows", "There was no row to check here.", NULL)));
	return observation;
}

/* Whether there were rows to check, and the sample took none in any partition. */
static bool
is_empty_sample(const List *tallies)
{
	int64 total = 0;
	ListCell *cell;

	foreach(cell, tallies)
	{
		if (((ViolationTally *) lfirst(cell))->rows > 0)
			return false;
		total += ((ViolationTally *) lfirst(cell))->total;
	}
	return total > 0;
}

static void
withhold_verdict(Observation *observation)
{
	observation->outcome = OUTCOME_UNDETERMINED;
	observation->assurance = ASSURANCE_UNKNOWN;
	observation->diagnostics = diagnostics_array(list_make1(
		diagnostic("empty_sample", "The sample holds no row.", "Take a larger one, or none.")));
}

static void
open_run(ConstraintCheck *check)
{
	const Claim *claim = check->claim;
	Rows *opened = query_write("SELECT c.id, incql_internal.open_check_run(c, $6)"
							   " FROM incql_internal.keep_local_constraint($1, $2, $3, $4, $5) c",
							   ARGS(arg_oid(relation_named(check->subject->name, false)),
									arg_text(claim_kind_name(claim)), arg_texts(claim->columns),
									arg_jsonb(claim->params), arg_text(check->profile),
									arg_text(check->subject->partition_by)));

	check->constraint_id = rows_int8(opened, 0, 0);
	check->run_id = rows_int8(opened, 0, 1);
}

void
constraint_record(ConstraintCheck *check)
{
	if (check->run_id == 0)
		open_run(check);
	if (check->subject->only != NIL)
		(void) query_write("SELECT incql_internal.require_may_add_partitions($1, $2, $3)",
						   ARGS(arg_int8(check->constraint_id), arg_int8(check->run_id),
								arg_text(check->subject->partition_by)));

	Run *run = run_load(check->run_id);
	ViolationTally no_rows = {.scope = ""};
	List *tallies = check->tallies != NIL ? check->tallies : list_make1(&no_rows);
	bool is_leaf = ((ViolationTally *) linitial(tallies))->scope[0] == '\0';
	bool has_verdict = !is_empty_sample(tallies);
	ListCell *cell;

	if (check->subject->only == NIL)
		(void) observation_append(
			run, &(Observation){.scope = run->assertion,
								.check_name = POPULATION_CHECK,
								.lifecycle = LIFECYCLE_COMPLETE,
								.outcome = OUTCOME_UNDETERMINED,
								.assurance = ASSURANCE_UNKNOWN,
								.expected_children = SOME(is_leaf ? 0 : list_length(tallies)),
								.source_snapshot = check->snapshot,
								.target_snapshot = run->has_one_subject ? NULL : check->snapshot});
	foreach(cell, tallies)
	{
		Observation observation = tally_observation(check, run, lfirst(cell));

		if (!has_verdict)
			withhold_verdict(&observation);
		check->observation_id = observation_append(run, &observation);
	}
	run_end(run->id, "complete");
}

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

/* Names the referenced relation as records do, and adds it to the list. */
static Claim *
resolved_claim(const char *kind, List *columns, const Jsonb *params, List **relations)
{
	Claim *claim = palloc(sizeof(Claim));
	JsonBuilder builder = {0};
	ListCell *cell;

	*claim = claim_make(kind, columns, params);
	if (claim_param(claim, "references") == NULL)
		return claim;

	Oid referenced = relation_named(json_text(claim_param(claim, "references")), false);

	*relations = lappend_oid(*relations, referenced);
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

static const Jsonb *
equality_of(const char *profile)
{
	push_fresh_snapshot();

	const Jsonb *equality = request_equality(json_parse("{}"), profile);

	PopActiveSnapshot();
	require_valid(!options_hold_sql(equality), "a constraint cannot take a profile that holds SQL",
				  "Its filters and expressions are for the two sides of a comparison.",
				  "Check a view, or declare a profile with only the options for values.");
	return equality;
}

/* From the relation, and the arguments profile, sample, partition_by and partitions. */
static Checkup
checkup_begin(FunctionCallInfo fcinfo, int first)
{
	Oid relation = subject_argument(fcinfo);
	const char *profile = PG_ARGISNULL(first) ? "exact" : optional_text(fcinfo, first);
	List *partition_by = optional_texts(fcinfo, first + 2, "partition_by");
	Subject subject = {.name = qualified_name(relation),
					   .equality = equality_of(profile),
					   .sample = PG_ARGISNULL(first + 1) ? 1 : PG_GETARG_FLOAT8(first + 1),
					   .partition_by = partition_by != NIL ? linitial(partition_by) : NULL};
	ListCell *cell;

	foreach(cell, optional_texts(fcinfo, first + 3, "partitions"))
		subject.only = lappend(subject.only, psprintf("/%s", (char *) lfirst(cell)));
	require_valid(list_length(partition_by) <= 1, "invalid partition_by",
				  "A constraint is checked by one column at most.", "Name only the first.");
	require_valid(subject.sample > 0 && subject.sample <= 1, "invalid sample",
				  "sample is a fraction above 0, and at most 1.",
				  "For one row in a hundred, give 0.01.");
	require_valid(PG_ARGISNULL(first + 3) || (subject.only != NIL && subject.partition_by != NULL),
				  "invalid partitions",
				  "It names at least one partition, and goes with partition_by.",
				  "For example: partition_by => '{day}', partitions => '{day=2026-06-19}'.");
	return (Checkup){subject, profile, list_make1_oid(relation), NIL, {0}};
}

static void
checkup_add(Checkup *checkup, const char *kind, List *columns, const Jsonb *params)
{
	const Subject *subject = &checkup->subject;
	ConstraintCheck *check = palloc(sizeof(ConstraintCheck));

	*check = (ConstraintCheck){.claim = resolved_claim(kind, columns, params, &checkup->relations),
							   .subject = subject,
							   .profile = checkup->profile};
	require_valid(subject->sample == 1 || claim_can_be_sampled(check->claim),
				  psprintf("%s cannot be sampled", kind),
				  "It is a claim about all the rows together.", "Leave sample out.");
	require_valid(subject->partition_by == NULL ||
					  claim_rolls_up(check->claim, subject->partition_by),
				  psprintf("this %s cannot be checked by \"%s\"", kind,
						   subject->partition_by != NULL ? subject->partition_by : ""),
				  "It could hold in each partition, and not in the whole.",
				  "Partition a key by one of its columns, and an order by one of \"within\".");
	checkup->checks = lappend(checkup->checks, check);
}

static void
count_together(const Subject *subject, List *checks)
{
	List *claims = NIL;
	ListCell *cell;

	foreach(cell, checks)
		claims = lappend(claims, (void *) ((ConstraintCheck *) lfirst(cell))->claim);
	foreach(cell, violations_count(subject, claims))
	{
		ConstraintCheck *check = list_nth(checks, foreach_current_index(cell));

		check->tallies = lfirst(cell);
		check->shared_by = list_length(checks);
		require_valid(list_length(check->tallies) >= list_length(subject->only),
					  "a partition does not exist",
					  "One of those named has no rows, or is named twice.",
					  "Spell it as its scope ends, such as day=2026-06-19.");
	}
}

static void
count_all(void *argument)
{
	Checkup *checkup = argument;
	List *sharing = NIL;
	ListCell *cell;

	checkup->here = origin_here();
	foreach(cell, checkup->checks)
	{
		if (kind_shares_scan(claim_kind_name(((ConstraintCheck *) lfirst(cell))->claim)))
			sharing = lappend(sharing, lfirst(cell));
		else
			count_together(&checkup->subject, list_make1(lfirst(cell)));
		if (list_length(sharing) == MOST_PER_SCAN ||
			(sharing != NIL && lnext(checkup->checks, cell) == NULL))
		{
			count_together(&checkup->subject, sharing);
			sharing = NIL;
		}
	}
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

	if (checkup->checks == NIL)
		return NIL;
	/* Before the snapshot, since opening a run waits for loaders. */
	foreach(cell, checkup->checks)
		open_run(lfirst(cell));
	sandbox_run(checkup->relations, count_all, checkup);

	const char *snapshot = capture_relations(checkup->relations, checkup->here);

	foreach(cell, checkup->checks)
	{
		ConstraintCheck *check = lfirst(cell);

		check->snapshot = snapshot;
		constraint_record(check);
		states = lappend(states, DatumGetPointer(first_row(
									 query_write("SELECT incql_internal.constraint_state($1)",
												 ARGS(arg_int8(check->constraint_id))))));
	}
	return states;
}

static void
put_row(FunctionCallInfo fcinfo, Datum row)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};

	tuplestore_puttuple(((ReturnSetInfo *) fcinfo->resultinfo)->setResult, &tuple);
}

PG_FUNCTION_INFO_V1(incql_check_constraint);
Datum
incql_check_constraint(PG_FUNCTION_ARGS)
{
	Checkup checkup = checkup_begin(fcinfo, 4);

	checkup_add(&checkup, required_text(fcinfo, 1, "kind"), optional_texts(fcinfo, 2, "columns"),
				optional_jsonb(fcinfo, 3));
	return PointerGetDatum(linitial(checkup_run(&checkup)));
}

PG_FUNCTION_INFO_V1(incql_check_constraints);
Datum
incql_check_constraints(PG_FUNCTION_ARGS)
{
	Checkup checkup = checkup_begin(fcinfo, 2);
	Rows *wanted =
		query_write("SELECT * FROM incql_internal.constraints_to_check($1, $2, $3)",
					ARGS(arg_text(checkup.subject.name), arg_jsonb(optional_jsonb(fcinfo, 1)),
						 arg_text(checkup.profile)));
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
	List *referenced = NIL;
	Claim *claim =
		resolved_claim(required_text(fcinfo, 1, "kind"), optional_texts(fcinfo, 2, "columns"),
					   optional_jsonb(fcinfo, 3), &referenced);
	ListCell *cell;

	(void) equality_of(profile);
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
