/*
 * The reader of a relation on another PostgreSQL server.
 *
 * That server applies the filter and computes the expressions, and its rows come through COPY. What
 * needs our encoding is done here: hashing, buckets, samples, and telling which rows are asked for.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/user_tables.h"
#include "compare/ranked.h"
#include "compare/reader_remote.h"
#include "compare/remote_mark.h"
#include "digest/surveyor.h"
#include "types/diagnostics.h"

/* With more rows to fetch, it is no longer worth asking for each by its place. */
#define MOST_PLACES 200000

/* Which of the outputs travel. The others are NULL. */
typedef enum Sent
{
	SEND_ALL,
	SEND_IDENTITY, /* the partitions and the key; without a key, all */
	SEND_PARTITIONS,
} Sent;

/* One pass over the relation. A row has the outputs, and room for two more values. */
typedef struct Pass
{
	RemoteReader *reader;
	const RowSet *rows;
	int width;
	const ValueType **types;
	CopyStream *stream;
	RankedRows *ranked; /* or NULL */
	RowSink sink;
	void *argument;
} Pass;

typedef struct RemoteSurvey
{
	SurveyTask task;
	Pass *pass;
	Shape *shape;
	Surveyor *surveyor;
	Survey *counts;	  /* in the surveyor's place, if rows come as counts */
	bool has_repeats; /* of a key that came as a bit */
} RemoteSurvey;

/* Hands the rows that are asked for to a caller. */
typedef struct Delivery
{
	Shape *shape;
	InternTable *locators; /* NULL for all rows */
	int width;
	TupleTableSlot *slot;
	RowCallback callback;
	void *argument;
	MemoryContext memory;
	List *places; /* ctids */
} Delivery;

static char *
outputs_sql(const RemoteReader *reader, const RowSet *rows, bool has_ctid, bool is_probe)
{
	return deparse_plain_outputs(
		&(PlainQuery){rows->comparison, rows->side, reader->from, has_ctid, is_probe});
}

/* The server plans the query, and so raises what it would for a name, a privilege or a policy. */
static Oid *
probe(RemoteReader *reader, const RowSet *rows, const char *select_list, int count)
{
	Remote *remote = reader->table->remote;

	if (reader->table->hides_rows)
		report_hidden_rows(reader->reader.name);

	RemoteRows *result = remote_query(
		remote,
		psprintf("SELECT %s FROM %s LIMIT 0", select_list, outputs_sql(reader, rows, false, true)),
		NIL);

	remote_release_locks(remote);
	if (result->columns < count)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the other server's answer has too few columns"));
	return result->types;
}

static Oid *
remote_describe(Reader *base, const RowSet *rows)
{
	RemoteReader *reader = (RemoteReader *) base;
	List *outputs = comparison_outputs(rows->comparison);
	Oid *types = probe(reader, rows, "*", list_length(outputs));

	for (int i = 0; i < list_length(outputs); i++)
	{
		const ValueType *type =
			value_type_describe(reader->table->remote, types[i], &reader->known_types);

		((Output *) list_nth(outputs, i))->value_types[rows->side] = type;
		types[i] = type->local;
	}
	return types;
}

static char *
past_condition(RemoteReader *reader, const RowSet *rows)
{
	if (!OidIsValid(rows->selection.past.type))
		return "true";

	Oid type = probe(reader, rows, MARK_COLUMN, 1)[0];

	return deparse_plain_past(
		rows, value_type_describe(reader->table->remote, type, &reader->known_types)->local);
}

static void
select_built_in(Pass *pass, int position, const char *sql, Oid type)
{
	copy_stream_select(pass->stream, position, sql, value_type_local(type), &exact_rules);
}

