/*
 * Making a survey, a row at a time.
 */
#include "postgres.h"

#include "common/progress.h"
#include "digest/sha256.h"
#include "digest/surveyor.h"

#define CACHE_BITS 12
#define ROWS_BETWEEN_REPORTS 1024

/* 2^64 over the golden ratio. It spreads evenly spaced numbers, such as days, most evenly. */
#define GOLDEN UINT64CONST(0x9E3779B97F4A7C15)

/* A partition that was met lately, and what it was found by. */
typedef struct Recent
{
	uint64 key;
	void *found; /* NULL while the entry is empty */
} Recent;

/* The rows that have the same partition values. Buckets divide them further. */
typedef struct Place
{
	SurveyGroup *group; /* NULL if there are buckets */
	const Interned *values;
	uint64 first_bucket; /* among the buckets of all places */
} Place;

/* A row in the batch. Without a key it has only its place, as the rest follows from its hash. */
typedef struct Waiting
{
	const Place *place;
	SurveyGroup *group;
	uint64 locator;
} Waiting;

struct Surveyor
{
	Shape *shape;
	Survey *survey;
	bool reads_key;
	uint32 rows_seen;
	const ShapeArg *by_value; /* the only partition value, if its Datum identifies it */

	InternTable *places;  /* by the encoded values */
	InternTable *buckets; /* by the same and the bucket, to their group */
	uint64 bucket_count;
	Place *previous;
	Recent *recent_places;	/* by the Datum */
	Recent *recent_buckets; /* by the number among all */

	HashBatch batch;
	Waiting waiting[BATCH_MESSAGES];
};

/* Stands for the group of a scope that the shape does not want. */
static SurveyGroup unwanted;

Surveyor *
surveyor_create(Shape *shape)
{
	Surveyor *surveyor = palloc0(sizeof(Surveyor));

	surveyor->shape = shape;
	surveyor->survey = survey_create();
	if (shape->sketch_cells != 0)
		surveyor->survey->sketch = sketch_create(shape->sketch_cells);
	surveyor->reads_key = shape->skip_keys != NULL || shape->buckets > 0 || shape_samples(shape) ||
						  (shape->sketch_cells != 0 && !shape->locates_by_integer);
	surveyor->places = intern_create();
	if (shape->partitions.count == 1 && shape->partitions.items[0].is_by_value)
	{
		surveyor->by_value = &shape->partitions.items[0];
		surveyor->recent_places = palloc0(sizeof(Recent) << CACHE_BITS);
	}
	if (shape->buckets > 0)
	{
		surveyor->buckets = intern_create();
		surveyor->recent_buckets = palloc0(sizeof(Recent) << CACHE_BITS);
	}
	hash_batch_init(&surveyor->batch);
	return surveyor;
}

/* Of the partition that the shape holds. */
static SurveyGroup *
group_of_partition(Surveyor *surveyor)
{
	char *scope = shape_scope(surveyor->shape);

	return shape_wants(surveyor->shape, scope) ? survey_group(surveyor->survey, scope) : &unwanted;
}

static pg_noinline Place *
look_up_place(Surveyor *surveyor, const NullableDatum *args)
{
	Shape *shape = surveyor->shape;
	StringInfo values = &shape->partition;
	const Interned *previous = surveyor->previous != NULL ? surveyor->previous->values : NULL;

	values->len = 0;
	encode_row(shape->partitions.encoder, args, values);
	if (previous != NULL && previous->length == values->len &&
		memcmp(previous->bytes, values->data, values->len) == 0)
		return surveyor->previous;

	Interned *entry = intern_bytes(surveyor->places, values->data, values->len);

	if (entry->payload == NULL)
	{
		Place *place = MemoryContextAlloc(surveyor->survey->memory, sizeof(Place));

		*place = (Place){shape->buckets == 0 ? group_of_partition(surveyor) : NULL, entry,
						 surveyor->bucket_count};
		surveyor->bucket_count += shape->buckets;
		entry->payload = place;
	}
	return surveyor->previous = entry->payload;
}

