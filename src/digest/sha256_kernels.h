/*
 * The ways to compute SHA-256, among which sha256.c chooses.
 */
#ifndef INCQL_SHA256_KERNELS_H
#define INCQL_SHA256_KERNELS_H

#include "digest/sha256.h"

#define MOST_LANES 16

typedef struct Message
{
	const char *bytes; /* padded */
	int length;		   /* without the padding */
	int blocks;
	RowHash *hash; /* for the result */
} Message;

/* One that this build lacks is all zeros. */
typedef struct Kernel
{
	bool (*is_supported)(void); /* by this processor; NULL if by all */

	/* Hashes one message for each lane, in the time of the longest. They may repeat. */
	void (*hash)(const Message *messages);
	int lanes;

	/* With fewer lanes busy than this, it is quicker to hash the messages one by one. */
	int break_even;
} Kernel;

extern const Kernel avx512_kernel;
extern const Kernel sha_kernel;
extern const Kernel avx2_kernel;
extern const Kernel openssl_blocks_kernel;
extern const Kernel openssl_kernel;

/* Whether OpenSSL is in FIPS mode, in which only its validated module may hash. */
extern bool openssl_is_in_fips_mode(void);

#endif
