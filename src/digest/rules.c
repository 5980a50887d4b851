/*
 * The equality options that act on a single value.
 */
#include "postgres.h"

#include "common/unicode_norm.h"
#include "datatype/timestamp.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "common/bytes.h"
#include "common/json.h"
#include "digest/case_fold.h"
#include "digest/rules.h"

const Rules exact_rules = {0};

static int
option_in_range(const JsonbValue *options, const char *name, int lowest, int highest)
{
	int64 value = json_int(json_get(options, name), highest);

	if (value < lowest || value > highest)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" is out of range", name),
				errdetail("It is %lld.", (long long) value),
				errhint("Give a number from %d to %d.", lowest, highest));
	return (int) value;
}

static pg_tz *
named_zone(const char *name)
{
	pg_tz *zone = pg_tzset(name);

	/* POSIX would read "+02" as two hours west, the opposite of what people mean by it. */
	if (zone == NULL || (strchr(name, '/') == NULL && strpbrk(name, "0123456789") != NULL))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("time zone \"%s\" not recognized", name),
			errdetail("The option \"assume_time_zone\" takes the name of a zone, not an offset."),
			errhint("Use a name from pg_timezone_names, such as UTC or Europe/Paris."));
	return zone;
}

Rules
rules_from_json(const JsonbValue *options)
{
	const char *zone = json_text(json_get(options, "assume_time_zone"));
	const char *rounding = json_text(json_get(options, "timestamp_rounding"));
	Rules rules = {.empty_string_as_null = json_is_true(json_get(options, "empty_string_as_null")),
				   .trim_leading_spaces = json_is_true(json_get(options, "trim_leading_spaces")),
				   .trim_trailing_spaces = json_is_true(json_get(options, "trim_trailing_spaces")),
				   .case_insensitive = json_is_true(json_get(options, "case_insensitive")),
				   .unicode_nfc = json_is_true(json_get(options, "unicode_nfc")),
				   .justify_interval = json_is_true(json_get(options, "justify_interval")),
				   .has_numeric_scale =
					   json_int(json_get(options, "numeric_scale"), PG_INT64_MIN) != PG_INT64_MIN,
				   .numeric_scale = option_in_range(options, "numeric_scale", 0, 1000),
				   .truncate_time = rounding != NULL && strcmp(rounding, "truncate") == 0,
				   .assumed_zone = zone != NULL ? named_zone(zone) : NULL};

	for (int digits = option_in_range(options, "timestamp_precision", 0, 6); digits < 6; digits++)
		rules.time_unit = Max(rules.time_unit, 1) * 10;
	return rules;
}

static const char *
fold_ascii(const char *string, int length)
{
	char *folded = palloc(length);

	for (int i = 0; i < length; i++)
		folded[i] = (char) pg_ascii_tolower(string[i]);
	return folded;
}

static const char *
change_code_points(const Rules *rules, const char *utf8, int *length)
{
	/* In a SQL_ASCII database, nothing has checked the bytes. */
	(void) pg_verify_mbstr(PG_UTF8, utf8, *length, false);

	pg_wchar *points = palloc(sizeof(pg_wchar) * ((Size) *length + 1));
	int count;

	(void) pg_encoding_mb2wchar_with_len(PG_UTF8, utf8, points, *length);

	if (rules->unicode_nfc)
		points = unicode_normalize(UNICODE_NFC, points);
	for (count = 0; points[count] != 0; count++)
	{
		CHECK_FOR_INTERRUPTS();
		if (rules->case_insensitive)
			points[count] = case_fold(points[count]);
	}

	char *changed = palloc((Size) count * MAX_MULTIBYTE_CHAR_LEN + 1);

	*length = pg_encoding_wchar2mb_with_len(PG_UTF8, points, changed, count);
	return changed;
}

const char *
rules_apply_to_text(const Rules *rules, const char *utf8, int *length)
{
	while (rules->trim_trailing_spaces && *length > 0 && utf8[*length - 1] == ' ')
		(*length)--;
	while (rules->trim_leading_spaces && *length > 0 && utf8[0] == ' ')
		utf8++, (*length)--;
	if (*length == 0)
		return rules->empty_string_as_null ? NULL : utf8;
	if (!rules->case_insensitive && !rules->unicode_nfc)
		return utf8;
	if (is_ascii(utf8, *length))
		return rules->case_insensitive ? fold_ascii(utf8, *length) : utf8;
	return change_code_points(rules, utf8, length);
}

int64
rules_apply_to_time(const Rules *rules, int64 microseconds)
{
	if (rules->time_unit == 0 || TIMESTAMP_NOT_FINITE(microseconds))
		return microseconds;
	if (!rules->truncate_time)
		microseconds += rules->time_unit / 2;

	int64 rest = microseconds % rules->time_unit;

	return microseconds - (rest < 0 ? rest + rules->time_unit : rest);
}
