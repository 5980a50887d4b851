/*
 * Having other servers hash their own rows, with nothing but built-in SQL.
 *
 * SQL cannot compute our encoding at any useful speed, and it does not have to. Rows that have the
 * same types and the same binary form are equal under every profile. So both sides spread their
 * rows over cells, and sum a hash of that form in each. Where the sums agree, the cell has the same
 * rows on both sides. The other cells are suspects. Their rows travel, and our own equality
 * decides.
 *
 * A survey is a sum over rows. So each side's survey is that of the common rows plus that of its
 * suspects, and verdicts and fingerprints come out as if every row had travelled. The common rows
 * are surveyed on the side that is here. If neither is, they are only counted: their hashes would
 * be the same on both sides, so all that is lost is the digests in the verdict's details.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "compare/copy_stream.h"
#include "compare/reader_remote.h"
#include "compare/source_hashing.h"
#include "digest/surveyor.h"

#define SUM_BYTES 16
#define MOST_CELLS 65536

/* More cells mean more sums, and fewer rows in each suspect. We aim at so many differences. */
#define EXPECTED_DIFFERENCES 100

/* The planner hashes at the source for a table this large, on a server this far away. */
#define LARGE_BYTES ((int64) 64 * 1024 * 1024)
#define FAR_MICROSECONDS 5000

/* As it travels, big-endian. */
typedef struct CellSum
{
	uint32 cell;
	uint32 rows;
	char sum[SUM_BYTES];
} CellSum;

typedef struct HashedSide
{
	RowSet rows;
	RemoteReader *remote; /* NULL for the side that is here */
	char *from;			  /* the rows, ending in a WHERE clause */
	char *image;		  /* a row's binary form */
	char *cell;
	int cell_count;
	CellSum *sums; /* by cell */
} HashedSide;

typedef struct LocalSuspects
{
	Surveyor *surveyor;
	NullableDatum *row;
	MemoryContext row_memory;
} LocalSuspects;

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

static bool
is_number(Oid type)
{
	return is_integer(type) || type == NUMERICOID;
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

/* A type that both can be cast to without changing what they are equal to; or InvalidOid. */
static Oid
common_type(const ValueType *a, const ValueType *b)
{
	Oid x = a->local;
	Oid y = b->local;

	if (is_string(x) && is_string(y))
		return TEXTOID;
	if (value_types_spell_alike(a, b))
		return x;
	if (is_integer(x) && is_integer(y))
		return INT8OID;
	return is_number(x) && is_number(y) ? NUMERICOID : InvalidOid;
}

/* Widening a real keeps its value, but not the decimal that numeric_scale would round. */
static Oid
image_type(const Output *output, const ValueType *a, const ValueType *b)
{
	if (a->local != b->local && is_float(a->local) && is_float(b->local) &&
		json_get(json_root(output->options), "numeric_scale") == NULL)
		return FLOAT8OID;
	return common_type(a, b);
}

/* Sees through this database's own types too, which the local reader has had no need to. */
static const ValueType **
described_types(const Comparison *comparison, SideIndex side)
{
	const ValueType **types = output_value_types(comparison, side);
	List *known = NIL;

	if (as_remote_reader(comparison->sides[side].reader) == NULL)
		for (int i = 0; i < list_length(comparison_outputs(comparison)); i++)
			types[i] = value_type_describe(NULL, types[i]->local, &known);
	return types;
}

static bool
some_encoding_is(const Comparison *comparison, bool (*test)(int encoding))
{
	for_each_side(side)
	{
		RemoteReader *reader = as_remote_reader(comparison->sides[side].reader);

		if (reader != NULL &&
			test(pg_char_to_encoding(remote_state(reader->table->remote)->encoding)))
			return true;
	}
	return test(GetDatabaseEncoding());
}

static bool
is_unknown_encoding(int encoding)
{
	return encoding == PG_SQL_ASCII;
}

static bool
is_not_utf8(int encoding)
{
	return encoding != PG_UTF8;
}

/* NULL if there is none. */
static const char *
obstacle(const Comparison *comparison)
{
	List *outputs = comparison_outputs(comparison);
	const ValueType **types[SIDES];

	if (comparison->mode != MODE_BAG && comparison->mode != MODE_KEYED &&
		comparison->mode != MODE_SET)
		return "This comparison needs all its rows in one place.";
	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;

		if (as_remote_reader(reader) == NULL && !(reader->capabilities & READER_SHARES_SNAPSHOT))
			return psprintf("The %s cannot hash its rows in the same way.", side_names[side]);
		types[side] = described_types(comparison, side);
	}
	if (some_encoding_is(comparison, is_unknown_encoding))
		return "A database with the encoding SQL_ASCII does not say what its text means.";
	for (int i = 0; i < list_length(outputs); i++)
		if (!OidIsValid(image_type(list_nth(outputs, i), types[SOURCE][i], types[TARGET][i])))
			return psprintf("\"%s\" is of type %s in the source and %s in the target.",
							((Output *) list_nth(outputs, i))->name, types[SOURCE][i]->name,
							types[TARGET][i]->name);
	return NULL;
}

