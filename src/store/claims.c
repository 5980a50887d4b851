/*
 * The checks that a claim passes on its way in.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/formatting.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/errors.h"
#include "common/owner.h"
#include "store/claims.h"
#include "types/diagnostics.h"

/* Far above any table, and low enough that no roll-up overflows. */
#define LARGEST_CHILD_COUNT INT64CONST(1000000000)

static const char *const select_corrected =
	"SELECT assertion_id, scope::text, check_name, recorded_by, origin, finality = 'revoked',"
	" assurance = 'waived' FROM incql.observations WHERE id = $1";

/* The adapter's latest word on a capability that the claim needs, if it is not "covered". */
static const char *const select_uncovered =
	"SELECT capability, coverage FROM (SELECT DISTINCT ON (capability) capability, coverage"
	" FROM incql.adapter_capabilities WHERE adapter = $1 ORDER BY capability, id DESC) latest"
	" WHERE coverage <> 'covered'"
	" AND capability = ANY ($2)";

#define REFUSE(code, message, detail, hint)                                                        \
	ereport(ERROR, errcode(code), errmsg(message), errdetail(detail), errhint(hint))

/* Words end at anything but a letter, and where a capital follows a small letter. */
static bool
ends_word(const char *at)
{
	return !isalpha((unsigned char) at[0]) ||
		   (isupper((unsigned char) at[0]) && islower((unsigned char) at[-1]));
}

/* Whether a word ends in one of the terms, as in "row_hash", "rowhash" and "Checksums". */
static bool
mentions_digest(const char *words)
{
	static const char *const terms[] = {"digest", "hash", "checksum"};
	static const char *const endings[] = {"", "s", "es", "ed", "ing", "sum"};
	const char *lower = asc_tolower(words, strlen(words));

	for (size_t term = 0; term < lengthof(terms); term++)
		for (const char *at = lower; (at = strstr(at, terms[term])) != NULL;)
		{
			at += strlen(terms[term]);
			for (size_t i = 0; i < lengthof(endings); i++)
				if (strncmp(at, endings[i], strlen(endings[i])) == 0 &&
					ends_word(words + (at - lower) + strlen(endings[i])))
					return true;
		}
	return false;
}

bool
claim_is_of_digest(const Observation *o)
{
	return mentions_digest(o->basis) || mentions_digest(o->check_name);
}

/* The observation that the caller wants to supersede or revoke, if they may. */
static Rows *
load_correctable(int64 id)
{
	Rows *rows = query_write(select_corrected, ARGS(arg_int8(id)));

	if (rows->count == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("observation %lld does not exist", (long long) id),
				errdetail("Only a stored observation can be superseded or revoked."),
				errhint("Look the id up in incql.history."));
	if (rows_bool(rows, 0, 5))
		REFUSE(ERRCODE_INCQL_INVALID_CORRECTION, "a revocation cannot be undone",
			   "What it revoked is out for good.", "Record the observation again.");
	if ((strcmp(rows_text(rows, 0, 3), caller_name()) != 0 ||
		 strcmp(rows_text(rows, 0, 4), "reported") != 0) &&
		!caller_has_role("incql_approver"))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to correct observation %lld", (long long) id),
				errdetail("A writer may correct only what it reported itself."),
				errhint("Run the check again, or ask a member of incql_approver."));
	return rows;
}

static void
require_valid_correction(const Run *run, const Observation *o)
{
	Rows *rows = load_correctable(o->supersedes.value);

	if (rows_bool(rows, 0, 6))
		REFUSE(ERRCODE_INCQL_INVALID_CORRECTION, "a waiver cannot be superseded",
			   "It is not the result of a check.", "Withdraw it with incql.revoke().");
	if (rows_int8(rows, 0, 0) != run->assertion_id ||
		strcmp(rows_text(rows, 0, 1), o->scope) != 0 ||
		strcmp(rows_text(rows, 0, 2), o->check_name) != 0)
		ereport(ERROR, errcode(ERRCODE_INCQL_INVALID_CORRECTION),
				errmsg("observation %lld is of another revision, scope or check",
					   (long long) o->supersedes.value),
				errdetail("It is of the check \"%s\" at \"%s\".", rows_text(rows, 0, 2),
						  rows_text(rows, 0, 1)),
				errhint("A correction repeats the scope and check_name of what it supersedes."));
}

/* A job cannot claim a waiver or a proof, so those two capabilities are never needed. */
static List *
capabilities_needed(const Run *run, const Observation *o)
{
	List *needed = list_make1("snapshot_capture");

	if (o->digest_algorithm != NULL)
		needed = lappend(needed, "canonical_digest");
	if (!run->has_one_subject)
		needed = lappend(needed, "cross_relation_reconciliation");
	if (o->watermark.present || o->stream_position.present)
		needed = lappend(needed, "incremental_watermark");
	if (o->finality == FINALITY_PROVISIONAL || o->supersedes.present)
		needed = lappend(needed, "verification_event_stream");
	return needed;
}

static void
require_adapter_covers(const Run *run, const Observation *o)
{
	List *needed = capabilities_needed(run, o);
	const char *need = strings_join(needed, " ");

	if (run_has_seen(run, "adapter", need))
		return;

	Rows *rows = query_write(select_uncovered, ARGS(arg_text(run->adapter), arg_texts(needed)));

	if (rows->count > 0)
		ereport(ERROR, errcode(ERRCODE_INCQL_COVERAGE_INCOMPLETE),
				errmsg("adapter \"%s\" cannot support \"verified\"", run->adapter),
				errdetail("Its capability %s is declared %s.", rows_text(rows, 0, 0),
						  rows_text(rows, 0, 1)),
				errhint("Report the result as attested."));
	run_note_seen(run, "adapter", need);
}

