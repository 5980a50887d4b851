/*
 * One spelling for the ways in which servers print the same definition.
 *
 * There are two reasons why a true copy prints differently. Newer versions have other habits. And
 * what a server prints does not always parse back into the tree that it came from, so that even a
 * dump that is restored on the same version differs from its original.
 *
 * Each rule here undoes one such difference, and is applied to both sides whatever their versions.
 * A rule must never join two definitions that behave differently. A missing rule costs only a
 * failure that a person can see through and waive.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "objects/canonical.h"
#include "objects/tokens.h"
#include "objects/translate.h"

static Token *
new_token(TokenKind kind, const char *text, List *children)
{
	Token *token = palloc(sizeof(Token));

	*token = (Token){kind, .text = text, .children = children};
	return token;
}

static List *
slice(const List *tokens, int from, int to)
{
	List *part = NIL;

	for (int i = from; i < Min(to, list_length(tokens)); i++)
		part = lappend(part, list_nth(tokens, i));
	return part;
}

/* The runs of tokens between these separators. */
static List *
split(const List *tokens, const char *separators)
{
	List *parts = NIL;

	for (int from = 0, to; from <= list_length(tokens); from = to + 1)
	{
		to = tokens_find(tokens, from, separators);
		parts = lappend(parts, slice(tokens, from, to));
	}
	return parts;
}

static List *
with_commas(const List *parts)
{
	List *tokens = NIL;
	ListCell *cell;

	foreach(cell, parts)
	{
		if (foreach_current_index(cell) > 0)
			tokens = lappend(tokens, new_token(TOKEN_SYMBOL, ",", NIL));
		tokens = list_concat(tokens, lfirst(cell));
	}
	return tokens;
}

static List *
call(const char *function, const List *arguments)
{
	return list_make2(new_token(TOKEN_NAME, function, NIL),
					  new_token(TOKEN_GROUP, "(", with_commas(arguments)));
}

static List *
reversed_pair(List *parts)
{
	return list_length(parts) == 2 ? list_make2(lsecond(parts), linitial(parts)) : parts;
}

/*
 * Up to 13, the standard's special syntax for some functions is printed as a plain call. These two
 * give that call, or NIL.
 */
static List *
keyword_as_call(const Token *keyword, const List *inside)
{
	if (token_is(keyword, "SUBSTRING"))
		return call("substring", split(inside, "FROM FOR SIMILAR ESCAPE"));
	if (token_is(keyword, "OVERLAY"))
		return call("overlay", split(inside, "PLACING FROM FOR"));
	if (token_is(keyword, "POSITION") && list_length(inside) == 3)
		return call("position",
					list_make2(token_at(inside, 2)->children, token_at(inside, 0)->children));
	if (token_is(keyword, "TRIM"))
	{
		const Token *ends = token_at(inside, 0);
		List *parts = reversed_pair(split(list_copy_tail(inside, 1), "FROM"));

		return call(token_is(ends, "LEADING")	 ? "ltrim"
					: token_is(ends, "TRAILING") ? "rtrim"
												 : "btrim",
					llast(parts) == NIL ? list_delete_last(parts) : parts);
	}
	return NIL;
}

static List *
operation_as_call(const List *inside)
{
	int at = tokens_find(inside, 0, "AT");

	if (token_is(token_at(inside, at + 1), "TIME"))
		return call("timezone",
					list_make2(slice(inside, at + 3, list_length(inside)), slice(inside, 0, at)));
	if (list_length(inside) == 3 && token_is(token_at(inside, 1), "OVERLAPS"))
		return call("overlaps",
					list_make2(token_at(inside, 0)->children, token_at(inside, 2)->children));
	return NIL;
}

/*
 * IN over a varchar column is printed as (ARRAY[a, b])::text[], which is read back as
 * ARRAY[(a)::text, (b)::text]. This gives the second for the first, and moves *position to its end.
 */
