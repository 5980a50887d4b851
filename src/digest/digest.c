/*
 * The arithmetic of digests.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "digest/digest.h"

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