static void
require_verifiable(const Run *run, const Observation *o)
{
	bool has_snapshots =
		o->source_snapshot != NULL && (o->target_snapshot != NULL || run->has_one_subject);

	if (!has_snapshots && !o->stream_position.present)
		REFUSE(ERRCODE_INCQL_SNAPSHOT_REQUIRED, "\"verified\" needs recorded snapshots",
			   "Neither the observation nor its run names both snapshots, or a stream position.",
			   "Give source_snapshot and target_snapshot, or report the result as attested.");
	if (o->covered.present != o->total.present || o->covered.value != o->total.value)
		REFUSE(ERRCODE_INCQL_COVERAGE_INCOMPLETE, "\"verified\" needs full coverage",
			   "covered does not equal total.",
			   "Report the result as sampled, or verify a narrower scope.");
	if (claim_is_of_digest(o) && (o->digest_algorithm == NULL || o->digest_algorithm[0] == '\0'))
		REFUSE(ERRCODE_INCQL_DIGEST_UNIDENTIFIED,
			   "a \"verified\" digest needs its algorithm and profile",
			   "The basis or check name speaks of a digest, and no algorithm is recorded.",
			   "Give digest_algorithm, or start the run with a profile that has one.");
	if (run->adapter != NULL)
		require_adapter_covers(run, o);
}

static void
require_counts_in_range(const Observation *o)
{
	if (o->expected_children.value < 0 || o->covered.value < 0 || o->total.value < 0 ||
		(o->total.present && o->covered.value > o->total.value))
		REFUSE(
			ERRCODE_INVALID_PARAMETER_VALUE, "impossible count",
			"expected_children, covered and total are not negative, and covered is at most total.",
			"Leave a count out if it is unknown.");
	if (o->expected_children.value > LARGEST_CHILD_COUNT)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many children"),
				errdetail("expected_children is at most %lld.", (long long) LARGEST_CHILD_COUNT),
				errhint("Children are scopes. Count rows with covered and total."));
	if ((o->watermark.present && TIMESTAMP_NOT_FINITE(o->watermark.value)) ||
		(o->event_time.present && TIMESTAMP_NOT_FINITE(o->event_time.value)) ||
		o->stream_position.value < 0)
		REFUSE(ERRCODE_INVALID_PARAMETER_VALUE, "impossible time or position",
			   "watermark and event_time are finite, and stream_position is not negative.",
			   "Leave it out if it is unknown.");
}

static void
require_link(const Run *run, const char *records, OptionalInt id)
{
	if (!id.present)
		return;

	const char *digits = psprintf("%lld", (long long) id.value);

	if (run_has_seen(run, records, digits))
		return;
	(void) query_write("SELECT incql_internal.require_record($1::regclass, $2)",
					   ARGS(arg_text(records), arg_int8(id.value)));
	run_note_seen(run, records, digits);
}

void
claims_require_supported(const Run *run, const Observation *o)
{
	require_name(o->check_name, "check_name");
	require_name(o->basis, "basis");
	if (o->idempotency_key != NULL)
		require_name(o->idempotency_key, "idempotency_key");
	if (o->fingerprint != NULL)
		require_name(o->fingerprint, "fingerprint");
	if (o->diagnostics != NULL)
		diagnostics_validate(o->diagnostics);
	require_counts_in_range(o);
	require_link(run, "incql.quality_observations", o->quality_observation);
	require_link(run, "incql.execution_observations", o->execution);

	if (strcmp(o->check_name, POPULATION_CHECK) == 0 && assurance_is_checked(o->assurance) &&
		outcome_is_failure(o->outcome))
		REFUSE(ERRCODE_INVALID_PARAMETER_VALUE, "a population row cannot carry a checked failure",
			   "Such rows report progress, so the failure would not count.",
			   "Give the check another name.");
	if (o->finality == FINALITY_REVOKED && !o->supersedes.present)
		REFUSE(ERRCODE_INCQL_INVALID_CORRECTION, "a revocation must name an observation",
			   "finality is revoked, and supersedes is NULL.", "Call incql.revoke().");
	if (o->supersedes.present)
		require_valid_correction(run, o);
	if (o->assurance == ASSURANCE_VERIFIED)
		require_verifiable(run, o);
}

void
claims_require_allowed(const Run *run, const Observation *o)
{
	run_require_own(run);
	if (o->assurance == ASSURANCE_PROVEN)
		REFUSE(ERRCODE_INCQL_PROOF_REQUIRED, "\"proven\" cannot be reported",
			   "Only a proof that the extension has checked yields it.",
			   "Report what another system proved as attested.");
	if (o->assurance == ASSURANCE_WAIVED)
		REFUSE(ERRCODE_INCQL_WAIVER_INCOMPLETE, "a waiver needs a reason, a source and evidence",
			   "An observation has no place for them.", "Call incql.waive().");
	if (o->assurance == ASSURANCE_VERIFIED && !caller_has_role("incql_verifier"))
		REFUSE(ERRCODE_INSUFFICIENT_PRIVILEGE, "permission denied to claim \"verified\"",
			   "Only members of incql_verifier may vouch for a check of their own.",
			   "Report the result as attested, or let incql.verify() run the check.");
}

PG_FUNCTION_INFO_V1(incql_require_correctable);
Datum
incql_require_correctable(PG_FUNCTION_ARGS)
{
	(void) load_correctable(PG_GETARG_INT64(0));
	PG_RETURN_VOID();
}