static List *
cast_of_elements(const List *tokens, int *position)
{
	const List *inside = token_at(tokens, *position)->children;
	int end = *position + 2;
	List *elements = NIL;
	ListCell *cell;

	if (list_length(inside) != 2 || !token_is(token_at(inside, 0), "ARRAY") ||
		!token_is(token_at(inside, 1), "[") || !token_is(token_at(tokens, *position + 1), "::"))
		return NIL;
	while (token_at(tokens, end)->kind == TOKEN_NAME || token_is(token_at(tokens, end), ". ("))
		end++;
	if (!token_is(token_at(tokens, end), "[") || token_at(tokens, end)->children != NIL)
		return NIL;
	foreach(cell, split(token_at(inside, 1)->children, ","))
		elements = lappend(elements, lcons(new_token(TOKEN_GROUP, "(", lfirst(cell)),
										   slice(tokens, *position + 1, end)));
	*position = end;
	return list_make2(token_at(inside, 0), new_token(TOKEN_GROUP, "[", with_commas(elements)));
}

/* Whether the tokens are operands that are joined by this one of AND and OR, and by nothing else.
 */
static bool
is_chain_of(const List *tokens, const char *junction)
{
	return tokens_find(tokens, 0, junction) < list_length(tokens) &&
		   !token_is(token_at(tokens, 0), "SELECT WITH VALUES") &&
		   tokens_find(tokens, 0, junction[0] == 'A' ? "OR" : "AND") == list_length(tokens);
}

/* BETWEEN and IN leave ((a AND b) AND c), which is read back as (a AND b AND c). */
static List *
flattened(List *tokens)
{
	const Token *first = token_at(tokens, 0);
	const Token *junction = token_at(tokens, 1);

	if (token_is(first, "(") && token_is(junction, "AND OR") &&
		is_chain_of(tokens, junction->text) && is_chain_of(first->children, junction->text))
		return list_concat_copy(first->children, list_copy_tail(tokens, 1));
	return tokens;
}

static List *
rewrite_expressions(const List *tokens)
{
	List *result = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, tokens)
		((Token *) lfirst(cell))->children =
			rewrite_expressions(((Token *) lfirst(cell))->children);
	for (int i = 0; i < list_length(tokens); i++)
	{
		Token *token = list_nth(tokens, i);
		const Token *next = token_at(tokens, i + 1);
		List *instead = NIL;

		CHECK_FOR_INTERRUPTS();
		if (token_is(next, "(") && (instead = keyword_as_call(token, next->children)) != NIL)
			i++;
		else if (token_is(token, "(") && (instead = operation_as_call(token->children)) == NIL)
			instead = cast_of_elements(tokens, &i);
		result = instead != NIL ? list_concat(result, instead) : lappend(result, token);
	}
	return flattened(result);
}

static bool
is_query(const List *tokens)
{
	return tokens_find(tokens, 0, "SELECT UNION INTERSECT EXCEPT") < list_length(tokens);
}

/* Subqueries keep their qualifiers in every version. */
static List *
without_qualifiers(const List *tokens)
{
	List *result = NIL;

	check_stack_depth();
	for (int i = 0; i < list_length(tokens); i++)
	{
		Token *token = list_nth(tokens, i);

		if (token->role == ROLE_RANGE && token_at(tokens, i + 2)->kind == TOKEN_NAME)
			token = list_nth(tokens, i += 2);
		else if (!is_query(token->children))
			token->children = without_qualifiers(token->children);
		result = lappend(result, token);
	}
	return result;
}

/* From 16, a view that has one item in FROM does not qualify its columns. */
static bool
has_one_range(const List *tokens)
{
	int from = tokens_find(tokens, 0, "FROM");
	const List *item = token_at(tokens, from + 1)->children;

	return token_is(token_at(tokens, 0), "SELECT WITH") && from < list_length(tokens) &&
		   tokens_find(tokens, 0, "UNION INTERSECT EXCEPT") == list_length(tokens) &&
		   tokens_find(item, 0, "JOIN") == list_length(item) &&
		   tokens_find(tokens, from, ",") >=
			   tokens_find(tokens, from, "WHERE GROUP HAVING WINDOW ORDER FOR");
}

/*
 * Nothing can refer to the columns of a subquery in an expression, or of a later arm of a UNION.
 * Their labels come and go from one version, and from one restore, to the next.
 */
