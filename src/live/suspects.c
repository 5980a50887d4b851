/*
 * The keys that differed when a live comparison first read them, and reading those again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/arrays.h"
#include "common/subtransaction.h"
#include "common/relations.h"
#include "compare/inputs.h"
#include "compare/shown.h"
#include "compare/tolerance.h"
#include "digest/shape.h"
#include "live/suspects.h"
#include "remote/connection.h"

#define MOST_NARROWING_COLUMNS 3

/* One difference, as it counts in its partition. */
typedef struct Finding
{
	Partition *partition;
	bool has_row[SIDES];
	Bitmapset *changed;
	Digest discrepancy;
	Jsonb *example;
} Finding;

struct Suspects
{
	Comparison *comparison;
	Tolerance *tolerances; /* NULL if there are none */
	List *narrowing;	   /* places in comparison->values */
	Jsonb *(*example)(const Difference *);
	int64 most_examples;
	Size example_bytes;
	MemoryContext memory;

	List *all;
	InternTable *by_identity;
	int64 findings;
	bool was_read[SIDES];
	bool reads_all[SIDES]; /* a narrowed read has missed a row */
	bool is_probed[SIDES];
	bool has_versions[SIDES];
};

/* One read of one side. */
typedef struct Sweep
{
	Suspects *suspects;
	RowSet rows;
	Shape *shape;
	int count; /* of the shape's arguments; a row's version comes after them */
	NullableDatum *args;
	MemoryContext row_memory;
} Sweep;

/* The type whose = finds at least the values that the comparison takes for equal, or InvalidOid. */
static Oid
type_to_search(const Output *output)
{
	Oid types[SIDES];

	for_each_side(side)
	{
		Oid type = output->types[side];

		types[side] = is_integer(type) ? INT8OID : type == VARCHAROID ? TEXTOID : type;
	}
	if (JB_ROOT_COUNT(output->options) > 0 || types[SOURCE] != types[TARGET])
		return InvalidOid;
	switch (types[SOURCE])
	{
		case INT8OID:
		case NUMERICOID:
		case TEXTOID:
		case BPCHAROID:
		case BYTEAOID:
		case UUIDOID:
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return types[SOURCE];
		default:
			return InvalidOid;
	}
}

Suspects *
suspects_begin(Comparison *comparison, Jsonb *(*example)(const Difference *), int64 most_examples)
{
	Suspects *suspects = palloc(sizeof(Suspects));
	Tolerance *tolerances = tolerances_of(comparison);
	ListCell *cell;

	*suspects = (Suspects){.comparison = comparison,
						   .example = most_examples > 0 ? example : NULL,
						   .most_examples = most_examples,
						   .memory = CurrentMemoryContext,
						   .by_identity = intern_create()};
	foreach(cell, comparison->values)
	{
		const Output *output = lfirst(cell);
		int place = foreach_current_index(cell);

		if (tolerances[place].absolute != NULL || tolerances[place].relative != NULL)
			suspects->tolerances = tolerances;
		if ((output->is_key || comparison->keys == NIL) && OidIsValid(type_to_search(output)) &&
			input_find(comparison, output->name) != NULL &&
			list_length(suspects->narrowing) < MOST_NARROWING_COLUMNS)
			suspects->narrowing = lappend_int(suspects->narrowing, place);
	}
	return suspects;
}

/* Keys can be long, and rows longer. */
static RowHash
identity_of(const Suspects *suspects, Fields key, RowHash row)
{
	StringInfoData text;

	if (suspects->comparison->keys == NIL)
		return row;
	initStringInfo(&text);
	appendBinaryStringInfo(&text, key.at, fields_length(key));
	return hash_row(&text);
}

static Jsonb *
kept_json(const Suspects *suspects, const Jsonb *json)
{
	return json != NULL
			   ? memcpy(MemoryContextAlloc(suspects->memory, VARSIZE(json)), json, VARSIZE(json))
			   : NULL;
}

/* Any difference may be the one that lasts, so each has its example while there is room. */
static Jsonb *
kept_example(Suspects *suspects, const Difference *difference)
{
	if (suspects->example == NULL || suspects->example_bytes > (Size) maintenance_work_mem * 1024)
		return NULL;

	Jsonb *example = kept_json(suspects, suspects->example(difference));

	suspects->example_bytes += VARSIZE(example);
	return example;
}

