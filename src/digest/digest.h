/*
 * A digest of rows: their count, and the sum of their SHA-256 hashes modulo 2^256. Sums do not
 * depend on order, so digests combine across workers, partitions and servers.
 */
#ifndef INCQL_DIGEST_H
#define INCQL_DIGEST_H

#include "lib/stringinfo.h"

#define DIGEST_WORDS 4

/* A 256-bit number, most significant word first. */
typedef struct RowHash
{
	uint64 words[DIGEST_WORDS];
} RowHash;

typedef struct Digest
{
	int64 rows;
	RowHash sum;
} Digest;

/* For many rows, sha256.h is quicker. It may write past the row's length, which it leaves as it is.
 */
extern RowHash hash_row(StringInfo row);

static inline void
digest_add(Digest *digest, const Digest *part)
{
	const uint64 *a = digest->sum.words;
	const uint64 *b = part->sum.words;
	uint128 addend = (uint128) b[2] << 64 | b[3];
	uint128 low = ((uint128) a[2] << 64 | a[3]) + addend;
	uint128 high = ((uint128) a[0] << 64 | a[1]) + ((uint128) b[0] << 64 | b[1]) + (low < addend);

	digest->rows = (int64) ((uint64) digest->rows + (uint64) part->rows);
	digest->sum =
		(RowHash){{(uint64) (high >> 64), (uint64) high, (uint64) (low >> 64), (uint64) low}};
}

static inline void
digest_add_row(Digest *digest, RowHash hash)
{
	digest_add(digest, &(Digest){1, hash});
}

static inline bool
digests_equal(const Digest *a, const Digest *b)
{
	return memcmp(a, b, sizeof(Digest)) == 0;
}

extern void digest_subtract(Digest *digest, const Digest *part);

/* "rows:sum", the sum in 64 hexadecimal digits. */
extern char *digest_text(const Digest *digest);

extern void digest_send(StringInfo message, const Digest *digest);
extern Digest digest_receive(StringInfo message);

#endif
