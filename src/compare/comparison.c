/*
 * Two relations and a profile, resolved into columns that can be compared.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/json.h"
#include "common/relations.h"
#include "digest/encode.h"
#include "types/diagnostics.h"
#include "compare/column_options.h"
#include "compare/conversions.h"
#include "compare/database.h"
#include "compare/deparse.h"
#include "compare/inputs.h"
#include "compare/options.h"
#include "compare/sources.h"
#include "compare/user_sql.h"
#include "compare/value_type.h"

#define MAX_KEY_COLUMNS 64
#define MAX_PARTITION_LEVELS 8
#define MISMATCHES_SHOWN 20

const char *const side_names[SIDES] = {"source", "target"};

static const char *const mode_names[] = {"bag", "keyed", "set", "latest", "ordered", "aggregate"};

static const JsonbValue *
option(const Definition *definition, const char *name)
{
	return json_get(json_root(definition->equality), name);
}

ComparisonMode
definition_mode(const Definition *definition)
{
	const char *name = json_text(option(definition, "comparison"));

	for (size_t mode = 0; name != NULL && mode < lengthof(mode_names); mode++)
		if (strcmp(name, mode_names[mode]) == 0)
			return mode;
	return MODE_BAG;
}

bool
definition_lacks_here(const Definition *definition, SideIndex side)
{
	const char *name = definition->relations[side];

	return definition->in_schema && !is_name_on_server(name) && !OidIsValid(find_relation(name));
}

List *
definition_open_readers(const Definition *definition)
{
	Reader *source = reader_open(definition->relations[SOURCE]);

	return list_make2(source, reader_open(definition->relations[TARGET]));
}

Jsonb *
definition_to_json(const Definition *definition)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	for_each_side(side)
		json_add_text(&builder, side_names[side], definition->relations[side]);
	json_add_texts(&builder, "key", definition->key);
	json_add_texts(&builder, "partition_by", definition->partition_by);
	if (definition->buckets != 0)
		json_add_int(&builder, "buckets", definition->buckets);
	if (definition->in_schema)
		json_add_bool(&builder, "in_schema", true);
	return json_finish(&builder);
}

Definition
definition_from_json(const Jsonb *json)
{
	JsonbValue *root = json_root(json);

	return (Definition){
		.relations = {json_text(json_get(root, "source")), json_text(json_get(root, "target"))},
		.key = json_texts(json_get(root, "key")),
		.partition_by = json_texts(json_get(root, "partition_by")),
		.buckets = json_int(json_get(root, "buckets"), 0),
		.in_schema = json_is_true(json_get(root, "in_schema"))};
}

static void
omit(Comparison *comparison, const char *code, const char *message)
{
	comparison->omissions = lappend(comparison->omissions, diagnostic(code, message, NULL));
}

static void
resolve_side(Comparison *comparison, SideIndex index, Reader *reader)
{
	Side *side = &comparison->sides[index];
	char *filter_option = psprintf("%s_filter", side_names[index]);
	const char *filter = json_text(option(comparison->definition, filter_option));

	side->reader = reader;
	if (filter != NULL)
	{
		side->filter = user_expression(filter, filter_option);
		omit(comparison, "rows_filtered",
			 psprintf("Only the %s rows that pass a filter are compared.", side_names[index]));
	}
}

static Output *
new_output(char *name, const char *sql, Jsonb *options)
{
	Output *output = palloc0(sizeof(Output));

	output->name = name;
	output->sql = pstrdup(sql);
	output->options = options;
	return output;
}

static Output *
output_of_input(Input *input)
{
	input->is_read = true;
	return new_output(input->name, quote_column(input->name), input->options);
}

static Output *
output_of_expression(Comparison *comparison, char *name, const char *sql)
{
	List *named = expression_columns(sql);
	ListCell *cell;

	foreach(cell, comparison->inputs)
	{
		Input *input = lfirst(cell);

		input->is_read |= strings_position(named, input->name) >= 0;
	}
	return new_output(name, sql, options_for_values(comparison->definition->equality, NULL));
}

bool
input_reads_column(const Input *input, SideIndex side)
{
	return input->columns[side] != NULL && input->sql[side] != NULL &&
		   strings_position(expression_columns(input->sql[side]), input->columns[side]) >= 0;
}

static void
resolve_partitions(Comparison *comparison)
{
	ListCell *cell;

	if (list_length(comparison->definition->partition_by) > MAX_PARTITION_LEVELS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many partition levels"),
				errdetail("partition_by has at most %d entries.", MAX_PARTITION_LEVELS),
				errhint("Use fewer levels."));
	foreach(cell, comparison->definition->partition_by)
	{
		const char *entry = lfirst(cell);
		Output *output;
		char *name;

		if (input_find(comparison, entry) != NULL || is_bare_word(entry))
			output = output_of_input(input_require(comparison, entry, "partition_by"));
		else
		{
			const char *sql = user_named_expression(entry, "partition_by", &name);

			output = output_of_expression(comparison, name, sql);
		}
		comparison->partitions = lappend(comparison->partitions, output);
	}
}

/* A schema's "latest" is for the tables that have a key and the order. The rest compare in full. */
static bool
is_spared_latest(const Comparison *comparison)
{
	bool has_order = true;
	ListCell *cell;

	if (comparison->mode != MODE_LATEST || !comparison->definition->in_schema)
		return false;
	foreach(cell, json_elements(option(comparison->definition, "order_by")))
		has_order &= input_find(comparison, json_text(lfirst(cell))) != NULL;
	return !has_order || comparison->definition->key == NIL;
}

