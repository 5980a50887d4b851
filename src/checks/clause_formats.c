/*
 * The formats of strings. Each expression follows the grammar of the RFC that it names.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "checks/clause_formats.h"

#define HEX "[0-9A-Fa-f]"

/* RFC 3986, section 3.2.2. */
#define OCTET "(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(?:\\." OCTET "){3}"
#define H16 HEX "{1,4}"
#define H16S(count) "(?:" H16 ":){" count "}"
#define LS32 "(?:" H16 ":" H16 "|" IPV4 ")"
#define ELIDED(most) "(?:" H16S("0," most) H16 ")?::"
#define IPV6                                                                                       \
	"(?:(?:" H16S("6") "|::" H16S("5") "|" ELIDED("0") H16S("4") "|" ELIDED("1")                   \
		H16S("3") "|" ELIDED("2") H16S("2") "|" ELIDED("3") H16                                    \
		":|" ELIDED("4") ")" LS32 "|" ELIDED("5") H16 "|" ELIDED("6") ")"

/* RFC 1123, section 2.1. */
#define LABEL "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
#define HOSTNAME "(?=.{1,253}$)" LABEL "(?:\\." LABEL ")*"

/* RFC 5321, section 4.1.2. */
#define ATOM "[\\w!#$%&'*+/=?^`{|}~-]+"
#define LOCAL_PART "(?:" ATOM "(?:\\." ATOM ")*|\"(?:[ !#-\\[\\]-~]|\\\\[ -~])*\")"
#define EMAIL LOCAL_PART "@(?:" HOSTNAME "|\\[(?:" IPV4 "|[Ii][Pp][Vv]6:" IPV6 ")\\])"

/* RFC 3986. A look ahead holds every "%" to two digits, so that the classes can simply list it. */
#define URI_CHARS(more) "[\\w.~%!$&'()*+,;=" more "-]"
#define IP_LITERAL "\\[(?:" IPV6 "|[Vv]" HEX "+\\.[\\w.~!$&'()*+,;=:-]+)\\]"
#define AUTHORITY "(?:" URI_CHARS(":") "*@)?(?:" IP_LITERAL "|" URI_CHARS("") "*)(?::\\d*)?"
#define SCHEME "[A-Za-z][A-Za-z0-9+.-]*:"
#define URI_PATH "(?://" AUTHORITY "(?:/" URI_CHARS(":@/") "*)?|(?!//)" URI_CHARS(":@/") "*)"
#define URI_END "(?:\\?" URI_CHARS(":@/?") "*)?(?:#" URI_CHARS(":@/?") "*)?"
#define URI(start) "(?!.*%(?!" HEX "{2}))" start URI_PATH URI_END

/* RFC 3339, appendix A, but any part may be left out, as in ISO 8601. */
#define DURATION                                                                                   \
	"P(?:\\d+W|(?=.)(?:\\d+Y)?(?:\\d+M)?(?:\\d+D)?(?:T(?=.)(?:\\d+H)?(?:\\d+M)?(?:\\d+S)?)?)"

/* RFC 4648, section 4. */
#define B64 "[A-Za-z0-9+/]"
#define BASE64 "(?:" B64 "{4})*(?:" B64 "{2}==|" B64 "{3}=)?"

static const struct
{
	const char *name;
	Format format;
} named_formats[] = {
	{"email", {.pattern = WHOLE(EMAIL)}},
	{"uuid", {.pattern = WHOLE(HEX "{8}(?:-" HEX "{4}){3}-" HEX "{12}")}},
	{"uri", {.pattern = WHOLE(URI(SCHEME))}},
	{"uri-reference", {.pattern = WHOLE(URI("(?:" SCHEME "|(?![^/?#]*:))"))}},
	{"hostname", {.pattern = WHOLE(HOSTNAME)}},
	{"ipv4", {.pattern = WHOLE(IPV4)}},
	{"ipv6", {.pattern = WHOLE(IPV6)}},
	{"byte", {.pattern = WHOLE(BASE64)}},
	{"duration", {.pattern = WHOLE(DURATION)}},
	{"date", {.pattern = WHOLE(ISO_DATE), .has_date = true}},
	{"time", {.pattern = WHOLE(ISO_TIME ISO_ZONE), .has_time = true}},
	{"date-time",
	 {.pattern = WHOLE(ISO_DATE "[Tt]" ISO_TIME ISO_ZONE), .has_date = true, .has_time = true}},
};

Format
format_named(const char *name)
{
	for (size_t i = 0; i < lengthof(named_formats); i++)
		if (strcmp(named_formats[i].name, name) == 0)
			return named_formats[i].format;
	return (Format){0};
}

/*
 * Which days a month has depends on the month and the year, wherever a format puts those. So its
 * pattern has an alternative for each row of this. ZERO stands for the 0 that pads a number.
 */
#define ZERO "z"
#define NOT_FEBRUARY ("(?:" ZERO "[13-9]|1[0-2])")
#define LONG_MONTH ("(?:" ZERO "[13578]|1[02])")
#define ANY_MONTH "(?:" ZERO "[1-9]|1[0-2])"
#define BY_FOUR "(?:[02468][048]|[13579][26])"

typedef enum DatePart
{
	NO_DATE_PART,
	PART_YEAR,
	PART_SHORT_YEAR,
	PART_MONTH,
	PART_DAY,
	DATE_PARTS
} DatePart;

