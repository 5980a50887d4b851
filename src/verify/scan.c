/*
 * The first pass over both sides of a comparison.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "verify/sandbox.h"
#include "verify/scan.h"

/* A sketch then names one differing key in a thousand rows, or 2,000 if that is more. */
#define ROWS_PER_CELL 2000
#define FEWEST_CELLS 1024

#define MAX_LATE_KEYS 1000000

typedef struct SideQuery
{
	Statement statement;
	RowCallback callback;
	void *argument;
	bool gave_rows;
} SideQuery;

static void
pass_on_row(TupleTableSlot *row, void *argument)
{
	SideQuery *query = argument;

	query->gave_rows = true;
	query->callback(row, query->argument);
}

static void
run_side_query(void *argument)
{
	SideQuery *query = argument;

	query_as_caller(query->statement.sql, query->statement.args, pass_on_row, query);
}

static bool
says_extension_is_absent(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_UNDEFINED_SCHEMA ||
		   error->sqlerrcode == ERRCODE_UNDEFINED_FUNCTION;
}

typedef Statement (*Deparser)(const Comparison *, SideIndex, const Selection *);

/* A server can be declared to have the extension and not have it. Only trying tells. */
static void
scan_side(Comparison *comparison, SideIndex index, const Selection *selection, Deparser deparse,
		  RowCallback callback, void *argument)
{
	Side *side = &comparison->sides[index];
	SideQuery query = {deparse(comparison, index, selection), callback, argument, false};

	if (side->is_foreign && !side->lacks_extension)
	{
		ErrorData *error = attempt(run_side_query, &query);

		if (error == NULL)
			return;
		if (query.gave_rows || !says_extension_is_absent(error))
			ReThrowError(error);
		side->lacks_extension = true;
		query.statement = deparse(comparison, index, selection);
	}
	run_side_query(&query);
}

static void
keep_bytes(TupleTableSlot *row, void *argument)
{
	*(Datum *) argument = datumCopy(row->tts_values[0], false, -1);
}

static void
survey_relation(PairScan *scan, SideIndex side, const char *shard, bool is_foreign, Survey *sum)
{
	Selection selection = scan->selection;
	Capture *capture = &scan->captures[side];
	Datum bytes = 0;

	selection.shard = shard;
	scan_side(scan->comparison, side, &selection, deparse_survey, keep_bytes, &bytes);

	Survey *survey = survey_from_bytea(bytes);

	if (strcmp(survey->origin.process, origin_here().process) != 0 && is_foreign)
		capture->origins = lappend(capture->origins, &survey->origin);
	else if (is_foreign)
		capture->rows_fetched = true;
	else
		capture->read_here = true;
	survey_add(sum, survey);
}

static Survey *
survey_side(PairScan *scan, SideIndex index)
{
	Side *side = &scan->comparison->sides[index];
	ComparisonMode mode = scan->comparison->mode;
	Survey *sum = survey_create();
	bool some_lack_extension = side->lacks_extension;
	ListCell *cell;

	/* The other modes need all the rows in one place. */
	if (side->shards == NIL || (mode != MODE_BAG && mode != MODE_KEYED && mode != MODE_SET))
	{
		survey_relation(scan, index, NULL, side->is_foreign, sum);
		return sum;
	}
	foreach(cell, side->shards)
	{
		side->lacks_extension = false;
		survey_relation(scan, index, qualified_name(lfirst_oid(cell)),
						get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE, sum);
		some_lack_extension |= side->lacks_extension;
	}
	side->lacks_extension = some_lack_extension;
	return sum;
}

static int64
sketch_cells(const Comparison *comparison)
{
	Rows *rows = query_read("SELECT greatest(incql_internal.estimated_rows($1),"
							" incql_internal.estimated_rows($2))",
							ARGS(arg_oid(comparison->sides[SOURCE].relation),
								 arg_oid(comparison->sides[TARGET].relation)));

	return Min(Max(rows_int8(rows, 0, 0) / ROWS_PER_CELL, FEWEST_CELLS), SKETCH_MAX_CELLS);
}

static Partition *
find_partition(PairScan *scan, InternTable *by_scope, const char *scope)
{
	Interned *entry = intern_bytes(by_scope, scope, (int) strlen(scope));

	if (entry->payload == NULL)
	{
		Partition *partition = entry->payload = palloc0(sizeof(Partition));

		partition->scope = entry->bytes;
		scan->partitions = lappend(scan->partitions, partition);
	}
	return entry->payload;
}