HashPlace
hash_place_choose(const Comparison *comparison, Strategy strategy, HashAt wish)
{
	bool has_choice = false;
	bool is_worth_it = false;

	for_each_side(side)
	{
		RemoteReader *reader = as_remote_reader(comparison->sides[side].reader);

		has_choice |= reader != NULL;
		is_worth_it |= reader != NULL && reader->table->size.bytes >= LARGE_BYTES &&
					   remote_state(reader->table->remote)->round_trip >= FAR_MICROSECONDS;
	}
	if (!has_choice)
		return (HashPlace){0};
	if (wish == HASH_HERE)
		return (HashPlace){false, "That is requested."};
	if (wish == HASH_ANYWHERE && !is_worth_it)
		return (HashPlace){false,
						   "The table is small or its server is near, and sending rows costs "
						   "that server less than hashing them."};
	if (strategy != PARTITION_DIGEST && strategy != SAMPLE)
		return (HashPlace){false, psprintf("The strategy %s does not start from sums of hashes.",
										   strategy_names[strategy])};

	const char *reason = obstacle(comparison);

	if (reason != NULL)
		return (HashPlace){false, reason};
	return (HashPlace){true, wish == HASH_AT_SOURCE
								 ? "That is requested."
								 : "The table is large, and its server is more than 5 ms away."};
}

/*
 * The binary form of text is in the client's encoding, and in a parallel worker in the database's.
 * Unless all of those are UTF-8, different text could have the same bytes.
 */
static char *
image_term(const char *alias, const ValueType *own, Oid common, bool converts)
{
	char *sql = copy_form(alias, own);

	if (!copy_form_is_text(own))
		return psprintf("CAST(%s AS %s)", sql, format_type_with_typemod(common, -1));
	return psprintf(converts ? "convert_to(%s::text, 'UTF8')" : "%s::text", sql);
}

/* A new salt for each read leaves nobody the chance to choose rows whose hashes add up alike. */
static char *
salt_sql(void)
{
	char salt[SUM_BYTES];

	if (!pg_strong_random(salt, sizeof(salt)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values"));
	return psprintf("'%s'::uuid", hex_string(salt, sizeof(salt)));
}

static int
cell_count(const Comparison *comparison)
{
	double bytes = 0;

	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;
		RelationSize size = reader->methods->estimate(reader);

		bytes = Max(bytes, (double) size.bytes);
	}
	return (int) Min(Max(sqrt(bytes * EXPECTED_DIFFERENCES / sizeof(CellSum)), 64), MOST_CELLS);
}

/*
 * By the key, so that a changed row spoils one cell, and finding a cell's rows takes no SHA-256. If
 * two servers computed it differently, every cell would merely be a suspect.
 */
static char *
cell_sql(const Comparison *comparison, SideIndex side, const char *image, int cells)
{
	const Output *first = comparison->keys != NIL ? linitial(comparison->keys) : NULL;
	List *terms = NIL;
	ListCell *cell;
	char *hash;

	foreach(cell, comparison->keys)
	{
		const Output *key = lfirst(cell);
		Oid type = key->types[side];

		/* Padding, and a number's trailing zeros, can differ between types that have one image. */
		terms = lappend(terms, is_string(type) ? psprintf("%s::text", key->alias) : key->alias);
	}
	if (first == NULL)
		hash = psprintf("hashtext(encode(%s, 'hex') COLLATE \"C\")", image);
	else if (list_length(terms) == 1 && is_integer(first->types[SOURCE]) &&
			 is_integer(first->types[TARGET]))
		hash = psprintf("coalesce(hashint8(%s), 0)", first->alias);
	else
		hash = psprintf("hashtext(concat_ws(' ', %s, '') COLLATE \"C\")",
						strings_join(list_truncate(terms, FUNC_MAX_ARGS - 2), ", "));
	return psprintf("((%s & 2147483647) %% %d)", hash, cells);
}

static void
prepare_sides(const PairScan *scan, HashedSide sides[SIDES])
{
	const Comparison *comparison = scan->comparison;
	List *outputs = comparison_outputs(comparison);
	const ValueType **types[SIDES] = {described_types(comparison, SOURCE),
									  described_types(comparison, TARGET)};
	bool converts =
		some_encoding_is(comparison, is_not_utf8) || pg_get_client_encoding() != PG_UTF8;
	int cells = cell_count(comparison);
	char *salt = salt_sql();

	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;
		HashedSide *hashed = &sides[side];
		List *terms = list_make1(salt);

		for (int i = 0; i < list_length(outputs); i++)
		{
			const Output *output = list_nth(outputs, i);

			terms =
				lappend(terms, image_term(output->alias, types[side][i],
										  image_type(output, types[SOURCE][i], types[TARGET][i]),
										  converts));
		}
		*hashed = (HashedSide){.rows = {comparison, side, scan->selection},
							   .remote = as_remote_reader(reader),
							   .image = psprintf("record_send(ROW(%s))", strings_join(terms, ", ")),
							   .cell_count = cells,
							   .sums = palloc0(sizeof(CellSum) * cells)};
		hashed->cell = cell_sql(comparison, side, hashed->image, cells);
		hashed->from =
			psprintf("%s WHERE %s",
					 deparse_plain_outputs(&(PlainQuery){
						 comparison, side,
						 .from = hashed->remote != NULL ? hashed->remote->from : reader->name}),
					 deparse_plain_narrowing(&hashed->rows, types[side]));
	}
}

