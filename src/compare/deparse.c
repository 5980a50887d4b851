/*
 * The queries of a comparison.
 *
 * Each has three levels, which the planner flattens. The innermost gives both relations the same
 * column names. The next applies the comparison's mode, and yields the outputs c1, c2, ... The
 * outermost picks rows, and fetches or surveys them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arrays.h"
#include "common/json.h"
#include "digest/sketch.h"
#include "types/scope.h"
#include "compare/deparse.h"

/* Leaves room for an aggregate's state and the shape. */
#define ARGS_PER_CALL (FUNC_MAX_ARGS - 2)

typedef struct Writer
{
	const Comparison *comparison;
	SideIndex side;
	const Selection *selection;
	const RowSet *rows;
	Args args;
} Writer;

/* The arguments of a function that takes a shape, and the shape itself. */
typedef struct Call
{
	JsonBuilder shape;
	List *args;
	bool is_run_here; /* and so by this release */
} Call;

char *
args_bind(Args *args, Arg arg)
{
	Arg *items = palloc(sizeof(Arg) * (args->count + 1));

	for (int i = 0; i < args->count; i++)
		items[i] = args->items[i];
	items[args->count] = arg;
	*args = (Args){args->count + 1, items};
	return psprintf("$%d", args->count);
}

static void
call_begin(Call *call)
{
	*call = (Call){0};
	json_begin_object(&call->shape, NULL);
	json_begin_array(&call->shape, "args");
}

typedef enum Role
{
	AS_PARTITION = 1,
	AS_KEY = 2,
	AS_VALUE = 4,
} Role;

/* With no output, the argument is the result of pack(). */
static void
call_add(Call *call, char *sql, const Output *output, int roles)
{
	ListCell *cell;

	call->args = lappend(call->args, sql);
	json_begin_object(&call->shape, NULL);
	if (output == NULL)
		json_add_bool(&call->shape, "packed", true);
	else
	{
		foreach(cell, json_members(json_root(output->options)))
			json_add_value(&call->shape, ((JsonMember *) lfirst(cell))->key,
						   &((JsonMember *) lfirst(cell))->value);
		if (roles & AS_PARTITION)
			json_add_text(&call->shape, "partition", output->name);
	}
	if (roles & AS_KEY)
		json_add_bool(&call->shape, "key", true);
	if (roles & AS_VALUE)
		json_add_bool(&call->shape, "value", true);
	json_end(&call->shape);
}

static void
call_add_all(Call *call, List *outputs, int roles)
{
	ListCell *cell;

	foreach(cell, outputs)
	{
		const Output *output = lfirst(cell);

		call_add(call, output->alias, output, output->is_key ? roles : roles & ~AS_KEY);
	}
}

static char *
call_sql(Writer *writer, Call *call, const char *function)
{
	Arg shape = arg_jsonb(json_finish(&call->shape));

	shape.is_opaque = call->is_run_here;
	return psprintf("incql_internal.%s(%s, %s)", function, args_bind(&writer->args, shape),
					strings_join(call->args, ", "));
}

/* The outputs' encoding as one bytea; over their aliases, or over the inputs. */
static char *
packed(Writer *writer, List *outputs, bool by_alias)
{
	List *calls = NIL;

	for (int first = 0; first < list_length(outputs); first += ARGS_PER_CALL)
	{
		Call call;

		call_begin(&call);
		for (int i = first; i < Min(first + ARGS_PER_CALL, list_length(outputs)); i++)
		{
			const Output *output = list_nth(outputs, i);

			call_add(&call, by_alias ? output->alias : output->sql, output, AS_VALUE);
		}
		calls = lappend(calls, call_sql(writer, &call, "pack"));
	}
	return psprintf("(%s)", strings_join(calls, " || "));
}

bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
has_integer_key(const Comparison *comparison)
{
	const Output *key = list_length(comparison->keys) == 1 ? linitial(comparison->keys) : NULL;

	return key != NULL && is_integer(key->types[SOURCE]) && is_integer(key->types[TARGET]);
}

/* Ends the call's arguments, and describes what every pass must agree on. */
static void
call_add_hashing(Call *call, const Comparison *comparison)
{
	json_end(&call->shape);
	json_add_value(&call->shape, "salt",
				   json_get(json_root(comparison->definition->equality), "salt"));
	json_add_bool(&call->shape, "integer_key", has_integer_key(comparison));
}