static Suspect *
add_suspect(Suspects *suspects, const Difference *difference, SideIndex side)
{
	Suspect *suspect = MemoryContextAllocZero(suspects->memory, sizeof(Suspect));
	ListCell *cell;

	suspect->number = list_length(suspects->all);
	suspect->key = kept_json(suspects, show_key(difference));
	suspect->terms =
		MemoryContextAlloc(suspects->memory, sizeof(char *) * list_length(suspects->narrowing));
	foreach(cell, suspects->narrowing)
	{
		char *term = value_output(difference_value(difference, side, lfirst_int(cell)));

		suspect->terms[foreach_current_index(cell)] =
			term != NULL ? MemoryContextStrdup(suspects->memory, term) : NULL;
	}

	MemoryContext outer = MemoryContextSwitchTo(suspects->memory);

	suspects->all = lappend(suspects->all, suspect);
	MemoryContextSwitchTo(outer);
	return suspect;
}

bool
suspects_note(const Difference *difference, void *argument)
{
	Suspects *suspects = argument;
	SideIndex side = difference->rows[SOURCE] != NULL ? SOURCE : TARGET;
	RowHash identity =
		identity_of(suspects, difference->rows[side]->key, difference->rows[side]->hash);
	Interned *entry = intern_bytes(suspects->by_identity, &identity, sizeof(identity));
	Jsonb *example = kept_example(suspects, difference);

	if (entry->payload == NULL)
		entry->payload = add_suspect(suspects, difference, side);

	MemoryContext outer = MemoryContextSwitchTo(suspects->memory);
	Suspect *suspect = entry->payload;
	Finding *finding = palloc(sizeof(Finding));

	*finding =
		(Finding){.partition = difference->partition,
				  .has_row = {difference->rows[SOURCE] != NULL, difference->rows[TARGET] != NULL},
				  .changed = bms_copy(difference->changed),
				  .example = example};
	if (finding->has_row[SOURCE])
		digest_add_row(&finding->discrepancy, difference->rows[SOURCE]->hash);
	if (finding->has_row[TARGET])
		digest_subtract(&finding->discrepancy, &(Digest){1, difference->rows[TARGET]->hash});
	suspect->findings = lappend(suspect->findings, finding);
	MemoryContextSwitchTo(outer);
	return ++suspects->findings < MOST_SUSPECTS;
}

List *
suspects_open(const Suspects *suspects)
{
	List *open = NIL;
	ListCell *cell;

	foreach(cell, suspects->all)
		if (((Suspect *) lfirst(cell))->settlement == UNSETTLED)
			open = lappend(open, lfirst(cell));
	return open;
}

/* It lets an index find the rows. It may take in others too, which the sweep passes over. */
static char *
narrowed_filter(const Suspects *suspects, const List *open, SideIndex side)
{
	const Comparison *comparison = suspects->comparison;
	List *conditions = NIL;
	ListCell *column;
	ListCell *cell;

	if (comparison->sides[side].filter != NULL)
		conditions = list_make1(psprintf("(%s)", comparison->sides[side].filter));
	foreach(column, suspects->narrowing)
	{
		const Output *output = list_nth(comparison->values, lfirst_int(column));
		const char *sql = input_find(comparison, output->name)->sql[side];
		List *terms = NIL;

		foreach(cell, open)
			if (((Suspect *) lfirst(cell))->terms[foreach_current_index(column)] != NULL)
				terms = lappend(terms,
								((Suspect *) lfirst(cell))->terms[foreach_current_index(column)]);

		/* The cast does nothing, unless the other server has an enum or a citext there. */
		const char *type = format_type_with_typemod(type_to_search(output), -1);

		conditions = lappend(conditions, psprintf("((%s)%s = ANY (%s::%s[])%s)", sql,
												  type_to_search(output) == TEXTOID ? "::text" : "",
												  quote_literal_cstr(remote_array(terms)), type,
												  list_length(terms) < list_length(open)
													  ? psprintf(" OR (%s) IS NULL", sql)
													  : ""));
	}
	return conditions != NIL ? strings_join(conditions, " AND ") : NULL;
}

static void
add_version(Comparison *comparison, SideIndex side)
{
	Input *input = palloc0(sizeof(Input));
	Output *output = palloc(sizeof(Output));

	*input = (Input){.name = "version()", .options = json_parse("{}"), .is_read = true};
	input->sql[side] = "xmin::text";
	*output = (Output){.name = input->name,
					   .sql = (char *) quote_column(input->name),
					   .alias = psprintf("c%d", list_length(comparison->partitions) +
													list_length(comparison->values) + 1),
					   .types = {TEXTOID, TEXTOID},
					   .options = input->options};
	comparison->inputs = lappend(list_copy(comparison->inputs), input);
	comparison->values = lappend(list_copy(comparison->values), output);
}

static void
describe_side(void *argument)
{
	const RowSet *rows = argument;
	Reader *reader = rows->comparison->sides[rows->side].reader;

	(void) reader->methods->describe(reader, rows);
}

