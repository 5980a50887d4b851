/*
 * A bag of contexts in constant space.
 */
#include "postgres.h"

#include "reduce/context_sum.h"

/*
 * A spelling is the watermark, the position, and each snapshot's name with its terminator. The
 * first two have their top bit flipped, so that an absent one is zeros, which take no space.
 */
#define POSITION_BYTES 8
#define NAMES_START (2 * POSITION_BYTES)

static void
extend(ContextSum *sum, int length)
{
	if (length <= sum->length)
		return;

	int64 *longer = palloc0(sizeof(int64) * length);

	if (sum->length > 0)
	{
		memcpy(longer, sum->bytes, sizeof(int64) * sum->length);
		pfree(sum->bytes);
	}
	sum->bytes = longer;
	sum->length = length;
}

static inline void
add_byte(ContextSum *sum, int at, uint8 byte)
{
	sum->bytes[at] += byte;
	sum->squares += byte * byte;
}

static void
add_position(ContextSum *sum, int at, int64 position)
{
	for (uint64 bits = (uint64) position ^ (uint64) ABSENT; bits != 0; bits >>= 8)
		add_byte(sum, at++, (uint8) bits);
}

static int64
position_at(const uint8 *bytes)
{
	uint64 bits = 0;

	for (int i = POSITION_BYTES - 1; i >= 0; i--)
		bits = bits << 8 | bytes[i];
	return (int64) (bits ^ (uint64) ABSENT);
}

static int
add_name(ContextSum *sum, int at, const char *name)
{
	while (*name != '\0')
		add_byte(sum, at++, (uint8) *name++);
	return at + 1;
}

/* No snapshot has an empty name, so that can stand for none. */
void
context_sum_add_one(ContextSum *sum, const Context *context)
{
	const char *source = context->source_snapshot != NULL ? context->source_snapshot : "";
	const char *target = context->target_snapshot != NULL ? context->target_snapshot : "";

	extend(sum, (int) (NAMES_START + strlen(source) + 1 + strlen(target)));
	add_position(sum, 0, context->watermark);
	add_position(sum, POSITION_BYTES, context->position);
	(void) add_name(sum, add_name(sum, NAMES_START, source), target);
	sum->count++;
}

void
context_sum_add(ContextSum *sum, const ContextSum *part, int sign)
{
	extend(sum, part->length);
	sum->count += sign * part->count;
	sum->squares += sign * part->squares;
	for (int i = 0; i < part->length; i++)
		sum->bytes[i] += sign * part->bytes[i];
}

Context *
context_sum_single(const ContextSum *sum)
{
	int64 squares = 0;

	if (sum->count <= 0)
		return NULL;

	/* Zeros at the end may have been left out. */
	uint8 *mean = palloc0(NAMES_START + sum->length + 2);

	for (int i = 0; i < sum->length; i++)
	{
		mean[i] = (uint8) (sum->count == 1 ? sum->bytes[i] : sum->bytes[i] / sum->count);
		if (mean[i] * sum->count != sum->bytes[i])
			return NULL;
		squares += mean[i] * mean[i];
	}
	if (squares * sum->count != sum->squares)
		return NULL;

	Context *context = palloc(sizeof(Context));
	const char *source = (char *) mean + NAMES_START;
	const char *target = source + strlen(source) + 1;

	*context = (Context){.source_snapshot = source[0] != '\0' ? source : NULL,
						 .target_snapshot = target[0] != '\0' ? target : NULL,
						 .watermark = position_at(mean),
						 .position = position_at(mean + POSITION_BYTES),
						 .in_view = true};
	return context;
}