static void
call_add_selection(Call *call, const Selection *selection)
{
	if (selection->only != NIL)
		json_add_texts(&call->shape, "only", selection->only);
	if (selection->skip_keys != NIL && call->is_run_here)
		json_add_text(&call->shape, "skip_keys",
					  psprintf("%s ", strings_join(selection->skip_keys, " ")));
	else if (selection->skip_keys != NIL)
		json_add_texts(&call->shape, "skip_keys", selection->skip_keys);
	if (selection->sample != 0)
		json_add_int(&call->shape, "sample", selection->sample);
	json_add_int(&call->shape, "buckets", selection->buckets);
	json_add_int(&call->shape, "sketch_cells", selection->sketch_cells);
	json_add_bool(&call->shape, "count_only", selection->count_only);
}

/* postgres_fdw sends neither ROW() nor a whole row, so a wide row goes as pack() calls. */
static void
call_add_values(Writer *writer, Call *call)
{
	const Comparison *comparison = writer->comparison;

	if (list_length(call->args) + list_length(comparison->values) <= ARGS_PER_CALL)
		call_add_all(call, comparison->values, AS_KEY | AS_VALUE);
	else
	{
		call_add_all(call, comparison->keys, AS_KEY);
		call_add(call, packed(writer, comparison->values, true), NULL, AS_VALUE);
	}
}

static char *
inputs_sql(const Writer *writer)
{
	const Side *side = &writer->comparison->sides[writer->side];
	const char *from = side->reader->from != NULL ? side->reader->from : side->reader->name;
	List *columns = NIL;
	ListCell *cell;

	/* The user's SQL knows a shard by its table's name. */
	if (writer->rows->shard != NULL)
		from = psprintf("%s AS %s", writer->rows->shard,
						quote_identifier(get_rel_name(side->reader->relation)));
	foreach(cell, writer->comparison->inputs)
	{
		const Input *input = lfirst(cell);

		if (input->is_read && input->sql[writer->side] != NULL)
			columns = lappend(columns, psprintf("%s AS %s", input->sql[writer->side],
												quote_identifier(input->name)));
	}
	/* OFFSET keeps the planner from sending what lies outside it. */
	return psprintf("(SELECT %s FROM %s WHERE %s%s) AS inputs", strings_join(columns, ", "), from,
					side->filter != NULL ? side->filter : "true",
					writer->rows->computes_here ? " OFFSET 0" : "");
}

bool
query_expands_rows(const Query *query)
{
	bool is_innermost = false;

	while (!query->hasTargetSRFs && !is_innermost)
	{
		const RangeTblEntry *level = linitial(query->rtable);

		is_innermost = strcmp(level->eref->aliasname, "inputs") == 0;
		query = level->subquery;
	}
	return query->hasTargetSRFs;
}

/* NULL if this side lacks one of the columns. */
static char *
order_sql(const Writer *writer, const char *direction)
{
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, writer->comparison->order_by)
	{
		const Input *input = lfirst(cell);

		if (input->sql[writer->side] == NULL)
			return NULL;
		terms = lappend(terms, psprintf("%s%s", quote_identifier(input->name), direction));
	}
	return strings_join(terms, ", ");
}

/* Rows that tie for latest all stay, so that no choice among them hides a difference. */
static char *
latest_sql(Writer *writer)
{
	const char *order = order_sql(writer, " DESC NULLS LAST");

	if (order == NULL)
		return inputs_sql(writer);

	const char *key = packed(writer, writer->comparison->keys, false);

	return psprintf(
		"(SELECT *, rank() OVER (PARTITION BY %s ORDER BY %s) AS \"rank()\","
		" row_number() OVER (PARTITION BY %s ORDER BY %s) AS \"copy()\" FROM %s) AS ranked"
		" WHERE \"rank()\" = 1 AND \"copy()\" = 1",
		key, order, packed(writer, writer->comparison->values, false), order, inputs_sql(writer));
}

