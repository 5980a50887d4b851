/*
 * The first pass over both sides of a comparison.
 */
#include "postgres.h"

#include "compare/reader_local.h"
#include "compare/side_by_side.h"
#include "compare/source_hashing.h"

/* A sketch then names one differing key in a thousand rows, or 2,000 if that is more. */
#define ROWS_PER_CELL 2000
#define FEWEST_CELLS 1024

static int64
sketch_cells(const Comparison *comparison)
{
	int64 rows = 0;

	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;
		RelationSize size = reader->methods->estimate(reader);

		rows = Max(rows, size.rows);
	}
	return Min(Max(rows / ROWS_PER_CELL, FEWEST_CELLS), SKETCH_MAX_CELLS);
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
	sum->differing_keys = list_concat(sum->differing_keys, part->differing_keys);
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

/* In the other modes, a row of the survey is not a row of the relation. */
static void
note_count(const Comparison *comparison, SideIndex side, const Selection *selection,
		   const Survey *survey)
{
	ReadPoint *point = &comparison->sides[side].reader->point;
	int64 rows = survey_rows(survey);

	if ((comparison->mode != MODE_BAG && comparison->mode != MODE_KEYED) ||
		OidIsValid(selection->past.type) || selection->locators != NULL)
		return;
	point->is_listed = comparison->watermark == NULL;
	point->listed_rows = rows;
	if (comparison->sides[side].filter != NULL || selection->only != NIL)
		return;
	point->is_counted = true;
	point->rows = rows + survey->left_out;
}

PairScan *
scan_begin(Comparison *comparison, Selection selection)
{
	PairScan *scan = palloc0(sizeof(PairScan));

	scan->comparison = comparison;
	scan->selection = selection;
	if (!selection.count_only)
		scan->selection.sketch_cells = sketch_cells(comparison);
	return scan;
}

/* A side that was not read has no survey. */
static void
scan_finish(PairScan *scan, Survey *const surveys[SIDES])
{
	InternTable *by_scope = intern_create();
	int levels = list_length(scan->comparison->partitions) + (scan->selection.buckets > 0);
	ListCell *cell;

	if (!scan->selection.count_only)
		scan->sketch = sketch_create(scan->selection.sketch_cells);
	for_each_side(side)
	{
		const Survey *survey = surveys[side];

		if (survey == NULL)
			continue;
		foreach(cell, survey->groups)
		{
			const SurveyGroup *group = lfirst(cell);
			Partition *partition = find_partition(scan, by_scope, group->scope);

			partition->rows[side] = group->rows;
			partition->digests[side] = group->digest;
		}
		scan->left_out[side] = survey->left_out;
		note_count(scan->comparison, side, &scan->selection, survey);
		if (scan->sketch != NULL && survey->sketch != NULL)
			(side == SOURCE ? sketch_add : sketch_subtract)(scan->sketch, survey->sketch);
	}
	foreach(cell, scan->selection.only)
		if (levels_in(lfirst(cell)) == levels)
			(void) find_partition(scan, by_scope, lfirst(cell));
	list_sort(scan->partitions, compare_scopes);
}

PairScan *
scan_survey(Comparison *comparison, Selection selection)
{
	PairScan *scan = scan_begin(comparison, selection);
	Survey *surveys[SIDES];

	if (selection.count_only || !comparison->hashes_at_source || !survey_at_source(scan, surveys))
		survey_side_by_side(comparison, &scan->selection, surveys);
	scan_finish(scan, surveys);
	return scan;
}

void
scan_survey_together(const List *scans)
{
	List *row_sets = NIL;
	ListCell *cell;

	foreach(cell, scans)
		for_each_side(side)
		{
			const PairScan *scan = lfirst(cell);
			RowSet *rows = palloc(sizeof(RowSet));

			*rows = (RowSet){scan->comparison, side, .selection = scan->selection};
			row_sets = lappend(row_sets, rows);
		}

	Survey **surveys = local_surveys(row_sets);

	foreach(cell, scans)
		scan_finish(lfirst(cell), &surveys[(Size) SIDES * foreach_current_index(cell)]);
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