static void
resolve_columns(Comparison *comparison)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, comparison->definition->key)
	{
		Input *input = input_require(comparison, lfirst(cell), "key");

		require_valid(!input->is_ignored, psprintf("the key column \"%s\" is ignored", input->name),
					  "Rows are paired by comparing their keys.",
					  "Take it out of key or of ignore_columns.");
		keys = lappend(keys, input);
	}
	foreach(cell, comparison->inputs)
	{
		Input *input = lfirst(cell);

		if (input->is_ignored)
			continue;

		Output *output = output_of_input(input);

		output->is_key = list_member_ptr(keys, input) && comparison->mode != MODE_ORDERED;
		comparison->values = lappend(comparison->values, output);
	}
	if (is_spared_latest(comparison))
	{
		comparison->mode = MODE_BAG;
		return;
	}
	foreach(cell, json_elements(option(comparison->definition, "order_by")))
	{
		Input *input = input_require(comparison, json_text(lfirst(cell)), "order_by");

		input->is_read = true;
		comparison->order_by = lappend(comparison->order_by, input);
		require_valid(comparison->mode != MODE_ORDERED ||
						  (input->sql[SOURCE] && input->sql[TARGET]),
					  psprintf("\"%s\" is on one side only", input->name),
					  "An ordered comparison sorts both sides.",
					  "Pair it with column_map, or give the other side an expression for it.");
	}
}

static int
compare_outputs(const ListCell *a, const ListCell *b)
{
	return compare_utf8(((Output *) lfirst(a))->name, ((Output *) lfirst(b))->name);
}

static bool
is_of_family(const Output *column, const char *family)
{
	bool by_text = false;

	for_each_side(side)
		if (strcmp(type_family(column->types[side], &exact_rules, &by_text), family) != 0)
			return false;
	return true;
}

/* How many values each column has, and each number's sum. Floats would sum by their order. */
static List *
default_aggregates(const Comparison *comparison)
{
	List *aggregates = NIL;
	ListCell *cell;

	foreach(cell, comparison->values)
	{
		const Output *column = lfirst(cell);
		const char *sum = is_of_family(column, "number") ? psprintf("sum(%s)", column->sql)
						  : is_of_family(column, "float")
							  ? psprintf("sum(%s::float8::numeric)", column->sql)
							  : NULL;

		aggregates =
			lappend(aggregates, new_output(psprintf("count(%s)", column->name),
										   psprintf("count(%s)", column->sql), json_parse("{}")));
		if (sum != NULL)
			aggregates = lappend(
				aggregates, new_output(psprintf("sum(%s)", column->name), sum, column->options));
	}
	return aggregates;
}

/* A row per partition, which a constant key pairs with the other side's. */
static void
aggregate_values(Comparison *comparison)
{
	List *aggregates = NIL;
	ListCell *cell;

	foreach(cell, json_members(option(comparison->definition, "aggregates")))
	{
		JsonMember *member = lfirst(cell);

		aggregates =
			lappend(aggregates,
					output_of_expression(comparison, member->key,
										 user_expression(json_text(&member->value), "aggregates")));
	}
	if (aggregates == NIL)
		aggregates = default_aggregates(comparison);
	aggregates = lappend(aggregates, new_output("count(*)", "count(*)", json_parse("{}")));
	list_sort(aggregates, compare_outputs);
	comparison->values = lcons(new_output("aggregates", "true", json_parse("{}")), aggregates);
	((Output *) linitial(comparison->values))->is_key = true;
	omit(comparison, "rows_not_compared", "Only aggregates are compared. Rows may still differ.");
}