static char *
outputs_sql(Writer *writer)
{
	const Comparison *comparison = writer->comparison;
	List *columns = NIL;
	List *groups = NIL;
	ListCell *cell;

	foreach(cell, list_concat_copy(comparison->partitions, comparison->values))
	{
		const Output *output = lfirst(cell);
		const char *sql = output->sql;

		/* Rows that tie go in the order of their encoding, which is the same on both sides. */
		if (comparison->mode == MODE_ORDERED && output->is_key)
			sql = psprintf("row_number() OVER (ORDER BY %s, %s)", order_sql(writer, ""),
						   packed(writer, list_copy_tail(comparison->values, 1), false));
		columns = lappend(columns, psprintf("%s AS %s", sql, output->alias));
		if (foreach_current_index(cell) < list_length(comparison->partitions))
			groups = lappend(groups, psprintf("%d", foreach_current_index(cell) + 1));
	}
	if (OidIsValid(writer->selection->past.type))
		columns =
			lappend(columns, psprintf("%s AS mark", quote_identifier(comparison->watermark->name)));

	return psprintf("(SELECT %s FROM %s%s) AS outputs", strings_join(columns, ", "),
					comparison->mode == MODE_LATEST ? latest_sql(writer) : inputs_sql(writer),
					comparison->mode == MODE_AGGREGATE && groups != NIL
						? psprintf(" GROUP BY %s", strings_join(groups, ", "))
						: "");
}

static ValueSearch *
search_for(const Output *output, Oid type, Datum *values, int count, bool or_null)
{
	ValueSearch *search = palloc(sizeof(ValueSearch));
	int16 length;
	bool by_value;
	char alignment;

	get_typlenbyvalalign(type, &length, &by_value, &alignment);

	Datum array =
		PointerGetDatum(construct_array(values, count, type, length, by_value, alignment));

	*search = (ValueSearch){output, arg_datum(get_array_type(type), array, false), or_null};
	return search;
}

static char *
one_of(Writer *writer, const char *sql, const ValueSearch *search)
{
	return psprintf("(%s = ANY (%s)%s)", sql, args_bind(&writer->args, search->values),
					search->or_null ? psprintf(" OR %s IS NULL", sql) : "");
}

/*
 * The server hashes the array of = ANY only if it has the column's type, and otherwise goes through
 * it for each row. What the column cannot hold is left out, unless its type is only a declaration.
 */
static ValueSearch *
search_for_integers(const RowSet *rows, const Output *column, Datum *values, int count,
					bool or_null)
{
	Oid type = column->types[rows->side];
	int64 highest = type == INT2OID ? PG_INT16_MAX : type == INT4OID ? PG_INT32_MAX : PG_INT64_MAX;
	Datum *fitting = palloc(sizeof(Datum) * count);
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		int64 value = DatumGetInt64(values[i]);

		if (value <= highest && value >= -highest - 1)
			fitting[kept++] = type == INT2OID	? Int16GetDatum((int16) value)
							  : type == INT4OID ? Int32GetDatum((int32) value)
												: values[i];
	}
	if (kept < count &&
		!(rows->comparison->sides[rows->side].reader->capabilities & READER_SHARES_SNAPSHOT))
		return search_for(column, INT8OID, values, count, or_null);
	return search_for(column, type, fitting, kept, or_null);
}

/* The type in which a scope's value reads back as one that = finds, or InvalidOid. */
static Oid
type_to_search(const Output *partition, SideIndex side)
{
	Oid type = partition->types[side];

	if (JB_ROOT_COUNT(partition->options) > 0)
		return InvalidOid;
	if (is_integer(partition->types[SOURCE]) && is_integer(partition->types[TARGET]))
		return INT8OID;
	if (type == TEXTOID || type == VARCHAROID)
		return GetDatabaseEncoding() != PG_SQL_ASCII ? TEXTOID : InvalidOid;
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == UUIDOID
			   ? type
			   : InvalidOid;
}

bool
partitions_can_be_searched(const Comparison *comparison, SideIndex side)
{
	return comparison->partitions != NIL &&
		   OidIsValid(type_to_search(linitial(comparison->partitions), side)) &&
		   (comparison->sides[side].reader->capabilities & READER_TAKES_CONDITIONS);
}