/* A view has no xmin, nor has another kind of server, and it takes a privilege of its own. */
static bool
has_versions(Suspects *suspects, SideIndex side)
{
	if (!suspects->is_probed[side])
	{
		/* A reader keeps what it learns of types. */
		MemoryContext outer = MemoryContextSwitchTo(suspects->memory);
		Comparison *probe =
			memcpy(palloc(sizeof(Comparison)), suspects->comparison, sizeof(Comparison));

		add_version(probe, side);
		suspects->has_versions[side] =
			run_in_subtransaction(describe_side, &(RowSet){.comparison = probe, .side = side}) ==
			NULL;
		suspects->is_probed[side] = true;
		MemoryContextSwitchTo(outer);
	}
	return suspects->has_versions[side];
}

static void
sight(Sweep *sweep, Suspect *suspect, TupleTableSlot *row)
{
	const Shape *shape = sweep->shape;
	SideIndex side = sweep->rows.side;

	digest_add_row(&suspect->latest[side].digest, shape->hash);
	suspect->has_copies |= suspect->latest[side].digest.rows > 1;
	if (sweep->suspects->has_versions[side] && !row->tts_isnull[sweep->count])
	{
		char *version = TextDatumGetCString(row->tts_values[sweep->count]);

		suspect->latest[side].versions +=
			hash_bytes_extended((unsigned char *) version, (int) strlen(version), 0);
	}
	if (sweep->suspects->tolerances == NULL)
		return;
	MemoryContextSwitchTo(sweep->suspects->memory);
	if (suspect->values[side] == NULL)
		suspect->values[side] = makeStringInfo();
	resetStringInfo(suspect->values[side]);
	appendBinaryStringInfo(suspect->values[side], shape->row.data + shape->salt_length,
						   shape->row.len - shape->salt_length);
}

static void
take_row(TupleTableSlot *row, void *argument)
{
	Sweep *sweep = argument;
	Shape *shape = sweep->shape;
	MemoryContext outer = MemoryContextSwitchTo(sweep->row_memory);

	for (int i = 0; i < sweep->count; i++)
		sweep->args[i] = (NullableDatum){row->tts_values[i], row->tts_isnull[i]};
	(void) shape_read_identity(shape, sweep->args);
	shape_read_values(shape, sweep->args);

	RowHash identity =
		identity_of(sweep->suspects, FIELDS(shape->key.data, shape->key.len), shape->hash);
	Interned *entry = intern_find(sweep->suspects->by_identity, &identity, sizeof(identity));

	if (entry != NULL && ((Suspect *) entry->payload)->settlement == UNSETTLED)
		sight(sweep, entry->payload, row);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(sweep->row_memory);
}

static void
sweep_side(Suspects *suspects, const List *open, SideIndex side)
{
	Comparison *narrowed =
		memcpy(palloc(sizeof(Comparison)), suspects->comparison, sizeof(Comparison));
	Reader *reader = narrowed->sides[side].reader;
	List *outputs = list_concat_copy(narrowed->partitions, narrowed->values);
	Oid *types = palloc(sizeof(Oid) * list_length(outputs));
	ListCell *cell;

	foreach(cell, outputs)
		types[foreach_current_index(cell)] = ((Output *) lfirst(cell))->types[side];

	Sweep sweep = {.suspects = suspects,
				   .rows = {.comparison = narrowed, .side = side},
				   .shape = shape_create(describe_rows(narrowed, &(Selection){0}),
										 list_length(outputs), types),
				   .count = list_length(outputs),
				   .args = palloc(sizeof(NullableDatum) * list_length(outputs)),
				   .row_memory = AllocSetContextCreate(CurrentMemoryContext, "incql row",
													   ALLOCSET_DEFAULT_SIZES)};

	if ((reader->capabilities & READER_TAKES_CONDITIONS) && !suspects->reads_all[side])
		narrowed->sides[side].filter = narrowed_filter(suspects, open, side);
	if (has_versions(suspects, side))
		add_version(narrowed, side);
	foreach(cell, open)
	{
		Suspect *suspect = lfirst(cell);

		suspect->previous[side] = suspect->latest[side];
		suspect->latest[side] = (Sighting){0};
	}
	reader->methods->fetch_rows(reader, &sweep.rows, take_row, &sweep);
	MemoryContextDelete(sweep.row_memory);
}

static bool
has_missed_a_row(const List *open, SideIndex side)
{
	ListCell *cell;
	ListCell *found;

	foreach(cell, open)
		foreach(found, ((Suspect *) lfirst(cell))->findings)
			if (((Finding *) lfirst(found))->has_row[side] &&
				((Suspect *) lfirst(cell))->latest[side].digest.rows == 0)
				return true;
	return false;
}

