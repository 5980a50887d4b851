/*
 * The formats of strings, as regular expressions of ECMA-262.
 */
#ifndef INCQL_CLAUSE_FORMATS_H
#define INCQL_CLAUSE_FORMATS_H

#define WHOLE(pattern) "^(?:" pattern ")$"

/* As in RFC 3339, which also allows a space for the T. A date is one that the calendar has. */
#define ISO_DATE                                                                                   \
	"(?:\\d{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)"           \
	"|(?:0[13578]|1[02])-31)"                                                                      \
	"|(?:\\d\\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-02-29)"
#define ISO_TIME "(?:[01]\\d|2[0-3]):[0-5]\\d:(?:[0-5]\\d|60)(?:\\.\\d+)?"
#define ISO_ZONE "(?:[Zz]|[+-](?:[01]\\d|2[0-3]):[0-5]\\d)"
#define ISO_TIMESTAMP ISO_DATE "[Tt ]" ISO_TIME

typedef struct Format
{
	const char *pattern; /* NULL if the format is not known */

	/* The parts of a time that it shows. */
	bool has_date;
	bool has_time;
	bool has_zone;
} Format;

/* Such as email or date-time. */
extern Format format_named(const char *name);

/* From a pattern of Java's DateTimeFormatter, such as yyyy-MM-dd. */
extern Format format_of_time(const char *letters);

#endif