/* Names the outputs, and learns their types from the readers. */
static void
describe_outputs(Comparison *comparison, bool as_aggregates)
{
	List *outputs = list_concat_copy(comparison->partitions, comparison->values);
	ComparisonMode mode = comparison->mode;
	ListCell *cell;

	comparison->keys = NIL;
	foreach(cell, outputs)
	{
		Output *output = lfirst(cell);

		output->alias = psprintf("c%d", foreach_current_index(cell) + 1);
		if (output->is_key)
			comparison->keys = lappend(comparison->keys, output);
	}
	if (mode == MODE_AGGREGATE && !as_aggregates)
		comparison->mode = MODE_BAG;
	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;
		Oid *types = reader->methods->describe(reader, &(RowSet){comparison, .side = side});

		foreach(cell, outputs)
			((Output *) lfirst(cell))->types[side] = types[foreach_current_index(cell)];
	}
	comparison->mode = mode;
}

static const char *
settling_option(const char *const *families)
{
	const char *both = psprintf("|%s|%s|", families[SOURCE], families[TARGET]);

	if (strstr(both, "|timestamp|") && strstr(both, "|timestamp with time zone|"))
		return "Say which zone the timestamps are in, with the option assume_time_zone.";
	if (strstr(both, "|float|") && strstr(both, "|number|"))
		return "Round both with the option numeric_scale, or give one a source_cast or "
			   "target_cast.";
	return "Under the option columns, give it a source_cast, target_cast, source_expression or "
		   "target_expression.";
}

static void
check_families(Comparison *comparison)
{
	List *by_text = NIL;
	List *tolerant = NIL;
	ListCell *cell;

	foreach(cell, list_concat_copy(comparison->values, comparison->partitions))
	{
		Output *output = lfirst(cell);
		JsonbValue *options = json_root(output->options);
		Rules rules = rules_from_json(options);
		const ValueType *types[SIDES];
		const char **families = output->families;
		bool is_by_text = false;

		for_each_side(side)
		{
			types[side] = output->value_types[side] != NULL ? output->value_types[side]
															: value_type_local(output->types[side]);
			families[side] = value_type_family(types[side], &rules, &is_by_text);
		}
		if (strcmp(families[SOURCE], families[TARGET]) != 0)
		{
			if (list_length(comparison->obstacles) < MISMATCHES_SHOWN)
				comparison->obstacles = lappend(
					comparison->obstacles,
					diagnostic_of_columns("type_mismatch",
										  psprintf("Of type %s in the source and %s in the target",
												   types[SOURCE]->name, types[TARGET]->name),
										  list_make1(output->name), settling_option(families)));
		}
		else if (is_by_text)
			by_text = list_append_unique_ptr(by_text, output->name);
		else if ((json_get(options, "tolerance") || json_get(options, "relative_tolerance")) &&
				 (strcmp(families[SOURCE], "number") == 0 ||
				  strcmp(families[SOURCE], "float") == 0) &&
				 !output->is_key && list_member_ptr(comparison->values, output))
			tolerant = lappend(tolerant, output->name);
	}
	if (by_text != NIL)
		comparison->omissions = lappend(
			comparison->omissions,
			diagnostic_of_columns("compared_as_text", "Compared by text output", by_text, NULL));
	/* A schema's tolerance is for those of its tables that have a key. */
	if (tolerant != NIL && (comparison->keys != NIL || !comparison->definition->in_schema))
	{
		require_valid(comparison->keys != NIL, "a tolerance needs a key",
					  "Without one, nothing says which rows should be close to each other.",
					  "Give a key, or round with the option numeric_scale.");
		comparison->omissions = lappend(
			comparison->omissions,
			diagnostic_of_columns("tolerance", "Compared within a tolerance", tolerant, NULL));
	}
}