/*
 * A row that a narrowed read misses, as it would through a corrupt index, looks deleted, which may
 * clear its key. So we first see that it finds the suspects under the snapshot that had them.
 */
void
suspects_read(Suspects *suspects, const List *open, SideIndex side)
{
	sweep_side(suspects, open, side);
	if (suspects->was_read[side])
		return;
	suspects->was_read[side] = true;
	suspects->reads_all[side] = has_missed_a_row(open, side);
	if (suspects->reads_all[side])
		sweep_side(suspects, open, side);
	if (has_missed_a_row(open, side))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the %s gave other rows when it was read again", side_names[side]),
				errdetail("It keeps no snapshot, or uses a volatile function."),
				errhint("Run the check again, or on a copy that holds still."));
}

bool
suspect_is_within_tolerance(const Suspects *suspects, const Suspect *suspect)
{
	if (suspects->tolerances == NULL || suspect->latest[SOURCE].digest.rows != 1 ||
		suspect->latest[TARGET].digest.rows != 1)
		return false;

	Fields source = FIELDS(suspect->values[SOURCE]->data, suspect->values[SOURCE]->len);
	Fields target = FIELDS(suspect->values[TARGET]->data, suspect->values[TARGET]->len);

	for (int i = 0; i < list_length(suspects->comparison->values); i++)
	{
		Field a = field_next(&source);
		Field b = field_next(&target);

		if ((a.tag != b.tag || !fields_equal(a.payload, b.payload)) &&
			!tolerance_allows(&suspects->tolerances[i], a, b))
			return false;
	}
	return true;
}

bool
suspects_reopen_vanished(Suspects *suspects)
{
	bool has_any = false;
	ListCell *cell;

	foreach(cell, suspects->all)
	{
		Suspect *suspect = lfirst(cell);

		if (suspect->settlement == CLEARED && suspect->latest[TARGET].digest.rows == 0 &&
			((Finding *) linitial(suspect->findings))->has_row[SOURCE])
		{
			suspect->settlement = UNSETTLED;
			has_any = true;
		}
	}
	return has_any;
}

static Jsonb *
example_to_keep(const Suspect *suspect, const Finding *finding)
{
	JsonBuilder more = {0};

	json_begin_object(&more, NULL);
	if (finding->example == NULL)
		json_add_jsonb(&more, "key", suspect->key);
	if (suspect->settlement == UNSETTLED)
		json_add_bool(&more, "unsettled", true);
	return finding->example != NULL ? json_concat(finding->example, json_finish(&more))
									: json_finish(&more);
}

/* The target is taken to have had the source's row, which it did at some instant. */
static void
clear_finding(const Finding *finding)
{
	Partition *partition = finding->partition;

	partition->unsettled--;
	partition->rows[TARGET] += finding->discrepancy.rows;
	digest_add(&partition->digests[TARGET], &finding->discrepancy);
}

static void
confirm_finding(const Finding *finding, int columns)
{
	Partition *partition = finding->partition;

	partition->unsettled--;
	partition->missing += !finding->has_row[TARGET];
	partition->extra += !finding->has_row[SOURCE];
	partition->changed += finding->has_row[SOURCE] && finding->has_row[TARGET];
	digest_add(&partition->discrepancy, &finding->discrepancy);
	for (int place = -1; (place = bms_next_member(finding->changed, place)) >= 0;)
	{
		if (partition->changed_by_column == NULL)
			partition->changed_by_column = palloc0(sizeof(int64) * columns);
		partition->changed_by_column[place]++;
	}
}

void
suspects_settle(const Suspects *suspects, PairScan *scan)
{
	int64 examples = 0;
	ListCell *cell;
	ListCell *found;

	foreach(cell, scan->partitions)
	{
		Partition *partition = lfirst(cell);

		partition->unsettled = partition->missing + partition->extra + partition->changed;
		partition->missing = partition->extra = partition->changed = 0;
		partition->changed_by_column = NULL;
		partition->discrepancy = (Digest){0};
	}
	foreach(cell, suspects->all)
		foreach(found, ((Suspect *) lfirst(cell))->findings)
		{
			Settlement settlement = ((Suspect *) lfirst(cell))->settlement;
			Finding *finding = lfirst(found);

			/* Partitions that are too small to report by have been folded into one since. */
			if (list_length(scan->partitions) == 1)
				finding->partition = linitial(scan->partitions);
			if (settlement == CLEARED)
				clear_finding(finding);
			else if (settlement == CONFIRMED)
				confirm_finding(finding, list_length(suspects->comparison->values));
			if (settlement != CLEARED && suspects->example != NULL &&
				examples++ < suspects->most_examples)
				finding->partition->examples =
					lappend(finding->partition->examples, example_to_keep(lfirst(cell), finding));
		}
}
