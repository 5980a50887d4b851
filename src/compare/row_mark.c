/*
 * The rule by which a row mark tells whether rows have changed, on any PostgreSQL server.
 */
#include "postgres.h"

#include "common/arrays.h"
#include "compare/row_mark.h"

const char *const relation_status_names[RELATION_STATUSES] = {
	"unchanged", "unknown", "rows_changed", "definition_changed", "replaced", "dropped", "created"};

void
row_mark_write(JsonBuilder *object, const RowMark *mark)
{
	json_add_int(object, "xmin", mark->xmin);
	json_add_int(object, "xmax", mark->xmax);
	json_add_int(object, "doubtful_from", mark->doubtful_from);
	if (mark->rows != ROWS_UNCOUNTED)
		json_add_int(object, "rows", mark->rows);
	json_begin_array(object, "running");
	for (int i = 0; i < mark->running_count; i++)
		json_add_int(object, NULL, mark->running[i]);
	json_end(object);
}

RowMark
row_mark_read(const JsonbValue *object)
{
	List *running = json_elements(json_get(object, "running"));
	RowMark mark = {.xmin = json_int(json_get(object, "xmin"), 0),
					.xmax = json_int(json_get(object, "xmax"), 0),
					.doubtful_from = json_int(json_get(object, "doubtful_from"), 0),
					.running_count = list_length(running),
					.running = palloc(sizeof(int64) * list_length(running)),
					.rows = json_int(json_get(object, "rows"), ROWS_UNCOUNTED)};

	for (int i = 0; i < mark.running_count; i++)
		mark.running[i] = json_int(list_nth(running, i), 0);
	qsort(mark.running, mark.running_count, sizeof(int64), compare_int64s);
	return mark;
}

bool
row_mark_is_legible(const RowMark *mark, int64 next_xid)
{
	return next_xid >= mark->xmax && next_xid - mark->xmin < PG_INT32_MAX;
}

void
census_note_writer(RowCensus *census, const RowMark *mark, int64 writer)
{
	if (writer >= mark->xmax ||
		(mark->running_count > 0 && bsearch(&writer, mark->running, mark->running_count,
											sizeof(int64), compare_int64s) != NULL))
		census->has_unseen = true;
	else if (writer >= mark->doubtful_from)
		census->has_doubtful = true;
}

RelationChange
census_verdict(const RowCensus *census, const RowMark *mark)
{
	if (census->has_unseen)
		return (RelationChange){RELATION_ROWS_CHANGED, "A row was inserted or updated."};
	if (mark->rows == ROWS_UNCOUNTED)
		return CHANGE_UNKNOWN(
			"The check did not count all of its rows, so a deletion would not show.");
	if (census->rows != mark->rows)
		return (RelationChange){RELATION_ROWS_CHANGED,
								psprintf("It had %lld rows, and has %lld.", (long long) mark->rows,
										 (long long) census->rows)};
	if (census->has_doubtful)
		return CHANGE_UNKNOWN(
			"A row was written so close to the check that it may have come after.");
	return UNCHANGED;
}