/* Selects the outputs. More can be selected before it is started. */
static Pass *
pass_create(RemoteReader *reader, const RowSet *rows, Sent sent, RowSink sink, void *argument)
{
	const Comparison *comparison = rows->comparison;
	List *outputs = comparison_outputs(comparison);
	int width = list_length(outputs);
	Pass *pass = palloc(sizeof(Pass));

	*pass = (Pass){reader,		 rows,
				   width,		 output_value_types(comparison, rows->side),
				   .sink = sink, .argument = argument};
	if (side_is_ranked(comparison, rows->side))
		pass->ranked = ranked_begin(comparison, rows->side, shape_of_rows(rows, &(Selection){0}));
	if (pass->ranked != NULL || (sent == SEND_IDENTITY && comparison->keys == NIL))
		sent = SEND_ALL;
	pass->stream = copy_stream_create(reader->table->remote, width + 2,
									  pass->ranked != NULL ? ranked_add : sink,
									  pass->ranked != NULL ? pass->ranked : argument);
	for (int i = 0; i < width; i++)
	{
		const Output *output = list_nth(outputs, i);
		Rules rules = rules_from_json(json_root(output->options));

		if (sent == SEND_ALL || i < list_length(comparison->partitions) ||
			(sent == SEND_IDENTITY && output->is_key))
			copy_stream_select(pass->stream, i, copy_form(output->alias, pass->types[i]),
							   pass->types[i], &rules);
	}
	return pass;
}

/* Which row of a key is the latest, and where a row stands, depend on rows that are not wanted. */
static void
pass_start(Pass *pass, bool has_ctid, const char *condition, const char *grouping)
{
	char *past = past_condition(pass->reader, pass->rows);
	char *from = outputs_sql(pass->reader, pass->rows, has_ctid, false);

	if (pass->ranked != NULL)
	{
		select_built_in(pass, pass->width, RANK_COLUMN, INT8OID);
		select_built_in(pass, pass->width + 1, past, BOOLOID);
	}
	else
		from =
			psprintf("%s WHERE %s AND %s AND %s %s", from,
					 deparse_plain_narrowing(pass->rows, pass->types), past, condition, grouping);
	copy_stream_start(pass->stream, from);
}

static void
pass_finish(Pass *pass)
{
	copy_stream_finish(pass->stream);
	remote_table_confirm(pass->reader->table);
	if (pass->ranked != NULL)
		ranked_end(pass->ranked, pass->sink, pass->argument);
}

static RemoteProgress
advance_survey(SurveyTask *task)
{
	return copy_stream_advance(((RemoteSurvey *) task)->pass->stream);
}

static Survey *
finish_survey(SurveyTask *task)
{
	RemoteSurvey *survey = (RemoteSurvey *) task;

	pass_finish(survey->pass);
	return survey->counts != NULL ? survey->counts : surveyor_finish(survey->surveyor);
}

static RemoteSurvey *
survey_of(RemoteReader *reader, const RowSet *rows)
{
	RemoteSurvey *survey = palloc(sizeof(RemoteSurvey));

	*survey = (RemoteSurvey){
		.task = {advance_survey, finish_survey, remote_socket(reader->table->remote)},
		.shape = shape_of_rows(rows, &rows->selection)};
	survey->surveyor = surveyor_create(survey->shape);
	return survey;
}

static void
survey_row(const NullableDatum *row, void *surveyor)
{
	surveyor_add_row(surveyor, row);
}

static SurveyTask *
begin_streaming(RemoteReader *reader, const RowSet *rows, Sent sent, const char *condition)
{
	RemoteSurvey *survey = survey_of(reader, rows);

	survey->pass = pass_create(reader, rows, sent, survey_row, survey->surveyor);
	pass_start(survey->pass, false, condition, "");
	return &survey->task;
}

/* Values that are equal there may not be equal to us, as '1 day' and '24 hours' are not. */
static char *
grouping_by_partitions(const Pass *pass, const char *also)
{
	List *terms = list_make1((char *) also);

	for (int i = 0; i < list_length(pass->rows->comparison->partitions); i++)
	{
		const Output *partition = list_nth(pass->rows->comparison->partitions, i);

		terms = lappend(terms, psprintf("%d, concat(%s) COLLATE \"C\"", i + 1, partition->alias));
	}
	return psprintf("GROUP BY %s HAVING count(*) > 0", strings_join(terms, ", "));
}

