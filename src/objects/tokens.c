/*
 * SQL as the server prints it, as a tree of tokens.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "objects/tokens.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

typedef struct Lexer
{
	const char *sql;
	int at;
} Lexer;

static char *
take(Lexer *lexer, size_t length)
{
	char *text = pnstrdup(lexer->sql + lexer->at, length);

	lexer->at += (int) length;
	return text;
}

static char *
take_quoted(Lexer *lexer)
{
	const char *sql = lexer->sql;
	char quote = sql[lexer->at];
	int end = ++lexer->at;
	int length = 0;

	while (sql[end] != '\0' && (sql[end] != quote || sql[end + 1] == quote))
		end += sql[end] == quote ? 2 : 1;

	char *text = palloc(end - lexer->at + 1);

	for (int i = lexer->at; i < end; i += sql[i] == quote ? 2 : 1)
		text[length++] = sql[i];
	text[length] = '\0';
	lexer->at = end + (sql[end] != '\0');
	return text;
}

static size_t
symbol_length(const char *next)
{
	size_t length = 0;

	if (strchr(DIGITS, next[0]) != NULL)
		return strspn(next, DIGITS ".e");
	if (strncmp(next, "::", 2) == 0)
		return 2;
	while (IS_HIGHBIT_SET(next[length]))
		length++;
	return Max(Max(length, strspn(next, "+-*/<>=~!@#%^&|`?")), 1);
}

static Token
word_token(char *word)
{
	if (strpbrk(word, UPPER_CASE) != NULL)
		return (Token){TOKEN_KEYWORD, .text = word};
	if (strcmp(word, "true") == 0 || strcmp(word, "false") == 0)
		return (Token){TOKEN_SYMBOL, .text = word};
	return (Token){TOKEN_NAME, .text = word};
}

static List *
read_tokens(Lexer *lexer, char closing)
{
	List *tokens = NIL;

	check_stack_depth();
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		lexer->at += (int) strspn(lexer->sql + lexer->at, " \t\r\n");

		int start = lexer->at;
		const char *next = lexer->sql + start;

		if (*next == '\0' || *next == closing)
		{
			lexer->at += *next != '\0';
			return tokens;
		}

		Token *token = palloc(sizeof(Token));

		if (*next == '(' || *next == '[')
		{
			*token = (Token){TOKEN_GROUP, .text = take(lexer, 1)};
			token->children = read_tokens(lexer, *next == '(' ? ')' : ']');
		}
		else if (*next == '"' || *next == '\'')
			*token = (Token){*next == '"' ? TOKEN_NAME : TOKEN_STRING, .text = take_quoted(lexer)};
		else if (strchr(LOWER_CASE UPPER_CASE "_", *next) != NULL)
			*token = word_token(take(lexer, strspn(next, LOWER_CASE UPPER_CASE DIGITS "_")));
		else
			*token = (Token){TOKEN_SYMBOL, .text = take(lexer, symbol_length(next))};
		token->start = start;
		token->end = lexer->at;
		tokens = lappend(tokens, token);
	}
}

/* In a query "a.b" is a column, unless only a relation, a type or a function can stand there. */
static TokenRole
role_in_query(const List *tokens, int position, bool is_from_item)
{
	const Token *before = token_at(tokens, position - 1);

	return is_from_item || before->kind == TOKEN_NAME ||
				   token_is(before, ":: COLLATE ON TO INTO UPDATE ONLY") ||
				   token_is(token_at(tokens, position + 3), "(")
			   ? ROLE_SCHEMA
			   : ROLE_RANGE;
}

static void
assign_roles(List *tokens, bool has_ranges, bool in_from)
{
	/* Other groups have FROM too, as in EXTRACT(year FROM t.day). */
	bool is_statement = false;

	check_stack_depth();
	for (int i = 0; i < list_length(tokens); i++)
	{
		Token *token = list_nth(tokens, i);
		const Token *before = token_at(tokens, i - 1);
		bool is_item = in_from && (i == 0 || token_is(before, ", FROM JOIN LATERAL") ||
								   (is_statement && token_is(before, "USING")));

		if (token_is(token, "SELECT TRIGGER RULE ATOMIC RETURN"))
			has_ranges = true;
		if (token_is(token, "SELECT TRIGGER UPDATE DELETE"))
			is_statement = true;
		if (is_statement && token_is(token, "FROM USING"))
			in_from = true;
		else if (token_is(token, "SELECT VALUES WHERE GROUP HAVING WINDOW ORDER FOR RETURNING ;"))
			in_from = false;

		if (token->kind == TOKEN_GROUP)
		{
			if (is_item)
				token->role = ROLE_FROM_ITEM;
			assign_roles(token->children, has_ranges && !token_is(before, "OPERATOR"),
						 token->role == ROLE_FROM_ITEM);
		}
		else if (token->kind == TOKEN_NAME && token_is(token_at(tokens, i + 1), ".") &&
				 !token_is(before, "."))
			token->role = has_ranges ? role_in_query(tokens, i, is_item) : ROLE_SCHEMA;
	}
}

List *
tokens_parse(const char *sql)
{
	List *tokens = read_tokens(&(Lexer){sql, 0}, '\0');

	assign_roles(tokens, false, false);
	return tokens;
}

Token *
token_at(const List *tokens, int position)
{
	static Token none = {TOKEN_NONE, .text = ""};

	return position >= 0 && position < list_length(tokens) ? list_nth(tokens, position) : &none;
}

bool
token_is(const Token *token, const char *choices)
{
	if (token->kind == TOKEN_NONE || token->kind == TOKEN_NAME || token->kind == TOKEN_STRING)
		return false;

	size_t wanted = strlen(token->text);

	while (*choices != '\0')
	{
		size_t length = strcspn(choices, " ");

		if (length == wanted && memcmp(choices, token->text, length) == 0)
			return true;
		choices += length + (choices[length] == ' ');
	}
	return false;
}

int
tokens_find(const List *tokens, int from, const char *choices)
{
	for (int i = from; i < list_length(tokens); i++)
		if (token_is(list_nth(tokens, i), choices))
			return i;
	return list_length(tokens);
}

char *
quoted(const char *text, char quote)
{
	char *result = palloc(2 * strlen(text) + 3);
	char *end = result;

	*end++ = quote;
	for (; *text != '\0'; text++)
	{
		if (*text == quote)
			*end++ = quote;
		*end++ = *text;
	}
	*end++ = quote;
	*end = '\0';
	return result;
}
