/*
 * From a row of incql.observations to a fact.
 *
 * This is the inner loop of every projection, of which heap_deform_tuple() would be a sixth. So the
 * columns are stepped through in straight-line code, as the server does for its own catalogs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/array.h"

#include "common/arrays.h"
#include "common/compat.h"
#include "common/json.h"
#include "reduce/context.h"
#include "reduce/fact_row.h"
#include "store/observation.h"

#define AS_INT8 8, TYPALIGN_DOUBLE
#define AS_INT4 4, TYPALIGN_INT
#define AS_LABEL 1, TYPALIGN_CHAR
#define AS_VARLENA -1, TYPALIGN_INT
#define AS_INT8_ARRAY -1, TYPALIGN_DOUBLE

/* The table's first columns, in the order in which they are stored, and read below. */
static const struct
{
	const char *name;
	int16 length;
	char alignment;
} fact_columns[] = {
	{"id", AS_INT8},
	{"recorded_at", AS_INT8},
	{"run_id", AS_INT8},
	{"assertion_id", AS_INT8},
	{"event_time", AS_INT8},
	{"profile_version", AS_INT4},
	{"lifecycle", AS_LABEL},
	{"outcome", AS_LABEL},
	{"assurance", AS_LABEL},
	{"finality", AS_LABEL},
	{"scope", AS_VARLENA},
	{"check_name", AS_VARLENA},
	{"profile", AS_VARLENA},
	{"source_snapshot", AS_VARLENA},
	{"target_snapshot", AS_VARLENA},
	{"watermark", AS_INT8},
	{"stream_position", AS_INT8},
	{"expected_children", AS_INT8},
	{"covered", AS_INT8},
	{"total", AS_INT8},
	{"supersedes", AS_INT8},
	{"fingerprint", AS_VARLENA},
	{"diagnostics", AS_VARLENA},
	{"waived_observations", AS_INT8_ARRAY},
	{"waived_checks", AS_VARLENA},
	{"expires_at", AS_INT8},
	{"recorded_by", AS_VARLENA},
	{"origin", AS_VARLENA},
};

#define FIXED_COLUMNS 10
#define LARGEST_EXACT_DOUBLE 9007199254740992.0

/* Of this later column, only whether it is NULL is read. */
#define EXTENT_COLUMN 41

/* The fixed columns, scope, check_name and profile. */
#define NEVER_NULL ((1U << (FIXED_COLUMNS + 3)) - 1)

struct FactDecoder
{
	const Evidence *evidence;
	const char *population_check;
	size_t profile_length;
	Interned *previous_check; /* neighbouring rows mostly repeat it */
};

static void
refuse_column(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("column \"%s\" of incql.observations has been altered", name));
}

void
require_fact_columns(TupleDesc descriptor)
{
	for (int i = 0; i < (int) lengthof(fact_columns); i++)
	{
		Form_pg_attribute column = i < descriptor->natts ? TupleDescAttr(descriptor, i) : NULL;

		if (column == NULL || strcmp(NameStr(column->attname), fact_columns[i].name) != 0 ||
			column->attlen != fact_columns[i].length ||
			column->attalign != fact_columns[i].alignment)
			refuse_column(fact_columns[i].name);
	}
	if (descriptor->natts <= EXTENT_COLUMN ||
		strcmp(NameStr(TupleDescAttr(descriptor, EXTENT_COLUMN)->attname), "extent") != 0)
		refuse_column("extent");
}

static inline bool
next_is_present(ColumnCursor *cursor)
{
	bool is_present = cursor->present & 1;

	cursor->present >>= 1;
	return is_present;
}

static inline int64
next_int8(ColumnCursor *cursor)
{
	if (!next_is_present(cursor))
		return ABSENT;

	const int64 *value = (const int64 *) DOUBLEALIGN(cursor->at);

	cursor->at = (const char *) (value + 1);
	return *value;
}

/* Detoasts it, but leaves a short header short. */
static pg_attribute_always_inline const struct varlena *
next_varlena(ColumnCursor *cursor, char alignment)
{
	if (!next_is_present(cursor))
		return NULL;

	struct varlena *value =
		(struct varlena *) att_align_pointer((uintptr_t) cursor->at, alignment, -1, cursor->at);

	cursor->at = (const char *) value + VARSIZE_ANY(value);
	return VARATT_IS_COMPRESSED(value) || VARATT_IS_EXTERNAL(value) ? pg_detoast_datum_packed(value)
																	: value;
}

