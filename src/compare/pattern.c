/*
 * Regular expressions as ECMA-262 defines them, matched by PCRE2.
 *
 * PCRE2 has options for most of the differences. What remains is a few tokens that it reads in
 * another way (".", "\s", "\v", and some inside a class), and syntax of its own, which would give
 * a meaning to a pattern that has none. One pass respells the former and refuses the latter.
 * A character is a code point, as JSON Schema recommends.
 */
#include "postgres.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "compare/pattern.h"

/* For one value. A pattern that does not backtrack takes a few steps for each byte. */
#define MOST_STEPS 10000000
#define MORE_STEPS_PER_BYTE 20
#define MOST_HEAP_KB (64 * 1024)

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define NOT_LINE_END "[^\\n\\r\\u2028\\u2029]"
#define SPACES "\\t-\\r \\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000\\ufeff"
#define NOT_SPACES                                                                                 \
	"\\x00-\\x08\\x0e-\\x1f!-\\x9f\\xa1-\\u167f\\u1681-\\u1fff\\u200b-\\u2027\\u202a-\\u202e"      \
	"\\u2030-\\u205e\\u2060-\\u2fff\\u3001-\\ufefe\\uff00-\\u{10ffff}"

typedef struct Respelling
{
	const char *next; /* in UTF-8 */
	StringInfoData out;
	const char *problem;
	List *open_groups; /* for each, whether it is a lookbehind */
	bool has_backreference;
	bool has_volatile_captures; /* a group repeats, or is matched backwards */
} Respelling;

typedef struct Matcher
{
	text *pattern;
	pcre2_code *code;
	pcre2_match_context *limits;
	pcre2_match_data *data;
	int64 steps_left;
} Matcher;

static char *
take(Respelling *state, size_t length)
{
	state->next += length;
	return pnstrdup(state->next - length, length);
}

static char *
take_character(Respelling *state)
{
	return take(state, pg_utf_mblen((const unsigned char *) state->next));
}

static const char *
refuse(Respelling *state, const char *problem)
{
	state->problem = problem;
	return "";
}

static bool
is_any_of(char c, const char *characters)
{
	return c != '\0' && strchr(characters, c) != NULL;
}

/* The length of an escape that both read alike, or 0. "rest" follows the backslash. */
static size_t
shared_escape_length(const char *rest, bool in_class)
{
	size_t hex_digits = strspn(rest + 1, HEX_DIGITS);

	if (is_any_of(rest[0], in_class ? "dDwWbfnrt" : "dDwWbBfnrt"))
		return 2;
	if (rest[0] == 'c' && is_any_of(rest[1], LETTERS))
		return 3;
	if ((rest[0] == 'x' && hex_digits >= 2) || (rest[0] == 'u' && hex_digits >= 4))
		return rest[0] == 'x' ? 4 : 6;
	if (is_any_of(rest[0], "upP") && rest[1] == '{')
	{
		size_t name = strspn(rest + 2, rest[0] == 'u' ? HEX_DIGITS : LETTERS "_=");

		return name > 0 && rest[2 + name] == '}' ? name + 4 : 0;
	}
	if (rest[0] == '0' && !is_any_of(rest[1], DIGITS))
		return 2;
	if (!is_any_of(rest[0], LETTERS DIGITS))
		return 1 + pg_utf_mblen((const unsigned char *) rest);
	return 0;
}

static const char *
take_escape(Respelling *state, bool in_class)
{
	const char *rest = state->next + 1;

	if (rest[0] == '\0')
		return refuse(state, "it ends in a backslash");
	if (is_any_of(rest[0], "sSv"))
	{
		state->next += 2;
		return rest[0] == 'v'
				   ? "\\x0b"
				   : psprintf(in_class ? "%s" : "[%s]", rest[0] == 's' ? SPACES : NOT_SPACES);
	}
	if (!in_class && (is_any_of(rest[0], "123456789") || strncmp(rest, "k<", 2) == 0))
	{
		state->has_backreference = true;
		return take(state, 2);
	}

	size_t length = shared_escape_length(rest, in_class);

	return length > 0 ? take(state, length)
					  : refuse(state, psprintf("\\%c is not an escape of ECMA-262 there", rest[0]));
}

/* *is_set tells whether it stands for several characters, and so cannot end a range. */
static const char *
take_class_member(Respelling *state, bool *is_set)
{
	*is_set = state->next[0] == '\\' && is_any_of(state->next[1], "dDsSwWpP");
	if (state->next[0] == '\\')
		return take_escape(state, true);

	/* PCRE2 would take these for a part of a range, or of a POSIX class. */
	bool is_special = is_any_of(state->next[0], "-[:.=^");

	return psprintf("%s%s", is_special ? "\\" : "", take_character(state));
}

