/*
 * Hashing rows, and the arithmetic of digests.
 */
#include "postgres.h"

#include <openssl/sha.h>

#include "libpq/pqformat.h"

#include "digest/digest.h"
#include "digest/field.h"

/*
 * A row is one or two blocks, and EVP's set-up for each would cost more than hashing them. So this
 * uses OpenSSL's plain interface, and pads the row where it lies, as FIPS 180-4 has it.
 */
RowHash
hash_row(StringInfo row)
{
	int padded = (int) TYPEALIGN(SHA256_CBLOCK, row->len + 1 + sizeof(uint64));
	uint64 bits = pg_hton64((uint64) row->len * 8);
	char *end = field_room(row, 2 * SHA256_CBLOCK);
	SHA256_CTX state;
	RowHash hash;

	memset(end, 0, SHA256_CBLOCK);
	end[0] = (char) 0x80;
	memcpy(row->data + padded - sizeof(bits), &bits, sizeof(bits));

	SHA256_Init(&state);
	SHA256_Update(&state, row->data, padded);
	for (int i = 0; i < DIGEST_WORDS; i++)
		hash.words[i] = (uint64) state.h[2 * i] << 32 | state.h[2 * i + 1];
	return hash;
}

void
digest_subtract(Digest *digest, const Digest *part)
{
	Digest complement = {.rows = ~part->rows};

	for (int i = 0; i < DIGEST_WORDS; i++)
		complement.sum.words[i] = ~part->sum.words[i];
	digest_add(digest, &complement);
	digest_add_row(digest, (RowHash){{0, 0, 0, 1}});
}

char *
digest_text(const Digest *digest)
{
	StringInfoData spelled;

	initStringInfo(&spelled);
	appendStringInfo(&spelled, "%lld:", (long long) digest->rows);
	for (int i = 0; i < DIGEST_WORDS; i++)
		appendStringInfo(&spelled, "%016llx", (unsigned long long) digest->sum.words[i]);
	return spelled.data;
}

void
digest_send(StringInfo message, const Digest *digest)
{
	pq_sendint64(message, digest->rows);
	for (int i = 0; i < DIGEST_WORDS; i++)
		pq_sendint64(message, digest->sum.words[i]);
}

Digest
digest_receive(StringInfo message)
{
	Digest digest = {.rows = pq_getmsgint64(message)};

	for (int i = 0; i < DIGEST_WORDS; i++)
		digest.sum.words[i] = pq_getmsgint64(message);
	return digest;
}