FactRow
fact_row(HeapTupleHeader tuple)
{
	const uint8 *bits = tuple->t_bits;
	const FixedColumns *fixed = (const FixedColumns *) ((const char *) tuple + tuple->t_hoff);
	ColumnCursor cursor = {(const char *) (fixed + 1), PG_UINT32_MAX};

	if (HeapTupleHeaderGetNatts(tuple) < lengthof(fact_columns))
		cursor.present = 0;
	else if (tuple->t_infomask & HEAP_HASNULL)
		cursor.present = bits[0] | bits[1] << 8 | bits[2] << 16 | (uint32) bits[3] << 24;
	if ((cursor.present & NEVER_NULL) != NEVER_NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("an observation lacks a value that every observation has"));
	cursor.present >>= FIXED_COLUMNS;

	const struct varlena *scope = next_varlena(&cursor, TYPALIGN_INT);
	bool has_extent = HeapTupleHeaderGetNatts(tuple) > EXTENT_COLUMN &&
					  (!(tuple->t_infomask & HEAP_HASNULL) || !att_isnull(EXTENT_COLUMN, bits));

	return (FactRow){fixed, VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope), has_extent, cursor};
}

FactDecoder *
fact_decoder(const Evidence *evidence)
{
	FactDecoder *decoder = palloc(sizeof(FactDecoder));

	*decoder =
		(FactDecoder){.evidence = evidence,
					  .population_check = intern_string(evidence->checks, POPULATION_CHECK),
					  .profile_length = evidence->profile != NULL ? strlen(evidence->profile) : 0};
	return decoder;
}

static inline bool
text_is(const struct varlena *value, const char *bytes, size_t length)
{
	return VARSIZE_ANY_EXHDR(value) == length && memcmp(VARDATA_ANY(value), bytes, length) == 0;
}

static inline size_t
string_size(const struct varlena *value)
{
	return value != NULL ? VARSIZE_ANY_EXHDR(value) + 1 : 0;
}

/* Copies the text to *space, and moves that on. */
static inline const char *
put_string(char **space, const struct varlena *value)
{
	if (value == NULL)
		return NULL;

	size_t length = VARSIZE_ANY_EXHDR(value);
	char *string = memcpy(*space, VARDATA_ANY(value), length);

	string[length] = '\0';
	*space += length + 1;
	return string;
}

static const char *
interned_check(FactDecoder *decoder, const struct varlena *name)
{
	const Interned *previous = decoder->previous_check;

	if (previous == NULL || !text_is(name, previous->bytes, previous->length))
		decoder->previous_check = intern_bytes(decoder->evidence->checks, VARDATA_ANY(name),
											   (int) VARSIZE_ANY_EXHDR(name));
	return decoder->previous_check->bytes;
}

static bool
is_in_view(const FactDecoder *decoder, const struct varlena *profile, int32 profile_version,
		   const Context *context)
{
	const Evidence *evidence = decoder->evidence;

	return evidence->profile != NULL && profile_version == evidence->profile_version &&
		   text_is(profile, evidence->profile, decoder->profile_length) &&
		   (evidence->filter == NULL || context_matches(evidence->filter, context));
}

/* A job may write anything there, so what is not an id names nothing. */
static void
read_lifted(Diagnostics *diagnostics, const JsonbValue *diagnostic)
{
	List *ids = json_elements(json_get(diagnostic, "observations"));
	int64 *lifted = palloc(sizeof(int64) * (diagnostics->lifted_count + list_length(ids)));
	ListCell *cell;

	for (int i = 0; i < diagnostics->lifted_count; i++)
		lifted[i] = diagnostics->lifted[i];
	foreach(cell, ids)
	{
		double id = json_number(lfirst(cell), 0);

		lifted[diagnostics->lifted_count++] = id > 0 && id < LARGEST_EXACT_DOUBLE ? (int64) id : 0;
	}
	qsort(lifted, diagnostics->lifted_count, sizeof(int64), compare_int64s);
	diagnostics->lifted = lifted;
}

static const Diagnostics *
read_diagnostics(const struct varlena *json)
{
	ListCell *cell;

	/* An empty array is a bare header. */
	if (json == NULL || VARSIZE_ANY_EXHDR(json) <= sizeof(uint32))
		return NULL;

	Diagnostics *diagnostics = palloc0(sizeof(Diagnostics));

	diagnostics->json = DatumGetJsonbPCopy(PointerGetDatum(json));
	foreach(cell, json_elements(json_root(diagnostics->json)))
	{
		diagnostics->codes = lappend(diagnostics->codes, json_text(json_get(lfirst(cell), "code")));
		if (same_text(llast(diagnostics->codes), LIFTING_DIAGNOSTIC))
			read_lifted(diagnostics, lfirst(cell));
	}
	return diagnostics;
}

