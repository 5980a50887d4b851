/*
 * SHA-256 of many short messages.
 *
 * One message's rounds depend on each other, which leaves most of a processor idle. Rows are
 * independent, so they are gathered in a batch and hashed side by side.
 */
#ifndef INCQL_SHA256_H
#define INCQL_SHA256_H

#include "digest/digest.h"
#include "digest/field.h"

#define SHA256_BLOCK_BYTES 64

/* Padding writes at most so far past a message. */
#define SHA256_PADDING_ROOM (2 * SHA256_BLOCK_BYTES)

/* A batch of short rows stays in the first cache, and 16 rows of a page each still fill one. */
#define BATCH_MESSAGES 64
#define BATCH_BYTES (128 * 1024)

typedef struct HashBatch
{
	StringInfoData text; /* the messages, each padded; append the next one here */
	int begun;			 /* where that one begins */
	int count;
	int lengths[BATCH_MESSAGES];
	RowHash hashes[BATCH_MESSAGES];
} HashBatch;

/* Defines incql.hash_method. */
extern void sha256_define_settings(void);

static inline int
sha256_padded_length(int length)
{
	return (int) TYPEALIGN(SHA256_BLOCK_BYTES, length + 1 + sizeof(uint64));
}

/* Pads the message at the end of the text, as FIPS 180-4 has it. The text's length stays. */
static inline void
sha256_pad(StringInfo text, int length)
{
	uint64 bits = pg_hton64((uint64) length * 8);
	char *end = field_room(text, SHA256_PADDING_ROOM);

	memset(end, 0, SHA256_BLOCK_BYTES);
	end[0] = (char) 0x80;
	memcpy(end - length + sha256_padded_length(length) - sizeof(bits), &bits, sizeof(bits));
}

/* The text lives in the current memory context. */
extern void hash_batch_init(HashBatch *batch);

/* Ends the message that was appended to the text. Returns true if the batch must now be run. */
static inline bool
hash_batch_add(HashBatch *batch)
{
	int length = batch->text.len - batch->begun;

	sha256_pad(&batch->text, length);
	batch->text.len = batch->begun += sha256_padded_length(length);
	batch->lengths[batch->count++] = length;
	return batch->count == BATCH_MESSAGES || batch->begun >= BATCH_BYTES;
}

/* Sets the hashes, in the order of the messages, and returns how many. The batch is then empty. */
extern int hash_batch_run(HashBatch *batch);

#endif