#define HASH_WORD(from) "('x' || encode(substr(hash, " from ", 8), 'hex'))::bit(64)::bigint"

#define SELECT_SUMS                                                                                \
	"string_agg(int4send(cell) || int4send(rows::integer) || substr(sha256(sums::bytea), 1, 16), " \
	"'')"

/* OFFSET has each row hashed once. It does not keep the query from running in parallel. */
static char *
cells_sql(const HashedSide *side)
{
	return psprintf(
		"(SELECT cell, count(*) AS rows,"
		" sum(" HASH_WORD("1") ") || ' ' || sum(" HASH_WORD(
			"9") ") AS sums"
				 " FROM (SELECT %s AS cell, sha256(%s) AS hash FROM %s OFFSET 0) AS hashed"
				 " GROUP BY cell) AS cells",
		side->cell, side->image, side->from);
}

static void
keep_sums(const NullableDatum *row, void *argument)
{
	HashedSide *side = argument;
	const bytea *sums = row->isnull ? NULL : DatumGetByteaPP(row->value);
	Size length = sums != NULL ? VARSIZE_ANY_EXHDR(sums) : 0;

	for (Size at = 0; at < length; at += sizeof(CellSum))
	{
		CellSum sum = {.cell = PG_UINT32_MAX};

		if (at + sizeof(sum) <= length)
			memcpy(&sum, VARDATA_ANY(sums) + at, sizeof(sum));
		if (pg_ntoh32(sum.cell) >= (uint32) side->cell_count)
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("the other server sent malformed sums"));
		side->sums[pg_ntoh32(sum.cell)] = sum;
	}
}

static void
keep_local_sums(TupleTableSlot *row, void *side)
{
	keep_sums(&(NullableDatum){row->tts_values[0], row->tts_isnull[0]}, side);
}

/* The other servers work while this one does. */
static void
sum_cells(HashedSide sides[SIDES])
{
	CopyStream *streams[SIDES] = {NULL, NULL};

	for_each_side(side)
		if (sides[side].remote != NULL)
		{
			Remote *remote = sides[side].remote->table->remote;

			/* Enough for the most cells, which would otherwise be spilled to disk there. */
			(void) remote_query(remote, "SET LOCAL work_mem = '32MB'", NIL);
			streams[side] = copy_stream_create(remote, 1, keep_sums, &sides[side]);
			copy_stream_select(streams[side], 0, SELECT_SUMS, value_type_local(BYTEAOID), NULL);
			copy_stream_start(streams[side], cells_sql(&sides[side]));
		}
	for_each_side(side)
		if (sides[side].remote == NULL)
			query_as_caller(psprintf("SELECT " SELECT_SUMS " FROM %s", cells_sql(&sides[side])),
							NO_ARGS, keep_local_sums, &sides[side]);
	for_each_side(side)
		if (sides[side].remote != NULL)
		{
			copy_stream_finish(streams[side]);
			remote_table_confirm(sides[side].remote->table);
		}
}

/* A bit for each cell, in hexadecimal. */
static char *
find_suspects(const HashedSide sides[SIDES], int *count)
{
	int bytes = sides->cell_count / BITS_PER_BYTE + 1;
	uint8 *bits = palloc0(bytes);

	*count = 0;
	for (int cell = 0; cell < sides->cell_count; cell++)
		if (memcmp(&sides[SOURCE].sums[cell], &sides[TARGET].sums[cell], sizeof(CellSum)) != 0)
		{
			bits[cell / BITS_PER_BYTE] |= 1 << cell % BITS_PER_BYTE;
			++*count;
		}
	return hex_string(bits, bytes);
}

