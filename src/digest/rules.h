/*
 * The equality options that act on a single value, before it is encoded.
 */
#ifndef INCQL_RULES_H
#define INCQL_RULES_H

#include "pgtime.h"
#include "utils/jsonb.h"

/* All zero is exact equality. */
typedef struct Rules
{
	bool empty_string_as_null;
	bool trim_leading_spaces;
	bool trim_trailing_spaces;
	bool case_insensitive;
	bool unicode_nfc;
	bool justify_interval;
	bool has_numeric_scale;
	int numeric_scale;
	int64 time_unit; /* in microseconds; 0 to keep them all */
	bool truncate_time;
	pg_tz *assumed_zone;
} Rules;

extern const Rules exact_rules;

/* Reads the options that it knows from a JSON object, and checks their ranges. */
extern Rules rules_from_json(const JsonbValue *options);

static inline bool
rules_change_text(const Rules *rules)
{
	return rules->empty_string_as_null || rules->trim_leading_spaces ||
		   rules->trim_trailing_spaces || rules->case_insensitive || rules->unicode_nfc;
}

/* Takes and gives UTF-8. Returns NULL when the text counts as NULL. */
extern const char *rules_apply_to_text(const Rules *rules, const char *utf8, int *length);

/* For microseconds since midnight or since 2000. Halves round up, to the later time. */
extern int64 rules_apply_to_time(const Rules *rules, int64 microseconds);

#endif