static void
add_count(const NullableDatum *row, void *argument)
{
	RemoteSurvey *survey = argument;

	(void) shape_read_identity(survey->shape, row);

	char *scope = shape_scope(survey->shape);

	if (shape_wants(survey->shape, scope))
		survey_group(survey->counts, scope)->rows += DatumGetInt64(row[survey->pass->width].value);
}

static SurveyTask *
begin_counting(RemoteReader *reader, const RowSet *rows)
{
	RemoteSurvey *survey = survey_of(reader, rows);
	Pass *pass = survey->pass = pass_create(reader, rows, SEND_PARTITIONS, add_count, survey);

	survey->counts = survey_create();
	select_built_in(pass, pass->width, "count(*)", INT8OID);
	pass_start(pass, false, "true", grouping_by_partitions(pass, "()"));
	return &survey->task;
}

/* Whether it takes our hash of a row's key to tell where the row counts. */
static bool
counting_takes_keys(const RowSet *rows)
{
	const Selection *selection = &rows->selection;

	return selection->buckets > 0 || selection->skip_keys != NIL || selection->sample != 0 ||
		   side_is_ranked(rows->comparison, rows->side);
}

bool
counting_takes_whole_rows(const RowSet *rows)
{
	return counting_takes_keys(rows) && rows->comparison->keys == NIL;
}

static SurveyTask *
remote_begin_survey(Reader *base, const RowSet *rows)
{
	RemoteReader *reader = (RemoteReader *) base;

	if (!rows->selection.count_only)
		return begin_streaming(reader, rows, SEND_ALL, "true");
	return counting_takes_keys(rows) ? begin_streaming(reader, rows, SEND_IDENTITY, "true")
									 : begin_counting(reader, rows);
}

static Survey *
remote_survey(Reader *reader, const RowSet *rows)
{
	return finish_survey(remote_begin_survey(reader, rows));
}

Survey *
remote_survey_where(RemoteReader *reader, const RowSet *rows, const char *condition)
{
	return finish_survey(begin_streaming(reader, rows, SEND_ALL, condition));
}

/* The row has a multiple of 64 for a key, a bit for each key from there on, and their number. */
static void
add_key_bits(const NullableDatum *row, void *argument)
{
	RemoteSurvey *survey = argument;
	int width = survey->pass->width;
	int key = survey->shape->keys.items[0].position;
	uint64 bits = row[width].isnull ? 0 : DatumGetUInt64(row[width].value);
	NullableDatum *each =
		memcpy(palloc(sizeof(NullableDatum) * width), row, sizeof(NullableDatum) * width);

	survey->has_repeats |= pg_popcount64(bits) != DatumGetInt16(row[width + 1].value);
	for (; bits != 0; bits &= bits - 1)
	{
		each[key].value = row[key].value + pg_rightmost_one_pos64(bits);
		surveyor_add_row(survey->surveyor, each);
	}
}

/* Keys from a sequence lie close together, and then take less than a byte each. NULL if not. */
static Survey *
count_by_key_bits(RemoteReader *reader, const RowSet *rows)
{
	const Output *key = linitial(rows->comparison->keys);

	if (list_length(rows->comparison->keys) != 1 || !is_integer(key->types[rows->side]))
		return NULL;

	RemoteRows *span =
		remote_query(reader->table->remote,
					 psprintf("SELECT max(%s)::numeric - min(%s) <= 16::numeric * %lld FROM %s",
							  key->alias, key->alias, (long long) reader->table->size.rows,
							  outputs_sql(reader, rows, false, false)),
					 NIL);

	if (!remote_bool(span, 0, 0))
		return NULL;

	RemoteSurvey *survey = survey_of(reader, rows);
	Pass *pass = survey->pass = pass_create(reader, rows, SEND_PARTITIONS, add_key_bits, survey);
	char *first = psprintf("%s::bigint & -64", key->alias);

	select_built_in(pass, survey->shape->keys.items[0].position, first, INT8OID);
	select_built_in(pass, pass->width,
					psprintf("bit_or(1::bigint << (%s & 63)::integer)", key->alias), INT8OID);
	select_built_in(pass, pass->width + 1, "least(count(*), 65)::smallint", INT2OID);
	pass_start(pass, false, "true", grouping_by_partitions(pass, first));

	Survey *counts = finish_survey(&survey->task);

	return survey->has_repeats ? NULL : counts;
}