static const char *const calendar[][DATE_PARTS] = {
	{NULL, "\\d{4}", "\\d\\d", ANY_MONTH, "(?:" ZERO "[1-9]|1\\d|2[0-8])"},
	{NULL, "\\d{4}", "\\d\\d", NOT_FEBRUARY, "(?:29|30)"},
	{NULL, "\\d{4}", "\\d\\d", LONG_MONTH, "31"},
	{NULL, "(?:\\d\\d(?!00)" BY_FOUR "|" BY_FOUR "00)", BY_FOUR, ZERO "2", "29"},
};

/*
 * The longest come first. ODCS itself writes YYYY-MM-DD for a date, leaves the T unquoted, and
 * shows Z as "Z" and as "+10:00". Java would take none of those.
 */
static const struct
{
	const char *letters;
	Format format;
	DatePart part; /* if it has one, the calendar gives its pattern */
} time_fields[] = {
	{"YYYY-MM-DD", {ISO_DATE, .has_date = true}, NO_DATE_PART},
	{"yyyy", {.has_date = true}, PART_YEAR},
	{"uuuu", {.has_date = true}, PART_YEAR},
	{"yy", {.has_date = true}, PART_SHORT_YEAR},
	{"MM", {.has_date = true}, PART_MONTH},
	{"M", {.has_date = true}, PART_MONTH},
	{"dd", {.has_date = true}, PART_DAY},
	{"d", {.has_date = true}, PART_DAY},
	{"HH", {"(?:[01]\\d|2[0-3])", .has_time = true}, NO_DATE_PART},
	{"H", {"(?:[01]?\\d|2[0-3])", .has_time = true}, NO_DATE_PART},
	{"mm", {"[0-5]\\d", .has_time = true}, NO_DATE_PART},
	{"ss", {"[0-5]\\d", .has_time = true}, NO_DATE_PART},
	{"S", {"\\d", .has_time = true}, NO_DATE_PART},
	{"XXX", {"(?:Z|[+-](?:0\\d|1[0-8]):[0-5]\\d)", .has_zone = true}, NO_DATE_PART},
	{"XX", {"(?:Z|[+-](?:0\\d|1[0-8])[0-5]\\d)", .has_zone = true}, NO_DATE_PART},
	{"X", {"(?:Z|[+-](?:0\\d|1[0-8])(?:[0-5]\\d)?)", .has_zone = true}, NO_DATE_PART},
	{"Z", {"(?:Z|[+-](?:0\\d|1[0-8]):?[0-5]\\d)", .has_zone = true}, NO_DATE_PART},
	{"T", {.pattern = "T"}, NO_DATE_PART},
};

static void
append_date_part(StringInfo pattern, const char *part, bool is_padded)
{
	for (; *part != '\0'; part++)
		if (*part == ZERO[0])
			appendStringInfoString(pattern, is_padded ? "0" : "0?");
		else
			appendStringInfoChar(pattern, *part);
}

/* Gives the number of letters that it took, which is 0 for those that it does not know. */
static size_t
append_field(Format *format, StringInfo pattern, const char *letters, const char *const *dates)
{
	for (size_t i = 0; i < lengthof(time_fields); i++)
	{
		const Format *field = &time_fields[i].format;
		size_t length = strlen(time_fields[i].letters);

		/* One more of the same letter makes another field, such as MMM for a month's name. */
		if (strncmp(letters, time_fields[i].letters, length) != 0 ||
			(letters[length] == letters[length - 1] && letters[0] != 'S'))
			continue;
		if (time_fields[i].part != NO_DATE_PART)
			append_date_part(pattern, dates[time_fields[i].part], length > 1);
		else
			appendStringInfoString(pattern, field->pattern);
		format->has_date |= field->has_date;
		format->has_time |= field->has_time;
		format->has_zone |= field->has_zone;
		return length;
	}
	return 0;
}

static Format
format_of_dates(const char *letters, const char *const *dates)
{
	Format format = {0};
	StringInfoData pattern;
	bool is_quoted = false;

	initStringInfo(&pattern);
	for (size_t length; *letters != '\0'; letters += length)
	{
		bool is_ascii = !IS_HIGHBIT_SET(*letters);

		length = pg_mblen(letters);
		if (letters[0] == '\'' && letters[1] != '\'')
			is_quoted = !is_quoted;
		else if (!is_quoted && is_ascii && (isalpha(*letters) || strchr("[]{}#", *letters) != NULL))
			length = append_field(&format, &pattern, letters, dates);
		else if (is_ascii)
		{
			appendStringInfo(&pattern, "\\x%02x", *letters);
			length += letters[0] == '\'';
		}
		else
			appendBinaryStringInfo(&pattern, letters, (int) length);
		if (length == 0)
			return (Format){0};
	}
	if (!is_quoted && (format.has_date || format.has_time))
		format.pattern = psprintf(WHOLE("%s"), pattern.data);
	return format;
}

Format
format_of_time(const char *letters)
{
	Format format = format_of_dates(letters, calendar[0]);

	for (size_t i = 1; i < lengthof(calendar) && format.pattern != NULL && format.has_date; i++)
		format.pattern =
			psprintf("%s|%s", format.pattern, format_of_dates(letters, calendar[i]).pattern);
	return format;
}
