/*
 * Telling the planner about a comparison.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "utils/builtins.h"

#include "common/relations.h"
#include "checks/planning.h"
#include "compare/inputs.h"
#include "compare/options.h"
#include "types/diagnostics.h"

/* The server gives a table more workers only as it triples in size. */
#define USUAL_WORKERS 2

Wishes
wishes_with_assurance(Wishes wishes, Label assurance)
{
	double sample = wishes.sample;

	if (sample == 1)
		wishes.sample = 0;
	if (assurance == LABEL_NONE)
		assurance = wishes.sample > 0 || wishes.strategy == SAMPLE ? ASSURANCE_SAMPLED
					: wishes.strategy == PROOF_VERIFICATION		   ? ASSURANCE_PROVEN
																   : ASSURANCE_VERIFIED;
	if (assurance != ASSURANCE_SAMPLED && (!assurance_is_checked(assurance) || wishes.sample > 0))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("this check cannot give \"%s\"", label_name(assurance)),
			errdetail("Comparing all rows gives verified, comparing a sample gives sampled, and "
					  "checking a proof gives proven."),
			errhint("Leave assurance out."));

	/* A sample of everything is no sample. */
	wishes.assurance =
		assurance == ASSURANCE_SAMPLED && sample == 1 ? ASSURANCE_VERIFIED : assurance;
	return wishes;
}

Claim
key_claim(const Comparison *comparison, SideIndex side, const char **profile)
{
	bool is_as_stored = comparison->sides[side].filter == NULL;
	bool has_rules = false;
	bool is_renamed = false;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, comparison->definition->key)
	{
		const Input *input = input_require(comparison, lfirst(cell), "key");
		char *own = input->columns[side] != NULL ? input->columns[side] : input->name;

		columns = list_append_unique_ptr(columns, own);
		is_as_stored &= strcmp(input->sql[side], quote_column(own)) == 0;
		is_renamed |= strcmp(own, input->name) != 0;
		has_rules |= !options_are_empty(input->options);
	}
	if (is_as_stored && !has_rules)
		*profile = "exact";
	return (Claim){UNIQUE_KEY, columns,
				   json_parse(is_as_stored && !(has_rules && is_renamed)
								  ? "{}"
								  : psprintf("{\"side\": \"%s\"}", side_names[side]))};
}

/* Runs a statement that takes a side's relation, and its key's columns, params and profile. */
static Rows *
query_key(const char *sql, const Planning *planning, SideIndex side)
{
	const char *profile = planning->profile;
	Claim claim = key_claim(planning->comparison, side, &profile);

	return query_write(sql,
					   ARGS(arg_oid(planning->comparison->sides[side].reader->relation),
							arg_texts(claim.columns), arg_jsonb(claim.params), arg_text(profile)));
}

static Label
label_at(const Rows *rows, int row, int column)
{
	bool isnull;
	Datum label = rows_datum(rows, row, column, &isnull);

	return isnull ? LABEL_NONE : DatumGetLabel(label);
}

static void
learn_key(const Planning *planning, SideIndex index, PlanSide *side)
{
	Rows *rows =
		query_key("SELECT * FROM incql_internal.key_evidence($1, $2, $3, $4)", planning, index);

	side->key = rows_texts(rows, 0, 0);
	side->key_constraint = rows_text(rows, 0, 1);
	for (int i = 0; i < rows->count && !rows_isnull(rows, i, 2); i++)
	{
		KeyEvidence *evidence = palloc(sizeof(KeyEvidence));

		*evidence =
			(KeyEvidence){rows_text(rows, i, 2), label_at(rows, i, 3),	label_at(rows, i, 4),
						  rows_text(rows, i, 5), rows_text(rows, i, 6), rows_bool(rows, i, 7)};
		side->key_evidence = lappend(side->key_evidence, evidence);
	}
}