Survey *
remote_count(RemoteReader *reader, const RowSet *given)
{
	RowSet rows = *given;
	Survey *survey = NULL;
	ListCell *cell;

	/* A survey that only counts does not tell how many of the rows are in a sample. */
	rows.selection.count_only = rows.selection.sample == 0;
	rows.selection.sketch_cells = 0;
	if (!counting_takes_keys(&rows))
		survey = finish_survey(begin_counting(reader, &rows));
	else if (rows.comparison->keys != NIL)
		survey = count_by_key_bits(reader, &rows);
	if (survey == NULL)
		survey = finish_survey(begin_streaming(reader, &rows, SEND_IDENTITY, "true"));
	foreach(cell, survey->groups)
	{
		SurveyGroup *group = lfirst(cell);

		group->digest =
			(Digest){.rows = rows.selection.count_only ? group->rows : group->digest.rows};
	}
	return survey;
}

static Delivery *
delivery_create(const RowSet *rows, const List *types, RowCallback callback, void *argument)
{
	Delivery *delivery = palloc(sizeof(Delivery));
	TupleDesc descriptor = CreateTemplateTupleDesc(list_length(types));
	const Selection *selection = &rows->selection;

	for (int i = 0; i < list_length(types); i++)
		TupleDescInitEntry(descriptor, (AttrNumber) (i + 1), NULL, list_nth_oid(types, i), -1, 0);
	*delivery = (Delivery){.shape = shape_of_rows(rows, &(Selection){0}),
						   .locators = selection->locators != NULL ? intern_create() : NULL,
						   .width = list_length(types),
						   .slot = MakeSingleTupleTableSlot(descriptor, &TTSOpsVirtual),
						   .callback = callback,
						   .argument = argument,
						   .memory = CurrentMemoryContext};
	for (int i = 0; selection->locators != NULL && i < selection->locator_count; i++)
		(void) intern_bytes(delivery->locators, &selection->locators[i], sizeof(uint64));
	return delivery;
}

static bool
is_asked_for(Delivery *delivery, const NullableDatum *row)
{
	if (delivery->locators == NULL)
		return true;
	(void) shape_read_identity(delivery->shape, row);

	uint64 locator = shape_locator(delivery->shape, row);

	return intern_find(delivery->locators, &locator, sizeof(locator)) != NULL;
}

static void
deliver(Delivery *delivery, const NullableDatum *values, int count)
{
	TupleTableSlot *slot = ExecClearTuple(delivery->slot);
	MemoryContext outer = MemoryContextSwitchTo(delivery->memory);

	for (int i = 0; i < count; i++)
	{
		slot->tts_values[i] = values[i].value;
		slot->tts_isnull[i] = values[i].isnull;
	}
	delivery->callback(ExecStoreVirtualTuple(slot), delivery->argument);
	MemoryContextSwitchTo(outer);
}

static void
deliver_row(const NullableDatum *row, void *argument)
{
	Delivery *delivery = argument;

	if (is_asked_for(delivery, row))
		deliver(delivery, row, delivery->width);
}

static void
deliver_key(const NullableDatum *row, void *argument)
{
	Delivery *delivery = argument;
	const StringInfoData *key = &delivery->shape->key;

	(void) shape_read_identity(delivery->shape, row);
	if (is_asked_for(delivery, row))
		deliver(delivery,
				&(NullableDatum){
					.value = PointerGetDatum(cstring_to_text_with_len(key->data, key->len))},
				1);
}