static void
respell_class(Respelling *state)
{
	bool is_negated = state->next[1] == '^';

	state->next += 1 + is_negated;
	if (state->next[0] == ']')
		appendStringInfoString(&state->out, is_negated ? "[\\s\\S" : "[^\\s\\S");
	else
		appendStringInfoString(&state->out, is_negated ? "[^" : "[");
	while (state->problem == NULL && state->next[0] != ']' && state->next[0] != '\0')
	{
		bool first_is_set;
		bool last_is_set;

		CHECK_FOR_INTERRUPTS();
		appendStringInfoString(&state->out, take_class_member(state, &first_is_set));
		if (state->next[0] != '-' || state->next[1] == ']' || state->next[1] == '\0')
			continue;
		state->next++;

		const char *last = take_class_member(state, &last_is_set);

		appendStringInfo(&state->out, "%s-%s", first_is_set || last_is_set ? "\\" : "", last);
	}
	if (state->next[0] == ']')
		appendStringInfoString(&state->out, take(state, 1));
}

static const char *
take_group_opening(Respelling *state)
{
	const char *rest = state->next + 1;
	bool is_lookbehind = strncmp(rest, "?<", 2) == 0 && is_any_of(rest[2], "=!");

	state->open_groups = lappend_int(state->open_groups, is_lookbehind);
	state->has_volatile_captures |= is_lookbehind;
	if (rest[0] != '?' && rest[0] != '*')
		return take(state, 1);
	if (rest[0] == '*' || !is_any_of(rest[1], ":=!<") || (rest[1] == '<' && rest[2] == '*'))
		return refuse(state, "ECMA-262 has no such kind of group, and no flags within a pattern");
	return take(state, 3);
}

/* With the "?" that makes it lazy. It is 0 if no quantifier stands here. */
static size_t
quantifier_length(const char *here)
{
	size_t length = is_any_of(here[0], "*+?");

	if (here[0] == '{' && is_any_of(here[1], DIGITS))
	{
		const char *end = here + 1 + strspn(here + 1, DIGITS);

		if (end[0] == ',')
			end += 1 + strspn(end + 1, DIGITS);
		length = end[0] == '}' ? end + 1 - here : 0;
	}
	return length + (length > 0 && here[length] == '?');
}

static const char *
take_group_closing(Respelling *state)
{
	bool is_repeated = quantifier_length(state->next + 1) > 0;

	if (is_repeated && state->open_groups != NIL && llast_int(state->open_groups))
		return refuse(state, "a lookbehind has a quantifier");
	state->open_groups = list_delete_last(state->open_groups);
	state->has_volatile_captures |= is_repeated;
	return take(state, 1);
}

static const char *
take_token(Respelling *state)
{
	size_t quantifier = quantifier_length(state->next);

	if (quantifier > 0)
		return quantifier_length(state->next + quantifier) == 0
				   ? take(state, quantifier)
				   : refuse(state, "one quantifier follows another");
	switch (state->next[0])
	{
		case '\\':
			return take_escape(state, false);
		case '(':
			return take_group_opening(state);
		case ')':
			return take_group_closing(state);
		case '.':
			state->next++;
			return NOT_LINE_END;
		case '{':
			return psprintf("\\%s", take(state, 1));
		default:
			return take_character(state);
	}
}

static Respelling
respell(const char *pattern)
{
	int length = (int) strlen(pattern);
	const char *bytes = to_utf8(pattern, &length);
	Respelling state = {.next = pnstrdup(bytes, length)};

	initStringInfo(&state.out);
	while (state.problem == NULL && state.next[0] != '\0')
	{
		CHECK_FOR_INTERRUPTS();
		if (state.next[0] == '[')
			respell_class(&state);
		else
			appendStringInfoString(&state.out, take_token(&state));
	}

	/* ECMA-262 forgets a capture with each repeat and looks behind from the right. PCRE2 does not.
	 */
	if (state.problem == NULL && state.has_backreference && state.has_volatile_captures)
		state.problem = "a backreference is not supported beside a repeated group or a lookbehind";
	return state;
}

static void *
allocate(size_t size, void *memory)
{
	return MemoryContextAllocExtended(memory, size, MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);
}

static void
release(void *block, void *memory)
{
	if (block != NULL)
		pfree(block);
}

/*
 * PCRE2's own count starts again at each position in the value, and it cannot be cancelled. All
 * its memory is in our context, so an interrupt may leave by longjmp.
 */
