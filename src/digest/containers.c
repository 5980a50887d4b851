/*
 * The encoders of arrays, ranges, composites and JSON. Each payload is a sequence of fields.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "common/json.h"
#include "digest/containers.h"
#include "digest/number.h"

typedef struct CompositeDetail
{
	TupleDesc descriptor;
	Encoder **fields; /* NULL where dropped */
	Datum *values;
	bool *nulls;
} CompositeDetail;

typedef struct SortedMember
{
	const char *key; /* UTF-8 */
	const JsonbValue *value;
} SortedMember;

/* The encoder of what the container holds, made on first use. */
static Encoder *
inner_encoder(Encoder *encoder, Oid (*inner_type)(Oid))
{
	check_stack_depth();
	if (encoder->detail == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(encoder->memory);

		encoder->detail = encoder_create(inner_type(encoder->type), &encoder->rules);
		MemoryContextSwitchTo(outer);
	}
	return encoder->detail;
}

void
put_array(Encoder *encoder, Datum value, StringInfo out)
{
	Encoder *elements = inner_encoder(encoder, get_element_type);
	ArrayType *array = DatumGetArrayTypeP(value);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	int dimensions = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) > 0 ? ARR_NDIM(array) : 0;
	int begun = field_begin(out, TAG_ARRAY);
	Datum element;
	bool isnull;

	field_put_integer(out, TAG_INTEGER, dimensions);
	for (int i = 0; i < dimensions; i++)
	{
		field_put_integer(out, TAG_INTEGER, ARR_LBOUND(array)[i]);
		field_put_integer(out, TAG_INTEGER, ARR_DIMS(array)[i]);
	}
	while (array_iterate(iterator, &element, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		encode_value(elements, element, isnull, out);
	}
	field_end(out, begun);
}

void
put_range(Encoder *encoder, Datum value, StringInfo out)
{
	Encoder *bounds = inner_encoder(encoder, get_range_subtype);
	int begun = field_begin(out, TAG_RANGE);
	RangeBound lower;
	RangeBound upper;
	bool empty;

	range_deserialize(lookup_type_cache(encoder->type, TYPECACHE_RANGE_INFO),
					  DatumGetRangeTypeP(value), &lower, &upper, &empty);
	if (empty)
		field_put_integer(out, TAG_INTEGER, BOUNDS_EMPTY);
	else
	{
		field_put_integer(out, TAG_INTEGER,
						  (lower.inclusive ? BOUNDS_LOWER_INCLUSIVE : 0) |
							  (upper.inclusive ? BOUNDS_UPPER_INCLUSIVE : 0));
		encode_value(bounds, lower.val, lower.infinite, out);
		encode_value(bounds, upper.val, upper.infinite, out);
	}
	field_end(out, begun);
}

void
put_multirange(Encoder *encoder, Datum value, StringInfo out)
{
	Encoder *parts = inner_encoder(encoder, get_multirange_range);
	int begun = field_begin(out, TAG_MULTIRANGE);
	RangeType **ranges;
	int32 count;

	multirange_deserialize(lookup_type_cache(parts->type, TYPECACHE_RANGE_INFO),
						   DatumGetMultirangeTypeP(value), &count, &ranges);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		put_range(parts, RangeTypePGetDatum(ranges[i]), out);
	}
	field_end(out, begun);
}

/* A value of type record says itself what it holds, and the next one may differ. */
static CompositeDetail *
composite_detail(Encoder *encoder, HeapTupleHeader row)
{
	CompositeDetail *detail = encoder->detail;

	if (detail != NULL && detail->descriptor->tdtypeid == HeapTupleHeaderGetTypeId(row) &&
		detail->descriptor->tdtypmod == HeapTupleHeaderGetTypMod(row))
		return detail;

	MemoryContext outer = MemoryContextSwitchTo(encoder->memory);
	TupleDesc descriptor =
		lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	int count = descriptor->natts;

	detail = palloc(sizeof(CompositeDetail));
	*detail = (CompositeDetail){descriptor, palloc0(sizeof(Encoder *) * count),
								palloc(sizeof(Datum) * count), palloc(sizeof(bool) * count)};
	for (int i = 0; i < count; i++)
		if (!TupleDescAttr(descriptor, i)->attisdropped)
			detail->fields[i] =
				encoder_create(TupleDescAttr(descriptor, i)->atttypid, &encoder->rules);
	MemoryContextSwitchTo(outer);
	encoder->detail = detail;
	return detail;
}

void
put_composite_fields(Encoder *encoder, Datum value, StringInfo out)
{
	HeapTupleHeader row = DatumGetHeapTupleHeader(value);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	CompositeDetail *detail = composite_detail(encoder, row);

	check_stack_depth();
	heap_deform_tuple(&tuple, detail->descriptor, detail->values, detail->nulls);
	for (int i = 0; i < detail->descriptor->natts; i++)
		if (detail->fields[i] != NULL)
			encode_value(detail->fields[i], detail->values[i], detail->nulls[i], out);
}

void
put_composite(Encoder *encoder, Datum value, StringInfo out)
{
	int begun = field_begin(out, TAG_COMPOSITE);

	put_composite_fields(encoder, value, out);
	field_end(out, begun);
}

static int
compare_members(const void *a, const void *b)
{
	return strcmp(((const SortedMember *) a)->key, ((const SortedMember *) b)->key);
}

static void put_json_value(const JsonbValue *value, StringInfo out);

/* jsonb's own order of keys depends on the database's encoding. */
static void
put_json_object(const JsonbValue *object, StringInfo out)
{
	List *members = json_members(object);
	int count = list_length(members);
	SortedMember *sorted = palloc(sizeof(SortedMember) * count);
	int begun = field_begin(out, TAG_JSON_OBJECT);

	for (int i = 0; i < count; i++)
	{
		JsonMember *member = list_nth(members, i);
		int length = (int) strlen(member->key);

		sorted[i] = (SortedMember){to_utf8(member->key, &length), &member->value};
	}
	qsort(sorted, count, sizeof(SortedMember), compare_members);
	for (int i = 0; i < count; i++)
	{
		field_put(out, TAG_TEXT, sorted[i].key, (int) strlen(sorted[i].key));
		put_json_value(sorted[i].value, out);
	}
	field_end(out, begun);
}

static void
put_json_value(const JsonbValue *value, StringInfo out)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (value->type == jbvString)
		encode_text(value->val.string.val, value->val.string.len, out);
	else if (value->type == jbvNumeric)
		encode_numeric(NumericGetDatum(value->val.numeric), out);
	else if (value->type == jbvBool)
		field_put_integer(out, TAG_BOOLEAN, value->val.boolean);
	else if (json_is_object(value))
		put_json_object(value, out);
	else if (json_is_array(value))
	{
		int begun = field_begin(out, TAG_JSON_ARRAY);
		ListCell *cell;

		foreach(cell, json_elements(value))
			put_json_value(lfirst(cell), out);
		field_end(out, begun);
	}
	else
		field_put_null(out);
}

void
put_jsonb(Encoder *encoder, Datum value, StringInfo out)
{
	int begun = field_begin(out, TAG_JSON);

	put_json_value(json_root(DatumGetJsonbP(value)), out);
	field_end(out, begun);
}