static void
note_place(const NullableDatum *row, void *argument)
{
	Delivery *delivery = argument;

	if (list_length(delivery->places) >= MOST_PLACES || !is_asked_for(delivery, row))
		return;

	uint64 place = DatumGetUInt64(row[delivery->width].value);
	MemoryContext outer = MemoryContextSwitchTo(delivery->memory);

	delivery->places =
		lappend(delivery->places, psprintf("(%u,%u)", (uint32) (place >> 16), (uint16) place));
	MemoryContextSwitchTo(outer);
}

/*
 * The other server cannot compute a locator, unless it is the key itself. So the keys come first,
 * each with its row's ctid, which cannot change for a version that our snapshot sees. Partitions
 * have the same ctids, so this can be true of more rows. NULL if it would not help.
 */
static char *
places_condition(RemoteReader *reader, const RowSet *rows, Delivery *delivery, const char *among)
{
	const Comparison *comparison = rows->comparison;
	const RemoteTable *table = reader->table;

	if (delivery->locators == NULL || delivery->shape->integer_key || comparison->keys == NIL ||
		comparison->mode == MODE_AGGREGATE || side_is_ranked(comparison, rows->side) ||
		table->kind == RELKIND_VIEW || table->has_foreign_tables || reader->from != table->name)
		return NULL;

	Pass *pass = pass_create(reader, rows, SEND_IDENTITY, note_place, delivery);

	/* As a bigint it is read with no call, and its six bytes are block and offset. */
	copy_stream_select(pass->stream, pass->width, "'\\x0000'::bytea || tidsend(" CTID_COLUMN ")",
					   value_type_local(INT8OID), &exact_rules);
	pass_start(pass, true, among, "");
	pass_finish(pass);
	if (list_length(delivery->places) >= MOST_PLACES)
		return NULL;
	return psprintf(CTID_COLUMN " = ANY (%s::tid[])",
					quote_literal_cstr(remote_array(delivery->places)));
}

static void
remote_fetch_rows(Reader *base, const RowSet *rows, RowCallback callback, void *argument)
{
	RemoteReader *reader = (RemoteReader *) base;
	List *types = NIL;
	ListCell *cell;

	foreach(cell, comparison_outputs(rows->comparison))
		types = lappend_oid(types, ((Output *) lfirst(cell))->types[rows->side]);

	Delivery *delivery = delivery_create(rows, types, callback, argument);

	/* Rows that both sides have cancel out. But in a set, one of them may match another's repeat.
	 */
	const char *among = delivery->locators != NULL && !delivery->shape->integer_key &&
								reader->suspects_of == rows->comparison &&
								rows->comparison->mode != MODE_SET
							? reader->suspects
							: "true";
	char *places = places_condition(reader, rows, delivery, among);
	Pass *pass = pass_create(reader, rows, SEND_ALL, deliver_row, delivery);

	base->point.rows_fetched |= delivery->locators == NULL && reader->suspects_of == NULL;
	pass_start(pass, places != NULL, places != NULL ? psprintf("%s AND %s", places, among) : among,
			   "");
	pass_finish(pass);
	ExecDropSingleTupleTableSlot(delivery->slot);
}

static void
remote_fetch_keys(Reader *reader, const RowSet *rows, RowCallback callback, void *argument)
{
	Delivery *delivery = delivery_create(rows, list_make1_oid(BYTEAOID), callback, argument);
	Pass *pass = pass_create((RemoteReader *) reader, rows, SEND_IDENTITY, deliver_key, delivery);

	pass_start(pass, false, "true", "");
	pass_finish(pass);
	ExecDropSingleTupleTableSlot(delivery->slot);
}

static List *
remote_columns(Reader *reader)
{
	return list_copy(((RemoteReader *) reader)->table->columns);
}

static RelationSize
remote_estimate(Reader *reader)
{
	return ((RemoteReader *) reader)->table->size;
}

static Jsonb *
remote_layout(Reader *reader)
{
	return remote_table_layout(((RemoteReader *) reader)->table);
}

static LayoutChange
remote_changed_since(Reader *reader, const Jsonb *layout)
{
	return remote_table_change(((RemoteReader *) reader)->table, layout);
}

static Jsonb *
remote_mark(Reader *reader, int64 page_budget)
{
	return remote_table_mark(((RemoteReader *) reader)->table, &reader->point);
}

