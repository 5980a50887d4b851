/*
 * The label types: one byte on disk, their word in text and on the wire.
 *
 * They sort alphabetically, for ORDER BY and indexes, but have no < or >=: RFC 042 gives
 * assurance no order of strength.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "parser/scansup.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "types/label.h"

StaticAssertDecl(LABEL_COUNT <= 32, "a LabelSet must hold every label");

static const char *const label_names[LABEL_COUNT] = {
	[LIFECYCLE_PENDING] = "pending",
	[LIFECYCLE_RUNNING] = "running",
	[LIFECYCLE_BLOCKED] = "blocked",
	[LIFECYCLE_COMPLETE] = "complete",
	[LIFECYCLE_SUPERSEDED] = "superseded",
	[OUTCOME_PASSED] = "passed",
	[OUTCOME_FAILED] = "failed",
	[OUTCOME_MIXED] = "mixed",
	[OUTCOME_ERRORED] = "errored",
	[OUTCOME_SKIPPED] = "skipped",
	[OUTCOME_UNSUPPORTED] = "unsupported",
	[OUTCOME_UNDETERMINED] = "undetermined",
	[ASSURANCE_ATTESTED] = "attested",
	[ASSURANCE_PROVEN] = "proven",
	[ASSURANCE_SAMPLED] = "sampled",
	[ASSURANCE_UNKNOWN] = "unknown",
	[ASSURANCE_VERIFIED] = "verified",
	[ASSURANCE_WAIVED] = "waived",
	[FINALITY_PROVISIONAL] = "provisional",
	[FINALITY_FINAL] = "final",
	[FINALITY_REVOKED] = "revoked",
	[BASIS_INTERNALLY_COMPUTED] = "internally_computed",
	[BASIS_CONNECTOR_ATTESTED] = "connector_attested",
	[BASIS_EXTERNAL_ARTIFACT] = "external_artifact",
	[BASIS_TRUSTED_PARTY] = "trusted_party",
	[BASIS_TRUSTED_EXECUTION_ENVIRONMENT] = "trusted_execution_environment",
	[BASIS_USER_DECLARED] = "user_declared",
};

const char *
label_name(Label label)
{
	if (label <= LABEL_NONE || label >= LABEL_COUNT)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("invalid stored label %d", label));
	return label_names[label];
}

char *
label_set_names(LabelSet set, const char *separator)
{
	StringInfoData names;

	initStringInfo(&names);
	for (; set != 0; set &= set - 1)
	{
		if (names.len > 0)
			appendStringInfoString(&names, separator);
		appendStringInfoString(&names, label_name(pg_rightmost_one_pos32(set)));
	}
	return names.data;
}

Label
label_set_single(LabelSet set)
{
	return set != 0 && (set & (set - 1)) == 0 ? pg_rightmost_one_pos32(set) : LABEL_NONE;
}

LabelSet
label_set_from_array(Datum array, const char *what)
{
	ArrayIterator iterator = array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	LabelSet set = 0;
	Datum element;
	bool isnull;

	while (array_iterate(iterator, &element, &isnull))
	{
		require_argument(isnull, what);
		set |= LABEL_BIT(DatumGetLabel(element));
	}
	return set;
}

static Datum
label_parse(const char *type, LabelSet admitted, const char *input, size_t input_length)
{
	const char *word = input;
	size_t length = input_length;

	while (length > 0 && scanner_isspace(word[0]))
		word++, length--;
	while (length > 0 && scanner_isspace(word[length - 1]))
		length--;

	for (LabelSet rest = admitted; rest != 0; rest &= rest - 1)
	{
		Label label = pg_rightmost_one_pos32(rest);
		const char *name = label_names[label];
		size_t same = 0;

		while (same < length && name[same] != '\0' &&
			   pg_ascii_tolower(word[same]) == (unsigned char) name[same])
			same++;
		if (same == length && name[same] == '\0')
			return LabelGetDatum(label);
	}
	ereport(
		ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		errmsg("invalid input value for type incql.%s: \"%.*s\"", type, (int) input_length, input),
		errdetail("Labels are a fixed set of words."),
		errhint("Use one of: %s.", label_set_names(admitted, ", ")));
}

static Datum
label_receive(const char *type, LabelSet admitted, StringInfo message)
{
	int length;
	char *word = pq_getmsgtext(message, message->len - message->cursor, &length);

	return label_parse(type, admitted, word, length);
}

/* Only the ways in differ between the types. */
#define LABEL_TYPE(type, admitted)                                                                 \
	PG_FUNCTION_INFO_V1(incql_##type##_in);                                                        \
	Datum incql_##type##_in(PG_FUNCTION_ARGS)                                                      \
	{                                                                                              \
		return label_parse(#type, admitted, PG_GETARG_CSTRING(0), strlen(PG_GETARG_CSTRING(0)));   \
	}                                                                                              \
	PG_FUNCTION_INFO_V1(incql_##type##_from_text);                                                 \
	Datum incql_##type##_from_text(PG_FUNCTION_ARGS)                                               \
	{                                                                                              \
		text *word = PG_GETARG_TEXT_PP(0);                                                         \
		return label_parse(#type, admitted, VARDATA_ANY(word), VARSIZE_ANY_EXHDR(word));           \
	}                                                                                              \
	PG_FUNCTION_INFO_V1(incql_##type##_recv);                                                      \
	Datum incql_##type##_recv(PG_FUNCTION_ARGS)                                                    \
	{                                                                                              \
		return label_receive(#type, admitted, (StringInfo) PG_GETARG_POINTER(0));                  \
	}                                                                                              \
	extern int no_such_variable

LABEL_TYPE(lifecycle, LABEL_RANGE(LIFECYCLE_PENDING, LIFECYCLE_SUPERSEDED));
LABEL_TYPE(outcome, LABEL_RANGE(OUTCOME_PASSED, OUTCOME_UNDETERMINED));
LABEL_TYPE(assurance, LABEL_RANGE(ASSURANCE_ATTESTED, ASSURANCE_WAIVED));
LABEL_TYPE(finality, LABEL_RANGE(FINALITY_PROVISIONAL, FINALITY_REVOKED));
LABEL_TYPE(capture_basis, LABEL_RANGE(BASIS_INTERNALLY_COMPUTED, BASIS_USER_DECLARED) |
							  LABEL_BIT(ASSURANCE_UNKNOWN));

static const char *
argument_name(FunctionCallInfo fcinfo, int position)
{
	return label_name(DatumGetLabel(PG_GETARG_DATUM(position)));
}

PG_FUNCTION_INFO_V1(incql_label_out);
Datum
incql_label_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(pstrdup(argument_name(fcinfo, 0)));
}

/* The send function too: the words are ASCII, so the same bytes in every client encoding. */
PG_FUNCTION_INFO_V1(incql_label_text);
Datum
incql_label_text(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(argument_name(fcinfo, 0)));
}

PG_FUNCTION_INFO_V1(incql_label_hash);
Datum
incql_label_hash(PG_FUNCTION_ARGS)
{
	return hash_uint32(DatumGetLabel(PG_GETARG_DATUM(0)));
}

static int
label_compare(FunctionCallInfo fcinfo)
{
	if (DatumGetLabel(PG_GETARG_DATUM(0)) == DatumGetLabel(PG_GETARG_DATUM(1)))
		return 0;
	return strcmp(argument_name(fcinfo, 0), argument_name(fcinfo, 1));
}

PG_FUNCTION_INFO_V1(incql_label_cmp);
Datum
incql_label_cmp(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(label_compare(fcinfo));
}

#define LABEL_OPERATOR(name, relation)                                                             \
	PG_FUNCTION_INFO_V1(incql_label_##name);                                                       \
	Datum incql_label_##name(PG_FUNCTION_ARGS)                                                     \
	{                                                                                              \
		PG_RETURN_BOOL(label_compare(fcinfo) relation 0);                                          \
	}                                                                                              \
	extern int no_such_variable

LABEL_OPERATOR(eq, ==);
LABEL_OPERATOR(ne, !=);
LABEL_OPERATOR(lt, <);
LABEL_OPERATOR(le, <=);
LABEL_OPERATOR(gt, >);
LABEL_OPERATOR(ge, >=);