static const Waiver *
read_waiver(ColumnCursor cursor)
{
	Waiver *waiver = palloc0(sizeof(Waiver));
	const struct varlena *observations = next_varlena(&cursor, TYPALIGN_DOUBLE);
	const struct varlena *checks = next_varlena(&cursor, TYPALIGN_INT);

	waiver->expires_at = next_int8(&cursor);
	if (checks != NULL)
		waiver->absent_checks = array_to_strings(PointerGetDatum(checks), "a waiver");
	if (observations != NULL)
	{
		ArrayType *ids = DatumGetArrayTypePCopy(PointerGetDatum(observations));

		waiver->named_count = ARR_HASNULL(ids) ? 0 : ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids));
		waiver->named = (int64 *) ARR_DATA_PTR(ids);
	}
	return waiver;
}

static inline FactOrigin
read_origin(ColumnCursor cursor)
{
	(void) next_varlena(&cursor, TYPALIGN_DOUBLE);
	(void) next_varlena(&cursor, TYPALIGN_INT);
	(void) next_int8(&cursor);
	(void) next_varlena(&cursor, TYPALIGN_INT);

	const struct varlena *origin = next_varlena(&cursor, TYPALIGN_INT);

	if (origin != NULL && text_is(origin, "engine", strlen("engine")))
		return FROM_ENGINE;
	return origin != NULL && text_is(origin, "imported", strlen("imported")) ? FROM_BUNDLE
																			 : FROM_JOB;
}

Fact *
fact_from_row(FactDecoder *decoder, const FactRow *row, Fact *next)
{
	const FixedColumns *fixed = row->fixed;
	ColumnCursor cursor = row->rest;
	const struct varlena *check = next_varlena(&cursor, TYPALIGN_INT);
	const struct varlena *profile = next_varlena(&cursor, TYPALIGN_INT);
	const struct varlena *source = next_varlena(&cursor, TYPALIGN_INT);
	const struct varlena *target = next_varlena(&cursor, TYPALIGN_INT);
	TimestampTz watermark = next_int8(&cursor);
	int64 position = next_int8(&cursor);
	int64 expected_children = next_int8(&cursor);
	int64 covered = next_int8(&cursor);
	int64 total = next_int8(&cursor);
	int64 supersedes = next_int8(&cursor);
	const struct varlena *fingerprint = next_varlena(&cursor, TYPALIGN_INT);
	const struct varlena *diagnostics = next_varlena(&cursor, TYPALIGN_INT);
	struct
	{
		Fact fact;
		Context context;
		char strings[FLEXIBLE_ARRAY_MEMBER];
	} *whole = palloc(sizeof(*whole) + string_size(source) + string_size(target) +
					  string_size(fingerprint));
	char *space = whole->strings;
	Context *context = &whole->context;
	Fact *fact = &whole->fact;

	context->source_snapshot = put_string(&space, source);
	context->target_snapshot = put_string(&space, target);
	context->watermark = watermark;
	context->position = position;
	context->in_view = is_in_view(decoder, profile, fixed->profile_version, context);

	/* Field by field, since a compound literal is zeroed first, which shows in the profile. */
	fact->next = next;
	fact->id = fixed->id;
	fact->run = fixed->run_id;
	fact->event_time = fixed->event_time;
	fact->recorded_at = fixed->recorded_at;
	fact->context = context;
	fact->check = interned_check(decoder, check);
	fact->fingerprint = put_string(&space, fingerprint);
	fact->diagnostics = read_diagnostics(diagnostics);
	fact->waiver = fixed->assurance == ASSURANCE_WAIVED ? read_waiver(cursor) : NULL;
	fact->expected_children = expected_children;
	fact->covered = covered;
	fact->total = total;
	fact->supersedes = supersedes;
	fact->lifecycle = fixed->lifecycle;
	fact->outcome = fixed->outcome;
	fact->assurance = fixed->assurance;
	fact->finality = fixed->finality;
	fact->declares = expected_children != ABSENT || fact->check == decoder->population_check;
	fact->origin = read_origin(cursor);
	fact->has_extent = row->has_extent;
	fact->was_revoked = false;
	fact->out_by = 0;
	return fact;
}
