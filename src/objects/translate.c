/*
 * A definition of the source's, with the names that its objects have on the target. All the rest of
 * the text is kept as it is, so that the result can be run there.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/relations.h"
#include "objects/tokens.h"
#include "objects/translate.h"

typedef struct Rewriter
{
	Translation *translation;
	const char *sql;
	int copied; /* so many of its bytes have been dealt with */
	StringInfoData out;
} Rewriter;

static void
replace(Rewriter *rewriter, const Token *token, const char *text)
{
	appendBinaryStringInfo(&rewriter->out, rewriter->sql + rewriter->copied,
						   token->start - rewriter->copied);
	appendStringInfoString(&rewriter->out, text);
	rewriter->copied = token->end;
}

static void
rename_to(Rewriter *rewriter, const Token *token, const char *name)
{
	if (token->kind == TOKEN_NAME && (strcmp(token->text, name) != 0 || is_newly_reserved(name)))
		replace(rewriter, token, quote_column(name));
}

static const Counterpart *
rewrite_object(Rewriter *rewriter, const Token *schema, const Token *name)
{
	Translation *translation = rewriter->translation;
	const Counterpart *known =
		keyed_get(translation->objects, NAMES_KEY(false, schema->text, name->text));

	if (known == NULL)
	{
		rename_to(rewriter, schema,
				  pairing_target_schema(translation->pairing, SOURCE, schema->text));
		return NULL;
	}
	translation->met_missing |= known->is_missing;
	rename_to(rewriter, schema, known->schema);
	rename_to(rewriter, name, known->name);
	return known;
}

static void
rewrite_column(Rewriter *rewriter, const Token *name, const Counterpart *table)
{
	const Counterpart *known =
		table != NULL && table->columns != NULL ? keyed_get(table->columns, name->text) : NULL;

	rewriter->translation->met_missing |= known != NULL && known->is_missing;
	rename_to(rewriter, name, known != NULL ? known->name : name->text);
}

/* Other bare names are those of functions, types, operator classes and the like. */
static bool
is_bare_column(const List *tokens, int position)
{
	const Token *before = token_at(tokens, position - 1);

	return token_at(tokens, position)->kind == TOKEN_NAME && before->kind != TOKEN_NAME &&
		   !token_is(before, ":: . ( COLLATE AS USING INDEX TRIGGER RULE") &&
		   !token_is(token_at(tokens, position + 1), "( .");
}

/* Such as the sequence in nextval('public.orders_id_seq'::regclass). */
static bool
is_name_in_string(const List *tokens, int position)
{
	static const char *const types[] = {"regclass",		"regtype",		 "regproc",
										"regprocedure", "regoper",		 "regoperator",
										"regconfig",	"regdictionary", "regcollation"};

	if (token_at(tokens, position)->kind != TOKEN_STRING ||
		!token_is(token_at(tokens, position + 1), "::"))
		return false;
	for (size_t i = 0; i < lengthof(types); i++)
		if (token_is_name(token_at(tokens, position + 2), types[i]))
			return true;
	return false;
}

static void
rewrite(Rewriter *rewriter, const List *tokens, const Counterpart *table)
{
	check_stack_depth();
	for (int i = 0; i < list_length(tokens); i++)
	{
		const Token *token = list_nth(tokens, i);

		if (token->role == ROLE_SCHEMA)
		{
			const Counterpart *named = rewrite_object(rewriter, token, token_at(tokens, i + 2));

			/* As in REFERENCES public.customers(id). */
			i += 2;
			if (named != NULL && named->columns != NULL && token_is(token_at(tokens, i + 1), "("))
				rewrite(rewriter, token_at(tokens, ++i)->children, named);
		}
		else if (token->role == ROLE_RANGE && table != NULL &&
				 (token_is_name(token, "old") || token_is_name(token, "new") ||
				  token_is_name(token, table->name)))
			rewrite_column(rewriter, token_at(tokens, i += 2), table);
		else if (is_bare_column(tokens, i))
			rewrite_column(rewriter, token, table);
		else if (is_name_in_string(tokens, i))
			replace(rewriter, token,
					quoted(translate_sql(rewriter->translation, token->text, NULL), '\''));
		else
			rewrite(rewriter, token->children, table);
	}
}

char *
translate_sql(Translation *translation, const char *sql, const Counterpart *table)
{
	Rewriter rewriter = {.translation = translation, .sql = sql};

	initStringInfo(&rewriter.out);
	rewrite(&rewriter, tokens_parse(sql), table);
	appendStringInfoString(&rewriter.out, sql + rewriter.copied);
	return rewriter.out.data;
}