static void
learn_size(Reader *reader, PlanSide *side)
{
	RelationSize size = reader->methods->estimate(reader);

	side->rows = (double) size.rows;
	side->bytes = (double) size.bytes;
	side->has_statistics = size.has_statistics;
	side->access = reader->capabilities & READER_SHARES_SNAPSHOT   ? ACCESS_LOCAL
				   : reader->capabilities & READER_STREAMS		   ? ACCESS_STREAM
				   : reader->capabilities & READER_HASHES_REMOTELY ? ACCESS_PUSHDOWN
																   : ACCESS_FETCH_ONLY;
}

static bool
has_value_rules(const Comparison *comparison)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(comparison->values, comparison->partitions))
		if (!options_are_empty(((Output *) lfirst(cell))->options))
			return true;
	return false;
}

static void
learn_comparison(const Planning *planning, Situation *situation)
{
	const Comparison *comparison = planning->comparison;

	situation->omissions = comparison->omissions;
	situation->obstacles = comparison->obstacles;
	situation->columns = list_length(comparison->values);
	situation->sums_show_rows &= !has_value_rules(comparison);
	for_each_side(side)
	{
		learn_size(comparison->sides[side].reader, &situation->sides[side]);
		if (situation->key != NIL && comparison->obstacles == NIL &&
			OidIsValid(comparison->sides[side].reader->relation))
			learn_key(planning, side, &situation->sides[side]);
	}
}

static void
learn_proof(const Planning *planning, Situation *situation)
{
	Rows *rows = query_write(
		"SELECT artifact_id, code, reason, incql_internal.failed_since_commitment($1, commitment)"
		" FROM incql_internal.find_proof($2)",
		ARGS(arg_int8(planning->assertion_id), arg_text(planning->definition->relations[SOURCE])));

	if (!rows_isnull(rows, 0, 0) && rows_bool(rows, 0, 3))
	{
		situation->proof_code = "commitment_outdated";
		situation->proof_reason =
			"The rows have been found to differ since the commitment was made.";
		return;
	}
	situation->proof_artifact = rows_int8(rows, 0, 0);
	situation->proof_code = rows_text(rows, 0, 1);
	situation->proof_reason = rows_text(rows, 0, 2);
}

/* Whether the profile leaves every row, column and value as it is. */
static bool
takes_rows_as_they_are(const Definition *definition)
{
	JsonbValue *root = json_root(definition->equality);

	return (int) JB_ROOT_COUNT(definition->equality) ==
		   (json_get(root, "salt") != NULL) + (definition_mode(definition) == MODE_KEYED);
}

CheckPlan *
planning_decide(const Planning *planning)
{
	const Definition *definition = planning->definition;
	ComparisonMode mode = definition_mode(definition);
	bool is_bag = mode == MODE_BAG || mode == MODE_KEYED;
	Situation *situation = palloc(sizeof(Situation));

	*situation =
		(Situation){.wishes = planning->wishes,
					.workers = Min(max_parallel_workers_per_gather, USUAL_WORKERS),
					.key = is_bag ? definition->key : NIL,
					.is_keyed = mode == MODE_KEYED,
					.is_aggregate = mode == MODE_AGGREGATE,
					.is_set = mode == MODE_SET,
					.is_partitioned = definition->partition_by != NIL || definition->buckets > 1,
					.is_partial = planning->options->watermark.column != NULL ||
								  planning->options->recheck_failed,
					.sums_show_rows = is_bag && definition->buckets <= 1,
					.is_of_all_values = takes_rows_as_they_are(definition)};
	for_each_side(side)
		situation->sides[side] = (PlanSide){
			.role = side_names[side], .name = definition->relations[side], .key = situation->key};
	if (planning->comparison != NULL)
		learn_comparison(planning, situation);
	if (!options_are_exact(definition->equality))
		situation->omissions =
			lappend(list_copy(situation->omissions),
					diagnostic("profile_not_exact",
							   "Differences that the profile allows go unseen.", NULL));
	if (planning->wishes.assurance == ASSURANCE_PROVEN)
		learn_proof(planning, situation);
	return plan_make(situation);
}

int64
planning_declare_key(const Planning *planning, SideIndex side)
{
	return rows_int8(
		query_key(
			"SELECT id FROM incql_internal.keep_local_constraint($1, 'unique_key', $2, $3, $4)",
			planning, side),
		0, 0);
}