/* Lets indexes and partition pruning skip most rows that the shape's "only" would drop. */
static ValueSearch *
search_partitions(const RowSet *rows)
{
	const Comparison *comparison = rows->comparison;
	List *only = rows->selection.only;

	if (only == NIL || !partitions_can_be_searched(comparison, rows->side))
		return NULL;

	const Output *partition = linitial(comparison->partitions);
	Oid type = type_to_search(partition, rows->side);
	Datum *values = palloc(sizeof(Datum) * list_length(only));
	bool or_null = false;
	int count = 0;
	Oid input;
	Oid io_parameter;
	ListCell *cell;

	getTypeInputInfo(type, &input, &io_parameter);
	foreach(cell, only)
	{
		const char *equals = strchr(lfirst(cell), '=');
		bool cut = true;
		char *value = equals == NULL
						  ? NULL
						  : scope_unescape(equals + 1, (int) strcspn(equals + 1, "/"), &cut);

		if (cut)
			return NULL;
		or_null |= value == NULL;
		if (value != NULL)
			values[count++] = OidInputFunctionCall(input, value, io_parameter, -1);
	}
	if (type == INT8OID)
		return search_for_integers(rows, partition, values, count, or_null);
	return search_for(partition, type, values, count, or_null);
}

/* An integer key is searched for as it is, which an index can do. */
static ValueSearch *
search_locators(const RowSet *rows)
{
	const Comparison *comparison = rows->comparison;
	const Selection *selection = &rows->selection;
	bool by_integer = has_integer_key(comparison);
	Datum *values = palloc(sizeof(Datum) * 2 * selection->locator_count);
	bool or_null = false;
	int count = 0;

	for (int i = 0; i < selection->locator_count; i++)
	{
		uint64 locator = selection->locators[i];

		values[count++] = Int64GetDatum(by_integer ? integer_of_locator(locator) : (int64) locator);
		if (by_integer && locator < SKETCH_PRIME_GAP)
			values[count++] = Int64GetDatum(integer_of_locator(locator + SKETCH_PRIME));
		or_null |= locator == locator_of_integer(PG_INT64_MIN);
	}
	if (by_integer)
		return search_for_integers(rows, linitial(comparison->keys), values, count, or_null);
	return search_for(NULL, INT8OID, values, count, false);
}

List *
deparse_searches(const RowSet *rows)
{
	ValueSearch *partitions = search_partitions(rows);
	List *searches = partitions != NULL ? list_make1(partitions) : NIL;

	if (rows->selection.locators != NULL && has_integer_key(rows->comparison))
		searches = lappend(searches, search_locators(rows));
	return searches;
}

static char *
hashed_locators_condition(Writer *writer)
{
	const Comparison *comparison = writer->comparison;
	Call call;

	call_begin(&call);
	if (comparison->keys != NIL)
		call_add_all(&call, comparison->keys, AS_KEY);
	else
		call_add_values(writer, &call);
	call_add_hashing(&call, comparison);
	return one_of(writer, call_sql(writer, &call, "locator"), search_locators(writer->rows));
}

Arg
watermark_to_compare(const RowSet *rows, Oid type)
{
	const Input *column = rows->comparison->watermark;
	Arg past = rows->selection.past;

	if (past.type == TIMESTAMPTZOID && (type == TIMESTAMPOID || type == DATEOID))
	{
		const char *zone = json_text(json_get(json_root(column->options), "assume_time_zone"));

		past =
			arg_datum(TIMESTAMPOID,
					  DirectFunctionCall2(
						  timestamptz_zone,
						  CStringGetTextDatum(zone ? zone : rows->selection.time_zone), past.value),
					  false);
	}
	else if (past.type == TIMESTAMPTZOID ? type != TIMESTAMPTZOID
										 : !is_integer(type) && type != NUMERICOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the watermark does not fit the column \"%s\"", column->name),
				errdetail("The column is of type %s.", format_type_be(type)),
				errhint("Give a time as a JSON string, and a position as a JSON number."));
	return past;
}

static char *
past_condition(Writer *writer)
{
	Writer probe = *writer;
	char *sql = psprintf("SELECT mark FROM %s", outputs_sql(&probe));
	Oid type = getBaseType(TupleDescAttr(query_describe(sql, probe.args), 0)->atttypid);

	return psprintf("mark > %s",
					args_bind(&writer->args, watermark_to_compare(writer->rows, type)));
}