void
partition_add(Partition *sum, const Partition *part, int columns)
{
	for_each_side(side)
	{
		sum->rows[side] += part->rows[side];
		digest_add(&sum->digests[side], &part->digests[side]);
	}
	sum->is_only_counted |= part->is_only_counted;
	sum->missing += part->missing;
	sum->extra += part->extra;
	sum->changed += part->changed;
	sum->tolerated += part->tolerated;
	digest_add(&sum->discrepancy, &part->discrepancy);
	sum->examples = list_concat(sum->examples, part->examples);
	if (part->changed_by_column != NULL && sum->changed_by_column == NULL)
		sum->changed_by_column = palloc0(sizeof(int64) * columns);
	for (int i = 0; part->changed_by_column != NULL && i < columns; i++)
		sum->changed_by_column[i] += part->changed_by_column[i];
}

static int
levels_in(const char *scope)
{
	int levels = 0;

	for (; *scope != '\0'; scope++)
		levels += *scope == '/';
	return levels;
}

static int
compare_scopes(const ListCell *a, const ListCell *b)
{
	return strcmp(((Partition *) lfirst(a))->scope, ((Partition *) lfirst(b))->scope);
}

PairScan *
scan_survey(Comparison *comparison, Selection selection)
{
	PairScan *scan = palloc0(sizeof(PairScan));
	InternTable *by_scope = intern_create();
	int levels = list_length(comparison->partitions) + (selection.buckets > 0);
	ListCell *cell;

	scan->comparison = comparison;
	scan->selection = selection;
	if (!selection.count_only)
	{
		scan->selection.sketch_cells = sketch_cells(comparison);
		scan->sketch = sketch_create(scan->selection.sketch_cells);
	}
	for_each_side(side)
	{
		if (OidIsValid(selection.past.type) && comparison->watermark->sql[side] == NULL)
			continue;

		Survey *survey = survey_side(scan, side);

		foreach(cell, survey->groups)
		{
			const SurveyGroup *group = lfirst(cell);
			Partition *partition = find_partition(scan, by_scope, group->scope);

			partition->rows[side] = group->rows;
			partition->digests[side] = group->digest;
		}
		scan->left_out[side] = survey->left_out;
		if (scan->sketch != NULL && survey->sketch != NULL)
			(side == SOURCE ? sketch_add : sketch_subtract)(scan->sketch, survey->sketch);
	}
	foreach(cell, selection.only)
		if (levels_in(lfirst(cell)) == levels)
			(void) find_partition(scan, by_scope, lfirst(cell));
	list_sort(scan->partitions, compare_scopes);
	return scan;
}

static int64
rows_on_both_sides(const PairScan *scan)
{
	int64 rows = 0;
	ListCell *cell;

	foreach(cell, scan->partitions)
		for_each_side(side)
			rows += ((Partition *) lfirst(cell))->rows[side];
	return rows;
}

bool
scan_skips_rows(Comparison *comparison, Selection selection)
{
	selection.count_only = true;

	int64 kept = rows_on_both_sides(scan_survey(comparison, selection));

	selection.skip_keys = NIL;
	return kept != rows_on_both_sides(scan_survey(comparison, selection));
}

static bool
has_hashed_rows(const PairScan *scan)
{
	ListCell *cell;

	foreach(cell, scan->partitions)
		for_each_side(side)
			if (((Partition *) lfirst(cell))->digests[side].rows > 0)
				return true;
	return false;
}

void
scan_require_rows(const PairScan *scan)
{
	if (rows_on_both_sides(scan) == 0 && scan->left_out[SOURCE] + scan->left_out[TARGET] > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("every row is past the watermark"), errdetail("Nothing would be compared."),
				errhint("Choose a later watermark."));
	if (scan->selection.sample != 0 && rows_on_both_sides(scan) > 0 && !has_hashed_rows(scan))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the sample holds no row"),
				errdetail("No value would be compared."),
				errhint("Give a larger sample, or compare all rows."));
}

static void
keep_key(TupleTableSlot *row, void *argument)
{
	List **keys = argument;
	bytea *key = DatumGetByteaPP(row->tts_values[0]);

	if (list_length(*keys) >= MAX_LATE_KEYS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("too many rows are past the watermark"),
				errdetail("At most %d can be left out.", MAX_LATE_KEYS),
				errhint("Choose a later watermark, or bound both sides with a filter."));
	*keys = lappend(*keys, hex_string(VARDATA_ANY(key), (int) VARSIZE_ANY_EXHDR(key)));
}

List *
scan_late_keys(Comparison *comparison, Arg watermark, const char *time_zone)
{
	Selection selection = {.past = watermark, .time_zone = time_zone};
	List *keys = NIL;

	for_each_side(side)
		if (comparison->watermark->sql[side] != NULL)
			scan_side(comparison, side, &selection, deparse_keys, keep_key, &keys);
	return keys;
}
