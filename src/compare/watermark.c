/*
 * The rows that a watermark leaves out, and those that are newer than one.
 */
#include "postgres.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "compare/watermark.h"
#include "digest/key_set.h"
#include "types/scope.h"

#define MAX_LATE_KEYS 1000000

typedef struct LateKeys
{
	KeySet *seen;
	List *keys;
	int rows;
} LateKeys;

static void
keep_key(TupleTableSlot *row, void *argument)
{
	LateKeys *late = argument;
	bytea *key = DatumGetByteaPP(row->tts_values[0]);

	if (late->rows++ >= MAX_LATE_KEYS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("too many rows are past the watermark"),
				errdetail("At most %d can be left out.", MAX_LATE_KEYS),
				errhint("Choose a later watermark, or bound both sides with a filter."));
	if (key_set_add(late->seen, VARDATA_ANY(key), (int) VARSIZE_ANY_EXHDR(key)))
		late->keys =
			lappend(late->keys, hex_string(VARDATA_ANY(key), (int) VARSIZE_ANY_EXHDR(key)));
}

/* The encoded keys, in hexadecimal, of the rows on either side that are past the watermark. */
static List *
late_keys(Comparison *comparison, const Watermark *watermark)
{
	Selection selection = {.past = watermark->value, .time_zone = watermark->time_zone};
	LateKeys late = {.seen = key_set_create(0)};

	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;

		if (comparison->watermark->sql[side] != NULL)
			reader->methods->fetch_keys(reader, &(RowSet){comparison, side, .selection = selection},
										keep_key, &late);
	}
	return late.keys;
}

Selection
selection_for_options(Comparison *comparison, const RunOptions *options)
{
	Selection selection = {.time_zone = options->watermark.time_zone};

	if (options->sample < 1)
		selection.sample = Max((int64) (options->sample * 4294967296.0), 1);
	if (options->watermark.column != NULL)
		selection.skip_keys = late_keys(comparison, &options->watermark);
	return selection;
}

List *
scopes_newer_than(Comparison *comparison, Selection selection, const Watermark *earlier)
{
	List *scopes = NIL;
	ListCell *cell;

	selection.past = earlier->value;
	selection.time_zone = earlier->time_zone;
	selection.count_only = true;
	foreach(cell, scan_survey(comparison, selection)->partitions)
	{
		const char *scope = ((Partition *) lfirst(cell))->scope;
		char *child = pnstrdup(scope, 1 + strcspn(scope + 1, "/"));

		if (scopes == NIL || strcmp(llast(scopes), child) != 0)
			scopes = lappend(scopes, child);
	}
	return scopes;
}

static void
add_with_ancestors(InternTable *scopes, const char *scope)
{
	for (int length = (int) strlen(scope); length > 0; length = scope_parent_length(scope, length))
		(void) intern_bytes(scopes, scope, length);
	(void) intern_string(scopes, "");
}

LeftOut
left_out_of(Comparison *comparison, Selection selection)
{
	LeftOut left_out = {intern_create(), intern_create()};
	InternTable *kept = intern_create();
	ListCell *cell;

	selection.sample = 0;
	selection.count_only = true;
	foreach(cell, scan_survey(comparison, selection)->partitions)
	{
		Partition *partition = lfirst(cell);

		intern_bytes(kept, partition->scope, (int) strlen(partition->scope))->payload = partition;
	}
	selection.skip_keys = NIL;
	selection.count_only = false;
	foreach(cell, scan_survey(comparison, selection)->partitions)
	{
		const Partition *whole = lfirst(cell);
		Interned *found = intern_find(kept, whole->scope, (int) strlen(whole->scope));
		const Partition *part = found != NULL ? found->payload : &(Partition){0};

		add_with_ancestors(left_out.with_rows, whole->scope);
		if ((part->rows[SOURCE] != whole->rows[SOURCE] ||
			 part->rows[TARGET] != whole->rows[TARGET]) &&
			!digests_equal(&whole->digests[SOURCE], &whole->digests[TARGET]))
			add_with_ancestors(left_out.in_doubt, whole->scope);
	}
	return left_out;
}

char *
key_mark(const Comparison *comparison, const char *hex_key)
{
	const char *salt = json_text(json_get(json_root(comparison->definition->equality), "salt"));
	char *salted = psprintf("%s %s", salt != NULL ? salt : "", hex_key);

	return pnstrdup(text_sha256(salted, (int) strlen(salted)), KEY_MARK_LENGTH);
}