static int
count_step(pcre2_callout_block *block, void *argument)
{
	Matcher *matcher = argument;

	CHECK_FOR_INTERRUPTS();
	return --matcher->steps_left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

static void *
require_allocated(void *block)
{
	if (block == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	return block;
}

static char *
library_message(int code)
{
	PCRE2_UCHAR message[256];

	(void) pcre2_get_error_message(code, message, sizeof(message));
	return pstrdup((char *) message);
}

/* Gives the problem, or NULL. The matcher lives in the current memory context. */
static const char *
compile(Matcher *matcher, const char *pattern)
{
	Respelling respelled = respell(pattern);
	int error;
	PCRE2_SIZE offset;

	if (respelled.problem != NULL)
		return respelled.problem;

	pcre2_general_context *memory =
		require_allocated(pcre2_general_context_create(allocate, release, CurrentMemoryContext));
	pcre2_compile_context *options = require_allocated(pcre2_compile_context_create(memory));

	(void) pcre2_set_newline(options, PCRE2_NEWLINE_LF);
	(void) pcre2_set_compile_extra_options(options, PCRE2_EXTRA_ALT_BSUX);
	matcher->code = pcre2_compile((PCRE2_SPTR) respelled.out.data, respelled.out.len,
								  PCRE2_UTF | PCRE2_ALT_BSUX | PCRE2_DOLLAR_ENDONLY |
									  PCRE2_MATCH_UNSET_BACKREF | PCRE2_AUTO_CALLOUT,
								  &error, &offset, options);
	if (matcher->code == NULL)
		return library_message(error);
	matcher->data = require_allocated(pcre2_match_data_create(1, memory));
	matcher->limits = require_allocated(pcre2_match_context_create(memory));
	(void) pcre2_set_heap_limit(matcher->limits, MOST_HEAP_KB);
	(void) pcre2_set_callout(matcher->limits, count_step, matcher);
	return NULL;
}

const char *
pattern_problem(const char *pattern)
{
	return compile(&(Matcher){0}, pattern);
}

static Matcher *
matcher_create(const char *pattern)
{
	Matcher *matcher = palloc0(sizeof(Matcher));
	const char *problem = compile(matcher, pattern);

	if (problem != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_REGULAR_EXPRESSION), errmsg("invalid pattern"),
				errdetail("It cannot be used: %s.", problem),
				errhint("Write it as ECMA-262 defines regular expressions."));
	matcher->pattern = cstring_to_text(pattern);
	return matcher;
}

static bool
search(Matcher *matcher, const char *value, int length)
{
	const char *bytes = to_utf8(value, &length);

	matcher->steps_left = MOST_STEPS + (int64) length * MORE_STEPS_PER_BYTE;
	(void) pcre2_set_match_limit(matcher->limits, (uint32) Min(matcher->steps_left, PG_UINT32_MAX));

	int result = pcre2_match(matcher->code, (PCRE2_SPTR) bytes, length, 0, 0, matcher->data,
							 matcher->limits);

	if (result < 0 && result != PCRE2_ERROR_NOMATCH)
		ereport(ERROR, errcode(ERRCODE_PATTERN_TOO_COSTLY),
				errmsg("a value could not be held against the pattern"),
				errdetail("PCRE2 reports: %s.", library_message(result)),
				errhint("Avoid a quantifier within another, such as (a+)+."));
	return result >= 0;
}

bool
pattern_matches(const char *value, const char *pattern)
{
	return search(matcher_create(pattern), value, (int) strlen(value));
}

/* A call site nearly always has one pattern, so it keeps the last, in a context of its own. */
static Matcher *
matcher_for(FmgrInfo *site, const text *pattern)
{
	Matcher *matcher = site->fn_extra;

	if (matcher != NULL && VARSIZE_ANY_EXHDR(matcher->pattern) == VARSIZE_ANY_EXHDR(pattern) &&
		memcmp(VARDATA(matcher->pattern), VARDATA_ANY(pattern), VARSIZE_ANY_EXHDR(pattern)) == 0)
		return matcher;
	site->fn_extra = NULL;
	if (matcher != NULL)
		MemoryContextDelete(GetMemoryChunkContext(matcher));

	MemoryContext outer = MemoryContextSwitchTo(
		AllocSetContextCreate(site->fn_mcxt, "incql pattern", ALLOCSET_SMALL_SIZES));
	char *source = text_to_cstring(pattern);

	matcher = matcher_create(source);
	MemoryContextSwitchTo(outer);
	return site->fn_extra = matcher;
}

PG_FUNCTION_INFO_V1(incql_matches);
Datum
incql_matches(PG_FUNCTION_ARGS)
{
	const text *value = PG_GETARG_TEXT_PP(0);

	PG_RETURN_BOOL(search(matcher_for(fcinfo->flinfo, PG_GETARG_TEXT_PP(1)), VARDATA_ANY(value),
						  (int) VARSIZE_ANY_EXHDR(value)));
}