static List *
without_unseen_labels(const List *tokens, bool are_seen)
{
	bool in_select_list = false;
	List *result = NIL;

	check_stack_depth();
	for (int i = 0; i < list_length(tokens); i++)
	{
		Token *token = list_nth(tokens, i);
		const Token *before = token_at(tokens, i - 1);

		if (token_is(token, "SELECT FROM WINDOW"))
			in_select_list = token_is(token, "SELECT");
		else if (token_is(token, "UNION INTERSECT EXCEPT"))
			are_seen = in_select_list = false;
		if (in_select_list && token_is(token, "AS") &&
			(!are_seen || token_is_name(token_at(tokens, i + 1), "?column?")))
		{
			i++;
			continue;
		}

		bool is_first_arm = i == 0 || before->kind == TOKEN_GROUP;

		token->children = without_unseen_labels(
			token->children, token->role == ROLE_FROM_ITEM || token_is(before, "AS MATERIALIZED") ||
								 (are_seen && is_first_arm));
		result = lappend(result, token);
	}
	return result;
}

/* Some versions put a key such as (a AT TIME ZONE b) in parentheses once more. */
static void
unwrap_keys(const List *keys)
{
	for (int i = 0; i < list_length(keys); i++)
	{
		Token *key = list_nth(keys, i);

		if ((i == 0 || token_is(token_at(keys, i - 1), ",")) && list_length(key->children) == 1 &&
			token_is(linitial(key->children), "("))
			*key = *(Token *) linitial(key->children);
	}
}

static bool
is_noise(const List *tokens, int position)
{
	const Token *token = token_at(tokens, position);
	const Token *before = token_at(tokens, position - 1);

	/* From 14, a procedure's arguments say IN. */
	if (token_is(token, "IN"))
		return position == 0 || token_is(before, ",");

	/* Some versions have it before the alias of a table that a statement changes. */
	if (token_is(token, "AS"))
		return token_at(tokens, position - 3)->role == ROLE_SCHEMA &&
			   token_is(token_at(tokens, position - 4), "UPDATE FROM INTO ONLY");

	/* An index's name is compared apart. */
	return token_is(before, "INDEX");
}

static List *
without_noise(const List *tokens)
{
	List *result = NIL;

	check_stack_depth();
	for (int i = 0; i < list_length(tokens); i++)
	{
		Token *token = list_nth(tokens, i);

		if (token_is(token_at(tokens, i - 2), "USING") ||
			token_is(token_at(tokens, i - 1), "RANGE LIST HASH"))
			unwrap_keys(token->children);
		token->children = without_noise(token->children);
		if (!is_noise(tokens, i))
			result = lappend(result, token);
	}
	return result;
}

/* Every name is quoted, as newer versions quote the words that they have come to reserve. */
static void
print(StringInfo out, const List *tokens, bool fold_names)
{
	check_stack_depth();
	for (int i = 0; i < list_length(tokens); i++)
	{
		const Token *token = list_nth(tokens, i);

		if (token->kind == TOKEN_NAME)
			appendStringInfoString(
				out, quoted(fold_names ? name_key_folded(token->text) : token->text, '"'));
		else
			appendStringInfoString(out, token->kind == TOKEN_STRING ? quoted(token->text, '\'')
																	: token->text);
		appendStringInfoChar(out, ' ');
		if (token->kind == TOKEN_GROUP)
		{
			print(out, token->children, fold_names);
			appendStringInfoString(out, ") ");
		}
	}
}

char *
canonical_sql(const char *sql, bool fold_names)
{
	List *tokens = without_noise(tokens_parse(sql));
	StringInfoData out;

	if (has_one_range(tokens))
		tokens = without_qualifiers(tokens);
	tokens = without_unseen_labels(tokens, true);
	initStringInfo(&out);
	print(&out, rewrite_expressions(tokens), fold_names);
	return out.data;
}

/* The text comes from other servers, so tests and the fuzzer need a way to give any. */
PG_FUNCTION_INFO_V1(incql_canonical_sql);
Datum
incql_canonical_sql(PG_FUNCTION_ARGS)
{
	Pairing pairing = {
		.schemas = {text_to_cstring(PG_GETARG_TEXT_PP(1)), text_to_cstring(PG_GETARG_TEXT_PP(2))}};
	char *sql = translate_sql(&(Translation){&pairing, intern_create(), false},
							  text_to_cstring(PG_GETARG_TEXT_PP(0)), NULL);

	PG_RETURN_TEXT_P(cstring_to_text(canonical_sql(sql, false)));
}
