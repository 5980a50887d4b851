/*
 * A contract's service levels. Freshness, latency and retention are about the rows. The rest, such
 * as support hours, are clauses of the kind "service_level", which are only listed.
 */
#include "postgres.h"

#include "utils/formatting.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/numbers.h"
#include "exchange/contract.h"

#define DIGITS "0123456789"

typedef struct Level
{
	const char *kind;
	const char *label;
	const char *amount; /* with its unit, if that is not given apart */
	const char *unit;
} Level;

/* As datacontract-cli has it, "m" is a month in a retention, and otherwise a minute. */
static const char *
unit_named(const char *word, const char *kind)
{
	static const char *const units[][2] = {{"millisecond", " ms millisecond milliseconds "},
										   {"second", " s sec secs second seconds "},
										   {"minute", " min mins minute minutes "},
										   {"hour", " h hr hrs hour hours "},
										   {"day", " d day days "},
										   {"week", " w wk week weeks "},
										   {"month", " mo mon month months "},
										   {"year", " y yr yrs year years "}};

	if (pg_strcasecmp(word, "m") == 0)
		return strcmp(kind, "retention") == 0 ? "month" : "minute";
	for (size_t i = 0; i < lengthof(units) && strchr(word, ' ') == NULL; i++)
		if (strstr(units[i][1], psprintf(" %s ", asc_tolower(word, strlen(word)))) != NULL)
			return units[i][0];
	return NULL;
}

/* Takes the number at the front of the text. Gives NULL if there is none, or no unit. */
static char *
quantity(const char *text, size_t length, const char *unit)
{
	const char *number = plain_number(pnstrdup(text, length));

	if (number == NULL || unit == NULL || strspn(number, DIGITS ".") != strlen(number))
		return NULL;
	return psprintf("%s %s%s", number, unit, strcmp(number, "1") == 0 ? "" : "s");
}

/* Such as P1Y6M or PT24H, less the P. */
static List *
iso_quantities(const char *rest)
{
	const char *letters = "YMWD";
	List *quantities = NIL;

	for (size_t length; *rest != '\0'; rest += length + 1)
	{
		if (*rest == 'T' && letters[0] == 'Y')
			letters = "HMS", rest++;
		length = strspn(rest, DIGITS ".");
		if (rest[length] == '\0' || strchr(letters, rest[length]) == NULL)
			return NIL;
		quantities = lappend(
			quantities,
			quantity(rest, length,
					 unit_named(pnstrdup(rest + length, 1), letters[0] == 'Y' ? "retention" : "")));
	}
	return quantities;
}

/* Such as "1 day 12h". */
static List *
plain_quantities(const char *rest, const char *kind)
{
	List *quantities = NIL;

	while (*rest != '\0')
	{
		size_t length = strspn(rest, DIGITS ".");
		const char *unit = rest + length + strspn(rest + length, " ");
		size_t unit_length = strcspn(unit, DIGITS ". ");

		quantities = lappend(quantities,
							 quantity(rest, length, unit_named(pnstrdup(unit, unit_length), kind)));
		rest = unit + unit_length + strspn(unit + unit_length, " ");
	}
	return quantities;
}

/* In words that the type interval reads too; NULL if it is no duration. */
static const char *
duration_of(Level level)
{
	if (level.amount == NULL)
		return NULL;
	if (level.unit != NULL && plain_number(level.amount) != NULL)
		return quantity(level.amount, strlen(level.amount), unit_named(level.unit, level.kind));

	List *quantities = level.amount[0] == 'P' ? iso_quantities(level.amount + 1)
											  : plain_quantities(level.amount, level.kind);

	return quantities == NIL || list_member_ptr(quantities, NULL) ? NULL
																  : strings_join(quantities, " ");
}

/*
 * A dataset's name may be left out if there is only one. The column need not be described, since
 * the table may have it all the same.
 */
