/*
 * The labels of RFC 042. Each SQL label type admits some of these words.
 */
#ifndef INCQL_LABEL_H
#define INCQL_LABEL_H

/* The numbers are stored on disk: add at the end, and never reorder. */
typedef enum Label
{
	LABEL_NONE = 0,

	LIFECYCLE_PENDING,
	LIFECYCLE_RUNNING,
	LIFECYCLE_BLOCKED,
	LIFECYCLE_COMPLETE,
	LIFECYCLE_SUPERSEDED,

	OUTCOME_PASSED,
	OUTCOME_FAILED,
	OUTCOME_MIXED,
	OUTCOME_ERRORED,
	OUTCOME_SKIPPED,
	OUTCOME_UNSUPPORTED,
	OUTCOME_UNDETERMINED,

	ASSURANCE_ATTESTED,
	ASSURANCE_PROVEN,
	ASSURANCE_SAMPLED,
	ASSURANCE_UNKNOWN, /* a capture basis too */
	ASSURANCE_VERIFIED,
	ASSURANCE_WAIVED,

	FINALITY_PROVISIONAL,
	FINALITY_FINAL,
	FINALITY_REVOKED,

	BASIS_INTERNALLY_COMPUTED,
	BASIS_CONNECTOR_ATTESTED,
	BASIS_EXTERNAL_ARTIFACT,
	BASIS_TRUSTED_PARTY,
	BASIS_TRUSTED_EXECUTION_ENVIRONMENT,
	BASIS_USER_DECLARED,

	LABEL_COUNT
} Label;

typedef uint32 LabelSet;

#define LABEL_BIT(label) ((LabelSet) 1 << (label))
#define LABEL_RANGE(first, last) ((LABEL_BIT(last) << 1) - LABEL_BIT(first))

#define DatumGetLabel(datum) ((Label) DatumGetUInt8(datum))
#define LabelGetDatum(label) UInt8GetDatum(label)

static inline bool
assurance_is_checked(Label assurance)
{
	return assurance == ASSURANCE_VERIFIED || assurance == ASSURANCE_PROVEN;
}

static inline bool
outcome_is_failure(Label outcome)
{
	return outcome == OUTCOME_FAILED || outcome == OUTCOME_MIXED;
}

extern const char *label_name(Label label);

/* The set's names, in the enum's order. */
extern char *label_set_names(LabelSet set, const char *separator);

/* The set's one member, or LABEL_NONE. */
extern Label label_set_single(LabelSet set);

/* The labels in a SQL array of any label type. NULL elements are refused. */
extern LabelSet label_set_from_array(Datum array, const char *what);

#endif