static void
check_mode(const Comparison *comparison)
{
	ComparisonMode mode = comparison->mode;
	bool is_sorted = mode == MODE_LATEST || mode == MODE_ORDERED;
	bool has_key = comparison->definition->key != NIL;
	const char *named = psprintf("The comparison is \"%s\".", mode_names[mode]);

	require_valid(has_key || (mode != MODE_KEYED && mode != MODE_LATEST),
				  "this comparison needs a key", named, "Give a key.");
	require_valid(!is_sorted || comparison->order_by != NIL, "this comparison needs an order",
				  named, "Give the option order_by.");
	require_valid(is_sorted || comparison->order_by == NIL, "order_by has no effect here", named,
				  "Set the option comparison to \"ordered\" or \"latest\".");
	require_valid(mode == MODE_AGGREGATE || option(comparison->definition, "aggregates") == NULL,
				  "aggregates has no effect here", named,
				  "Set the option comparison to \"aggregate\".");
	require_valid(comparison->watermark == NULL ||
					  (has_key && mode != MODE_ORDERED && mode != MODE_AGGREGATE),
				  "a watermark needs rows that are paired by a key",
				  "A key that is past the watermark on either side is left out on both.",
				  "Give a key, and a comparison other than \"ordered\" or \"aggregate\".");
	require_valid(comparison->values != NIL || comparison->definition->in_schema,
				  "there is no column to compare", "The relations have none, or all are ignored.",
				  "Ignore fewer columns.");
	if (list_length(comparison->definition->key) > MAX_KEY_COLUMNS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many key columns"),
				errdetail("A key has at most %d.", MAX_KEY_COLUMNS),
				errhint("Whole rows are compared without a key, too."));
}

static bool
are_one_relation(const Reader *a, const Reader *b)
{
	return strcmp(a->name, b->name) == 0 ||
		   (a->instance != NULL && OidIsValid(a->instance_oid) &&
			same_text(a->instance, b->instance) && a->instance_oid == b->instance_oid);
}

bool
comparison_is_with_itself(const Comparison *comparison)
{
	const Side *sides = comparison->sides;
	ListCell *cell;

	foreach(cell, comparison->inputs)
	{
		const Input *input = lfirst(cell);

		if (!input->is_ignored && !same_text(input->sql[SOURCE], input->sql[TARGET]))
			return false;
	}
	return are_one_relation(sides[SOURCE].reader, sides[TARGET].reader) &&
		   same_text(sides[SOURCE].filter, sides[TARGET].filter);
}

void
comparison_inspect(Comparison *comparison)
{
	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;

		if (reader->methods->inspect != NULL && comparison->obstacles == NIL)
			reader->methods->inspect(reader, &(RowSet){comparison, .side = side}, comparison);
	}

	const Reader *source = comparison->sides[SOURCE].reader;
	const Reader *target = comparison->sides[TARGET].reader;

	/* A foreign server may have been pointed elsewhere since the databases were listed. */
	if ((is_name_on_server(source->name) || is_name_on_server(target->name)) &&
		source->instance != NULL && target->instance != NULL)
		require_two_databases(source->instance, target->instance);
	if (strcmp(source->name, target->name) != 0 && comparison_is_with_itself(comparison))
		omit(comparison, "same_relation", "Both sides read one relation.");
}

Comparison *
comparison_resolve(const Definition *definition, const List *readers, const char *watermark_column)
{
	Comparison *comparison = palloc0(sizeof(Comparison));

	comparison->definition = definition;
	comparison->mode = definition_mode(definition);
	for_each_side(side)
		resolve_side(comparison, side, list_nth(readers, side));
	require_settings_apply(comparison);
	sources_configure(readers, definition->equality);
	inputs_match(comparison);
	resolve_columns(comparison);
	resolve_partitions(comparison);
	if (watermark_column != NULL)
	{
		comparison->watermark = input_require(comparison, watermark_column, "watermark_column");
		comparison->watermark->is_read = true;
	}
	check_mode(comparison);
	if (comparison->values == NIL)
		comparison->obstacles =
			lappend(comparison->obstacles,
					diagnostic("no_columns", "The tables have no column that is not ignored.",
							   "Ignore fewer columns, or waive the table."));
	if (comparison->obstacles != NIL)
		return comparison;

	if (comparison_is_with_itself(comparison))
		omit(comparison, "same_relation", "The relation is compared with itself.");
	if (comparison->mode == MODE_SET)
		omit(comparison, "duplicates_ignored", "How often a row occurs is not compared.");
	if (comparison->mode == MODE_LATEST)
		omit(comparison, "older_rows_ignored", "Only the latest row of each key is compared.");
	if (comparison->mode == MODE_ORDERED)
	{
		comparison->values =
			lcons(new_output("position()", "position", json_parse("{}")), comparison->values);
		((Output *) linitial(comparison->values))->is_key = true;
	}
	describe_outputs(comparison, false);
	if (conversions_apply(comparison))
		describe_outputs(comparison, false);
	require_options_apply_to_columns(comparison);
	if (comparison->mode == MODE_AGGREGATE)
	{
		aggregate_values(comparison);
		describe_outputs(comparison, true);
	}
	check_families(comparison);
	return comparison;
}