static const Subject *
element_named(Contract *contract, const char *element)
{
	const Subject *found = contract_find((Subject){.contract = contract}, element);
	ListCell *cell;

	foreach(cell, found == NULL ? contract->datasets : NIL)
	{
		const Subject *dataset = lfirst(cell);
		const char *names[] = {dataset->dataset, dataset->physical_name};

		for (size_t i = 0; i < lengthof(names) && names[i] != NULL; i++)
		{
			size_t length = strlen(names[i]);

			if (strncmp(element, names[i], length) == 0 && element[length] == '.' &&
				element[length + 1] != '\0')
				return linitial(columns_named(*dataset, list_make1((char *) element + length + 1)));
		}
	}
	if (found != NULL || list_length(contract->datasets) != 1)
		return found;

	Subject only = *(Subject *) linitial(contract->datasets);

	return contract_find(only, element) != NULL || strpbrk(element, "./") == NULL
			   ? linitial(columns_named(only, list_make1((char *) element)))
			   : NULL;
}

/* The clause takes its name from the last of the elements, of which there are one or two. */
static void
add_level(Contract *contract, Level level, const List *elements)
{
	Subject whole = {.contract = contract};
	const char *limit = duration_of(level);
	List *about = NIL;
	ListCell *cell;

	foreach(cell, elements)
	{
		const char *element = lfirst(cell);

		about = lappend(about, element != NULL && element[0] != '\0' && strlen(element) <= 1500
								   ? (Subject *) element_named(contract, element)
								   : NULL);
		if (llast(about) != NULL)
			continue;
		add_unsupported_clause(
			whole, level.label,
			element == NULL ? "It does not name the column by which to measure it."
							: psprintf("\"%s\" is not a column of one of the contract's datasets.",
									   clip_to_characters(element, 200)));
		return;
	}

	if (about == NIL)
		elog(ERROR, "a service level has no elements");

	const Subject *first = linitial(about);
	const Subject *last = llast(about);

	if (limit == NULL)
		add_unsupported_clause(*last, level.label,
							   psprintf("\"%s%s%s\" is not a duration with a known unit.",
										level.amount ? clip_to_characters(level.amount, 200) : "",
										level.unit ? " " : "", level.unit ? level.unit : ""));
	else if (strcmp(first->dataset, last->dataset) != 0)
		add_unsupported_clause(*last, level.label, "Its two columns are of different datasets.");
	else
		state_clause(*last, (Clause){level.kind, level.label, about,
									 .params = TEXTS("limit", limit, "zone", last->zone)});
}

static void
add_listed_level(Contract *contract, const char *label)
{
	state_clause((Subject){.contract = contract}, (Clause){"service_level", .label = label});
}

/* ODCS says "latency" for what the other standard calls freshness. */
void
add_sla_property(Contract *contract, const Value *property, const char *default_element)
{
	Level level = {.label = member_name(property, "property")};

	if (member_is(property, "property", "latency") || member_is(property, "property", "ly") ||
		member_is(property, "property", "freshness"))
		level.kind = "freshness";
	else if (member_is(property, "property", "retention") || member_is(property, "property", "re"))
		level.kind = "retention";
	else
	{
		add_listed_level(contract, level.label);
		return;
	}

	Value *named = value_get(property, value_get(property, "element") ? "element" : "column");
	const char *elements = named != NULL ? value_text(named) : default_element;
	char *state;

	/* With no column it says how long the service keeps data, which the rows cannot show. */
	if (named == NULL && elements == NULL && strcmp(level.kind, "retention") == 0)
	{
		add_listed_level(contract, level.label);
		return;
	}
	level.amount = member_text(property, "value");
	level.unit = member_text(property, "unit");

	char *element = strtok_r(pstrdup(elements != NULL ? elements : ""), ",", &state);

	do
		add_level(contract, level, list_make1(element ? element + strspn(element, " ") : NULL));
	while (element != NULL && (element = strtok_r(NULL, ",", &state)) != NULL);
}

void
add_service_level(Contract *contract, const Value *level)
{
	const char *kind = level->key;

	if (same_text(kind, "freshness"))
		add_level(contract, (Level){kind, kind, .amount = member_text(level, "threshold")},
				  list_make1((char *) member_text(level, "timestampField")));
	else if (same_text(kind, "latency"))
		add_level(contract, (Level){kind, kind, .amount = member_text(level, "threshold")},
				  list_make2((char *) member_text(level, "sourceTimestampField"),
							 (char *) member_text(level, "processedTimestampField")));
	else if (same_text(kind, "retention") && !member_is(level, "unlimited", "true") &&
			 member_text(level, "timestampField") != NULL)
		add_level(contract, (Level){kind, kind, .amount = member_text(level, "period")},
				  list_make1((char *) member_text(level, "timestampField")));
	else
		add_listed_level(contract, kind);
}