static int64
rows_of(const HashedSide *side)
{
	int64 rows = 0;

	for (int cell = 0; cell < side->cell_count; cell++)
		rows += pg_ntoh32(side->sums[cell].rows);
	return rows;
}

static void
add_local_suspect(TupleTableSlot *row, void *argument)
{
	LocalSuspects *suspects = argument;
	MemoryContext outer = MemoryContextSwitchTo(suspects->row_memory);

	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
		suspects->row[i] = (NullableDatum){row->tts_values[i], row->tts_isnull[i]};
	surveyor_add_row(suspects->surveyor, suspects->row);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(suspects->row_memory);
}

static Survey *
survey_suspects(HashedSide *side, const char *bits)
{
	const RowSet *rows = &side->rows;
	char *condition = psprintf("get_bit('\\x%s'::bytea, %s) = 1", bits, side->cell);
	List *aliases = NIL;
	ListCell *cell;

	if (side->remote != NULL)
	{
		side->remote->suspects = condition;
		side->remote->suspects_of = rows->comparison;
		return remote_survey_where(side->remote, rows, condition);
	}
	foreach(cell, comparison_outputs(rows->comparison))
		aliases = lappend(aliases, ((Output *) lfirst(cell))->alias);

	LocalSuspects suspects = {
		surveyor_create(shape_of_rows(rows, &rows->selection)),
		palloc(sizeof(NullableDatum) * list_length(aliases)),
		AllocSetContextCreate(CurrentMemoryContext, "incql row", ALLOCSET_DEFAULT_SIZES)};

	query_as_caller(
		psprintf("SELECT %s FROM %s AND %s", strings_join(aliases, ", "), side->from, condition),
		NO_ARGS, add_local_suspect, &suspects);
	MemoryContextDelete(suspects.row_memory);
	return surveyor_finish(suspects.surveyor);
}

/* Takes the suspects out of a survey of all the side's rows. */
static void
leave_common_rows(Survey *survey, const Survey *suspects, bool has_sums)
{
	ListCell *cell;

	foreach(cell, suspects->groups)
	{
		const SurveyGroup *part = lfirst(cell);
		SurveyGroup *group = survey_group(survey, part->scope);

		group->rows -= part->rows;
		digest_subtract(&group->digest,
						has_sums ? &part->digest : &(Digest){.rows = part->digest.rows});
		if (group->rows < 0 || group->digest.rows < 0)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("a side gave other rows when it was read again"),
					errdetail("It uses a volatile function, or reads a third server."),
					errhint("Run the check again, or on a copy that holds still."));
	}
	survey->left_out -= suspects->left_out;
	if (survey->sketch != NULL && suspects->sketch != NULL)
		sketch_subtract(survey->sketch, suspects->sketch);
}

bool
survey_at_source(PairScan *scan, Survey *surveys[SIDES])
{
	Selection *selection = &scan->selection;
	HashedSide sides[SIDES];
	Survey *suspects[SIDES];
	int suspect_count;

	if (obstacle(scan->comparison) != NULL)
		return false;
	prepare_sides(scan, sides);
	sum_cells(sides);

	char *bits = find_suspects(sides, &suspect_count);

	if (suspect_count > sides->cell_count / 2)
		return false;

	/* Buckets that will be folded are not worth the keys that it takes to count them. */
	if (Max(rows_of(&sides[SOURCE]), rows_of(&sides[TARGET])) < selection->folds_below)
		selection->buckets = 0;
	selection->sketch_cells =
		Min(Max(selection->sketch_cells, 2 * suspect_count), SKETCH_MAX_CELLS);
	for_each_side(side)
	{
		sides[side].rows.selection = *selection;
		suspects[side] = suspect_count > 0 ? survey_suspects(&sides[side], bits) : survey_create();
		if (sides[side].remote != NULL)
			sides[side].remote->reader.point.rows_fetched = false;
	}

	SideIndex surveyed = sides[SOURCE].remote == NULL ? SOURCE : TARGET;
	HashedSide *whole = &sides[surveyed];
	Reader *reader = scan->comparison->sides[surveyed].reader;

	scan->lacks_digests = whole->remote != NULL && !counting_takes_whole_rows(&whole->rows);
	reader->point.rows_fetched |= whole->remote != NULL && !scan->lacks_digests;

	Survey *common = scan->lacks_digests ? remote_count(whole->remote, &whole->rows)
										 : reader->methods->survey(reader, &whole->rows);

	leave_common_rows(common, suspects[surveyed], !scan->lacks_digests);
	for_each_side(side)
	{
		surveys[side] = survey_create();
		survey_add(surveys[side], common);
		survey_add(surveys[side], suspects[side]);
	}
	return true;
}