static Statement
statement(Writer *writer, const char *select_list)
{
	List *conditions = list_make1("true");
	ListCell *cell;

	foreach(cell, deparse_searches(writer->rows))
		conditions =
			lappend(conditions,
					one_of(writer, ((ValueSearch *) lfirst(cell))->output->alias, lfirst(cell)));
	if (writer->selection->locators != NULL && !has_integer_key(writer->comparison))
		conditions = lappend(conditions, hashed_locators_condition(writer));
	if (OidIsValid(writer->selection->past.type))
		conditions = lappend(conditions, past_condition(writer));

	char *sql = psprintf("SELECT %s FROM %s WHERE %s", select_list, outputs_sql(writer),
						 strings_join(conditions, " AND "));

	return (Statement){sql, writer->args};
}

static void
call_of_rows(Call *call, const Comparison *comparison, const Selection *selection)
{
	call_begin(call);
	call->is_run_here = true;
	call_add_all(call, comparison->partitions, AS_PARTITION);
	call_add_all(call, comparison->values, AS_KEY | AS_VALUE);
	call_add_hashing(call, comparison);
	call_add_selection(call, selection);
}

Jsonb *
describe_rows(const Comparison *comparison, const Selection *selection)
{
	Call call;

	call_of_rows(&call, comparison, selection);
	return json_finish(&call.shape);
}

static Writer
writer_for(const RowSet *rows)
{
	return (Writer){rows->comparison, rows->side, &rows->selection, rows, NO_ARGS};
}

Statement
deparse_rows(const RowSet *rows)
{
	Writer writer = writer_for(rows);
	Call call;

	call_of_rows(&call, rows->comparison, &(Selection){0});
	return statement(&writer, strings_join(call.args, ", "));
}

Statement
deparse_any_partition_value(const RowSet *rows)
{
	Writer writer = writer_for(rows);
	const char *alias = ((Output *) linitial(rows->comparison->partitions))->alias;
	Statement all = statement(&writer, alias);

	return (Statement){psprintf("%s AND %s IS NOT NULL LIMIT 1", all.sql, alias), all.args};
}

Statement
deparse_rows_with_partition_value(const RowSet *rows, Arg value)
{
	Statement some = deparse_rows(rows);

	some.sql = psprintf("%s AND %s = %s", some.sql,
						((Output *) linitial(rows->comparison->partitions))->alias,
						args_bind(&some.args, value));
	return some;
}

/* Its parameters come after those that are given. */
static Statement
survey_statement(const RowSet *rows, Args earlier)
{
	const Comparison *comparison = rows->comparison;
	const Selection *selection = &rows->selection;
	Writer writer = writer_for(rows);
	Call call;

	writer.args = earlier;
	call_begin(&call);
	call.is_run_here = comparison->sides[rows->side].reader->capabilities & READER_SHARES_SNAPSHOT;
	call_add_all(&call, comparison->partitions, AS_PARTITION);
	if (!selection->count_only || (comparison->keys == NIL && selection->buckets > 0))
		call_add_values(&writer, &call);
	else if (comparison->keys != NIL)
		call_add_all(&call, comparison->keys, AS_KEY);
	else
		call_add(&call, "NULL::bytea", NULL, AS_KEY);
	call_add_hashing(&call, comparison);
	call_add_selection(&call, selection);
	return statement(&writer, call_sql(&writer, &call, "survey"));
}

Statement
deparse_survey(const RowSet *rows)
{
	return survey_statement(rows, NO_ARGS);
}

Statement
deparse_surveys(const List *row_sets)
{
	Args args = NO_ARGS;
	List *selects = NIL;
	ListCell *cell;

	foreach(cell, row_sets)
	{
		Statement one = survey_statement(lfirst(cell), args);

		selects = lappend(selects, psprintf("SELECT %d, * FROM (%s) AS one",
											foreach_current_index(cell), one.sql));
		args = one.args;
	}
	return (Statement){strings_join(selects, " UNION ALL "), args};
}

Statement
deparse_keys(const RowSet *rows)
{
	Writer writer = writer_for(rows);

	return statement(&writer, packed(&writer, rows->comparison->keys, true));
}