static RelationChange
remote_change_since_mark(Reader *reader, const Jsonb *layout, const Jsonb *mark)
{
	return remote_table_change_since_mark(((RemoteReader *) reader)->table, layout, mark);
}

static void
remote_renew(Reader *reader)
{
	remote_renew_snapshot(((RemoteReader *) reader)->table->remote);
}

static Remote *
remote_connection(Reader *reader, const char **name)
{
	*name = ((RemoteReader *) reader)->table->name;
	return ((RemoteReader *) reader)->table->remote;
}

static TimestampTz
remote_moment(Reader *reader, TimestampTz local_moment)
{
	return ((Origin *) linitial(reader->point.origins))->moment;
}

static bool
remote_blocks_commit(Reader *reader)
{
	return false;
}

/* NULL unless the side is on another server, and says what its text means. */
static const char *
known_encoding(const Comparison *comparison, SideIndex side)
{
	const RemoteReader *reader = as_remote_reader(comparison->sides[side].reader);
	const char *encoding = reader != NULL ? remote_state(reader->table->remote)->encoding : NULL;

	return same_text(encoding, "SQL_ASCII") ? NULL : encoding;
}

static void
remote_inspect(Reader *reader, const RowSet *rows, Comparison *comparison)
{
	const char *source = known_encoding(comparison, SOURCE);
	const char *target = known_encoding(comparison, TARGET);

	/* Nothing is converted to SQL_ASCII, so different text could arrive as the same bytes. */
	if (rows->side == SOURCE && GetDatabaseEncoding() == PG_SQL_ASCII && source != NULL &&
		target != NULL && strcmp(source, target) != 0)
		comparison->obstacles = lappend(
			comparison->obstacles,
			diagnostic("encodings_differ",
					   psprintf("The source is in %s and the target in %s, and a database in "
								"SQL_ASCII converts neither.",
								source, target),
					   "Run the check from a database in UTF8."));
	if (((RemoteReader *) reader)->table->has_foreign_tables)
		comparison->omissions = lappend(
			comparison->omissions,
			diagnostic("snapshot_unreadable",
					   psprintf("Some %s rows come from a third server, outside the snapshot.",
								side_names[rows->side]),
					   NULL));
}

static const ReaderMethods remote_methods = {
	.columns = remote_columns,
	.describe = remote_describe,
	.inspect = remote_inspect,
	.survey = remote_survey,
	.begin_survey = remote_begin_survey,
	.fetch_rows = remote_fetch_rows,
	.fetch_keys = remote_fetch_keys,
	.estimate = remote_estimate,
	.layout = remote_layout,
	.changed_since = remote_changed_since,
	.mark = remote_mark,
	.change_since_mark = remote_change_since_mark,
	.renew = remote_renew,
	.connection = remote_connection,
	.moment = remote_moment,
	.blocks_commit = remote_blocks_commit,
};

RemoteReader *
as_remote_reader(Reader *reader)
{
	return reader->methods == &remote_methods ? (RemoteReader *) reader : NULL;
}

RemoteReader *
remote_reader_open(Remote *remote, const char *schema, const char *name)
{
	RemoteTable *table = remote_table_find(remote, schema, name);

	if (table == NULL)
		return NULL;

	const RemoteState *state = remote_state(remote);
	RemoteReader *reader = palloc(sizeof(RemoteReader));
	Origin *origin = palloc(sizeof(Origin));

	*origin = (Origin){pstrdup(state->system), "", pstrdup(state->snapshot), state->moment};
	*reader = (RemoteReader){.reader = {.methods = &remote_methods,
										.name = name_on_server(schema, name, state->server),
										.capabilities = READER_TAKES_CONDITIONS | READER_STREAMS,
										.instance = pstrdup(state->instance),
										.instance_oid = atooid(table->oid),
										.point = {.origins = list_make1(origin),
												  .rows_fetched = true,
												  .has_snapshot = true,
												  .log_position = state->log_position}},
							 .table = table,
							 .from = table->name};
	return reader;
}
