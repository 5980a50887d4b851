/*
 * SHA-256 by OpenSSL, one message at a time.
 */
#include "postgres.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "digest/sha256_kernels.h"

bool
openssl_is_in_fips_mode(void)
{
#if OPENSSL_VERSION_NUMBER >= 0x30000000L
	return EVP_default_properties_is_fips_enabled(NULL);
#else
	return FIPS_mode();
#endif
}

static void
hash_by_evp(const Message *message)
{
	/* Kept for the life of the process: finding the algorithm costs more than hashing a row. */
	static EVP_MD_CTX *context;
	static bool knows_algorithm;
	uint64 words[DIGEST_WORDS];

	if (context == NULL)
		context = EVP_MD_CTX_new();
	knows_algorithm = context != NULL &&
					  EVP_DigestInit_ex(context, knows_algorithm ? NULL : EVP_sha256(), NULL) == 1;
	if (!knows_algorithm || EVP_DigestUpdate(context, message->bytes, message->length) != 1 ||
		EVP_DigestFinal_ex(context, (unsigned char *) words, NULL) != 1)
		elog(ERROR, "OpenSSL could not compute SHA-256");
	for (int i = 0; i < DIGEST_WORDS; i++)
		message->hash->words[i] = pg_ntoh64(words[i]);
}

const Kernel openssl_kernel = {.hash = hash_by_evp, .lanes = 1, .break_even = 1};

#ifndef OPENSSL_NO_DEPRECATED

/* EVP's set-up costs as much as hashing a short row. This older interface has none. */
static void
hash_blocks(const Message *message)
{
	SHA256_CTX state;

	SHA256_Init(&state);
	SHA256_Update(&state, message->bytes, (Size) message->blocks * SHA256_BLOCK_BYTES);
	for (int i = 0; i < DIGEST_WORDS; i++)
		message->hash->words[i] = (uint64) state.h[2 * i] << 32 | state.h[2 * i + 1];
}

const Kernel openssl_blocks_kernel = {.hash = hash_blocks, .lanes = 1, .break_even = 1};

#else

const Kernel openssl_blocks_kernel = {0};

#endif
