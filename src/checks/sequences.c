/*
 * Whether a target schema's sequences have caught up with the source's. One that lags would hand
 * out keys that are already taken.
 */
#include "postgres.h"

#include "checks/sequences.h"
#include "common/bytes.h"
#include "common/subtransaction.h"
#include "run/trust.h"
#include "types/diagnostics.h"
#include "types/scope.h"

typedef enum PairColumn
{
	PAIR_NAME,
	PAIR_QUERIES,					   /* for each side's position; the target's may be NULL */
	PAIR_STEPS = PAIR_QUERIES + SIDES, /* each side's increment */
} PairColumn;

typedef struct Position
{
	int64 last_value;
	bool is_called;
	bool exists; /* an empty column has none */
} Position;

typedef struct SequencePair
{
	char *scope;
	const char *queries[SIDES];
	int64 steps[SIDES];
	Position positions[SIDES];
} SequencePair;

RunDraft *
sequences_draft(const char *assertion, int64 assertion_id)
{
	RunDraft *draft = palloc(sizeof(RunDraft));

	*draft = (RunDraft){.assertion = assertion, .assertion_id = assertion_id, .profile = "exact"};
	return draft;
}

RunDraft *
sequences_draft_by_name(const Request *request)
{
	Rows *rows = query_write("SELECT id FROM incql_internal.find_assertion($1)",
							 ARGS(arg_text(request->assertion)));

	(void) request_options_among(request, "a check of sequences", (const char *[]){NULL});
	require_trusted_revision(request->assertion);
	return sequences_draft(request->assertion, rows_int8(rows, 0, 0));
}

static void
load(Job *job)
{
	job->check = "position";
	job->records_refusal = true;
}

static void
keep_position(TupleTableSlot *row, void *position)
{
	*(Position *) position =
		(Position){DatumGetInt64(row->tts_values[0]), DatumGetBool(row->tts_values[1]), true};
}

static void
read_positions(void *argument)
{
	SequencePair *pair = argument;

	for_each_side(side)
		if (pair->queries[side] != NULL)
			query_as_caller(pair->queries[side], NO_ARGS, keep_position, &pair->positions[side]);
}

static void
examine(Read *read)
{
	Job *job = linitial(read->jobs);
	Rows *rows = query_read("SELECT * FROM incql_internal.schema_sequences($1 ->> 'source',"
							" $1 ->> 'target', $1 -> 'fold_names' = 'true')",
							ARGS(arg_jsonb(job->definition)));

	for (int i = 0; i < rows->count; i++)
	{
		SequencePair *pair = palloc0(sizeof(SequencePair));
		StringInfoData scope;

		initStringInfo(&scope);
		scope_append_segment(&scope, "sequence", rows_text(rows, i, PAIR_NAME));
		pair->scope = scope.data;
		for_each_side(side)
		{
			pair->queries[side] = rows_text(rows, i, PAIR_QUERIES + side);
			pair->steps[side] = rows_int8(rows, i, PAIR_STEPS + side);
		}

		/* A schema may have more sequences than there is room for locks. */
		run_and_roll_back(read_positions, pair);
		job->state = lappend(job->state, pair);
	}
}

/* Whether the target's next value could be one that the source has handed out. */
static bool
lags(const SequencePair *pair)
{
	Position source = pair->positions[SOURCE];
	Position target = pair->positions[TARGET];
	int128 next = (int128) target.last_value + (target.is_called ? pair->steps[TARGET] : 0);
	int128 lead = pair->steps[SOURCE] > 0 ? next - source.last_value : source.last_value - next;

	return source.exists &&
		   ((pair->steps[SOURCE] > 0) != (pair->steps[TARGET] > 0) || lead < source.is_called);
}

static char *
fingerprint_of_positions(const SequencePair *pair)
{
	StringInfoData text;

	initStringInfo(&text);
	for_each_side(side)
		appendStringInfo(&text, "%lld %d %lld;", (long long) pair->positions[side].last_value,
						 pair->positions[side].is_called, (long long) pair->steps[side]);
	return text_sha256(text.data, text.len);
}

static void
report_pair(Findings *findings, const SequencePair *pair)
{
	bool is_missing = !pair->positions[TARGET].exists;
	const char *code = is_missing ? "sequence_missing" : lags(pair) ? "sequence_lags" : NULL;
	Observation verdict = {.scope = pair->scope,
						   .basis = "sequence_position",
						   .assurance = ASSURANCE_VERIFIED,
						   .outcome = code != NULL ? OUTCOME_FAILED : OUTCOME_PASSED,
						   .fingerprint = code};

	if (code != NULL)
		verdict.diagnostics = diagnostics_array(list_make1(diagnostic(
			code, "The target has no such sequence, or would repeat a value that is taken.",
			"Create it, and move it on with setval().")));
	if (code != NULL && !is_missing)
	{
		verdict.fingerprint = fingerprint_of_positions(pair);
		findings_keep_old_waiver(findings, &verdict, code);
	}
	(void) findings_add(findings, verdict);
}

static void
report(Job *job, Findings *findings)
{
	List *pairs = job->state;
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, pairs)
		leaves = lappend(leaves, ((SequencePair *) lfirst(cell))->scope);
	findings_cite_snapshot(findings);
	findings_declare(findings, (Declaration){.leaves = leaves});
	foreach(cell, pairs)
		report_pair(findings, lfirst(cell));
}

const CheckKind sequences_kind = {"sequences", load, NULL, examine, report};
