/*
 * SQL as the pg_get_*def() functions print it, as a tree of tokens.
 *
 * The server's parser cannot serve here: the text may come from a version with another grammar and
 * other reserved words, and much of it is no whole statement. But printed SQL is far more regular
 * than written SQL. Keywords are in upper case, other names are in lower case or quoted, every
 * operation has its parentheses, and there are no comments and one kind of string.
 */
#ifndef INCQL_OBJECTS_TOKENS_H
#define INCQL_OBJECTS_TOKENS_H

#include "nodes/pg_list.h"

typedef enum TokenKind
{
	TOKEN_NONE, /* before the first and after the last */
	TOKEN_KEYWORD,
	TOKEN_NAME,
	TOKEN_STRING,
	TOKEN_SYMBOL, /* an operator, punctuation, a number, true or false */
	TOKEN_GROUP,  /* in parentheses or brackets */
} TokenKind;

typedef enum TokenRole
{
	ROLE_NONE,
	ROLE_SCHEMA,	/* a name before a dot, which qualifies an object */
	ROLE_RANGE,		/* a name before a dot, which qualifies a column */
	ROLE_FROM_ITEM, /* a group that is a subquery or a join in FROM */
} TokenRole;

typedef struct Token
{
	TokenKind kind;
	TokenRole role;
	const char *text; /* a name or a string without its quotes; a group's opening character */
	List *children;	  /* a group's */
	int start;		  /* its bytes in the SQL */
	int end;
} Token;

/* It takes any text. What is not closed runs to the end. */
extern List *tokens_parse(const char *sql);

/* Out of range, it gives a token of no kind. */
extern Token *token_at(const List *tokens, int position);

/* Whether it is one of these keywords, symbols or groups, which are separated by spaces. */
extern bool token_is(const Token *token, const char *choices);

static inline bool
token_is_name(const Token *token, const char *name)
{
	return token->kind == TOKEN_NAME && strcmp(token->text, name) == 0;
}

/* The position of the first such token from a position on; or the number of tokens. */
extern int tokens_find(const List *tokens, int from, const char *choices);

/* The text with its quotes, where a quote inside is doubled. */
extern char *quoted(const char *text, char quote);

#endif
