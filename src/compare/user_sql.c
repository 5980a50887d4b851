/*
 * Checking that SQL from a user is what it should be, before it goes into a query.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "nodes/parsenodes.h"
#include "parser/parse_target.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "parser/scanner.h"
#include "utils/builtins.h"

#include "compare/user_sql.h"

typedef struct Quotation
{
	const char *sql;
	const char *what;
} Quotation;

/* The position of a syntax error is in the user's text, not in their statement. */
static void
explain_error(void *argument)
{
	const Quotation *quotation = argument;
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(quotation->sql);
	}
	errcontext("in %s", quotation->what);
}

static pg_noinline void
refuse_expression(void)
{
	ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("expected a single SQL expression"),
			errdetail("It has a list, a clause, a name or a semicolon after it."),
			errhint("Write only the expression, such as lower(name)."));
}

/* Parsing it alone shows that it cannot close our parentheses, or leave a quote open. */
static ResTarget *
parse_expression(const char *sql, const char *what, bool may_be_named)
{
	Quotation quotation = {sql, what};
	ErrorContextCallback context = {error_context_stack, explain_error, &quotation};

	error_context_stack = &context;

	SelectStmt *select =
		castNode(SelectStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_PLPGSQL_EXPR))->stmt);

	if (list_length(select->targetList) != 1 || select->distinctClause || select->fromClause ||
		select->whereClause || select->groupClause || select->havingClause ||
		select->windowClause || select->sortClause || select->limitCount || select->limitOffset ||
		select->lockingClause)
		refuse_expression();

	ResTarget *target = linitial_node(ResTarget, select->targetList);

	if (target->name != NULL && !may_be_named)
		refuse_expression();
	error_context_stack = context.previous;
	return target;
}

char *
user_expression(const char *sql, const char *what)
{
	(void) parse_expression(sql, what, false);
	/* The newline ends any comment. */
	return psprintf("(%s\n)", sql);
}

/* Where the last token starts, or the AS before it. */
static int
alias_position(const char *sql)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(sql, &extra, &ScanKeywords, ScanKeywordTokens);
	int as_token = ScanKeywordTokens[ScanKeywordLookup("as", &ScanKeywords)];
	bool follows_as = false;
	int position = 0;
	core_YYSTYPE value;
	YYLTYPE start;

	for (int token; (token = core_yylex(&value, &start, scanner)) != 0;)
	{
		if (!follows_as)
			position = start;
		follows_as = token == as_token;
	}
	scanner_finish(scanner);
	return position;
}

char *
user_named_expression(const char *sql, const char *what, char **name)
{
	ResTarget *target = parse_expression(sql, what, true);

	*name = target->name != NULL ? target->name : FigureIndexColname(target->val);
	if (*name == NULL)
		*name = "expression";
	return user_expression(target->name != NULL ? pnstrdup(sql, alias_position(sql)) : sql, what);
}

/* In "a.b", either name may be a column's: the first of a composite, or the second of the table. */
static bool
collect_columns(Node *node, void *names)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, ColumnRef))
		return raw_expression_tree_walker(node, collect_columns, names);
	foreach(cell, ((ColumnRef *) node)->fields)
		if (IsA(lfirst(cell), String))
			*(List **) names = lappend(*(List **) names, strVal(lfirst(cell)));
	return false;
}

List *
expression_columns(const char *sql)
{
	List *names = NIL;

	(void) collect_columns(parse_expression(sql, "an expression", false)->val, &names);
	return names;
}

bool
is_bare_word(const char *sql)
{
	for (; *sql != '\0'; sql++)
		if (!isalnum((unsigned char) *sql) && !IS_HIGHBIT_SET(*sql) && *sql != '_' && *sql != '$')
			return false;
	return true;
}

char *
user_type_name(const char *sql)
{
	Oid type;
	int32 modifier;

	(void) parseTypeString(sql, &type, &modifier, 0);
	return format_type_with_typemod(type, modifier);
}