static inline const Place *
place_of(Surveyor *surveyor, const NullableDatum *args)
{
	const NullableDatum *given =
		surveyor->by_value != NULL ? &args[surveyor->by_value->position] : NULL;

	if (given == NULL || given->isnull)
		return surveyor->shape->partitions.count == 0 && surveyor->previous != NULL
				   ? surveyor->previous
				   : look_up_place(surveyor, args);

	Recent *recent = &surveyor->recent_places[given->value * GOLDEN >> (64 - CACHE_BITS)];

	if (unlikely(recent->key != given->value || recent->found == NULL))
		*recent = (Recent){given->value, look_up_place(surveyor, args)};
	return recent->found;
}

static pg_noinline SurveyGroup *
look_up_bucket(Surveyor *surveyor, const Place *place, int64 bucket)
{
	StringInfo partition = &surveyor->shape->partition;

	partition->len = 0;
	appendBinaryStringInfo(partition, place->values->bytes, (int) place->values->length);
	field_put_integer(partition, TAG_INTEGER, bucket);

	Interned *entry = intern_bytes(surveyor->buckets, partition->data, partition->len);

	if (entry->payload == NULL)
		entry->payload = group_of_partition(surveyor);
	return entry->payload;
}

/* Counts a row in its group. Returns that if the row's hash belongs there too, and else NULL. */
static inline SurveyGroup *
count_row(Surveyor *surveyor, const Place *place, uint64 key_hash)
{
	const Shape *shape = surveyor->shape;
	SurveyGroup *group = place->group;

	if (group == NULL)
	{
		int64 bucket = shape_bucket(shape, key_hash);
		uint64 number = place->first_bucket + bucket;
		Recent *recent = &surveyor->recent_buckets[number % (1 << CACHE_BITS)];

		if (unlikely(recent->key != number || recent->found == NULL))
			*recent = (Recent){number, look_up_bucket(surveyor, place, bucket)};
		group = recent->found;
	}
	if (group == &unwanted)
		return NULL;
	group->rows++;
	return !shape->count_only && shape_samples_key(shape, key_hash) ? group : NULL;
}

static pg_noinline void
hash_waiting_rows(Surveyor *surveyor)
{
	int count = hash_batch_run(&surveyor->batch);
	SketchRow sketched[BATCH_MESSAGES];
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		const RowHash *hash = &surveyor->batch.hashes[i];
		Waiting row = surveyor->waiting[i];

		if (row.group == NULL)
		{
			row.group = count_row(surveyor, row.place, key_hash_of_keyless(hash));
			row.locator = sketch_reduce(key_hash_of_keyless(hash));
		}
		if (row.group == NULL)
			continue;
		digest_add_row(&row.group->digest, *hash);
		sketched[kept++] = (SketchRow){row.locator, hash->words[0]};
	}
	if (surveyor->survey->sketch != NULL)
		sketch_add_rows(surveyor->survey->sketch, sketched, kept);
}

void
surveyor_add_row(Surveyor *surveyor, const NullableDatum *args)
{
	Shape *shape = surveyor->shape;
	Waiting *row = &surveyor->waiting[surveyor->batch.count];

	if (unlikely(++surveyor->rows_seen % ROWS_BETWEEN_REPORTS == 0))
		progress_add_rows(ROWS_BETWEEN_REPORTS);
	if (shape->keys.count == 0)
	{
		*row = (Waiting){.place = place_of(surveyor, args)};
		if (row->place->group == &unwanted)
			return;
	}
	else
	{
		if (surveyor->reads_key && !shape_read_key(shape, args))
		{
			surveyor->survey->left_out++;
			return;
		}
		row->group = count_row(surveyor, place_of(surveyor, args), shape->key_hash);
		if (row->group == NULL)
			return;
		row->locator = shape_locator(shape, args);
	}
	if (shape->salt_length > 0)
		appendBinaryStringInfo(&surveyor->batch.text, shape->row.data, shape->salt_length);
	encode_row(shape->values.encoder, args, &surveyor->batch.text);
	if (hash_batch_add(&surveyor->batch))
		hash_waiting_rows(surveyor);
}

Survey *
surveyor_finish(Surveyor *surveyor)
{
	hash_waiting_rows(surveyor);
	return surveyor->survey;
}
